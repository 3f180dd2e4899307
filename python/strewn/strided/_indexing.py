"""Reading and writing by integer arrays and boolean masks."""

from types import EllipsisType
from typing import Any, SupportsIndex

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from strewn._native import strided_get, strided_set
from strewn.strided._arguments import (
    as_array,
    as_assigned,
    as_output,
    axis_number,
    check_output_shape,
)
from strewn.strided._elementwise import copy, fill

_Selector = ndarray | EllipsisType | None
"""An index array, a mask, an ellipsis, or None for a whole axis."""

_WHOLE = slice(None)


def get(a: ArrayLike, index: Any) -> Any:
    """`a[index]`, always as a copy.

    `index` is anything that NumPy takes between brackets, such as `numpy.s_[mask, :3]`.
    """
    return strided_get(*_split(as_array(a), index))


def set(a: ndarray, index: Any, values: ArrayLike) -> None:
    """`a[index] = values`. Where an index is repeated, its last value stays.

    Every index is checked before anything is written.
    """
    view, selectors = _split(as_array(as_output(a)), index)
    values = as_assigned(values, view.dtype)
    # NumPy lets the values have more axes than the selection, if those have length 1.
    while values.shape[:1] == (1,):
        values = values[0, ...]
    strided_set(view, selectors, values)


def take(
    a: ArrayLike, indices: ArrayLike, axis: SupportsIndex | None = None, out: ndarray | None = None
) -> Any:
    """The elements at `indices` along `axis`, or in the flattened `a`, as in `numpy.take`."""
    a, indices = as_array(a), _index_array(indices)
    if axis is None or a.ndim == 0:
        a = (a if a.ndim == 1 or a.flags.c_contiguous else copy(a)).reshape(-1)
    if indices.dtype.kind == "b":
        indices = copy(indices, np.uint8)
    before = 0 if axis is None else axis_number(axis, a.shape)
    result = strided_get(a, [*[None] * before, indices])
    if out is None:
        return result
    out = as_output(out)
    check_output_shape(out, result)
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"the result is {result.dtype}, which a {out.dtype} output cannot hold")
    fill(out, result)
    return out


def _split(a: ndarray, index: Any) -> tuple[ndarray, list[_Selector]]:
    """The view that the slices and new axes of `index` make, and what remains to select from it."""
    if type(index) is ndarray and index.ndim and index.dtype.kind in "biu":
        return a, [index]
    slices: list[Any] = []
    selectors: list[_Selector] = []
    for entry in index if isinstance(index, tuple) else (index,):
        if entry is None or entry is Ellipsis or isinstance(entry, slice):
            slices.append(entry)
            selectors.append(entry if entry is Ellipsis else None)
            continue
        array = _index_array(entry)
        if array.dtype.kind != "b":
            slices.append(_WHOLE)
        elif array.ndim:
            slices += [_WHOLE] * array.ndim
        else:  # a lone boolean masks a new axis
            slices.append(None)
            array = array.reshape(1)
        selectors.append(array)
    if all(entry is _WHOLE or entry is Ellipsis for entry in slices):
        return a, selectors
    try:
        return a[tuple(slices)], selectors
    except IndexError as error:
        raise IndexError(f"cannot index shape {list(a.shape)}: {error}") from None


def _index_array(entry: Any) -> ndarray:
    array = as_array(entry)
    if array.dtype.kind in "biu":
        return array
    if array.size == 0 and not isinstance(entry, ndarray):
        return array.astype(np.intp)
    if hasattr(entry, "__index__") and not isinstance(entry, ndarray):
        number = entry.__index__()
        if not -(2**63) <= number < 2**63:
            raise IndexError(f"index {number} is out of range for any axis")
        return np.array(number)
    raise IndexError(f"indices must be integers or booleans, not {array.dtype}")
