# The programs decide what is up to date, by content. So every target is phony, and no user's path is a target.

SELF := $(strip $(MAKEFILE_LIST))
.DEFAULT_GOAL := help

define HELP
Targets
  make demo             a baseline and a planted model on the synthetic sample, and their report
  make download         get an open treebank or suites: CORPUS=UD_English-EWT[@r2.7]|gum|syntaxgym|blimp|clams|jblimp
  make preprocess       build a dataset, and remember its corpus, structure and tokenizer
  make train-tpt        train a Tree-Planted Transformer and evaluate it; LAMBDA=0 is the baseline
  make train-rnng       train an RNNG and evaluate it by beam search
  make train-plm        likewise PLM; train-plm-mask and train-tg train PLM-mask and a Transformer Grammar
  make continue         grow a planted run on plain text: RUN=FOLDER TEXT=FOLDER|FILE SCAFFOLD=replay|self|none
  make probe            compare each head of a model with the trees, for the report: MODEL=gpt2
  make evaluate         score a run or a pretrained model, for the report: MODEL=gpt2
  make experiment-tpt   the tree-planting paper's grid, and the report
  make experiment-rnng  the conversion paper's grid, and the report
  make sweep            planted models over LAMBDAS="0 0.05 0.1", LAYERS="3 1,2,3" and HEADS="0 0,1", and the report
  make report           write outputs/report/index.html, with its tables and figures as LaTeX, CSV and SVG
  make setup            get libtorch and all else that working offline needs: TORCH=auto|cpu|cuda|cu126|cu128|cu130
$(CHECKOUT_HELP)
Variables, given on the command line: make train-tpt LAMBDA=0.1 SEED=1
  CORPUS       a treebank's folder, a name under data/raw, or a treebank to download (at first: sample)
  STRUCTURE    dependency, constituency, binary, none, or SHAPE-LABELS: flat, left or right with x, pos or dep
  TOKENIZER    gpt2 or another hub name, a folder, bpe:N or words
  SYNTAXGYM    a folder of test suites (default: data/raw/syntaxgym, if it is there)
  PAIRS        a folder or table of minimal pairs (default: data/raw/blimp, clams and jblimp, if they are there)
               GOOD_COLUMN and BAD_COLUMN name a table's columns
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
  Experiments  SEEDS="0 1" CORPORA="a b" DEVICES="cuda:0 cuda:1"; LIST=1 prints one command a run, and runs none
               STATUS=1 makes a training target only say whether it is done
  Hardware     DEVICE PRECISION NPROC THREADS MICRO_BATCH_TOKENS CUDA_GRAPHS=1
  Any flag     PREPROCESS_FLAGS TRAIN_FLAGS EVALUATE_FLAGS
  Folders      DATA (data) and OUTPUTS (outputs)

docs/commands.md explains each.
endef

# Each variable with the flag that it becomes.
DATA_FLAGS := DATA:data-folder CORPUS:corpus STRUCTURE:structure TOKENIZER:tokenizer SIZE:size \
  MIN_WORDS:min-words MAX_WORDS:max-words LEAF_PHRASES:leaf-phrases PROJECTIVIZE:projectivize THREADS:threads \
  ENCODING:encoding DEV_SENTENCES:dev-sentences SKIP_INVALID:skip-invalid TEXT:text DEV_TEXT:dev-text LAYOUT:layout
PLANTING_FLAGS := LAMBDA:lambda LAYERS:layers HEADS:heads REDUCE:reduce DISTANCES:distances TEMPERATURE:temperature ROWS:rows
CONTEXT_FLAGS := CONTEXT:context CONTEXT_TOKENS:context-tokens
MODEL_FLAGS := SIZE:size SEED:seed EPOCHS:epochs STEPS:steps BATCH_SIZE:batch-size LR:lr SCHEDULE:schedule \
  WARMUP:warmup CLIP:clip WEIGHT_DECAY:weight-decay DROPOUT:dropout INIT:init LOG_EVERY:log-every ORDER:order $(PLANTING_FLAGS) \
  CUDA_GRAPHS:cuda-graphs SAVE_EVERY:save-every SAVE_MINUTES:save-minutes $(CONTEXT_FLAGS) \
  SCAFFOLD:scaffold TREEBANK:treebank REPLAY_SHARE:replay-share
