# The programs decide what is up to date, by content. So every target is phony, and no user's path is a target.

define HELP
Targets
  make demo             a baseline and a planted model on the synthetic sample, and their report
  make download         get an open treebank or suites: CORPUS=UD_English-EWT[@r2.7]|gum|syntaxgym|blimp|clams
  make preprocess       build a dataset, and remember its corpus, structure and tokenizer
  make train-tpt        train a Tree-Planted Transformer and evaluate it; LAMBDA=0 is the baseline
  make train-rnng       train an RNNG and evaluate it by beam search
  make train-plm        likewise PLM; train-plm-mask and train-tg train PLM-mask and a Transformer Grammar
  make continue         grow a planted run on plain text: RUN=FOLDER TEXT=FOLDER|FILE SCAFFOLD=replay|self|none
  make probe            compare each head of a model with the trees, for the report: MODEL=gpt2
  make evaluate         score a run or a pretrained model, for the report: MODEL=gpt2
  make report           write outputs/report/index.html
  make setup            get libtorch, the crates and GPT-2's tokenizer, to work offline: TORCH=auto|cpu|cuda
  make build            build target/release/espalier-pipeline and espalier-trainer
  make test             run the tests
  make test-reference   check against independently computed values: REFERENCE=FOLDER
  make test-mpi         check several processes against one; test-hosts checks two hosts, and needs root
  make stress           kill training KILLS=200 times, and compare its weights with an unbroken run's
  make test-transformers
                        check that Transformers loads a run folder and gives the same surprisals
  make fuzz             fuzz both treebank readers and the formula parser: SECONDS=600 each
  make bench            time preprocessing, training, search and scoring, beside their baselines: CORPUS=FOLDER REFERENCE=FOLDER
  make bench-preprocess the first of those alone
  make gpu-check        compare a GPU with the CPU, and time it beside PyTorch; DEVICE=cpu rehearses
  make gpu-kit          pack what gpu-check needs on a machine without Rust or a network

