# The targets that need the source: building, testing, timing and packing. The Makefile includes this file.

define CHECKOUT_HELP

In a checkout
  make build            build target/release/espalier-pipeline and espalier-trainer
  make dist             pack both programs, the Makefile and the docs into dist/espalier-VERSION-TARGET.tar.gz
  make wheel            pack the programs and the Python package into dist/espalier-VERSION-*.whl, for glibc 2.28 and later
  make portable         from now on compile for such systems, as make wheel does: CONDA=micromamba|mamba|conda
  make test             run the tests
  make test-wheel       install the wheel in a fresh environment, and run the package's tests and its notebook
  make test-reference   check against independently computed values: REFERENCE=FOLDER
  make test-mpi         check several processes against one; test-hosts checks two hosts, and needs root
  make test-report      check the report in Chromium, and the events with TensorBoard's reader
  make test-tutorial    follow docs/tutorial.md from the archive, outside the checkout: REFERENCE=FOLDER
  make stress           kill training KILLS=200 times, and compare its weights with an unbroken run's
  make test-transformers
                        compare run folders, a tiny model of each family and the hub's MODEL and ENCODER with Transformers
  make fuzz             fuzz both treebank readers and the formula parser: SECONDS=600 each
  make bench            time preprocessing, training, search and scoring, beside their baselines: CORPUS=FOLDER REFERENCE=FOLDER
  make bench-preprocess the first of those alone
  make bench-learning   time PRESET=modern to the perplexity of the default: REFERENCE=FOLDER
  make bench-parsing    time annotate, beside spaCy if SPACY_PYTHON has en_core_web_sm: REFERENCE=FOLDER
  make bench-python     time the Python package with GPT-2, beside minicons: REFERENCE=FOLDER
  make standin          build a stand-in GPU for tests, and print the folder to give as LIBTORCH
  make bench-gpu-path   count a step's launches, waits and copies on the stand-in, and time the loader
  make gpu-check        compare a GPU with the CPU, and time it beside PyTorch; DEVICE=cpu rehearses
  make gpu-kit          pack what gpu-check needs on a machine without Rust or a network

endef

typed = $(if $(filter $1,$(TYPED)),$(value $1))
# Not every shell expands the ~ in REFERENCE=~/shared.
quote = $(if $(filter ~/%,$(firstword $1)),"$$HOME"$(call escape,$(subst ^~/,/,^$1)),$(call escape,$1))
setting = $(call quote,$(or $(call typed,$1),$2))
flag = $(if $(call typed,$1),--$2=$(call setting,$1))

CARGO ?= cargo
HAS_RUST := $(shell command -v $(CARGO))
# The stand-in is only run on. To build against it would compile the bindings again, and keep it as the libtorch.
UNLESS_STANDIN := $(shell [ ! -f $(call quote,$(value LIBTORCH))/STANDIN ] || echo env -u LIBTORCH)
override CARGO := $(UNLESS_STANDIN) $(CARGO)
TARGET := $(call escape,$(or $(CARGO_TARGET_DIR),target))
BIN := $(TARGET)/release
PIPELINE := $(BIN)/espalier-pipeline
# Naming the whole workspace every time keeps the crates' features alike, so that nothing is built twice.
WORKSPACE := --release --locked --workspace --exclude espalier-wheel
GET_LIBTORCH = $(UNLESS_STANDIN) $(PIPELINE) setup --cargo-config .cargo/libtorch.toml $(call flag,TORCH,torch)

.PHONY: dist portable wheel wheel-inputs test-wheel test test-reference test-mpi test-hosts test-transformers test-report test-tutorial stress fuzz bench \
  bench-preprocess bench-learning bench-parsing bench-python bench-gpu-path standin gpu-kit gpu-check

pipeline:
	@$(CARGO) build $(WORKSPACE) --bin espalier --bin espalier-pipeline
	@$(ESPALIER)

build: pipeline
	@$(GET_LIBTORCH) $(if $(call typed,TORCH),,--keep) >&2
	@$(CARGO) build $(WORKSPACE)

setup: pipeline
	@$(CARGO) fetch --locked
	@$(GET_LIBTORCH) --tokenizer gpt2

DIST_NAME = espalier-$$($(PIPELINE) --version | cut -d' ' -f2)-$$(rustc --print host-tuple)

# The programs hold their crates' code, so the licences go with them.
define copy_notices
mkdir $1; $(CARGO) tree --locked --edges normal --prefix none --format '{p} {l}' --package espalier-pipeline \
  --package espalier-trainer > $1/tree; sed -E '/^(espalier-|$$)/d; s/ \((\*|proc-macro)\)//g' $1/tree | sort -u > $1/crates.txt; rm $1/tree; \
