"""Reductions along an axis of any tensor, and their transposes.

A tensor is seen as a matrix whose rows each lie in one group, and the rows go through the
device's gather-reduce, so no sum depends on the order in which threads arrive.
"""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from strewn import _axes, _native
from strewn.backends import select
from strewn.backends.checks import (
    check_allocation,
    check_devices,
    check_indices,
    check_row_count,
)
from strewn.backends.plans import Column, Segments
from strewn.backends.portable.tensors import wide
from strewn.backends.tensors import numbers


def groups_needed(index: Tensor) -> int:
    return max(int(_integers(index).max()) + 1, 0) if index.numel() else 0


def _integers(index: Tensor) -> Tensor:
    if (index.is_floating_point() or index.dtype is torch.bool) and index.numel():
        raise TypeError(f"the index is {index.dtype}, but must hold integers")
    return index if index.dtype is torch.int32 else index.long()


def _check_sorted(name: str, index: Tensor) -> None:
    falls = index[..., 1:] < index[..., :-1]
    if falls.any():
        row, column = divmod(int(falls.reshape(-1).nonzero()[0]), falls.shape[-1])
        at = row * index.shape[-1] + column + 1
        before, value = index.reshape(-1)[at - 1 : at + 1].tolist()
        raise ValueError(
            f"{name}[{at}] is {value}, below the {before} before it, but {name} must be sorted"
        )


def _output_shape(like: Tensor, axis: int, length: int) -> _axes.Shape:
    shape = _axes.with_length(like.shape, axis, length)
    check_allocation(like, shape)
    return shape


def _shaped(rows: Tensor, shape: _axes.Shape) -> Tensor:
    """A result. Autograd would refuse changes in place to one that it knew to be a view."""
    return rows.reshape(shape).contiguous().detach()


class _Partition:
    """`size` groups along one axis of a tensor of `shape`, as groups of a matrix's rows."""

    def __init__(self, index: Tensor, shape: _axes.Shape, axis: int, size: int, form: str) -> None:
        index = _integers(_axes.without_repeats(index, index.stride(), shape, axis))
        aligned = _native.align_index(index.shape, shape, axis, form)
        if form == "csr":
            if (spanned := max(aligned[axis] - 1, 0)) != size:
                raise ValueError(f"indptr has {spanned} groups, but needs {size}")
            check_indices(("indptr", index, shape[axis] + 1))
        if form != "index":
            _check_sorted("indptr" if form == "csr" else "index", index)
        if form != "csr":
            check_indices(("index", index, size))
        row_axis = 1 + max(at for at in range(axis, len(shape)) if at == axis or aligned[at] != 1)
        self.index, self.form, self.size = index.reshape(aligned[:row_axis]), form, size
        self.leading, self.length = shape[:axis], shape[axis]
        self.later = shape[axis + 1 : row_axis]
        self.batches, self.lanes = math.prod(self.leading), math.prod(self.later)
        self.rows = self.batches * self.length * self.lanes
        self.groups, self.width = self.batches * size * self.lanes, math.prod(shape[row_axis:])
        check_row_count("rows", self.rows)
        check_row_count("groups", self.groups)

    @functools.cached_property
    def keys(self) -> Tensor:
        """Each row's group, or the number of groups if pointers leave it out."""
        device, index = self.index.device, self.index
        if self.form == "csr":
            pointers = index.expand(*self.leading, -1).reshape(self.batches, index.shape[-1])
            positions = numbers(self.length, device).to(index.dtype).repeat(self.batches, 1)
            index = torch.searchsorted(pointers.contiguous(), positions, right=True) - 1
        else:
            index = index.expand(*self.leading, self.length, *self.later)
        keys = index = index.reshape(self.batches, self.length, self.lanes)
        if self.batches * self.lanes != 1:
            firsts = numbers(self.batches, device)[:, None, None] * self.size
            keys = (firsts + index) * self.lanes + numbers(self.lanes, device)
        if self.form == "csr":
            keys = keys.masked_fill((index < 0) | (index >= self.size), self.groups)
        return keys.reshape(-1)

    @functools.cached_property
    def segments(self) -> Segments:
        """Each group's rows, which are also their labels."""
        device = self.index.device
        if self.form == "coo":
            ends = numbers(self.groups + 1, device)
            offsets = torch.searchsorted(self.keys.int().contiguous(), ends, out_int32=True)
            rows = numbers(self.rows, device)
        elif self.form == "csr" and self.batches == 1 and self.size:
            pointers = self.index.reshape(-1).int()
            first, last = pointers[:: self.size].tolist()
            offsets = pointers - first
            rows = torch.arange(first, last, dtype=torch.int32, device=device)
        else:
            every = Column(numbers(self.rows, device), self.rows)
            targets = Column(self.keys, self.groups + 1)
            offsets, rows, _, _ = select("segments", device).group_edges(every, targets, None)
            offsets = offsets[:-1]
            rows = rows[: int(offsets[-1])] if self.form == "csr" else rows
        return Segments(offsets, rows, rows, self.rows)

    @property
    def counts(self) -> Tensor:
        """A column of the number of rows in each group."""
        return self.segments.offsets.diff()[:, None]

    def reduce(self, rows: Tensor, reduction: str) -> tuple[Tensor, Any]:
        """Each group's result, and for a minimum or maximum the row that it took."""
        return select("segments", rows.device).gather_reduce(rows, None, self.segments, reduction)

    def spread(self, groups: Tensor) -> Tensor:
        """Each row's group's row, where every row has a group."""
        return groups.index_select(0, self.keys)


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
    plan = _Partition(index, tuple(src.shape), axis, shape[axis], form)
    rows, held = src.detach().reshape(plan.rows, plan.width), None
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


def _combine(plan: _Partition, rows: Tensor, held: Tensor | None, reduction: str) -> Tensor:
    is_float = rows.is_floating_point()
    if held is None and (is_float or reduction != "mean"):
        return plan.reduce(rows, reduction)[0]
    rows = wide(rows) if is_float else rows.long()
    total = plan.reduce(rows, "mul" if reduction == "mul" else "sum")[0]
    if held is not None:
        total = total * held if reduction == "mul" else total + held
    if reduction != "mean":
        return total
    rounding = None if is_float else "floor" if plan.form == "index" else "trunc"
    return total.div(plan.counts.clamp(min=1), rounding_mode=rounding)


def _extreme(
    plan: _Partition, rows: Tensor, held: Tensor | None, reduction: str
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
    plan = _Partition(index, shape, axis, src.shape[axis], form)
    groups = src.detach().reshape(plan.groups, plan.width)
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
    plan = _Partition(index, tuple(src.shape), axis, shape[axis], "index")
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