Variables, given on the command line: make train-tpt LAMBDA=0.1 SEED=1
  CORPUS       a treebank's folder, a name under data/raw, or a treebank to download (at first: sample)
  STRUCTURE    dependency, constituency, binary, none, or SHAPE-LABELS: flat, left or right with x, pos or dep
  TOKENIZER    gpt2 or another hub name, a folder, bpe:N or words
  SYNTAXGYM    a folder of test suites (default: data/raw/syntaxgym, if it is there)
  PAIRS        a folder or table of minimal pairs (default: data/raw/blimp and clams, if they are there)
  LANGUAGE     suites and pairs of other languages are skipped (default: the model's; or any)
  Data         SKIP_INVALID=1 LEAF_PHRASES=1 PROJECTIVIZE=1 MIN_WORDS MAX_WORDS ENCODING DEV_SENTENCES
  Training     SIZE SEED EPOCHS STEPS BATCH_SIZE LR SCHEDULE WARMUP CLIP WEIGHT_DECAY DROPOUT INIT LOG_EVERY
  Checkpoints  SAVE_EVERY SAVE_MINUTES
  Planting     LAMBDA LAYERS HEADS REDUCE DISTANCES TEMPERATURE ROWS
  Plain text   TEXT DEV_TEXT LAYOUT SCAFFOLD TREEBANK REPLAY_SHARE
  Documents    CONTEXT=document CONTEXT_TOKENS
  RNNG         ORDER
  Evaluation   SAMPLE, and for a search BEAM WORD_BEAM FAST_TRACK MAX_OPEN MAX_OPENS_IN_A_ROW RENORMALIZE=1
               NO_SEARCH=1 scores PLM and PLM-mask as plain Transformers
  Hardware     DEVICE PRECISION NPROC THREADS MICRO_BATCH_TOKENS CUDA_GRAPHS=1
  Any flag     PREPROCESS_FLAGS TRAIN_FLAGS EVALUATE_FLAGS
  Folders      DATA (data) and OUTPUTS (outputs)

docs/commands.md explains each.
endef

# Each variable with the flag that it becomes.
DATA_FLAGS := DATA:data-folder CORPUS:corpus STRUCTURE:structure TOKENIZER:tokenizer SIZE:size \
  MIN_WORDS:min-words MAX_WORDS:max-words LEAF_PHRASES:leaf-phrases PROJECTIVIZE:projectivize THREADS:threads \
  ENCODING:encoding DEV_SENTENCES:dev-sentences SKIP_INVALID:skip-invalid TEXT:text DEV_TEXT:dev-text LAYOUT:layout
CONTEXT_FLAGS := CONTEXT:context CONTEXT_TOKENS:context-tokens
MODEL_FLAGS := SIZE:size SEED:seed EPOCHS:epochs STEPS:steps BATCH_SIZE:batch-size LR:lr SCHEDULE:schedule \
  WARMUP:warmup CLIP:clip WEIGHT_DECAY:weight-decay DROPOUT:dropout INIT:init LOG_EVERY:log-every LAMBDA:lambda \
  LAYERS:layers HEADS:heads REDUCE:reduce DISTANCES:distances TEMPERATURE:temperature ROWS:rows ORDER:order \
  CUDA_GRAPHS:cuda-graphs SAVE_EVERY:save-every SAVE_MINUTES:save-minutes $(CONTEXT_FLAGS) \
  SCAFFOLD:scaffold TREEBANK:treebank REPLAY_SHARE:replay-share
SEARCH_FLAGS := BEAM:beam WORD_BEAM:word-beam FAST_TRACK:fast-track MAX_OPEN:max-open \
  MAX_OPENS_IN_A_ROW:max-opens-in-a-row RENORMALIZE:renormalize NO_SEARCH:no-search
HARDWARE_FLAGS := DEVICE:device PRECISION:precision NPROC:nproc THREADS:threads MICRO_BATCH_TOKENS:micro-batch-tokens

half = $(word $1,$(subst :, ,$2))
names = $(foreach pair,$1,$(call half,1,$(pair)))
SETTINGS := $(call names,$(DATA_FLAGS) $(MODEL_FLAGS) $(SEARCH_FLAGS) $(HARDWARE_FLAGS)) SAMPLE \
  SYNTAXGYM PAIRS LANGUAGE MODEL RUN OUTPUTS TORCH SECONDS KILLS REFERENCE PYTHON PREPROCESS_FLAGS TRAIN_FLAGS EVALUATE_FLAGS

# Settings come from the command line alone, since names such as SIZE are often in the environment. They are
# never expanded, by make or by the shell.
unexport $(SETTINGS)
MAKEOVERRIDES :=
typed = $(if $(findstring command line,$(origin $1)),$(value $1))
escape = '$(subst ','\'',$1)'
# Not every shell expands the ~ in CORPUS=~/treebank.
quote = $(if $(filter ~/%,$(firstword $1)),"$$HOME"$(call escape,$(subst ^~/,/,^$1)),$(call escape,$1))
setting = $(call quote,$(or $(call typed,$1),$2))
flag = $(if $(call typed,$1),--$2=$(call setting,$1))
flags = $(foreach pair,$1,$(call flag,$(call half,1,$(pair)),$(call half,2,$(pair))))

# A mistyped setting would run another experiment than the one that was meant.
TYPED := $(foreach name,$(.VARIABLES),$(if $(findstring command line,$(origin $(name))),$(name)))
UNKNOWN := $(filter-out $(SETTINGS) LIBTORCH% ESPALIER_% CARGO% RUST% HF_% CUDA_% OMP_% CC CXX%,$(TYPED))
$(if $(UNKNOWN),$(error There is no variable $(UNKNOWN). `make help` lists them))

