"""Softmax and its relatives over groups, and sums of squared deviations."""

from typing import Any

from torch import Tensor

from strewn.backends import select
from strewn.ops.registration import Definition, Tensors, register
from strewn.ops.scatter import axis

_OF_EACH_GROUP = ("logsumexp", "deviations")
_NEGLIGIBLE_EPS = 1e-10


def _shares(logarithms: Tensor, ctx: Any, index: Tensor) -> Tensor:
    """The derivative of its group's log-sum-exp by each value, given the log-softmax."""
    shares = logarithms.exp()
    dim, size = ctx.along
    if ctx.eps <= _NEGLIGIBLE_EPS:
        return shares
    # The sum is taken relative to the maximum, which therefore gets the share of eps.
    rest = 1 - axis.reduce(shares, index, dim, size, "index", "sum", None)
    arguments = axis.extreme(logarithms.detach(), index, dim, size, "index", "max", None)[1]
    return shares + axis.place(rest, arguments, dim, shares.shape[dim])


def _partials(src: Tensor, ctx: Any, index: Tensor) -> tuple[Tensor, axis.Groups]:
    """The derivative of its group's statistic by each value, and the groups."""
    dim, size = ctx.along
    groups = axis.Groups(index, dim, size, "index", src.shape[dim])
    if ctx.statistic == "deviations":
        return 2 * (src - groups.spread(groups.reduce(src, "mean"))), groups
    logarithms = statistic(axis.widened(src), index, dim, size, "log_softmax", ctx.eps)
    return _shares(logarithms, ctx, index), groups


def _total(values: Tensor, ctx: Any, index: Tensor) -> Tensor:
    return statistic(values, index, *ctx.along, "total", 0.0)


def _symmetric_product(change: Tensor, ctx: Any, index: Tensor, output: Tensor) -> Tensor:
    """The Jacobian of "total" or of a softmax times `change`, which serves both modes."""
    if ctx.statistic == "total":
        return _total(change, ctx, index)
    weighted = axis.widened(change) * output
    return weighted.addcmul(output, _total(weighted, ctx, index), value=-1)


class _Statistic(Definition):
    """Besides the back end's statistics there is "total": each value's group's sum. The derivative
    of a softmax needs it, and its shape is known even when the number of groups is not.
    """

    schema = (
        "scatter_statistic(Tensor src, Tensor index, int dim, SymInt? size, str name, float eps)"
        " -> Tensor"
    )
    batch = axis.batch_in_front

    @staticmethod
    def kernel(
        src: Tensor, index: Tensor, dim: int, size: int | None, name: str, eps: float
    ) -> Tensor:
        if name != "total":
            return select("scatter", src.device).statistic(src, index, dim, size, name, eps)
        sums = axis.reduce_now(src, index, dim, size, "index", "sum", None, False)[0]
        return axis.gather_now(sums, index, dim, src.shape[dim], "index", None)

    @staticmethod
    def fake(
        src: Tensor, index: Tensor, dim: int, size: int | None, name: str, eps: float
    ) -> Tensor:
        return axis.fake_output(src, dim, size if name in _OF_EACH_GROUP else src.shape[dim])

    @staticmethod
    def keep(ctx: Any, inputs: tuple, output: Any) -> Tensors:
        src, index, dim, size, name, eps = inputs
        ctx.statistic, ctx.eps = name, eps
        if name in _OF_EACH_GROUP:
            ctx.along = dim, output.shape[dim]
            return index, src
        ctx.along = dim, size
        return index, None if name == "total" else output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensors:
        index, saved = ctx.saved_tensors
        if ctx.statistic in _OF_EACH_GROUP:
            partials, groups = _partials(saved, ctx, index)
            result = groups.spread(gradient) * partials
        elif ctx.statistic == "log_softmax":
            shares = _shares(axis.widened(saved), ctx, index)
            result = gradient - shares * _total(axis.widened(gradient), ctx, index)
        else:
            result = _symmetric_product(gradient, ctx, index, saved)
        return result.to(gradient.dtype), None, None, None, None, None

    @staticmethod
    def tangent(ctx: Any, change: Tensor, *_: Any) -> Tensor:
        index, saved = ctx.saved_tensors
        if ctx.statistic in _OF_EACH_GROUP:
            partials, groups = _partials(saved, ctx, index)
            result = groups.reduce(change * partials)
        elif ctx.statistic == "log_softmax":
            result = change - _total(change * _shares(axis.widened(saved), ctx, index), ctx, index)
        else:
            result = _symmetric_product(change, ctx, index, saved)
        return result.to(change.dtype)


statistic = register(_Statistic)
