"""The point kernels on contiguous NumPy arrays, as the back ends have them on tensors."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from strewn import _native
from strewn._eager import refuse_tracing
from strewn._native import PointIndex

LEAST_RECYCLED = 1 << 20


class Bounds(NamedTuple):
    """Where each cloud or window starts, and where the last one ends. They live on the host."""

    pointers: np.ndarray
    checked: _native.Bounds

    @staticmethod
    def of(name: str, given: Any, rows: int) -> "Bounds":
        """Check some pointers, which an error calls `name`. None is one part."""
        pointers = whole_numbers(name, [0, rows] if given is None else given)
        if pointers.ndim != 1:
            raise ValueError(f"{name} has shape {pointers.shape}, but must be a vector")
        return Bounds(pointers, _native.Bounds(name, pointers, rows))

    @property
    def sizes(self) -> np.ndarray:
        """The rows in each part."""
        return np.diff(self.pointers)


class Curve(NamedTuple):
    """A space-filling curve."""

    is_hilbert: bool
    swapped: bool
    """Whether it takes y for x and x for y."""
    depth: int


def whole_numbers(name: str, given: Any) -> np.ndarray:
    """An int64 copy of a number, list, array or tensor."""
    refuse_tracing()
    values = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
    if values.dtype.kind not in "iu" and values.size:
        raise TypeError(f"{name} is {values.dtype}, but must hold integers")
    return values.astype(np.int64)


def output(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """A new array. A large one reuses memory that earlier ones have faulted in."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size >= 1 << 63:
        raise MemoryError(f"cannot allocate {size} bytes for shape {shape}")
    if size < LEAST_RECYCLED:
        return np.empty(shape, dtype)
    return _native.allocate(size).view(dtype).reshape(shape)


class Index(NamedTuple):
    """Arranged clouds."""

    trees: PointIndex
    rows: int
    dtype: np.dtype


def index(points: np.ndarray, clouds: Bounds) -> Index:
    return Index(PointIndex(points, clouds.checked), len(points), points.dtype)


def nearest(points: Index, queries: Index, k: int) -> tuple[np.ndarray, np.ndarray]:
    rows, distances = (output((queries.rows, k), dtype) for dtype in (np.int64, points.dtype))
    points.trees.nearest(queries.trees, rows, distances)
    return rows, distances


def within(
    points: Index, queries: Index, radius: float, limit: int | None
) -> tuple[np.ndarray, np.ndarray]:
    return points.trees.within(queries.trees, radius, limit, lambda size: output((size,), np.int64))


def farthest(points: Index, counts: Sequence[int], starts: Sequence[int]) -> np.ndarray:
    points.trees.farthest(counts, starts, out := output((sum(counts),), np.int64))
    return out


def curve_codes(cells: np.ndarray, curve: Curve, batch: np.ndarray | None) -> np.ndarray:
    _native.curve_codes(cells, *curve, batch, out := output((len(cells),), np.int64))
    return out


def grid_clusters(points: np.ndarray, grid: np.ndarray) -> np.ndarray:
    _native.grid_clusters(points, grid, out := output((len(points),), np.int64))
    return out


def heads(array: np.ndarray) -> np.ndarray:
    """Rows, heads and channels as the attention kernel reads them, copied only if need be."""
    is_plain = array.strides[2] == array.itemsize and min(array.strides) >= 0
    is_aligned = not any(each % array.itemsize for each in (array.ctypes.data, *array.strides))
    return array if is_plain and is_aligned else array.copy()
