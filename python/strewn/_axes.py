"""The shape rules of reductions along an axis, for arrays and tensors alike.

Groups come in one of three *forms*: an "index" in any order, a sorted index ("coo"), or pointers
("csr"). The last two lie along the index's last axis.
"""

import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from strewn import _native

Shape = tuple[int, ...]

_INDEX_TYPES = (np.dtype(np.int64), np.dtype(np.int32))


def axis_of(dim: int, ndim: int) -> int:
    """`dim`, counted from the first axis."""
    if not -ndim <= dim < ndim:
        raise IndexError(f"the reduction is along axis {dim}, but src has {ndim} axes")
    return dim % ndim


def with_length(shape: Sequence[int], axis: int, length: int) -> Shape:
    """The shape of an output, which differs from its source's along one axis."""
    length = operator.index(length)
    if length < 0:
        raise ValueError(f"dim_size is {length}, but must not be negative")
    result = (*shape[:axis], length, *shape[axis + 1 :])
    if max(length, math.prod(result)) > sys.maxsize // 16:
        raise MemoryError(f"cannot allocate an output of shape {result}")
    return result


def groups_needed(index: np.ndarray) -> int:
    """One more than the greatest index, or zero."""
    return _native.groups_needed(np.ascontiguousarray(index))


def reduced_length(
    index: Any, size: int | None, form: str, needed: Callable[[Any], int] = groups_needed
) -> int:
    """How many groups there are."""
    if form == "csr":
        return max(index.shape[-1] - 1, 0)
    if size is not None:
        return size
    return needed(index[..., -1:] if form == "coo" else index)


def gathered_length(
    index: Any, size: int | None, form: str, needed: Callable[[Any], int] = groups_needed
) -> int:
    """How many rows the groups have."""
    if size is not None:
        return size
    return max(needed(index[..., -1:]) - 1, 0) if form == "csr" else index.shape[-1]


def length_of_out(out: Any, src: Any, axis: int) -> int:
    """The length of a supplied output along the axis, once the rest is known to match."""
    if out.dtype != src.dtype:
        raise TypeError(f"out is {out.dtype}, but must be {src.dtype} as src is")
    if out.ndim != src.ndim or out.shape != with_length(src.shape, axis, out.shape[axis]):
        raise ValueError(
            f"out has shape {tuple(out.shape)}, but may differ from src's {tuple(src.shape)} "
            f"only along axis {axis}"
        )
    return out.shape[axis]


def without_repeats(index: Any, strides: Sequence[int], shape: Sequence[int], axis: int) -> Any:
    """An index that was expanded over other axes of an array of `shape`, as it was before."""
    if not 1 < index.ndim <= len(shape):
        return index
    return index[
        tuple(
            slice(1 if stride == 0 and at != axis and length == shape[at] else None)
            for at, (stride, length) in enumerate(zip(strides, index.shape, strict=True))
        )
    ]


def packed_index(index: np.ndarray, shape: Sequence[int], axis: int) -> np.ndarray:
    """An index as Rust takes it: contiguous, and int32 or int64."""
    if not index.flags.c_contiguous:
        index = np.ascontiguousarray(without_repeats(index, index.strides, shape, axis))
    if index.dtype in _INDEX_TYPES and index.flags.aligned:
        return index
    if index.dtype.kind not in "iu" and index.size:
        raise TypeError(f"the index is {index.dtype}, but must hold integers")
    return index.astype(np.int64)


def weight_shape(shape: list[int], given: list[int], edges: int) -> list[int]:
    """What edge weights expand to, so that each covers a run of a flattened row of `shape`."""
    fits = 0 < len(given) <= len(shape) and given[0] == edges
    axes = 1
    for axis in range(1, min(len(given), len(shape))):
        if given[axis] != 1:
            fits, axes = fits and given[axis] == shape[axis], axis + 1
    if not fits:
        raise ValueError(
            f"weight has shape {given}, but needs a row for each of {edges} edges that "
            f"broadcasts to a row of src, which has shape {shape}"
        )
    return [edges] + shape[1:axes]  # noqa: RUF005 (TorchScript cannot unpack here)


def check_edges(shape: list[int], sources: list[int], targets: list[int]) -> None:
    """Refuse the shapes of a source and of two lists of ends that do not describe edges."""
    if len(shape) == 0:
        raise ValueError("src is a scalar, but needs at least one axis")
    if len(sources) != 1 or len(targets) != 1 or sources[0] != targets[0]:
        raise ValueError(
            f"gather_index has shape {sources} and scatter_index {targets}, but they must be "
            f"vectors of one length"
        )
