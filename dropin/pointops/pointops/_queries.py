"""Searches, whose results are int32 rows and root distances, padded with -1 and 1e5."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from strewn import points

from ._offsets import pointers

__all__ = ["ball_query", "farthest_point_sampling", "knn_query", "random_ball_query"]

_FAR = 1e5
_COINCIDENT = 1e-5
"""A point within this squared distance is in every ball, whatever its radii."""


def clouds(xyz: Tensor, offset: Any, new_xyz: Tensor | None, new_offset: Any) -> tuple[Any, ...]:
    """The queries, and the bounds of both sides."""
    own = pointers("offset", offset, len(xyz))
    if new_xyz is None or (new_xyz is xyz and new_offset is None):
        return xyz, own, own
    other = pointers("new_offset", new_offset, len(new_xyz))
    if len(own) != len(other):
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


def _shell(
    max_radius: float, min_radius: float, xyz: Tensor, queries: Tensor, *bounds: Any
) -> tuple[Tensor, ...]:
    """The query, the row and the squared distance of each pair between the radii."""
    if not min_radius < max_radius:
        raise ValueError(f"min_radius is {min_radius}, but must be below max_radius, {max_radius}")
    rows, ends = points.radius(xyz, queries, max(max_radius, 2 * _COINCIDENT**0.5), *bounds)
    owners = torch.repeat_interleave(ends.diff(), output_size=len(rows))
    dtype = torch.promote_types(xyz.dtype, torch.float32)
    gaps = xyz.detach()[rows].to(dtype) - queries.detach()[owners]
    squares = sum(gaps.square().unbind(1))
    is_kept = (squares <= _COINCIDENT) | ((squares >= min_radius**2) & (squares < max_radius**2))
    return owners[is_kept], rows[is_kept], squares[is_kept]


def _chosen(
    pairs: tuple[Tensor, ...], keys: Tensor, shape: tuple[int, int], spread: bool
) -> tuple[Tensor, Tensor]:
    """Each query's pairs in order of `keys`: the first, or with `spread` ones at equal steps."""
    (owners, rows, squares), (queries, nsample) = pairs, shape
    order = keys.argsort(stable=True)
    order = order[owners[order].argsort(stable=True)]
    counts = owners.bincount(minlength=queries)[:, None]
    ranks = torch.arange(nsample, device=rows.device)
    steps = ranks * counts.clamp(min=nsample) // max(nsample, 1) if spread else ranks
    places = (counts.cumsum(0) - counts + steps).masked_fill_(ranks >= counts, -1)
    return _padded(points.group(rows[order] + 1, places) - 1, points.group(squares[order], places))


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
    queries, *bounds = clouds(xyz, offset, new_xyz, new_offset)
    pairs = _shell(max_radius, min_radius, xyz, queries, *bounds)
    return _chosen(pairs, pairs[2], (len(queries), nsample), True)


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
    queries, *bounds = clouds(xyz, offset, new_xyz, new_offset)
    sizes = np.diff(bounds[0]).tolist() or [0]
    turns = [torch.randperm(size, dtype=torch.int32, device=xyz.device).argsort() for size in sizes]
    pairs = _shell(max_radius, min_radius, xyz, queries, *bounds)
    return _chosen(pairs, torch.cat(turns)[pairs[1]], (len(queries), nsample), False)


def farthest_point_sampling(xyz: Tensor, offset: Tensor, new_offset: Tensor) -> Tensor:
    """As many rows of each cloud as `new_offset` gives it, from its first."""
    own, counts = pointers("offset", offset, len(xyz)), np.diff(pointers("new_offset", new_offset))
    if len(counts) != len(own) - 1:
        raise ValueError(f"offset has {len(own) - 1} clouds, but new_offset has {len(counts)}")
    return points.farthest(xyz, counts, own).int()
