"""Runs Triton kernels on the GPU or else in the interpreter, and compiles them with no GPU.

Importing this module skips the importing test file where torch or Triton is missing.
"""

import contextlib
import dataclasses
import inspect
import json
import os
import re
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import triton_digest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = torch.device("cpu" if INTERPRETED else "cuda")
"""Where kernels run."""

FLOAT_TYPES = [torch.float32, torch.float16] + [torch.bfloat16] * (not INTERPRETED)
"""The types to run. The interpreter computes wrongly in bfloat16, which is only compiled."""

SHARED_BYTES = {80: 99 * 1024, 89: 99 * 1024, 90: 227 * 1024, 120: 99 * 1024}
"""What one block may have. Code for sm_80 must also fit the smaller sm_86."""
if tuple(map(int, triton.__version__.split(".")[:2])) < (3, 3):
    del SHARED_BYTES[120]


@contextlib.contextmanager
def checked_memory():
    """Fill new tensors with NaN or huge integers, and in the interpreter check every access.

    An access must lie inside an argument, and what a program writes no other may read or write.
    That is what a GPU needs and the interpreter, which runs programs in turn, does not.
    """
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    with pytest.MonkeyPatch.context() as patch:
        if INTERPRETED:
            _watch_interpreter(patch)
        torch._C._set_deterministic_algorithms(True, warn_only=True)
        try:
            yield
        finally:
            torch._C._set_deterministic_algorithms(was_deterministic)


def _watch_interpreter(patch):
    from triton.runtime import interpreter

    builder, run = interpreter.interpreter_builder, interpreter.GridExecutor.__call__
    accesses, programs = {"load": [], "store": []}, {}

    def watched(kind, mask_at):
        access = getattr(builder, f"create_masked_{kind}")

        def record(*operands):
            addresses, mask = np.broadcast_arrays(operands[0].data, operands[mask_at].data)
            addresses = addresses[mask.astype(bool)].astype(np.int64)
            program = programs.setdefault(tuple(builder.grid_idx), len(programs))
            accesses[kind].append(np.stack([addresses, np.full_like(addresses, program)]))
            return access(*operands)

        return record

    def checked(executor, *arguments, **settings):
        for listed in accesses.values():
            listed[:] = [np.empty((2, 0), np.int64)]
        run(executor, *arguments, **settings)
        tensors = [each for each in (*arguments, *settings.values()) if torch.is_tensor(each)]
        _check_accesses(tensors, *(np.concatenate(each, 1) for each in accesses.values()))

    # Half of the interpreter's time goes on overflow assertions that it then leaves out.
    patch.setattr(builder, "options", dataclasses.replace(builder.options, sanitize_overflow=False))
    patch.setattr(builder, "create_masked_load", watched("load", 1))
    patch.setattr(builder, "create_masked_store", watched("store", 2))
    patch.setattr(interpreter.GridExecutor, "__call__", checked)


def _check_accesses(tensors, loads, stores):
    """`loads` and `stores` hold addresses above the programs that used them."""
    addresses, programs = np.concatenate([loads, stores], 1)
    is_inside = np.zeros(len(addresses), bool)
    for each in tensors:
        last = sum((size - 1) * step for size, step in zip(each.shape, each.stride(), strict=True))
        places = addresses - each.data_ptr()
        is_inside |= (places >= 0) & (places <= last * each.element_size()) & (each.numel() > 0)
    assert is_inside.all(), "a kernel reached outside its arguments"
    if stores.size:
        written, writers = stores[:, stores[0].argsort()]
        nearest = np.minimum(written.searchsorted(addresses), len(written) - 1)
        is_shared = (written[nearest] == addresses) & (writers[nearest] != programs)
        assert not is_shared.any(), "one program used what another wrote"


class Compiled(NamedTuple):
    """One configuration of a kernel, for one architecture."""

    name: str
    architecture: int
    types: list[str]
    constants: dict[str, str]
    shared_bytes: int
    spilled_bytes: int
    instructions: list[str]
    """The distinct PTX instructions, such as `ld.global.v4.b32`."""

    def uses(self, *prefixes):
        return any(each.startswith(prefixes) for each in self.instructions)

    @property
    def uses_tensor_cores(self):
        return self.uses("mma.", "wgmma.mma_async")


def compile_launches(launches):
    """Compile for each architecture what `launches()` launches, and check the common rules.

    `launches` is a function at the top level of a test file that calls the Triton back end on CPU
    tensors. It runs in a fresh process, where kernels are specialised as for a real call, but do
    not run: their outputs hold garbage.
    """
    if triton_digest.is_recorded():
        pytest.skip("the kernels are as `make test-kernels` last compiled them")
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "kernels.json"
        command = [sys.executable, __file__, inspect.getfile(launches), launches.__name__, report]
        subprocess.run(command, env=environment, check=True)
        kernels = [Compiled(*each) for each in json.loads(report.read_text())]
    assert {kernel.architecture for kernel in kernels} == set(SHARED_BYTES)
    for kernel in kernels:
        assert kernel.shared_bytes <= SHARED_BYTES[kernel.architecture], kernel[:-1]
        assert not kernel.uses("atom.", "red."), kernel[:-1]
    return kernels


class _AbsentGpu:
    """As much of a Triton driver as compiling needs. Each architecture is a device of its own."""

    def __init__(self, architecture):
        self.architecture = architecture

    def get_current_device(self):
        return self.architecture

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return triton.backends.compiler.GPUTarget("cuda", self.architecture, 32)


def _spilled_bytes(cubin):
    tool = Path(triton.__file__).parent / "backends" / "nvidia" / "bin" / "cuobjdump"
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "kernel.cubin").write_bytes(cubin)
        usage = subprocess.check_output([tool, "--dump-resource-usage", path], text=True)
    return int(re.search(r"STACK:(\d+)", usage)[1])


def _compile(launches):
    kernels, run = {}, triton.JITFunction.run

    def compile_only(function, *arguments, grid, warmup, **settings):
        for architecture in SHARED_BYTES:
            triton.runtime.driver.set_active(_AbsentGpu(architecture))
            binary = run(function, *arguments, grid=grid, warmup=True, **settings)
            kernels[binary.hash] = Compiled(
                binary.name,
                architecture,
                [str(each.dtype) for each in arguments if isinstance(each, torch.Tensor)],
                {name: str(value) for name, value in settings.items()},
                binary.metadata.shared,
                _spilled_bytes(binary.asm["cubin"]),
                sorted(set(re.findall(r"\b[a-z]+(?:\.[\w:]+)+(?=[ \t;])", binary.asm["ptx"]))),
            )

    triton.JITFunction.run = compile_only
    launches()
    return list(kernels.values())


if __name__ == "__main__":
    file, function, report = sys.argv[1:]
    Path(report).write_text(json.dumps(_compile(runpy.run_path(file)[function])))
