"""Groups along one axis of any tensor, as groups of a matrix's rows.

Checking the index is the only wait. An index in any order is not sorted: its sums are atomic, and
come in no fixed order on a GPU, unless torch is asked for deterministic algorithms.
"""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from strewn import _axes, _native
from strewn.backends import select
from strewn.backends.checks import check_indices, check_row_count
from strewn.backends.plans import Segments
from strewn.backends.portable.segments import check_summable, first_extremes, group
from strewn.backends.portable.tensors import summable
from strewn.backends.tensors import numbers


def reshaped(tensor: Tensor, *shape: int) -> Tensor:
    """`reshape`, at no cost to the host if there is nothing to do."""
    return tensor if tensor.shape == shape else tensor.reshape(shape)


def integers(index: Tensor) -> Tensor:
    """The index as int32 or int64."""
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


def _checked_range(index: Tensor, bound: int, form: str) -> tuple[int, int]:
    """The least and greatest value, after one wait has shown that the index suits its form."""
    check_row_count("indices", index.numel())
    check_row_count("groups", bound)
    if not index.numel():
        return 0, 0
    facts = [*torch.aminmax(index)]
    if form != "index":
        facts.append((index[..., 1:] < index[..., :-1]).any().to(index.dtype))
    low, high, *falls = torch.stack(facts).tolist()
    name, is_inside = "indptr" if form == "csr" else "index", low >= 0 and high < bound
    if any(falls) and (is_inside or form == "coo"):
        _check_sorted(name, index)
    if not is_inside:
        check_indices((name, index, bound))
    return low, high


class Partition:
    """`size` groups along one axis of a tensor of `shape`, as groups of a matrix's rows."""

    def __init__(self, index: Tensor, shape: _axes.Shape, axis: int, size: int, form: str) -> None:
        index = integers(_axes.without_repeats(index, index.stride(), shape, axis))
        aligned = _native.align_index(index.shape, shape, axis, form)
        if form == "csr" and (spanned := max(aligned[axis] - 1, 0)) != size:
            raise ValueError(f"indptr has {spanned} groups, but needs {size}")
        self._range = _checked_range(index, shape[axis] + 1 if form == "csr" else size, form)
        row_axis = 1 + max(at for at in range(axis, len(shape)) if at == axis or aligned[at] != 1)
        self.index, self.form, self.size = reshaped(index, *aligned[:row_axis]), form, size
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
        if self.form != "csr" and self.rows == self.length == index.numel():
            return reshaped(index, self.rows)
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
            first, last = self._range
            offsets = pointers - first
            rows = torch.arange(first, last, dtype=torch.int32, device=device)
        else:
            offsets, rows = group(self.keys, self.groups + 1)
            offsets = offsets[:-1]
            rows = rows[: int(offsets[-1])] if self.form == "csr" else rows
        return Segments(offsets, rows, rows, self.rows)

    @functools.cached_property
    def counts(self) -> Tensor:
        """A column of the number of rows in each group."""
        if self.form != "index":
            return self.segments.offsets.diff()[:, None]
        counts = self.index.new_zeros(self.groups, 1, dtype=torch.int32)
        return counts.index_add_(0, self.keys, counts.new_ones(self.rows, 1))

    def reduce(self, rows: Tensor, reduction: str) -> tuple[Tensor, Any]:
        """Each group's result, and for a minimum or maximum the row that it took."""
        if self.form == "index" and reduction in ("min", "max"):
            check_summable(rows)
            best, taken = first_extremes(summable(rows), self.keys, self.groups, reduction, 0)
            return best.to(rows.dtype), taken
        is_ordered = rows.is_floating_point() and torch.are_deterministic_algorithms_enabled()
        if self.form == "index" and reduction in ("sum", "mean") and not is_ordered:
            return self._unordered(rows, reduction == "mean"), None
        return select("segments", rows.device).gather_reduce(rows, None, self.segments, reduction)

    def _unordered(self, rows: Tensor, is_mean: bool) -> Tensor:
        check_summable(rows)
        terms = summable(rows)
        sums = terms.new_zeros(self.groups, rows.shape[1]).index_add_(0, self.keys, terms)
        if is_mean:
            rounding = None if rows.is_floating_point() else "floor"
            sums.div_(self.counts.clamp(min=1), rounding_mode=rounding)
        return sums.to(rows.dtype)

    def spread(self, groups: Tensor) -> Tensor:
        """Each row's group's row, where every row has a group."""
        return groups.index_select(0, self.keys)
