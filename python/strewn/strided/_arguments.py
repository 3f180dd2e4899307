"""Reads arguments as NumPy does: array-likes, Python scalars, outputs and axes."""

import operator
from typing import Any, SupportsIndex

import numpy as np
from numpy import ndarray

# NumPy 1.25 moved this class.
AxisError = getattr(np, "exceptions", np).AxisError

PYTHON_SCALARS = (bool, int, float)
_PYTHON_VALUES = (*PYTHON_SCALARS, list, tuple)
_KINDS_THAT_HOLD = {bool: "biu", int: "iu", float: ""}


def as_array(value: Any) -> ndarray:
    """`value` as an array, with no copy if it is one."""
    if type(value) is ndarray:
        return value
    if isinstance(value, ndarray) and isinstance(value, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask: pass a.filled(value) or a.data")
    return np.asarray(value)


def as_output(out: Any) -> ndarray:
    """The array to write, which a ufunc also takes in a tuple."""
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    if not isinstance(out, ndarray):
        raise TypeError(f"the output must be a NumPy array, not {type(out).__name__}")
    as_array(out)  # refuses a masked array
    return out


def check_output_shape(out: ndarray, result: ndarray) -> None:
    """Refuse an output that a finished result would only broadcast into."""
    if out.shape != result.shape:
        raise ValueError(
            f"the output has shape {list(out.shape)}, but the result has shape {list(result.shape)}"
        )


def as_assigned(value: Any, dtype: np.dtype) -> ndarray:
    """The right side of an assignment: Python numbers take `dtype`, and an array keeps its own."""
    return in_dtype(value, dtype) if type(value) in _PYTHON_VALUES else as_array(value)


def in_dtype(value: Any, dtype: np.dtype) -> ndarray:
    """Python numbers in `dtype`. An integer that does not fit is an error, in NumPy 1 as well."""
    if type(value) is int and dtype.kind in "iu" and not fits(value, dtype):
        raise OverflowError(f"the Python integer {value} is out of bounds for {dtype}")
    return np.array(value, dtype)


def fits(value: int, dtype: np.dtype) -> bool:
    """Whether an integer dtype holds `value`."""
    half = 1 << (8 * dtype.itemsize - 1)
    return -half <= value < half if dtype.kind == "i" else 0 <= value < 2 * half


def beside(scalar: float, dtype: np.dtype) -> ndarray:
    """A Python scalar in the dtype of the other operand, or in its own if of a higher kind."""
    if dtype.kind == "f":
        return np.array(scalar, dtype)
    if dtype.kind in _KINDS_THAT_HOLD[type(scalar)]:
        return in_dtype(scalar, dtype)
    return in_dtype(scalar, np.dtype(np.int64 if type(scalar) is int else np.float64))


def axis_number(axis: SupportsIndex, shape: tuple[int, ...]) -> int:
    """An axis counted from the front."""
    if isinstance(axis, bool):
        raise TypeError("an axis must be an integer, not bool")
    number, count = operator.index(axis), len(shape)
    if not -count <= number < count:
        raise AxisError(number, count, f"shape {list(shape)}")
    return number % count
