"""Imports PyTorch for the parts that need it, and lends its threads to the kernels."""

import ctypes
from pathlib import Path

from strewn import _native

try:
    import torch
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "this part of strewn needs PyTorch: run 'pip install torch'", name="torch"
    ) from error


def _parallel_for() -> int | None:
    """The address of PyTorch's stable C parallel loop, which exists from 2.10."""
    for name in ("libtorch_cpu.so", "libtorch_cpu.dylib", "torch_cpu.dll"):
        try:
            library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / name))
            return ctypes.cast(library.torch_parallel_for, ctypes.c_void_p).value
        except (OSError, AttributeError):
            continue
    return None


_native.follow_host(torch.get_num_threads, _parallel_for())