SEARCH_FLAGS := BEAM:beam WORD_BEAM:word-beam FAST_TRACK:fast-track MAX_OPEN:max-open \
  MAX_OPENS_IN_A_ROW:max-opens-in-a-row RENORMALIZE:renormalize NO_SEARCH:no-search
HARDWARE_FLAGS := DEVICE:device PRECISION:precision NPROC:nproc THREADS:threads MICRO_BATCH_TOKENS:micro-batch-tokens
PAIRS_FLAGS := GOOD_COLUMN:good-column BAD_COLUMN:bad-column
GRID_FLAGS := SEEDS:seeds CORPORA:corpora DEVICES:devices LAMBDAS:lambdas LIST:list

half = $(word $1,$(subst :, ,$2))
names = $(foreach pair,$1,$(call half,1,$(pair)))
SETTINGS := $(call names,$(DATA_FLAGS) $(MODEL_FLAGS) $(SEARCH_FLAGS) $(HARDWARE_FLAGS) $(PAIRS_FLAGS) $(GRID_FLAGS)) SAMPLE STATUS \
  SYNTAXGYM PAIRS LANGUAGE MODEL RUN OUTPUTS TORCH SECONDS KILLS REFERENCE PYTHON PREPROCESS_FLAGS TRAIN_FLAGS EVALUATE_FLAGS

# Settings come from the command line alone, since names such as SIZE are often in the environment. They are
# never expanded, by make or by the shell.
unexport $(SETTINGS)
MAKEOVERRIDES :=
typed = $(if $(findstring command line,$(origin $1)),$(value $1))
# A switch is spelled as the programs take it, in either case.
in_lower_case = $(if $2,$(call in_lower_case,$(subst $(call half,1,$(firstword $2)),$(call half,2,$(firstword $2)),$1),$(wordlist 2,99,$2)),$1)
switch = $(call in_lower_case,$(call typed,$1),A:a E:e F:f L:l N:n O:o R:r S:s T:t U:u Y:y)
is_on = $(filter-out 0 n no f false off,$(call switch,$1))
escape = '$(subst ','\'',$1)'
# Not every shell expands the ~ in CORPUS=~/treebank.
quote = $(if $(filter ~/%,$(firstword $1)),"$$HOME"$(call escape,$(subst ^~/,/,^$1)),$(call escape,$1))
setting = $(call quote,$(or $(call typed,$1),$2))
flag = $(if $(call typed,$1),--$2=$(call setting,$1))
flags = $(foreach pair,$1,$(call flag,$(call half,1,$(pair)),$(call half,2,$(pair))))

# A mistyped setting would run another experiment than the one that was meant.
TYPED := $(foreach name,$(.VARIABLES),$(if $(findstring command line,$(origin $(name))),$(name)))
OF_CUDA := $(filter-out CUDA_GRAPH% CUDA_GRAF%,$(filter CUDA_%,$(TYPED)))
UNKNOWN := $(filter-out $(SETTINGS) LIBTORCH% ESPALIER_% CARGO% RUST% HF_% $(OF_CUDA) OMP_% CC CXX%,$(TYPED))
$(if $(UNKNOWN),$(error There is no variable $(UNKNOWN). `make help` lists them))
$(if $(filter-out 1 y yes t true on,$(call is_on,STATUS)),$(error STATUS is 1 or 0))

# With these the programs give advice in make's terms, and record what was typed.
export ESPALIER_MAKE_VARIABLES := $(if $(filter continue,$(MAKECMDGOALS)),RUN:init) $(DATA_FLAGS) $(MODEL_FLAGS) $(SEARCH_FLAGS) \
  $(HARDWARE_FLAGS) $(PAIRS_FLAGS) SAMPLE:sample SYNTAXGYM:syntaxgym PAIRS:pairs LANGUAGE:language TORCH:torch $(GRID_FLAGS)
