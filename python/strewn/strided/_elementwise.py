"""Copies, and operations on each element."""

import math
import operator
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike, DTypeLike

from strewn._native import strided_binary, strided_copy, strided_unary, strided_where
from strewn.strided._arguments import PYTHON_SCALARS, as_array, as_assigned, as_output, beside, fits

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Adapter = Callable[[Any, np.dtype], ndarray]
"""Makes an array of a Python scalar, given the dtype of the other operand."""


class _Unary(Protocol):
    def __call__(self, a: ArrayLike, out: ndarray | None = None) -> Any: ...


class _Binary(Protocol):
    def __call__(self, a: ArrayLike, b: ArrayLike, out: ndarray | None = None) -> Any: ...


def copy(a: ArrayLike, dtype: DTypeLike | None = None) -> ndarray:
    """A C-ordered copy of `a`, cast to `dtype` as by `astype`."""
    a = as_array(a)
    result = np.empty(a.shape, a.dtype if dtype is None else dtype)
    strided_copy(a, result)
    return result


def fill(a: ndarray, value: ArrayLike) -> None:
    """Set `a` to `value`, broadcast and cast, as `a[...] = value` does."""
    a = as_output(a)
    strided_copy(as_assigned(value, a.dtype), a)


def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike) -> ndarray:
    """The elements of `x` where `condition` is true, and those of `y` elsewhere."""
    x, y, like = _operands(x, y, beside)
    if like is not None:
        x, y = (it if it.dtype == like.dtype else copy(it, like.dtype) for it in (x, y))
    return strided_where(as_array(condition), x, y)


def round(a: ArrayLike, decimals: int = 0, out: ndarray | None = None) -> Any:
    """Round to `decimals` places, with ties to the even neighbour, as `numpy.round` does."""
    a, decimals = as_array(a), operator.index(decimals)
    if decimals == 0 or (decimals > 0 and a.dtype.kind in "iu"):
        return _round(a, out)
    if a.dtype.kind == "b":
        raise TypeError("booleans can only be rounded to 0 decimals")
    places = max(decimals, -decimals)
    scale = 10.0**places if places <= 308 else math.inf
    there, back = (multiply, divide) if decimals > 0 else (divide, multiply)
    whole = as_array(there(a, scale))
    _round(whole, whole)
    if a.dtype.kind == "f":
        return back(whole, scale, out)
    return _round(copy(back(whole, scale), a.dtype), out)


def _operands(a: Any, b: Any, adapt: _Adapter) -> tuple[ndarray, ndarray, ndarray | None]:
    """Both as arrays, and the one that was a Python scalar, whose dtype then holds for both."""
    a_is_weak, b_is_weak = type(a) in PYTHON_SCALARS, type(b) in PYTHON_SCALARS
    if b_is_weak and not (a_is_weak and type(b) is float):
        a = as_array(a)
        b = adapt(b, a.dtype)
        return a, b, b
    b = as_array(b)
    if a_is_weak:
        a = adapt(a, b.dtype)
        return a, b, a
    return as_array(a), b, None


def _as_ratio(scalar: float, dtype: np.dtype) -> ndarray:
    return np.array(scalar, dtype if dtype.kind == "f" else np.float64)


def _as_bound(scalar: float, dtype: np.dtype) -> ndarray:
    """An integer beyond the dtype's range compares with every element as an infinity would."""
    if type(scalar) is int and dtype.kind in "iu" and not fits(scalar, dtype):
        return np.array(math.inf if scalar > 0 else -math.inf)
    return beside(scalar, dtype)


def _as_truth(scalar: float, dtype: np.dtype) -> ndarray:
    return np.array(bool(scalar))


def _named(function: _Function, name: str, summary: str) -> _Function:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{summary}, as `numpy.{name}` gives it."
    return function


def _unary(name: str, summary: str) -> _Unary:
    def operation(a: ArrayLike, out: ndarray | None = None) -> Any:
        return strided_unary(name, as_array(a), out if out is None else as_output(out))

    return _named(operation, name, summary)


def _binary(name: str, summary: str, adapt: _Adapter = beside) -> _Binary:
    def operation(a: ArrayLike, b: ArrayLike, out: ndarray | None = None) -> Any:
        like = None
        if type(a) is not ndarray or type(b) is not ndarray:
            a, b, like = _operands(a, b, adapt)
        return strided_binary(name, a, b, out if out is None else as_output(out), like)

    return _named(operation, name, summary)


negative = _unary("negative", "`-a`")
abs = absolute = _unary("abs", "The absolute value")
sqrt = _unary("sqrt", "The square root")
exp = _unary("exp", "The exponential")
sin = _unary("sin", "The sine of an angle in radians")
cos = _unary("cos", "The cosine of an angle in radians")
floor = _unary("floor", "The nearest whole number not above `a`")
ceil = _unary("ceil", "The nearest whole number not below `a`")
_round = _unary("round", "The nearest whole number")
trunc = _unary("trunc", "The nearest whole number toward zero")
isnan = _unary("isnan", "Whether each element is NaN")
isinf = _unary("isinf", "Whether each element is infinite")
isfinite = _unary("isfinite", "Whether each element is neither infinite nor NaN")
logical_not = _unary("logical_not", "Whether each element is zero")

add = _binary("add", "`a + b`")
subtract = _binary("subtract", "`a - b`")
multiply = _binary("multiply", "`a * b`")
divide = _binary("divide", "`a / b`", _as_ratio)
minimum = _binary("minimum", "The smaller of each pair, or NaN if either is")
maximum = _binary("maximum", "The larger of each pair, or NaN if either is")
equal = _binary("equal", "`a == b`", _as_bound)
not_equal = _binary("not_equal", "`a != b`", _as_bound)
less = _binary("less", "`a < b`", _as_bound)
less_equal = _binary("less_equal", "`a <= b`", _as_bound)
greater = _binary("greater", "`a > b`", _as_bound)
greater_equal = _binary("greater_equal", "`a >= b`", _as_bound)
logical_and = _binary("logical_and", "Whether both of each pair are non-zero", _as_truth)
logical_or = _binary("logical_or", "Whether either of each pair is non-zero", _as_truth)
logical_xor = _binary("logical_xor", "Whether just one of each pair is non-zero", _as_truth)
