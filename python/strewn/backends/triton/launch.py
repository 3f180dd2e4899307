"""Starts kernels on their tensors' device, at the precision that PyTorch allows."""

# mypy: disable-error-code="import-untyped, import-not-found"

import functools
import math
import os
import subprocess
from typing import Any, Literal

import torch
import triton


def _mend_interpreter() -> None:
    """Up to Triton 3.6, it converts a loop's bounds in a way that NumPy 2.4 refuses."""
    from triton.runtime import interpreter

    install = interpreter._patch_lang_tensor

    def with_scalar_indices(tensor: Any, *others: Any) -> None:
        install(tensor, *others)
        tensor.__index__ = lambda value: int(value.handle.data.item())

    interpreter._patch_lang_tensor = with_scalar_indices


KERNEL_TYPES: tuple[torch.dtype, ...] = (torch.float32, torch.float16, torch.bfloat16)
"""The types that have kernels. The portable back end takes the others."""
if os.environ.get("TRITON_INTERPRET") == "1":
    # The interpreter multiplies the bits of bfloat16 values as if they were integers.
    KERNEL_TYPES = KERNEL_TYPES[:2]
    _mend_interpreter()

_LEAST_CAPABILITY = (8, 0)
_WAY_OUT = "unset STREWN_BACKEND to use the portable back end"


@functools.cache
def check_card(device: torch.device) -> None:
    """Refuse a GPU that is too old, or a machine on which Triton cannot build its launcher."""
    if (capability := torch.cuda.get_device_capability(device)) < _LEAST_CAPABILITY:
        found, least = (".".join(map(str, each)) for each in (capability, _LEAST_CAPABILITY))
        raise RuntimeError(
            f"{torch.cuda.get_device_name(device)} has compute capability {found}, but the Triton "
            f"kernels need {least}: {_WAY_OUT}"
        )
    try:
        triton.runtime.driver.active.get_current_target()
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        raise RuntimeError(
            f"Triton could not start ({error}). It needs a C compiler and Python's headers: "
            f"install gcc or clang, or set CC, or {_WAY_OUT}"
        ) from error


def launch(
    kernel: Any, grid: tuple[int, ...], device: torch.device, *arguments: Any, **settings: Any
) -> None:
    """Run `kernel` on the current stream of `device`. An empty grid runs nothing."""
    if not math.prod(grid):
        return
    if device.type == "cuda":
        check_card(device)
    # Triton looks only at the current device. The index of the CPU, for the interpreter, is -1.
    with torch.cuda.device(device if device.type == "cuda" else -1):
        kernel[grid](*arguments, **{"enable_fp_fusion": True} | settings)


def dot_precision() -> Literal["tf32", "ieee"]:
    """The `input_precision` of a float32 `tl.dot`: TF32 only if torch's own products may use it."""
    matmul = torch.backends.cuda.matmul
    # Reading the older flag is an error once the newer one, from torch 2.9, has been set.
    setting = getattr(matmul, "fp32_precision", None)
    return "tf32" if (matmul.allow_tf32 if setting is None else setting == "tf32") else "ieee"
