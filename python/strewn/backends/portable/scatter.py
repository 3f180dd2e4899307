"""Reductions along an axis of any tensor, and their transposes."""

import math

import torch
from torch import Tensor

from strewn import _axes
from strewn.backends.checks import check_allocation, check_devices
from strewn.backends.portable.partition import Partition, integers, reshaped
from strewn.backends.portable.tensors import wide


def groups_needed(index: Tensor) -> int:
    return max(int(integers(index).max()) + 1, 0) if index.numel() else 0


def _output_shape(like: Tensor, axis: int, length: int) -> _axes.Shape:
    shape = _axes.with_length(like.shape, axis, length)
    check_allocation(like, shape)
    return shape


def _shaped(rows: Tensor, shape: _axes.Shape) -> Tensor:
    """A result. Autograd would refuse changes in place to one that it knew to be a view."""
    result = reshaped(rows, *shape).contiguous()
    return result.detach() if result._is_view() else result


@torch.no_grad()
def reduce(
    src: Tensor,
    index: Tensor,
    dim: int,
    size: int | None,
    form: str,
    reduction: str,
    out: Tensor | None,
    with_arguments: bool,
) -> tuple[Tensor, Tensor | None]:
    check_devices(src.device, index, out)
    axis = _axes.axis_of(dim, src.dim())
    if out is None:
        size = _axes.reduced_length(index, size, form, groups_needed)
    else:
        size = _axes.length_of_out(out, src, axis)
    shape = _output_shape(src, axis, size)
    plan = Partition(index, tuple(src.shape), axis, shape[axis], form)
    rows, held = reshaped(src, plan.rows, plan.width), None
    if out is not None and (form != "csr" or not src.numel()):
        held = out.detach().reshape(plan.groups, plan.width)
    if src.dtype is torch.bool:
        if reduction == "mean":
            raise TypeError("bool has no mean")
        rows, held = rows.byte(), None if held is None else held.byte()
    arguments = None
    if reduction in ("min", "max"):
        result, taken = _extreme(plan, rows, held, reduction)
        if with_arguments:
            positions = taken // max(plan.lanes, 1) % max(plan.length, 1)
            arguments = positions.masked_fill_(taken == plan.rows, plan.length).reshape(shape)
    elif src.numel():
        is_any = src.dtype is torch.bool and reduction != "mul"
        result = _combine(plan, rows.long() if is_any else rows, held, reduction)
    else:
        result = rows.new_zeros(shape) if held is None else held
    result = _shaped(result.to(src.dtype), shape)
    return (result if out is None else out.copy_(result)), arguments


def _combine(plan: Partition, rows: Tensor, held: Tensor | None, reduction: str) -> Tensor:
    is_float = rows.is_floating_point()
    if held is None and (is_float or reduction != "mean"):
        return plan.reduce(rows, reduction)[0]
    rows = wide(rows)
    total = plan.reduce(rows, "mul" if reduction == "mul" else "sum")[0]
    if held is not None:
        total = total * held if reduction == "mul" else total + held
    if reduction != "mean":
        return total
    rounding = None if is_float else "floor" if plan.form == "index" else "trunc"
    return total.div(plan.counts.clamp(min=1), rounding_mode=rounding)


def _extreme(
    plan: Partition, rows: Tensor, held: Tensor | None, reduction: str
) -> tuple[Tensor, Tensor]:
    best, taken = plan.reduce(rows, reduction)
    if held is not None:
        stays = best <= held if reduction == "max" else best >= held
        stays |= held.isnan() | (taken == plan.rows)
        return held.where(stays, best), taken.masked_fill(stays, plan.rows)
    if plan.form == "csr" and rows.is_floating_point():
        limits = torch.finfo(rows.dtype)
        is_unbounded = (taken == plan.rows) & (plan.counts > 0)
        best = best.masked_fill(is_unbounded, limits.min if reduction == "max" else limits.max)
    return best, taken


def gather(
    src: Tensor, index: Tensor, dim: int, size: int | None, form: str, out: Tensor | None
) -> Tensor:
    check_devices(src.device, index, out)
    axis = _axes.axis_of(dim, src.dim())
    if out is None:
        size = _axes.gathered_length(index, size, form, groups_needed)
    else:
        size = _axes.length_of_out(out, src, axis)
    shape = _output_shape(src, axis, size)
    plan = Partition(index, shape, axis, src.shape[axis], form)
    groups = reshaped(src.detach(), plan.groups, plan.width)
    if form == "csr":
        groups = torch.cat([groups, groups.new_zeros(1, plan.width)])
    rows = plan.spread(groups)
    if out is None:
        return _shaped(rows, shape)
    if form == "csr":
        rows = rows.where((plan.keys < plan.groups)[:, None], out.detach().reshape(rows.shape))
    return out.copy_(rows.reshape(shape))


def statistic(
    src: Tensor, index: Tensor, dim: int, size: int | None, name: str, eps: float
) -> Tensor:
    check_devices(src.device, index)
    axis = _axes.axis_of(dim, src.dim())
    shape = _output_shape(src, axis, _axes.reduced_length(index, size, "index", groups_needed))
    plan = Partition(index, tuple(src.shape), axis, shape[axis], "index")
    rows = wide(src).reshape(plan.rows, plan.width)
    if name == "deviations":
        means = plan.reduce(rows, "mean")[0]
        # The mean of what is left is the rounding error of the first mean.
        means += plan.reduce(rows - plan.spread(means), "mean")[0]
        result = plan.reduce((rows - plan.spread(means)).square_(), "sum")[0]
        return _shaped(result.to(src.dtype), shape)
    peaks, taken = plan.reduce(rows, "max")
    centred = rows - plan.spread(peaks)
    powers = centred.exp()
    sums = plan.reduce(powers, "sum")[0]
    if name == "softmax":
        return _shaped(powers.div_(plan.spread(sums)).to(src.dtype), src.shape)
    logarithms = (sums + eps).log_()
    if name == "log_softmax":
        return _shaped(centred.sub_(plan.spread(logarithms)).to(src.dtype), src.shape)
    peaks.masked_fill_((taken == plan.rows) & (plan.counts > 0), -math.inf)
    return _shaped((logarithms + peaks).where(sums > 0, peaks).to(src.dtype), shape)


def place(values: Tensor, arguments: Tensor, dim: int, size: int) -> Tensor:
    axis = _axes.axis_of(dim, values.dim())
    # Values with no place go to an extra one, which is dropped.
    places = arguments.masked_fill((arguments < 0) | (arguments > size), size)
    padded = values.new_zeros(_axes.with_length(values.shape, axis, size + 1))
    out = padded.scatter_(axis, places, values.detach()).narrow(axis, 0, size)
    return _shaped(out, out.shape)
