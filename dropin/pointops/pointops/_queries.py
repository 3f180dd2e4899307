"""Searches, whose results are int32 rows and root distances, padded with -1 and 1e5."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from strewn import points

from ._offsets import pointers

__all__ = ["ball_query", "farthest_point_sampling", "knn_query", "random_ball_query"]

_FAR = 1e5
_PAIRS_AT_ONCE = 1 << 19
_COINCIDENT = 1e-5
"""A point within this squared distance is in every ball, whatever its radii."""


def clouds(xyz: Tensor, offset: Any, new_xyz: Tensor | None, new_offset: Any) -> tuple[Any, ...]:
    """The queries, and the bounds of both sides."""
    own = pointers("offset", offset, xyz.shape[0])
    if new_xyz is None or (new_xyz is xyz and new_offset is None):
        return xyz, own, own
    other = pointers("new_offset", new_offset, new_xyz.shape[0])
    if own.shape != other.shape:
        raise ValueError(f"offset has {len(own) - 1} clouds, but new_offset has {len(other) - 1}")
    return new_xyz, own, other


def _padded(rows: Tensor, squares: Tensor) -> tuple[Tensor, Tensor]:
    return rows.int(), squares.sqrt().float().masked_fill_(rows < 0, _FAR)


def knn_query(
    nsample: int,
    xyz: Tensor,
    offset: Tensor,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Each query's nearest rows and their distances, nearest first."""
    queries, own, other = clouds(xyz, offset, new_xyz, new_offset)
    return _padded(*points.knn(xyz, queries, nsample, own, other))


def _pairs_in_runs(
    radius: float, xyz: Tensor, queries: Tensor, own: np.ndarray, other: np.ndarray
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Runs of queries with few enough pairs to list, each with its rows and their bounds."""
    index, start, step = points.Index(xyz, own), 0, _PAIRS_AT_ONCE // 128
    while True:
        run = queries[start : start + step]
        limit = _PAIRS_AT_ONCE // step if step > 1 else None
        rows, ends = index.radius(run, radius, np.clip(other - start, 0, len(run)), limit)
        most = int(ends.diff().max()) if len(run) else 0
        if most == limit:
            step = max(step // 8, 1)
            continue
        yield run, rows, ends
        start += step
        if start >= len(queries):
            return
        step = max(_PAIRS_AT_ONCE // (2 * most + 2), 1)


def _shell_query(
    nsample: int,
    max_radius: float,
    min_radius: float,
    xyz: Tensor,
    searched: tuple[Any, ...],
    turns: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """Rows between the radii: the first by `turns`, or else at equal steps by distance."""
    if not min_radius < max_radius:
        raise ValueError(f"min_radius is {min_radius}, but must be below max_radius, {max_radius}")
    wide = xyz.detach().to(torch.promote_types(xyz.dtype, torch.float32))
    parts = []
    for run, rows, ends in _pairs_in_runs(max(max_radius, 2 * _COINCIDENT**0.5), wide, *searched):
        owners = torch.repeat_interleave(ends.diff(), output_size=len(rows))
        squares = sum((wide[rows] - run.detach()[owners]).square().unbind(1))
        is_between = (squares >= min_radius**2) & (squares < max_radius**2)
        kept = (is_between | (squares <= _COINCIDENT)).nonzero()[:, 0]
        keys = squares[kept] if turns is None else turns[rows[kept]]
        order = kept[keys.argsort(stable=True)]
        order = order[owners[order].argsort(stable=True)]
        places = _places(owners[kept].bincount(minlength=len(run)), nsample, turns is None)
        chosen = points.group(rows[order] + 1, places) - 1
        parts.append(_padded(chosen, points.group(squares[order], places)))
    found, distances = map(torch.cat, zip(*parts, strict=True))
    return found, distances


def _places(counts: Tensor, nsample: int, spread: bool) -> Tensor:
    """Of consecutive lists of these lengths, the first places or ones at equal steps, or -1."""
    counts, ranks = counts[:, None], torch.arange(nsample, device=counts.device)
    steps = ranks * counts.clamp(min=nsample) // max(nsample, 1) if spread else ranks
    return (counts.cumsum(0) - counts + steps).masked_fill_(ranks >= counts, -1)


def ball_query(
    nsample: int,
    max_radius: float,
    min_radius: float,
    xyz: Tensor,
    offset: Tensor,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Rows between the radii, nearest first, and at equal steps if there are too many."""
    searched = clouds(xyz, offset, new_xyz, new_offset)
    return _shell_query(nsample, max_radius, min_radius, xyz, searched, None)


def random_ball_query(
    nsample: int,
    max_radius: float,
    min_radius: float,
    xyz: Tensor,
    offset: Tensor,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The first rows between the radii, in one random order for each cloud."""
    searched = clouds(xyz, offset, new_xyz, new_offset)
    sizes = np.diff(searched[1]).tolist() or [0]
    turns = [torch.randperm(size, dtype=torch.int32, device=xyz.device).argsort() for size in sizes]
    return _shell_query(nsample, max_radius, min_radius, xyz, searched, torch.cat(turns))


def farthest_point_sampling(xyz: Tensor, offset: Tensor, new_offset: Tensor) -> Tensor:
    """As many rows of each cloud as `new_offset` gives it, from its first."""
    own, ends = pointers("offset", offset, xyz.shape[0]), pointers("new_offset", new_offset)
    counts = ends[1:] - ends[:-1]
    if own.shape != ends.shape:
        raise ValueError(f"offset has {len(own) - 1} clouds, but new_offset has {len(counts)}")
    return points.farthest(xyz, counts, own).int()