NOT_FOR_DEMO := $(filter-out DATA OUTPUTS TORCH $(call names,$(HARDWARE_FLAGS)),$(filter $(SETTINGS),$(TYPED)))
$(if $(and $(filter demo,$(MAKECMDGOALS)),$(NOT_FOR_DEMO)),$(error The demo takes no $(NOT_FOR_DEMO). Use `make train-tpt`))
NOT_FOR_TPT := $(filter $(call names,$(SEARCH_FLAGS)),$(TYPED))
$(if $(and $(filter train-tpt continue,$(MAKECMDGOALS)),$(NOT_FOR_TPT)),$(error A Transformer needs no search. Leave out $(NOT_FOR_TPT)))
$(if $(and $(filter train-rnng train-tg,$(MAKECMDGOALS)),$(call typed,NO_SEARCH)),$(error NO_SEARCH is for PLM and PLM-mask. Leave it out))
$(if $(and $(call typed,MODEL),$(filter train-%,$(MAKECMDGOALS))),$(error MODEL is for `make evaluate`. Training starts from a model with INIT))
NOT_FOR_CONTINUE := $(filter CORPUS STRUCTURE INIT MODEL,$(TYPED))
$(if $(and $(filter continue,$(MAKECMDGOALS)),$(NOT_FOR_CONTINUE)),$(error `make continue` takes RUN and TEXT. Leave out $(NOT_FOR_CONTINUE)))
$(if $(and $(call typed,RUN),$(if $(filter continue,$(MAKECMDGOALS)),,other)),$(error RUN is for `make continue`. Others take MODEL or INIT))

CARGO ?= cargo
TARGET := $(call escape,$(or $(CARGO_TARGET_DIR),target))
BIN := $(TARGET)/release
PIPELINE := $(BIN)/espalier-pipeline
TRAINER := $(BIN)/espalier-trainer
# Naming the whole workspace every time keeps the crates' features alike, so that nothing is built twice.
WORKSPACE := --release --locked --workspace
GET_LIBTORCH := $(PIPELINE) setup --cargo-config .cargo/libtorch.toml $(call flag,TORCH,torch)
RUNS := $(call setting,OUTPUTS,outputs)/runs
RAW := $(call setting,DATA,data)/raw
HARDWARE := $(call flags,$(HARDWARE_FLAGS)) $(if $(call typed,NPROC),,--nproc=1)

PREPARE := $(PIPELINE) prepare $(call flags,$(DATA_FLAGS)) $(call typed,PREPROCESS_FLAGS) \
  $(if $(call typed,TOKENIZER),,$(call flag,INIT,tokenizer) $(call flag,RUN,tokenizer))
SCORING := $(call flags,$(SEARCH_FLAGS) $(CONTEXT_FLAGS) SAMPLE:sample) --language=$(call setting,LANGUAGE,auto) \
  $(if $(call typed,PAIRS),$(if $(call typed,CORPUS),,$(call flag,ENCODING,encoding))) $(call typed,EVALUATE_FLAGS)

