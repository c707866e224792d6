# Each target is one call of `espalier`, which decides by content what is up to date. So every target is phony.

SELF := $(strip $(MAKEFILE_LIST))
.DEFAULT_GOAL := help

define HELP
Targets
  make demo             a baseline and a planted model on the synthetic sample, and their report
  make download         get an open treebank or suites: CORPUS=UD_English-EWT[@r2.7]|gum|amalgum|syntaxgym|blimp|clams|jblimp
  make annotate         parse raw text into a corpus: TEXT=FOLDER|FILE NAME=mine, and CORPUS=TREEBANK or PARSER=RUN
  make train-parser     train a parser on a treebank and evaluate it; annotate does so if there is none
  make preprocess       build a dataset, and remember its corpus, structure and tokenizer
  make train-tpt        train a Tree-Planted Transformer and evaluate it; LAMBDA=0 is the baseline
  make train-treereg    likewise with TreeReg's loss on hidden states; train-tpt TREEREG=1 has both losses
  make train-rnng       train an RNNG and evaluate it by beam search
  make train-plm        likewise PLM; train-plm-mask and train-tg train PLM-mask and a Transformer Grammar
  make train-pushdown   likewise Pushdown Layers; train-dtg trains a Dependency Transformer Grammar
  make continue         grow a planted run on plain text: RUN=FOLDER TEXT=FOLDER|FILE SCAFFOLD=replay|self|none
  make probe            compare each head of a model with the trees, for the report: MODEL=gpt2
  make evaluate         score runs or pretrained models, for the report: MODEL=gpt2, MODEL="gpt2 RUN" or MODEL=outputs/runs
  make experiment-tpt   the tree-planting paper's grid, and the report
  make experiment-rnng  the conversion paper's grid, and the report
  make experiment-scale parse TEXT=FOLDER with CORPUS=gum, compare the models on WORDS="1M 8.7M" of it, and report
  make sweep            planted models over LAMBDAS="0 0.05 0.1", LAYERS="3 1,2,3" and HEADS="0 0,1", and the report
  make report           write outputs/report/index.html, with its tables and figures as LaTeX, CSV and SVG
  make export           write tidy tables for R into outputs/export: FORMAT=csv|parquet SPREADSHEET=1
  make runs             list the runs, with what tells them apart and their main scores
  make clean            show what unused datasets and checkpoints take; REMOVE=datasets|checkpoints|all removes them
  make setup            get libtorch and all else that working offline needs: TORCH=auto|cpu|cuda|cu126|cu128|cu130