while read -r crate version licence; do folder=$$crate-$${version#v}; \
  set -- "$${CARGO_HOME:-$$HOME/.cargo}"/registry/src/*/"$$folder"; [ -d "$$1" ] || continue; \
  (cd "$$1/.." && find "$$folder" -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) | tar -cT -) | tar -xC $1; \
done < $1/crates.txt
endef

dist: build
	@set -e; name=$(DIST_NAME); mkdir -p dist; staging=$$(mktemp -d dist/.partial-XXXXXX); trap 'rm -rf "$$staging"' EXIT; \
	mkdir -p "$$staging/$$name/bin" "$$staging/$$name/data/raw"; \
	for program in espalier espalier-pipeline espalier-trainer espalier-trainer-engine; do strip -o "$$staging/$$name/bin/$$program" $(BIN)/$$program; done; \
	echo "This file makes espalier-trainer pass over the libtorch that it was built with." > "$$staging/$$name/bin/PORTABLE"; \
	cp -R Makefile README.md LICENSE CITATION.cff docs "$$staging/$$name"; \
	$(call copy_notices,"$$staging/$$name/notices"); \
	tar -C "$$staging" -czf "$$staging/archive" "$$name"; mv "$$staging/archive" "dist/$$name.tar.gz"; echo "dist/$$name.tar.gz"

# Cargo compiles everything again when its compiler changes, so the choice is kept.
portable:
	@set -e; mkdir -p $(TARGET); python/packing/toolchain $(call setting,CONDA,) > $(TARGET)/portable.toml; \
	cmp -s $(TARGET)/portable.toml .cargo/portable.toml || cp $(TARGET)/portable.toml .cargo/portable.toml

wheel: portable
	@MAKEFLAGS= $(call setting,PYTHON,python3) -m pip wheel --verbose --no-deps --wheel-dir dist . >&2
	@ls -t dist/espalier-*.whl | head -1

# pip's build calls this.
wheel-inputs:
	@$(CARGO) build $(WORKSPACE) --bin espalier-pipeline
	@$(GET_LIBTORCH) --keep >&2
	@set -e; rm -rf python/espalier/notices; $(call copy_notices,python/espalier/notices)

test-wheel:
	python/tests/run "$$($(MAKE_COMMAND) -s wheel)" $(call setting,PYTHON,python3)

standin: build
	@set -e; mkdir -p $(TARGET)/standin; source=$$PWD/trainer/standin; \
	real=$$(sed 's/^env.LIBTORCH = "\(.*\)"$$/\1/' .cargo/libtorch.toml); cd $(TARGET)/standin; \
	ln -sfn "$$source" source; ln -sfn "$$real" real; MAKEFLAGS= $(MAKE_COMMAND) -s -j2 -f source/Makefile >&2; echo "$$PWD/torch"

# The stand-in needs Linux, where libtorch's headers say which operators CUDA has.
TESTED := $(if $(filter Linux,$(shell uname)),standin,build)

test: $(TESTED)
	$(CARGO) test $(WORKSPACE)

test-reference: $(TESTED)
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
	$(PYTORCH) bench/check_transformers.py $(BIN) $(call setting,MODEL,HuggingFaceTB/SmolLM2-135M-Instruct)
	set -e; states=$$(mktemp -d); trap 'rm -rf "$$states"' EXIT; \
	$(PYTORCH) bench/encoders.py "$$states" $(call setting,ENCODER,sentence-transformers/all-MiniLM-L6-v2); \
	ESPALIER_ENCODERS="$$states" $(CARGO) test $(WORKSPACE) --lib -- --nocapture states_equal_transformers

test-report: build
	$(call setting,PYTHON,python3) bench/check_report.py $(BIN)

test-tutorial: dist
	bench/check_tutorial dist/$(DIST_NAME).tar.gz $(call setting,REFERENCE,../shared)

TIMED_CORPUS := $(call setting,CORPUS,$(or $(call typed,REFERENCE),../shared)/data/ud-english-ewt)
TIMED_SUITES := $(call setting,SYNTAXGYM,$(or $(call typed,REFERENCE),../shared)/data/syntaxgym)

bench-preprocess: build
	python3 bench/preprocess_speed.py $(BIN) $(call setting,REFERENCE,../shared)

bench-learning: build
	python3 bench/learning_speed.py $(BIN) $(call setting,REFERENCE,../shared)

bench-parsing: build
	$(call setting,SPACY_PYTHON,python3) bench/parsing_speed.py $(BIN) $(call setting,REFERENCE,../shared)

bench-gpu-path: standin
	python3 bench/gpu_path.py $(BIN) $(TIMED_CORPUS)

bench-python:
	MAKEFLAGS= $(PYTORCH) bench/python_speed.py $(TIMED_SUITES) $(TIMED_CORPUS)

bench: bench-preprocess bench-parsing bench-python bench-gpu-path
	$(PYTORCH) bench/train_speed.py $(BIN) $(TIMED_CORPUS)
	$(PYTORCH) bench/rnng_speed.py $(BIN) $(TIMED_CORPUS)
	$(PYTORCH) bench/scoring_speed.py $(BIN) $(TIMED_SUITES)
	$(PYTORCH) bench/families_speed.py $(BIN) $(call setting,REFERENCE,../shared)
	$(PYTORCH) bench/action_speed.py $(BIN) $(call setting,REFERENCE,../shared)
	python3 bench/scaffold_speed.py $(BIN) $(call setting,REFERENCE,../shared)

gpu-kit: build
	@python3 bench/gpu_kit.py $(BIN) $(TIMED_CORPUS)

# Without Rust it takes the kit that was brought along, and this machine's own Python.
gpu-check: $(if $(HAS_RUST),gpu-kit)
	@[ -f $(TARGET)/gpu-kit.tar.xz ] || { echo "Run 'make gpu-kit' where there is Rust, and bring target/gpu-kit.tar.xz here." >&2; exit 1; }
	@set -e; unpacked=$$(mktemp -d); trap 'rm -rf "$$unpacked"' EXIT; \
	python3 -W ignore -m tarfile --extract $(TARGET)/gpu-kit.tar.xz "$$unpacked"; \
	$(if $(HAS_RUST),$(PYTORCH),$(call setting,PYTHON,python3)) "$$unpacked/gpu-kit/gpu_check.py" $(call flag,DEVICE,device)
