"""Tensors for any back end: their types, new outputs, and the NumPy views that Rust borrows."""

import math

import numpy as np
import torch
from torch import Tensor

from strewn import _native
from strewn._clouds import LEAST_RECYCLED

CPU = torch.device("cpu")
HALF_TYPES = (torch.float16, torch.bfloat16)

_RECYCLED_TYPES = {
    torch.float32: np.float32,
    torch.float64: np.float64,
    torch.int64: np.int64,
    torch.bfloat16: np.int16,
}


def view(tensor: Tensor) -> np.ndarray:
    """The same memory, with its strides. bfloat16 becomes two opaque bytes."""
    if not tensor.is_cpu:
        raise RuntimeError(
            f"the operands are on both cpu and {tensor.device}: move one with .to(device)"
        )
    if tensor.requires_grad and torch.is_grad_enabled():
        tensor = tensor.detach()
    if tensor.dtype is torch.bfloat16:
        return tensor.view(torch.int16).numpy().view("V2")
    return tensor.numpy()


def is_packed(tensor: Tensor) -> bool:
    """Whether a kernel can take the memory as it lies: contiguous, and aligned for its type."""
    return tensor.is_contiguous() and not tensor.data_ptr() % tensor.itemsize


def packed(tensor: Tensor) -> np.ndarray:
    """A contiguous and aligned view, of a copy if need be."""
    array = view(tensor)
    if array.flags.c_contiguous and (
        array.flags.aligned if array.dtype.kind != "V" else is_packed(tensor)
    ):
        return array
    return view(tensor.detach().clone(memory_format=torch.contiguous_format))


def wide_type(dtype: torch.dtype) -> torch.dtype:
    """The type that sums of `dtype` are held in."""
    return torch.float32 if dtype in HALF_TYPES else dtype


def wide(tensor: Tensor) -> np.ndarray:
    """A contiguous view in the type that its sums are held in."""
    return packed(tensor.detach().float() if tensor.dtype in HALF_TYPES else tensor)


def stored_type(dtype: torch.dtype) -> torch.dtype:
    """The type in which convolutions and norms read and write features of `dtype`."""
    return torch.float32 if dtype is torch.float16 else dtype


def stored(tensor: Tensor) -> np.ndarray:
    """A contiguous view in that type."""
    return packed(tensor.detach().float() if tensor.dtype is torch.float16 else tensor)


def is_recycled(shape: tuple[int, ...], dtype: torch.dtype) -> bool:
    """Whether such an output reuses memory that earlier ones have faulted in."""
    return (
        dtype in _RECYCLED_TYPES and LEAST_RECYCLED <= math.prod(shape) * dtype.itemsize < 1 << 63
    )


def empty(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """An output, or MemoryError."""
    size = math.prod(shape) * dtype.itemsize
    if size >= LEAST_RECYCLED and is_recycled(shape, dtype):
        out = torch.from_numpy(_native.allocate(size).view(_RECYCLED_TYPES[dtype]).reshape(shape))
        return out.view(dtype).data if dtype is torch.bfloat16 else out
    try:
        return torch.empty(shape, dtype=dtype, device=CPU)
    except RuntimeError as error:
        raise MemoryError(f"cannot allocate {size} bytes for shape {shape}") from error


def numbers(count: int, device: torch.device) -> Tensor:
    """The row numbers below `count`."""
    return torch.arange(count, dtype=torch.int32, device=device)
