"""Starts kernels on their tensors' device, at the precision that PyTorch allows."""

import math
import os
from typing import Any

import torch

KERNEL_TYPES: tuple[torch.dtype, ...] = (torch.float32, torch.float16, torch.bfloat16)
"""The types that have kernels. The portable back end takes the others."""
if os.environ.get("TRITON_INTERPRET") == "1":
    # The interpreter multiplies the bits of bfloat16 values as if they were integers.
    KERNEL_TYPES = KERNEL_TYPES[:2]


def launch(
    kernel: Any, grid: tuple[int, ...], device: torch.device, *arguments: Any, **settings: Any
) -> None:
    """Run `kernel` on the current stream of `device`. An empty grid runs nothing."""
    if not math.prod(grid):
        return
    # Triton looks only at the current device. The index of the CPU, for the interpreter, is -1.
    with torch.cuda.device(device if device.type == "cuda" else -1):
        kernel[grid](*arguments, **settings)


def dot_precision() -> str:
    """The `input_precision` of a float32 `tl.dot`: TF32 only if torch's own products may use it."""
    matmul = torch.backends.cuda.matmul
    # Reading the older flag is an error once the newer one, from torch 2.9, has been set.
    setting = getattr(matmul, "fp32_precision", None)
    return "tf32" if (matmul.allow_tf32 if setting is None else setting == "tf32") else "ieee"
