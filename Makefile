PYTHON ?= python3
VENV := .venv
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := $(VENV)/$(SCRIPTS)
DEMO := runs/demo
READY := crates/strewn-model/models/airborne.safetensors
SOURCES := Cargo.toml Cargo.lock $(READY) $(shell find crates -name '*.rs' -o -name Cargo.toml)
# The oldest supported release, the newest, and none.
TORCH_VERSIONS ?= torch==2.6.* torch none

# ONNX Runtime's include/ and lib/, for the C++ example. By default micromamba fetches them.
ONNXRUNTIME ?= $(VENV)/onnxruntime

# Rust's tests compile while Python's install and run.
MAKEFLAGS += --jobs=2
unexport MAKEFLAGS MFLAGS
# Packages are installed without bytecode, so the little of it that is used must be kept.
unexport PYTHONDONTWRITEBYTECODE
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q --numprocesses=2

.PHONY: demo test test-rust test-python test-cpp test-kernels test-torch-versions test-installs test-valgrind
.PHONY: lint lint-rust lint-python bench model

# With ARGS, it runs the example that has a network of its own.
demo: $(VENV)/built
ifdef ARGS
	$(BIN)/python examples/segment_lidar.py $(ARGS)
else
	$(BIN)/python examples/generated_town.py --raw $(DEMO)/raw.laz \
		$(patsubst %,$(DEMO)/%.laz,labelled/1 labelled/2 labelled/3 new)
	$(BIN)/strewn classify $(DEMO)/raw.laz -o $(DEMO)/delivery.laz --picture $(DEMO)/delivery.png
	$(BIN)/strewn train $(DEMO)/labelled --classes ground=2 vegetation=5 building=6 --steps 100 \
		-o $(DEMO)/run --overwrite
	$(BIN)/strewn evaluate $(DEMO)/run/model.safetensors $(DEMO)/new.laz
endif

# Trains the ready model anew, or goes on from the checkpoints in runs/airborne.
model: $(VENV)/built
	$(if $(TILES),,$(error name the classified tiles, as in: make model TILES=tiles/))
	PYTHONPATH=scripts $(BIN)/python -m airborne $(TILES) --run runs/airborne --output $(READY)

test: test-python test-rust

test-rust:
	cargo test --quiet --no-fail-fast --workspace --exclude strewn-py

test-python: $(VENV)/built
	$(PYTEST)
	$(PYTEST) --backend=portable

test-cpp: $(VENV)/built $(VENV)/run_onnx
	RUN_ONNX=$(abspath $(VENV))/run_onnx $(PYTEST) tests/onnx_files/test_cpp.py

# `make test` compiles Triton's kernels only if they or their tests differ from what this records.
test-kernels: $(VENV)/built
	rm -f tests/gpu/compiled.sha256
	$(PYTEST) --dist=loadfile tests/gpu/test_compilation.py tests/gpu/test_sphere_kernels.py
	$(BIN)/python tests/triton_digest.py

# One wheel file, in a new environment for each version.
test-torch-versions: $(VENV)/installed
	rm -rf dist
	$(BIN)/maturin build --release --out dist
	set -ef; for version in $(TORCH_VERSIONS); do \
		$(PYTHON) -m venv --clear $(VENV)-torch; \
		$(VENV)-torch/$(SCRIPTS)/python -m pip install -q --no-compile $$(find dist -name '*.whl') \
			pytest 'laspy[lazrs]' matplotlib tqdm $${version#none}; \
		$(VENV)-torch/$(SCRIPTS)/python -m pytest -q; \
	done

test-installs:
	PYTHON=$(PYTHON) .ci/installs

test-valgrind:
	cargo test --quiet --package strewn --lib --tests \
		--config 'target."cfg(all())".runner = "valgrind --quiet --error-exitcode=1"'

lint: lint-python lint-rust

lint-rust: $(VENV)/installed
	cargo fmt --check
	$(BIN)/python scripts/rust_layers.py
	$(BIN)/python scripts/licences.py --check
	PYO3_PYTHON=$(abspath $(BIN))/python cargo clippy --quiet --workspace --all-targets -- -D warnings

lint-python: $(VENV)/installed
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	PYTHONPATH=python $(BIN)/lint-imports --no-cache
	$(BIN)/mypy

bench: $(VENV)/built
	$(BIN)/python benchmarks/run.py $(ARGS)

$(VENV)/installed: requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q --no-compile -r requirements-dev.txt
	touch $@

$(VENV)/built: $(VENV)/installed pyproject.toml $(SOURCES)
	VIRTUAL_ENV=$(abspath $(VENV)) $(BIN)/maturin develop --release
	touch $@

$(VENV)/onnxruntime: | $(VENV)/installed
	micromamba create --quiet --yes --prefix $(abspath $@) --channel conda-forge 'onnxruntime-cpp=1.24.2=*cpu'

$(VENV)/run_onnx: examples/cpp/run_onnx.cpp | $(VENV)/installed $(ONNXRUNTIME)
	$(CXX) -std=c++17 -Wall -Wextra -Werror $< -o $@ -isystem $(ONNXRUNTIME)/include \
		-isystem $(ONNXRUNTIME)/include/onnxruntime/core/session \
		-L$(ONNXRUNTIME)/lib -Wl,-rpath,$(abspath $(ONNXRUNTIME))/lib -lonnxruntime

-include gpu.mk
