"""Tensors as the NumPy views that Rust borrows."""

import math

import numpy as np
import torch
from torch import Tensor

CPU = torch.device("cpu")
HALF_TYPES = (torch.float16, torch.bfloat16)


def view(tensor: Tensor) -> np.ndarray:
    """The same memory, with its strides. bfloat16 becomes two opaque bytes."""
    if not tensor.is_cpu:
        raise NotImplementedError(
            f"strewn has no kernels for {tensor.device}: move the data to the CPU"
        )
    if tensor.requires_grad:
        tensor = tensor.detach()
    if tensor.dtype is torch.bfloat16:
        return tensor.view(torch.int16).numpy().view("V2")
    return tensor.numpy()


def packed(tensor: Tensor) -> np.ndarray:
    """A contiguous view, of a copy if need be."""
    return view(tensor.detach().contiguous())


def wide_type(dtype: torch.dtype) -> torch.dtype:
    """The type that sums of `dtype` are held in."""
    return torch.float32 if dtype in HALF_TYPES else dtype


def wide(tensor: Tensor) -> np.ndarray:
    """A contiguous view in the type that its sums are held in."""
    return packed(tensor.detach().float() if tensor.dtype in HALF_TYPES else tensor)


def empty(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """An output, or MemoryError."""
    try:
        return torch.empty(shape, dtype=dtype, device=CPU)
    except RuntimeError as error:
        size = math.prod(shape) * dtype.itemsize
        raise MemoryError(f"cannot allocate {size} bytes for shape {shape}") from error