export ESPALIER_MAKE_COMMAND := make $(MAKECMDGOALS)$(if $(filter $(SETTINGS),$(TYPED)), )$(foreach name,$(sort $(filter $(SETTINGS),$(TYPED))),$(name)=$(call escape,$(value $(name))))

NOT_FOR_DEMO := $(filter-out DATA OUTPUTS TORCH $(call names,$(HARDWARE_FLAGS)),$(filter $(SETTINGS),$(TYPED)))
$(if $(and $(filter demo,$(MAKECMDGOALS)),$(NOT_FOR_DEMO)),$(error The demo takes no $(NOT_FOR_DEMO). Use `make train-tpt`))
SWITCHED_OFF := $(foreach name,NO_SEARCH RENORMALIZE,$(if $(call is_on,$(name)),,$(name)))
NOT_FOR_TPT := $(filter-out $(SWITCHED_OFF),$(filter $(call names,$(SEARCH_FLAGS)),$(TYPED)))
$(if $(and $(filter train-tpt continue sweep,$(MAKECMDGOALS)),$(NOT_FOR_TPT)),$(error A Transformer needs no search. Leave out $(NOT_FOR_TPT)))
$(if $(and $(filter train-rnng train-tg,$(MAKECMDGOALS)),$(call is_on,NO_SEARCH)),$(error NO_SEARCH is for PLM and PLM-mask. Leave it out))
$(if $(and $(call typed,MODEL),$(filter train-%,$(MAKECMDGOALS))),$(error MODEL is for `make evaluate`. Training starts from a model with INIT))
NOT_FOR_CONTINUE := $(filter CORPUS STRUCTURE INIT MODEL,$(TYPED))
$(if $(and $(filter continue,$(MAKECMDGOALS)),$(NOT_FOR_CONTINUE)),$(error `make continue` takes RUN and TEXT. Leave out $(NOT_FOR_CONTINUE)))
$(if $(and $(call typed,RUN),$(if $(filter continue,$(MAKECMDGOALS)),,other)),$(error RUN is for `make continue`. Others take MODEL or INIT))

