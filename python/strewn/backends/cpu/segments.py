"""Grouping and gather-reduce, on matrices."""

import numpy as np
import torch
from torch import Tensor

from strewn import _native
from strewn.backends.plans import Column, Segments
from strewn.backends.tensors import empty, packed, view, wide, wide_type


def _column(column: Column) -> tuple[np.ndarray, int]:
    return packed(column.values), column.size


def _plan(segments: Segments) -> tuple[list[np.ndarray], int]:
    return [packed(part) for part in segments[:3]], segments.label_count


def group_edges(sources: Column, targets: Column, labels: Column | None) -> Segments:
    marks = None if labels is None else _column(labels)
    parts = _native.group_edges(_column(sources), _column(targets), marks)
    offsets, rows, numbers = map(torch.from_numpy, parts)
    return Segments(offsets, rows, numbers, len(rows) if labels is None else labels.size)


def gather_reduce(
    source: Tensor, weights: Tensor | None, segments: Segments, reduce: str, lowest: bool = False
) -> tuple[Tensor, Tensor | None]:
    shape = (len(segments.offsets) - 1, source.shape[1])
    taken = empty(shape, torch.int64) if reduce in ("min", "max") else None
    if weights is None:
        rows, factors, out = packed(source), None, empty(shape, source.dtype)
    else:
        rows, factors, out = wide(source), wide(weights), empty(shape, wide_type(source.dtype))
    arguments = None if taken is None else view(taken)
    _native.gather_reduce(rows, factors, _plan(segments), reduce, lowest, view(out), arguments)
    return out.to(source.dtype), taken


def sum_selected(source: Tensor, arguments: Tensor, segments: Segments) -> Tensor:
    out = empty((len(segments.offsets) - 1, source.shape[1]), wide_type(source.dtype))
    _native.sum_selected(wide(source), packed(arguments), _plan(segments), view(out))
    return out.to(source.dtype)


def edge_products(
    left: Tensor, sources: Tensor, right: Tensor, targets: Tensor, runs: int
) -> Tensor:
    out = empty((len(sources), runs), wide_type(left.dtype))
    _native.edge_products((wide(left), packed(sources)), (wide(right), packed(targets)), view(out))
    return out


def gather_rows(source: Tensor, index: Tensor) -> Tensor:
    out = empty((len(index), source.shape[1]), source.dtype)
    _native.gather_rows(packed(source), packed(index), view(out))
    return out


def scatter_rows(source: Tensor, index: Tensor, size: int, mean: bool) -> Tensor:
    out = empty((size, source.shape[1]), source.dtype)
    _native.scatter_rows(packed(source), packed(index), mean, view(out))
    return out
