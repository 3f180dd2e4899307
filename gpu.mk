# Through the Makefile these build the checkout first. As `make -f gpu.mk test-gpu` they use the
# strewn that PYTHON has installed, and need no network and no Rust.
ifeq ($(filter Makefile,$(notdir $(MAKEFILE_LIST))),)
PYTHON ?= python3
GPU_PYTHON := $(PYTHON)
MAKEFLAGS += --jobs=3
else
GPU_PYTHON := $(BIN)/python
GPU_BUILD := $(VENV)/built
endif
GPU_TESTS := $(GPU_PYTHON) -m pytest -q --device=cuda

.PHONY: test-gpu test-gpu-primitives test-gpu-portable test-gpu-triton bench-gpu

# Three processes, since most of the time goes on compiling kernels.
test-gpu: test-gpu-primitives test-gpu-triton test-gpu-portable

test-gpu-primitives: $(GPU_BUILD)
	$(GPU_TESTS) tests/gpu --ignore=tests/gpu/test_compilation.py

test-gpu-portable test-gpu-triton: test-gpu-%: $(GPU_BUILD)
	$(GPU_TESTS) --backend=$*

bench-gpu: $(GPU_BUILD)
	$(GPU_PYTHON) benchmarks/gpu.py $(ARGS)
