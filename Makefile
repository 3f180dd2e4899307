PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
SOURCES := Cargo.toml Cargo.lock $(shell find crates -name '*.rs' -o -name Cargo.toml)

.PHONY: demo test lint bench

demo: $(VENV)/built
	$(BIN)/python examples/segment_lidar.py $(ARGS)

test: $(VENV)/built
	cargo test --workspace --exclude strewn-py
	$(BIN)/python -m pytest -q

lint: $(VENV)/built
	cargo fmt --check
	PYO3_PYTHON=$(abspath $(BIN))/python cargo clippy --workspace --all-targets -- -D warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy

bench: $(VENV)/built
	cargo bench -p strewn
	$(BIN)/python benchmarks/unet.py $(ARGS)

$(VENV)/installed: requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -r requirements-dev.txt
	touch $@

$(VENV)/built: $(VENV)/installed pyproject.toml $(SOURCES)
	VIRTUAL_ENV=$(abspath $(VENV)) $(BIN)/maturin develop --release
	touch $@