EXPERIMENTS := experiment-tpt experiment-rnng sweep
TRAININGS := $(addprefix train-,tpt rnng plm plm-mask tg)
NOT_FOR_PROBE := $(filter TEXT SAMPLE $(filter-out SIZE,$(call names,$(MODEL_FLAGS) $(SEARCH_FLAGS))),$(TYPED))
$(if $(and $(filter probe,$(MAKECMDGOALS)),$(NOT_FOR_PROBE)),$(error The probe reads every head on a treebank's sentences. Leave out $(NOT_FOR_PROBE)))
$(foreach pair,SEED:SEEDS DEVICE:DEVICES CORPUS:CORPORA,$(if $(word 2,$(filter $(subst :, ,$(pair)),$(TYPED))),$(error Give only one of $(subst :, and ,$(pair)))))
FOR_GRIDS := $(filter $(call names,$(GRID_FLAGS)),$(TYPED))
$(if $(and $(FOR_GRIDS),$(if $(filter $(EXPERIMENTS),$(MAKECMDGOALS)),,other)),$(error Only $(EXPERIMENTS) take $(FOR_GRIDS)))
$(if $(and $(call is_on,STATUS),$(filter-out $(TRAININGS) continue,$(MAKECMDGOALS))),$(error STATUS is for a target that trains one run))

# A checkout builds the programs. An archive, and a folder from `espalier-pipeline init`, have them in bin/.
-include $(subst ^, ,$(dir $(subst $() ,\^,$(SELF))))checkout.mk
ifndef WORKSPACE
BIN := bin
pipeline:
	@[ -x $(PIPELINE) ] || { echo "There is no $(PIPELINE). Run 'espalier-pipeline init .' here." >&2; exit 1; }
build: pipeline
	@$(if $(call typed,TORCH),false,$(TRAINER) --help > /dev/null 2>&1) || $(PIPELINE) setup $(call flag,TORCH,torch) >&2
	@[ -x $(TRAINER) ] || { echo "There is no $(TRAINER) yet. Install the trainer first." >&2; exit 1; }
setup: pipeline
	@$(PIPELINE) setup $(call flag,TORCH,torch) --tokenizer gpt2
endif

PIPELINE := $(BIN)/espalier-pipeline
TRAINER := $(BIN)/espalier-trainer
RUNS := $(call setting,OUTPUTS,outputs)/runs
RAW := $(call setting,DATA,data)/raw
HARDWARE := $(call flags,$(HARDWARE_FLAGS)) $(if $(call typed,NPROC),,--nproc=1)
# What is done does not depend on the hardware, which a login node lacks.
HARDWARE := $(if $(call is_on,STATUS),--check --device=cpu --nproc=1,$(HARDWARE))
# A run that trains in bf16 is still scored in f32.
SCORING_HARDWARE = $(if $(filter evaluate,$@),$(HARDWARE),$(filter-out --precision=%,$(HARDWARE)))

PREPARE := $(PIPELINE) prepare $(call flags,$(DATA_FLAGS)) $(call typed,PREPROCESS_FLAGS) \
  $(if $(call typed,TOKENIZER),,$(call flag,INIT,tokenizer) $(call flag,RUN,tokenizer))
SCORING := $(call flags,$(SEARCH_FLAGS) $(CONTEXT_FLAGS) $(PAIRS_FLAGS) SAMPLE:sample) --language=$(call setting,LANGUAGE,auto) \
  $(if $(call typed,PAIRS),$(if $(call typed,CORPUS),,$(call flag,ENCODING,encoding))) $(call typed,EVALUATE_FLAGS)
COLUMNS_AS_FLAGS := $(filter --good-column=% --bad-column=%,$(subst -column ,-column=,$(call typed,EVALUATE_FLAGS)))
# Whether a model is to be measured on another dataset than its own. ENCODING alone is that of PAIRS.
OTHER_DATA := $(filter PREPROCESS_FLAGS $(filter-out DATA THREADS SIZE $(if $(call typed,PAIRS),ENCODING),$(call names,$(DATA_FLAGS))),$(TYPED))

# Leaves the flags for suites and pairs in $$@, once they are checked. A model whose own dataset is the sample gets
# the sample's suites. That dataset comes first in the file $1.
define find_suites_and_pairs
$(TRAINER) evaluate $(SCORING) --help > /dev/null; \
set -- $(call flag,PAIRS,pairs); suites=$(RAW)/syntaxgym; \
if grep -s -m1 '"synthetic":' $1 | grep -q true; then suites=$(RAW)/sample/syntaxgym; \
elif [ $$# = 0 ]; then for set in $(RAW)/blimp $(RAW)/clams $(RAW)/jblimp; do [ ! -e "$$set" ] || set -- "$$@" --pairs="$$set"; done; fi; \
[ -e "$$suites" ] || suites=; \
$(if $(call typed,SYNTAXGYM),suites=$(call setting,SYNTAXGYM);) \
[ -z "$$suites" ] || set -- "$$@" --syntaxgym="$$suites"; \
[ $$# = 0 ] || $(TRAINER) suites $(filter --quoted% --encoding=%,$(SCORING)) $(call flags,$(PAIRS_FLAGS)) $(COLUMNS_AS_FLAGS) "$$@" > /dev/null; \
[ -n "$$suites" ] || echo "warning: there will be no SyntaxGym score. Run 'make download CORPUS=syntaxgym' to put the suites in "$(RAW)"/syntaxgym, or add SYNTAXGYM=FOLDER to this command." >&2
endef

# Scores $$model on the dataset $$data, if there is one, and on the suites and pairs.
define score
evaluate() { $(TRAINER) evaluate --out-in=$(call setting,OUTPUTS,outputs)/models $(SCORING_HARDWARE) $(SCORING) "$$@" -- "$$model"; }; \
for split in dev test; do if [ -n "$$data" ] && [ -d "$$data/$$split" ]; then evaluate --data="$$data" --split $$split; fi; done; \
[ $$# = 0 ] || evaluate "$$@"
endef

# Trains the model $1 on the dataset $$data, and scores it. Suites and flags are checked first, so that a fault in them
# does not wait for the end of training. The shell passes on a signal to stop, and waits until the trainer has saved.
train_and_evaluate = $(call find_suites_and_pairs,"$$data/manifest.json"); $(call $(if $(call is_on,STATUS),say_status,do_run),$1)
define do_run
printed=$$(mktemp); trap 'rm -f "$$printed"' EXIT; \
$(TRAINER) train $1 --data="$$data" --out-in=$(RUNS) $(HARDWARE) > "$$printed" & trainer=$$!; \
trap 'trap "" INT TERM USR1; kill -TERM $$trainer; wait $$trainer; exit 1' INT TERM USR1; \
trap 'kill -KILL $$trainer; exit 1' QUIT; \
wait $$trainer; trap - INT TERM USR1 QUIT; model=$$(cat "$$printed"); rm "$$printed"; \
$(score); \
echo "$$model"
endef

# Under --check the trainer does no work, and ends with 3 if some is left.
define say_status
exec 3>&1 > /dev/null; state="to train"; \
trap 'code=$$?; [ $$code = 0 ] || [ $$code = 3 ] || exit $$code; printf "%s\t%s\n" "$$state" "$$data" >&3; exit 0' EXIT; \
model=$$($(TRAINER) train $1 --data="$$data" --out-in=$(RUNS) $(HARDWARE)); state="to score"; $(score); state=done
endef

.PHONY: help build pipeline setup demo download preprocess $(TRAININGS) continue probe evaluate $(EXPERIMENTS) report

# Each target uses every core, and a later one on the command line needs what an earlier one makes.
.NOTPARALLEL:

help:
	@: $(info $(HELP))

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
	if $(if $(OTHER_DATA),true,[ ! -f "$$model/run.json" ]); then data=$$($(PREPARE)); fi; \
	$(TRAINER) probe $${data:+--data="$$data"} --out-in=$(call setting,OUTPUTS,outputs)/models $(HARDWARE) -- "$$model"

evaluate: build
	@$(if $(call typed,MODEL),,$(error Name what to score, such as MODEL=gpt2 or a run's folder))
	@set -e; model=$(call setting,MODEL); data=$(if $(OTHER_DATA),$$($(PREPARE) --measured="$$model")); \
	$(call find_suites_and_pairs,"$$model/run.json"); $(score); [ $$# != 0 ] || [ -n "$$data" ] || evaluate

# Each run of a grid is a call of this Makefile, with those of the typed variables that suit its model.
given = $(foreach name,$(filter $2,$(TYPED)),--$1=$(call escape,$(name)=$(value $(name))))
OF_PLANTED := $(call names,$(PLANTING_FLAGS))
OF_SEARCHED := $(call names,$(SEARCH_FLAGS))
OF_CONVERTED := LEAF_PHRASES PROJECTIVIZE
OF_NONE := $(OF_PLANTED) $(OF_SEARCHED) $(OF_CONVERTED) $(call names,$(GRID_FLAGS)) CORPUS SEED DEVICE TORCH

$(EXPERIMENTS): build
	@exec $(PIPELINE) experiment $(@:experiment-%=%) --make=$(call escape,$(MAKE_COMMAND)) --makefile=$(call escape,$(SELF)) \
	  $(call flags,$(GRID_FLAGS) CORPUS:corpus SEED:seeds DEVICE:devices DATA:data-folder OUTPUTS:outputs) \
	  $(call given,shared,$(filter-out $(OF_NONE),$(TYPED))) $(call given,planted,$(OF_PLANTED)) \
	  $(call given,searched,$(OF_SEARCHED)) $(call given,converted,$(OF_CONVERTED))

report: pipeline
	@$(PIPELINE) report $(call setting,OUTPUTS,outputs)
