"""From continuous coordinates to the integer cells that hold them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from strewn.backends.cpu import coordinates as cpu
from strewn.backends.interface import Stride
from strewn.backends.portable.tensors import upload, wide
from strewn.backends.tensors import CPU


def no_rows(like: Tensor) -> Tensor:
    """An empty CPU matrix of this width and type, on which the CPU back end checks arguments."""
    return torch.empty((0, *like.shape[1:]), dtype=like.dtype, device=CPU)


def floor_to(coordinates: Tensor, sizes: Sequence[int]) -> Tensor:
    """Each column rounded down to a multiple of its size; a size of zero gives zero."""
    divisors = [max(size, 1) for size in sizes]
    down, up = upload([divisors, sizes], coordinates.device, coordinates.dtype)
    return coordinates.div(down, rounding_mode="floor").mul_(up)


def quantize(points: Tensor, tensor_stride: Stride) -> Tensor:
    cpu.quantize(no_rows(points), tensor_stride)
    exact = wide(points)
    units = exact.floor()
    units[:, 0] += exact[:, 0] - units[:, 0] >= 0.5
    cells = floor_to(units.long(), (1, *tensor_stride))
    _check(_fits(units) & (cells >= -(2**31)), cpu.quantize, points, tensor_stride)
    return cells.int()


def voxel_indices(points: Tensor, size: Sequence[float]) -> Tensor:
    cpu.voxel_indices(no_rows(points), size)
    exact = wide(points)
    # A GPU divides by a Python number through its reciprocal, which moves points across faces.
    units = exact.div(upload(size, exact.device, exact.dtype)).floor_()
    _check(_fits(units), cpu.voxel_indices, points, size)
    return units.int()


def _fits(units: Tensor) -> Tensor:
    return (units >= -(2.0**31)) & (units < 2.0**31)


def _check(valid: Tensor, on_cpu: Callable[[Tensor, Any], Tensor], points: Tensor, by: Any) -> None:
    """If a point has no cell, let the CPU back end raise the error that names it."""
    if not valid.all():
        on_cpu(points.cpu(), by)