# Leaves the flags for suites and pairs in $$@, once they are checked. A model of the sample, which the file $1
# describes, gets the sample's suites.
define find_suites_and_pairs
$(TRAINER) evaluate $(SCORING) --help > /dev/null; \
set -- $(call flag,PAIRS,pairs); suites=$(RAW)/syntaxgym; \
if grep -qs '"synthetic": true' $1; then suites=$(RAW)/sample/syntaxgym; \
elif [ $$# = 0 ]; then for set in $(RAW)/blimp $(RAW)/clams; do [ ! -e "$$set" ] || set -- "$$@" --pairs="$$set"; done; fi; \
[ -e "$$suites" ] || suites=; \
$(if $(call typed,SYNTAXGYM),suites=$(call setting,SYNTAXGYM);) \
[ -z "$$suites" ] || set -- "$$@" --syntaxgym="$$suites"; \
[ $$# = 0 ] || $(TRAINER) suites $(filter --quoted% --encoding=%,$(SCORING)) "$$@" > /dev/null
endef

# Scores $$model on the dataset $$data, if there is one, and on the suites and pairs.
define score
evaluate() { $(TRAINER) evaluate --out-in=$(call setting,OUTPUTS,outputs)/models $(HARDWARE) $(SCORING) "$$@" -- "$$model"; }; \
for split in dev test; do if [ -n "$$data" ] && [ -d "$$data/$$split" ]; then evaluate --data="$$data" --split $$split; fi; done; \
[ $$# = 0 ] || evaluate "$$@"; \
[ -n "$$suites" ] || echo "No SyntaxGym score: run 'make download CORPUS=syntaxgym' to put the suites in "$(RAW)"/syntaxgym, or add SYNTAXGYM=FOLDER to this command." >&2
endef

# Trains the model $1 on the dataset $$data, and scores it. Suites and flags are checked first, so that a fault in them
# does not wait for the end of training. The shell passes on a signal to stop, and waits until the trainer has saved.
define train_and_evaluate
$(call find_suites_and_pairs,"$$data/manifest.json"); \
printed=$$(mktemp); trap 'rm -f "$$printed"' EXIT; \
$(TRAINER) train $1 --data="$$data" --out-in=$(RUNS) $(HARDWARE) > "$$printed" & trainer=$$!; \
trap 'trap "" INT TERM USR1; kill -TERM $$trainer; wait $$trainer; exit 1' INT TERM USR1; \
trap 'kill -KILL $$trainer; exit 1' QUIT; \
wait $$trainer; trap - INT TERM USR1 QUIT; model=$$(cat "$$printed"); rm "$$printed"; \
$(score); \
echo "$$model"
endef

TRAININGS := $(addprefix train-,tpt rnng plm plm-mask tg)
.PHONY: help build pipeline setup demo download preprocess $(TRAININGS) continue probe evaluate report test test-reference \
  test-mpi test-hosts test-transformers stress fuzz bench bench-preprocess gpu-kit gpu-check

# Each target uses every core, and a later one on the command line needs what an earlier one makes.
.NOTPARALLEL:

help:
	@: $(info $(HELP))

pipeline:
	@$(CARGO) build $(WORKSPACE) --bin espalier-pipeline

build: pipeline
	@$(GET_LIBTORCH) $(if $(call typed,TORCH),,--keep) >&2
	@$(CARGO) build $(WORKSPACE)

setup: pipeline
	@$(CARGO) fetch --locked
	@$(GET_LIBTORCH) --tokenizer gpt2

demo: build
	@set -e; data=$$($(PIPELINE) prepare --fresh $(call flag,DATA,data-folder) --corpus sample); \
	for lambda in 0 0.1; do $(call train_and_evaluate,tpt --epochs 3 --lambda $$lambda); done
	@$(PIPELINE) report $(call setting,OUTPUTS,outputs)

download: pipeline
	@$(if $(call typed,CORPUS),,$(error Name what to download, such as CORPUS=UD_English-EWT or CORPUS=syntaxgym))
	@$(PIPELINE) download $(call flag,DATA,data-folder) -- $(call setting,CORPUS)

preprocess: pipeline
	@$(PREPARE) --remember

$(TRAININGS): train-%: build
	@set -e; data=$$($(PREPARE) --model $*); $(call train_and_evaluate,$* $(call flags,$(MODEL_FLAGS)) $(call typed,TRAIN_FLAGS))

continue: build
	@$(if $(and $(call typed,RUN),$(call typed,TEXT)),,$(error Name the first stage and the text: RUN=FOLDER TEXT=FOLDER))
	@[ -f $(call setting,RUN)/run.json ] || { echo $(call setting,RUN)" is not a run folder. Give one that make train-tpt printed." >&2; exit 1; }
	@set -e; data=$$($(PREPARE)); $(call train_and_evaluate,tpt $(call flag,RUN,init) $(if $(call typed,SCAFFOLD),,--scaffold=replay) \
	  $(call flags,$(MODEL_FLAGS)) $(call typed,TRAIN_FLAGS))

probe: build
	@$(if $(call typed,MODEL),,$(error Name what to probe, such as MODEL=gpt2 or a run's folder))
	@set -e; model=$(call setting,MODEL); data=; \
	if $(if $(call typed,CORPUS)$(call typed,STRUCTURE),true,[ ! -f "$$model/run.json" ]); then data=$$($(PREPARE)); fi; \
	$(TRAINER) probe $${data:+--data="$$data"} --out-in=$(call setting,OUTPUTS,outputs)/models $(HARDWARE) -- "$$model"

evaluate: build
	@$(if $(call typed,MODEL),,$(error Name what to score, such as MODEL=gpt2 or a run's folder))
	@set -e; model=$(call setting,MODEL); data=$(if $(call typed,CORPUS)$(call typed,TEXT),$$($(PREPARE))); \
	$(call find_suites_and_pairs,"$$model/run.json"); $(score); [ $$# != 0 ] || [ -n "$$data" ] || evaluate

report: pipeline
	@$(PIPELINE) report $(call setting,OUTPUTS,outputs)

test: build
	$(CARGO) test $(WORKSPACE)

test-reference: build
	ESPALIER_REFERENCE=$$(cd $(call setting,REFERENCE,../shared) && pwd) $(CARGO) test $(WORKSPACE) -- --ignored --skip processes:: --skip hosts::

test-mpi: build
	$(CARGO) test $(WORKSPACE) --test trainer -- --ignored processes::

test-hosts: build
	$(CARGO) test $(WORKSPACE) --test trainer -- --ignored hosts::

stress: build
	ESPALIER_KILLS=$(call setting,KILLS,200) $(CARGO) test $(WORKSPACE) --test trainer -- --nocapture stress::

fuzz:
	fuzz/run $(call setting,SECONDS,600)

PYTORCH := $(if $(call typed,PYTHON),$(call setting,PYTHON),bench/python)

test-transformers: build
	$(PYTORCH) bench/check_transformers.py $(BIN)

TIMED_CORPUS := $(call setting,CORPUS,$(or $(call typed,REFERENCE),../shared)/data/ud-english-ewt)

bench-preprocess: build
	python3 bench/preprocess_speed.py $(BIN) $(call setting,REFERENCE,../shared)

bench: bench-preprocess
	$(PYTORCH) bench/train_speed.py $(BIN) $(TIMED_CORPUS)
	$(PYTORCH) bench/rnng_speed.py $(BIN) $(TIMED_CORPUS)
	$(PYTORCH) bench/scoring_speed.py $(BIN) $(call setting,SYNTAXGYM,$(or $(call typed,REFERENCE),../shared)/data/syntaxgym)
	$(PYTORCH) bench/action_speed.py $(BIN) $(call setting,REFERENCE,../shared)
	python3 bench/scaffold_speed.py $(BIN) $(call setting,REFERENCE,../shared)

gpu-kit: build
	@python3 bench/gpu_kit.py $(BIN) $(TIMED_CORPUS)

# Without Rust it takes the kit that was brought along, and this machine's own Python.
HAS_RUST = $(shell command -v $(CARGO))
gpu-check: $(if $(HAS_RUST),gpu-kit)
	@[ -f $(TARGET)/gpu-kit.tar.xz ] || { echo "Run 'make gpu-kit' where there is Rust, and bring target/gpu-kit.tar.xz here." >&2; exit 1; }
	@set -e; unpacked=$$(mktemp -d); trap 'rm -rf "$$unpacked"' EXIT; \
	python3 -W ignore -m tarfile --extract $(TARGET)/gpu-kit.tar.xz "$$unpacked"; \
	$(if $(HAS_RUST),$(PYTORCH),$(call setting,PYTHON,python3)) "$$unpacked/gpu-kit/gpu_check.py" $(call flag,DEVICE,device)