$(CHECKOUT_HELP)
Variables, given on the command line: make train-tpt LAMBDA=0.1 SEED=1
  CORPUS       a treebank's folder, a name under data/raw, or a treebank to download (at first: sample)
  STRUCTURE    dependency, constituency, binary, none, or SHAPE-LABELS: flat, left or right with x, pos or dep
  TOKENIZER    gpt2 or another hub name, a folder, bpe:N or words
  SYNTAXGYM    a test suite, as JSON or a table, or a folder of them (default: data/raw/syntaxgym, if it is there)
               PREDICT="FORMULA" is a table's prediction, and REGIONS=a,b,c names its columns of regions
  PAIRS        a folder or table of minimal pairs (default: data/raw/blimp, clams and jblimp, if they are there)
               GOOD_COLUMN and BAD_COLUMN name a table's columns
  LANGUAGE     suites and pairs of other languages are skipped (default: the model's; or any)
  Data         SKIP_INVALID=1 LEAF_PHRASES=1 PROJECTIVIZE=1 MIN_WORDS MAX_WORDS ENCODING DEV_SENTENCES TRAIN_WORDS=1M
  Training     NAME SIZE SEED EPOCHS STEPS BATCH_SIZE LR SCHEDULE WARMUP CLIP WEIGHT_DECAY DROPOUT INIT REVISION LOG_EVERY
  Faster       PRESET=modern MINUTES BATCH_TOKENS OPTIMIZER MUON_LR EMBEDDING_LR KEEP_BEST=1
  A new model  BACKBONE=gpt2|llama DEPTH WIDTH ATTENTION_HEADS QK_NORM=1 TIED_HEAD=0 ZERO_INIT=1
  Checkpoints  SAVE_EVERY SAVE_MINUTES
  Planting     LAMBDA LAYERS HEADS REDUCE DISTANCES TEMPERATURE ROWS, and for your own distances DISTANCES_FROM=FILE or EDGE_WEIGHTS=FILE
  TreeReg      TREEREG TREEREG_EVERY TREEREG_LAYER
  Plain text   TEXT DEV_TEXT LAYOUT SCAFFOLD TREEBANK REPLAY_SHARE
  Documents    CONTEXT=document CONTEXT_TOKENS
  RNNG         ORDER=top-down|in-order|arc-standard COMPOSITION=lstm|attention
  Parsing      ENCODER PARSER NAME FORMAT=conllu|brackets PROJECTIVE=1 PRE_SPLIT=1 SHARE=0/4
  Evaluation   SAMPLE SAMPLE_SENTENCES, and for a search BEAM WORD_BEAM FAST_TRACK MAX_OPEN MAX_OPENS_IN_A_ROW RENORMALIZE=1
               STOP=count|sound PARTICLES=1000, and for tight bounds PROPOSALS=300 with a parser of CORPUS or PARSER
               NO_SEARCH=1 scores PLM and PLM-mask as plain Transformers
  Experiments  SEEDS="0 1" CORPORA="a b" DEVICES="cuda:0 cuda:1"; LIST=1 prints one command a run, and runs none
               STATUS=1 makes a training target only say whether it is done
  Report       ALL_FIGURES=1; SCORES=FILE draws a kept scores.parquet again
  Hardware     DEVICE PRECISION NPROC THREADS MICRO_BATCH_TOKENS CUDA_GRAPHS=1
  To one step  PREPROCESS_FLAGS TRAIN_FLAGS EVALUATE_FLAGS
  Folders      DATA (data) and OUTPUTS (outputs)

docs/commands.md explains each.
endef

# Settings come from the command line alone, since names such as SIZE are often in the environment. They are never
# expanded, by make or by the shell, but for the three that end in _FLAGS.
OF_OTHER_TOOLS := LIBTORCH% ESPALIER_% CARGO% RUST% HF_% CUDA_% OMP_% CC CXX%
TYPED := $(foreach name,$(.VARIABLES),$(if $(findstring command line,$(origin $(name))),$(name)))
SETTINGS := $(filter-out $(OF_OTHER_TOOLS),$(TYPED)) $(filter CUDA_GRA%,$(TYPED))
unexport NONE $(SETTINGS)
MAKEOVERRIDES :=
escape = '$(subst ','\'',$1)'
VARIABLES = $(foreach name,$(SETTINGS),$(call escape,$(name)=$(value $(name)))) \
  $(foreach name,$(filter PREPROCESS_FLAGS TRAIN_FLAGS EVALUATE_FLAGS,$(SETTINGS)),$(name): $(value $(name)))
ESPALIER = exec $(BIN)/espalier make $@ --goals=$(call escape,$(MAKECMDGOALS)) --make=$(call escape,$(MAKE_COMMAND)) \
  --makefile=$(call escape,$(SELF)) -- $(VARIABLES)

WITH_TRAINER := demo $(addprefix train-,tpt treereg rnng plm plm-mask tg pushdown dtg parser) annotate continue probe evaluate experiment-tpt experiment-rnng experiment-scale sweep
WITHOUT_TRAINER := download preprocess report export runs clean
.PHONY: help build pipeline setup $(WITH_TRAINER) $(WITHOUT_TRAINER)

# Each target uses every core, and a later one on the command line needs what an earlier one makes.
.NOTPARALLEL:

# A checkout builds the programs. An archive, and a folder from `espalier init`, have them in bin/.
-include $(subst ^, ,$(dir $(subst $() ,\^,$(SELF))))checkout.mk
ifndef WORKSPACE
BIN := bin
build pipeline: bin/espalier
WITHOUT_TRAINER += setup
bin/espalier:
	$(error There is no $@. Run `espalier init .` here)
endif

help:
	@: $(info $(HELP))

$(WITH_TRAINER): build
	@$(ESPALIER)

$(WITHOUT_TRAINER): pipeline
	@$(ESPALIER)
