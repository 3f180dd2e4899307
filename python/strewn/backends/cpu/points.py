"""Neighbours, sampling, grids and curves."""

from collections.abc import Sequence

import torch
from torch import Tensor

from strewn import _clouds
from strewn._clouds import Bounds, Curve, Index
from strewn.backends.tensors import packed


def index(points: Tensor, clouds: Bounds) -> Index:
    return _clouds.index(packed(points), clouds)


def nearest(points: Index, queries: Index, k: int) -> tuple[Tensor, Tensor]:
    rows, distances = _clouds.nearest(points, queries, k)
    return torch.from_numpy(rows), torch.from_numpy(distances)


def within(
    points: Index, queries: Index, radius: float, limit: int | None
) -> tuple[Tensor, Tensor]:
    rows, bounds = _clouds.within(points, queries, radius, limit)
    return torch.from_numpy(rows), torch.from_numpy(bounds)


def farthest(points: Index, counts: Sequence[int], starts: Sequence[int]) -> Tensor:
    return torch.from_numpy(_clouds.farthest(points, counts, starts))


def curve_codes(cells: Tensor, curve: Curve, batch: Tensor | None) -> Tensor:
    numbers = None if batch is None else packed(batch)
    return torch.from_numpy(_clouds.curve_codes(packed(cells), curve, numbers))


def grid_clusters(points: Tensor, grid: Tensor) -> Tensor:
    return torch.from_numpy(_clouds.grid_clusters(packed(points), packed(grid)))
