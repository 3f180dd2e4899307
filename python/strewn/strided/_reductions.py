"""Reductions over any set of axes."""

from typing import Any, SupportsIndex

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike, DTypeLike

from strewn._native import strided_copy, strided_reduce
from strewn.strided._arguments import as_array, as_output, axis_number, check_output_shape
from strewn.strided._elementwise import copy

Axes = SupportsIndex | tuple[SupportsIndex, ...] | None
Out = ndarray | None


def sum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
) -> Any:
    """The sum over `axis`. Floats are added in float64, and integers in 64 bits."""
    return _reduce("sum", a, axis, out, keepdims, dtype)


def prod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
) -> Any:
    """The product over `axis`. Integers are multiplied in 64 bits."""
    return _reduce("prod", a, axis, out, keepdims, dtype)


def mean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
) -> Any:
    """The mean over `axis`, computed in float64. That of no elements is NaN."""
    return _reduce("mean", a, axis, out, keepdims, dtype)


def min(a: ArrayLike, axis: Axes = None, out: Out = None, keepdims: bool = False) -> Any:
    """The smallest element over `axis`, or NaN if there is one."""
    return _reduce("min", a, axis, out, keepdims)


def max(a: ArrayLike, axis: Axes = None, out: Out = None, keepdims: bool = False) -> Any:
    """The largest element over `axis`, or NaN if there is one."""
    return _reduce("max", a, axis, out, keepdims)


def all(a: ArrayLike, axis: Axes = None, out: Out = None, keepdims: bool = False) -> Any:
    """Whether every element over `axis` is non-zero."""
    return _reduce("all", a, axis, out, keepdims)


def any(a: ArrayLike, axis: Axes = None, out: Out = None, keepdims: bool = False) -> Any:
    """Whether some element over `axis` is non-zero."""
    return _reduce("any", a, axis, out, keepdims)


def argmin(
    a: ArrayLike, axis: SupportsIndex | None = None, out: Out = None, *, keepdims: bool = False
) -> Any:
    """The index of the first NaN or else the first minimum, along `axis` or in `a.ravel()`."""
    return _locate("argmin", a, axis, out, keepdims)


def argmax(
    a: ArrayLike, axis: SupportsIndex | None = None, out: Out = None, *, keepdims: bool = False
) -> Any:
    """The index of the first NaN or else the first maximum, along `axis` or in `a.ravel()`."""
    return _locate("argmax", a, axis, out, keepdims)


def _locate(name: str, a: ArrayLike, axis: SupportsIndex | None, out: Out, keepdims: bool) -> Any:
    if isinstance(axis, tuple):
        raise TypeError(f"{name} takes one axis or None, not {axis}")
    if out is not None and (dtype := as_output(out).dtype).kind not in "iu":
        raise TypeError(f"the output is {dtype}, but {name} gives integers")
    return _reduce(name, a, axis, out, keepdims)


def _reduce(
    name: str, a: ArrayLike, axis: Axes, out: Out, keepdims: bool, dtype: DTypeLike | None = None
) -> Any:
    a = as_array(a)
    axes, keepdims = _axes(axis, a.shape), bool(keepdims)
    if out is not None:
        out = as_output(out)
    if dtype is None:
        return strided_reduce(name, a, axes, keepdims, out)

    # A safe cast changes no element, so it can be left to the reduction.
    if not np.can_cast(a.dtype, dtype):
        a = copy(a, dtype)
    shape = [1 if at in axes else n for at, n in enumerate(a.shape) if keepdims or at not in axes]
    result = strided_reduce(name, a, axes, keepdims, np.empty(shape, dtype))
    if out is None:
        return result if shape else result[()]
    check_output_shape(out, result)
    strided_copy(result, out)
    return out


def _axes(axis: Axes, shape: tuple[int, ...]) -> list[int]:
    if isinstance(axis, tuple):
        return [axis_number(each, shape) for each in axis]
    # NumPy lets a scalar be reduced along its first or last axis.
    if axis is None or (not shape and axis in (0, -1)):
        return list(range(len(shape)))
    return [axis_number(axis, shape)]
