"""Translates torch's operators where its own exporter has no rule, or one that fails on clouds."""

from collections.abc import Callable
from typing import Any

import torch

from strewn.onnx._nodes import Type, constant, op, own, typed
from strewn.onnx._own_operators import scatter_reduce

aten = torch.ops.aten
INT64 = Type.INT64

TRANSLATIONS: dict[Any, Callable[..., Any]] = {}


def _translates(*operators: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        TRANSLATIONS.update(dict.fromkeys(operators, function))
        return function

    return register


def _distinct(values: Any, rows: Any) -> list[Any]:
    """The distinct rows, each one's number among them, and their counts."""
    if values.dtype.is_floating_point():
        distinct, _, inverse, counts = op.Unique(rows, axis=0)
        return [distinct, inverse, counts]
    distinct, inverse, counts = own("DistinctRows", [op.Cast(rows, to=INT64)], [INT64] * 3)
    return [typed(distinct, values.dtype), inverse, counts]


@_translates(aten._unique2.default)
def _unique(
    self: Any, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    distinct, inverse, counts = _distinct(self, op.Reshape(self, [-1, 1]))
    inverse = op.Reshape(inverse, op.Shape(self), allowzero=True)
    none = constant([], INT64), constant([], INT64)
    asked = inverse if return_inverse else none[0], counts if return_counts else none[1]
    return [op.Squeeze(distinct, [1]), *asked]


@_translates(aten.unique_dim.default)
def _unique_along(
    self: Any,
    dim: int,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> Any:
    if len(self.shape) == 1:
        return _unique(self, sorted, return_inverse, return_counts)
    if len(self.shape) == 2 and dim % 2 == 0:
        distinct, inverse, counts = _distinct(self, self)
    else:
        wide = self if self.dtype.is_floating_point() else typed(self, INT64)
        distinct, _, inverse, counts = op.Unique(wide, axis=dim)
        distinct = typed(distinct, self.dtype)
    none = constant([], INT64), constant([], INT64)
    return [distinct, inverse if return_inverse else none[0], counts if return_counts else none[1]]


@_translates(aten.index_add.default)
def _index_add(self: Any, dim: int, index: Any, source: Any, alpha: float = 1) -> Any:
    """The runtime's ScatterND loses sums when its threads meet at one row."""
    if alpha != 1:
        scaled = op.Mul(source, typed(alpha, source.dtype))
        scaled.dtype = source.dtype
        scaled.shape = source.shape
        source = scaled
    return scatter_reduce(source, op.Reshape(index, [-1]), dim, None, "index", "sum", self)


@_translates(aten.max.default)
def _max(self: Any) -> Any:
    """Of no indices it is -1, since one more than it so often counts their groups."""
    greatest = op.ReduceMax(self, keepdims=False)
    if self.dtype != INT64:
        return greatest
    return op.Where(op.Equal(op.Size(self), constant(0, INT64)), constant(-1, INT64), greatest)


@_translates(aten.squeeze.default)
def _squeeze(self: Any) -> Any:
    """A cloud of one point keeps its axis of rows, as it did in the trace."""
    axes = [axis for axis, side in enumerate(self.shape) if isinstance(side, int) and side == 1]
    return op.Squeeze(self, constant(axes, INT64)) if axes else op.Identity(self)


def _extreme(reduce: Any) -> Callable[..., Any]:
    def translate(self: Any, dim: Any = (), keepdim: bool = False) -> Any:
        """Without `dim` it takes all axes."""
        return reduce(self, constant(dim, INT64) if dim else None, keepdims=keepdim)

    return translate


_translates(aten.amin.default)(_extreme(op.ReduceMin))
_translates(aten.amax.default)(_extreme(op.ReduceMax))


def _count(flags: Any, rank: int, dim: int | None, keepdim: bool) -> Any:
    """The runtime's minimum and maximum of no values are arbitrary, but their sum is zero."""
    axes = None if dim is None or not rank else constant([dim % rank], INT64)
    return op.ReduceSum(op.Cast(flags, to=INT64), axes, keepdims=keepdim)


@_translates(aten.all.default, aten.all.dim)
def _all(self: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    return op.Equal(
        _count(op.Not(typed(self, Type.BOOL)), len(self.shape), dim, keepdim), constant(0, INT64)
    )


@_translates(aten.any.default, aten.any.dim)
def _any(self: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    return op.Greater(
        _count(typed(self, Type.BOOL), len(self.shape), dim, keepdim), constant(0, INT64)
    )


@_translates(aten.remainder.Scalar)
def _remainder(self: Any, other: Any) -> Any:
    """The divisor may be a size."""
    divisor = typed(other, self.dtype)
    if not self.dtype.is_floating_point():
        return op.Mod(self, divisor)
    return op.Sub(self, op.Mul(op.Floor(op.Div(self, divisor)), divisor))


def _positions(vector: Any) -> Any:
    return op.Range(constant(0, INT64), op.Size(vector), constant(1, INT64))


@_translates(aten.repeat_interleave.Tensor)
def _repeat_interleave(repeats: Any, output_size: Any = None) -> Any:
    """Torch's rule compares every position with every end."""
    ends = op.CumSum(typed(repeats, INT64), constant(0, INT64))
    pointers = op.Concat(constant([0], INT64), ends, axis=0)
    return own("GroupGather", [_positions(repeats), pointers], [INT64], axis=0, form="csr")


@_translates(aten.bincount.default)
def _bincount(self: Any, weights: Any = None, minlength: Any = 0) -> Any:
    index = typed(self, INT64)
    ends = op.Concat(op.Add(index, constant(1, INT64)), typed([minlength], INT64), axis=0)
    size = op.ReduceMax(ends, keepdims=False)
    if weights is not None:
        return scatter_reduce(weights, index, 0, size, "index", "sum", None)
    ones = op.Expand(constant(1, INT64), op.Shape(index))
    options = {"axis": 0, "form": "index", "reduction": "sum"}
    return own("GroupReduce", [ones, index, size], [INT64], **options)
