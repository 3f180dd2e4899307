"""Searches by measuring every pair of a cloud, some queries at a time.

Sampling takes a trip to the CPU, since each pick would otherwise be several launches.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from strewn._clouds import Bounds
from strewn.backends.checks import MAX_ROWS
from strewn.backends.cpu import points as cpu
from strewn.backends.portable.codes import curve_codes, grid_clusters
from strewn.backends.portable.tensors import upload

__all__ = ["curve_codes", "farthest", "grid_clusters", "index", "nearest", "within"]

PAIRS_AT_ONCE = 1 << 25
"""Bounds a search's temporaries, which take about 30 bytes for each pair."""


class Index(NamedTuple):
    """The points, with a row for each axis."""

    axes: Tensor
    clouds: Bounds


def index(points: Tensor, clouds: Bounds) -> Index:
    return Index(points.detach().T.clone(memory_format=torch.contiguous_format), clouds)


class _Chunk(NamedTuple):
    """Some queries against their clouds, whose rows are padded with infinite distances."""

    queries: slice
    distances: Tensor
    starts: Tensor
    """A column of the first row of each query's cloud."""
    sizes: Tensor


def _cuts(sizes: np.ndarray, query_sizes: np.ndarray) -> Iterator[tuple[slice, int]]:
    """Consecutive queries, and their largest cloud. Small clouds share a cut."""
    first = end = width = 0
    for size, count in zip(sizes.tolist(), query_sizes.tolist(), strict=True):
        if not count:
            continue
        if end > first and (end + count - first) * max(width, size) > PAIRS_AT_ONCE:
            yield slice(first, end), width
            first, width = end, 0
        end, width = end + count, max(width, size, 1)
        while end - first > (most := max(PAIRS_AT_ONCE // width, 1)):
            yield slice(first, first + most), width
            first += most
    if end > first:
        yield slice(first, end), width


def _chunks(points: Index, queries: Index) -> Iterator[_Chunk]:
    device, pointers, sizes = points.axes.device, points.clouds.pointers, points.clouds.sizes
    if not pointers[-1]:
        return
    clouds = np.repeat(np.arange(len(sizes)), queries.clouds.sizes)
    places = upload(np.stack([pointers[clouds], sizes[clouds]]), device)[..., None]
    for some, width in _cuts(sizes, queries.clouds.sizes):
        starts, lengths = places[:, some]
        columns = torch.arange(width, device=device)
        is_one_cloud = clouds[some.start] == clouds[some.stop - 1]
        rows = (starts[: 1 if is_one_cloud else None] + columns).clamp_(max=int(pointers[-1]) - 1)
        squares = (
            (own[rows] - other[some, None]).square_()
            for own, other in zip(points.axes, queries.axes, strict=True)
        )
        distances = next(squares)
        for square in squares:
            distances += square
        distances.masked_fill_(distances.isnan() | (columns >= lengths), math.inf)
        yield _Chunk(some, distances, starts, lengths)


def nearest(points: Index, queries: Index, k: int) -> tuple[Tensor, Tensor]:
    distances = points.axes.new_full((queries.axes.shape[1], k), math.inf)
    rows = torch.full_like(distances, -1, dtype=torch.int64)
    for some, measured, starts, sizes in _chunks(points, queries) if k else ():
        count = min(k, measured.shape[1])
        # `topk` breaks ties as it likes, so it only gives the distance at which they begin.
        last = measured.topk(count, largest=False).values[:, -1:]
        is_nearer, is_tied = measured < last, measured == last
        is_tied &= is_tied.cumsum(1, dtype=torch.int32) <= count - is_nearer.sum(1, keepdim=True)
        taken = (is_nearer | is_tied).cumsum(1, dtype=torch.int32)
        ranks = torch.arange(count, dtype=torch.int32, device=rows.device).repeat(len(taken), 1)
        columns = torch.searchsorted(taken, ranks, right=True)
        distances[some, :count], order = measured.gather(1, columns).sort(stable=True)
        columns = columns.gather(1, order)
        rows[some, :count] = (columns + starts).masked_fill_(columns >= sizes, -1)
    return rows, distances


def within(
    points: Index, queries: Index, radius: float, limit: int | None
) -> tuple[Tensor, Tensor]:
    counts = points.axes.new_zeros(queries.axes.shape[1], dtype=torch.int64)
    found = [counts[:0]]
    for some, measured, starts, _ in _chunks(points, queries):
        is_kept = measured < radius * radius
        if limit is not None and limit < measured.shape[1]:
            is_kept &= is_kept.cumsum(1, dtype=torch.int32) <= limit
        counts[some] = is_kept.sum(1)
        owners, columns = is_kept.nonzero().unbind(1)
        found.append(columns + starts[owners, 0])
        if sum(map(len, found)) > MAX_ROWS:
            raise OverflowError(
                f"more than the limit of {MAX_ROWS} pairs are within the radius: lower it, or set "
                "a limit"
            )
    return torch.cat(found), pad(counts.cumsum(0), (1, 0))


def farthest(points: Index, counts: Sequence[int], starts: Sequence[int]) -> Tensor:
    picks = cpu.farthest(cpu.index(points.axes.T.cpu(), points.clouds), counts, starts)
    return picks.to(points.axes.device, non_blocking=True)
