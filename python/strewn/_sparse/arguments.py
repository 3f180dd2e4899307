"""Turns what users pass for sizes and coordinates into checked values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from strewn._eager import exportable, is_exporting
from strewn.backends import select

PerAxis = int | Sequence[int] | np.ndarray | Tensor
"""One integer for all axes, or one for each."""

MAX_DIMENSION = 8
INT32 = range(-(2**31), 2**31)


def check_dimension(dimension: int | None) -> int:
    """The number of spatial axes, if it is one that strewn supports."""
    if dimension is None or not 1 <= dimension <= MAX_DIMENSION:
        raise ValueError(
            f"the dimension is {dimension}, but must be from 1 to {MAX_DIMENSION} "
            "(coordinates have one more column, for the batch)"
        )
    return int(dimension)


def per_axis(value: PerAxis, dimension: int, name: str, least: int = 1) -> tuple[int, ...]:
    """One integer of at least `least` for each axis."""
    if type(value) is list and len(value) == dimension:  # as in each call of a layer
        fitting = tuple([each for each in value if type(each) is int and least <= each < 2**31])
        if len(fitting) == dimension:
            return fitting
    plain: Any = value.tolist() if hasattr(value, "tolist") else value
    values = list(plain) if isinstance(plain, Sequence) else [plain] * dimension
    if len(values) != dimension:
        raise ValueError(
            f"{name} {values} has {len(values)} axes, but the dimension is {dimension}"
        )
    if not all(isinstance(each, int) or float(each).is_integer() for each in values):
        raise ValueError(f"{name} is {plain}, but must be whole numbers")
    integers = tuple(int(each) for each in values)
    if any(each < least for each in integers):
        raise ValueError(f"{name} is {plain}, but must be at least {least}")
    if any(each not in INT32 for each in integers):
        raise OverflowError(f"{name} is {plain}, which overflows int32")
    return integers


def whole(size: Any) -> int:
    """`int(size)`, but a size that an export does not know yet stays a symbol."""
    if type(size) is int or not is_exporting():
        return int(size)
    known = size.item() if isinstance(size, Tensor) else size
    return known if isinstance(known, torch.SymInt) else int(known)  # type: ignore[return-value]


def differ(size: int, other: int) -> bool:
    """`size != other`. An export takes sizes that it does not know for equal, and checks later."""
    if (answer := size != other) is False or answer is True:
        return answer
    torch._check(size == other)
    return False


def as_tensor(values: Any) -> Tensor:
    """A tensor, also from an array that PyTorch cannot wrap: reversed, swapped or read-only."""
    if isinstance(values, Tensor):
        return values
    array = np.asarray(values)
    return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "A", "W"]))


def as_matrix(values: Any, name: str) -> Tensor:
    """A tensor with two axes."""
    matrix = as_tensor(values)
    if matrix.dim() != 2:
        raise ValueError(f"the {name} must be a matrix, but have shape {tuple(matrix.shape)}")
    return matrix


@torch.compiler.disable
@exportable
def as_int32(coordinates: Any) -> Tensor:
    """Coordinates as an int32 matrix. Floats are floored; what does not fit is refused."""
    matrix = as_matrix(coordinates, "coordinates")
    if matrix.is_floating_point():
        return select("coordinates", matrix.device).voxel_indices(matrix, [1.0] * matrix.shape[1])
    if matrix.dtype is torch.bool or matrix.is_complex():
        raise TypeError(f"the coordinates have dtype {matrix.dtype}, but must be real numbers")
    if matrix.dtype is not torch.int32 and matrix.element_size() >= 4 and matrix.numel():
        exact = matrix if matrix.is_signed() else matrix.double()
        for bound in torch.stack(torch.aminmax(exact)).tolist():
            if int(bound) not in INT32:
                raise OverflowError(f"the coordinate {int(bound)} overflows int32")
    return matrix.int()


def as_points(coordinates: Any) -> Tensor:
    """Continuous coordinates as a float32 or float64 matrix, with no digit lost."""
    matrix = as_matrix(coordinates, "coordinates").detach()
    if matrix.dtype in (torch.float32, torch.float64):
        return matrix
    return matrix.float() if matrix.is_floating_point() else matrix.double()
