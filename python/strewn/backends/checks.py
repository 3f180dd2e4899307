"""The CPU back end's refusals, for data on any device.

On a GPU an index out of range is an assertion that ends the process's CUDA context, or a wild read.
"""

from typing import Any

import torch
from torch import Tensor

from strewn.backends.tensors import empty

MAX_ROWS = 2**31 - 1


def check_row_count(what: str, count: int) -> None:
    """Refuse more rows than a plan can number."""
    if count > MAX_ROWS:
        raise OverflowError(f"{count} {what} are more than the limit of {MAX_ROWS}")


def check_allocation(like: Tensor, shape: tuple[int, ...]) -> None:
    """Refuse an absurd output before its plan is filled in. A GPU's allocator does so itself."""
    if like.is_cpu:
        empty(shape, like.dtype)


def check_matrix(name: str, matrix: Tensor, rows: int | None, width: int | None = None) -> None:
    """Refuse anything but a matrix of this shape, where None is any size."""
    if matrix.dim() != 2:
        raise ValueError(f"shape {list(matrix.shape)} is not a matrix")
    if rows not in (None, matrix.shape[0]):
        raise ValueError(f"{name} has {matrix.shape[0]} rows, but needs {rows}")
    if width not in (None, matrix.shape[1]):
        raise ValueError(f"{name} has {matrix.shape[1]} channels, but needs {width}")


def check_floats(first: Tensor, *others: Tensor | None) -> None:
    """Refuse operands that are not summed in one floating-point type."""
    is_double = first.dtype is torch.float64
    for each in (first, *others):
        if each is not None and not (
            each.is_floating_point() and (each.dtype is torch.float64) == is_double
        ):
            found = str(each.dtype).removeprefix("torch.")
            raise TypeError(f"an operand is {found}, but must be float{64 if is_double else 32}")


def check_devices(device: torch.device, *operands: Any) -> None:
    """Refuse tensors or maps that are not all on `device`."""
    for each in operands:
        if each is not None and each.device != device:
            raise RuntimeError(
                f"the operands are on both {device} and {each.device}: move one with .to(device)"
            )


def check_indices(*indices: tuple[str, Tensor, int]) -> None:
    """Refuse the first value of each named index that is not below its size. Waits once for all."""
    check_devices(indices[0][1].device, *(index for _, index, _ in indices))
    for _, index, size in indices:
        if index.dtype not in (torch.int32, torch.int64):
            found = str(index.dtype).removeprefix("torch.")
            raise TypeError(f"an operand is {found}, but must be int64")
        check_row_count("indices", index.numel())
        check_row_count("groups", size)
    filled = [(name, index, size) for name, index, size in indices if index.numel()]
    bounds = [bound for _, index, _ in filled for bound in torch.aminmax(index)]
    values = torch.stack(bounds).tolist() if bounds else []
    for (name, index, size), low, high in zip(filled, values[::2], values[1::2], strict=True):
        if low < 0 or high >= size:
            flat = index.reshape(-1)
            position = int(((flat < 0) | (flat >= size)).nonzero()[0])
            raise IndexError(
                f"{name}[{position}] is {int(flat[position])}, but must be in 0..{size}"
            )
