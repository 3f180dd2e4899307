"""Operators on int32 coordinates, batch first, and on the features that lie at them.

A kernel's `offsets` are listed row after row, and row numbers are int64.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from strewn import _native
from strewn._native import Region
from strewn._sparse import functions, grids, sites
from strewn._sparse.arguments import as_int32
from strewn._sparse.plans import Window
from strewn._sparse.sites import Sites
from strewn.backends.tensors import packed
from strewn.operators._define import numbers, operator, unknown_size

_FEWEST = 1
"""The sites that torch is told of: its batch norm cannot be traced on rows that may be none."""
_KNOWN = WeakIdKeyDictionary()
"""The sites of each tensor of coordinates, so that layers share their plans."""


def _sites(coordinates: Tensor) -> Sites:
    known = _KNOWN.get(coordinates)
    if known is None or not known.coordinates().equal(coordinates):
        ones = (1,) * (coordinates.shape[1] - 1)
        known = _KNOWN[coordinates] = sites.insert(coordinates, ones, keep_rows=True).sites
    return known


def _region(offsets: list[int], coordinates: Tensor) -> Region:
    axes = coordinates.shape[1] - 1
    return Region.explicit(np.array(offsets, np.int32).reshape(-1, axes), [1] * axes)


def _window(source: Tensor, target: Tensor, offsets: list[int]) -> Window:
    return Window(_sites(source), _sites(target), _region(offsets, source))


def _new_sites(coordinates: Tensor, *_: Any) -> Tensor:
    return coordinates.new_empty(unknown_size(_FEWEST), coordinates.shape[1])


def _insertion(coordinates: Tensor, *_: Any) -> tuple[Tensor, Tensor, Tensor]:
    new = _new_sites(coordinates)
    return new, numbers(new, new.shape[0]), numbers(new, coordinates.shape[0])


def _written(found: Any) -> tuple[Tensor, Tensor, Tensor]:
    rows = (each.to(torch.int64, copy=True) for each in (found.unique, found.inverse))
    return found.map.coordinates(), next(rows), next(rows)


@operator(lambda coordinates: coordinates.new_empty(coordinates.shape, dtype=torch.int32))
def cells(coordinates: Tensor) -> Tensor:
    """Coordinates rounded down to int32, which they must fit."""
    return as_int32(coordinates).clone(memory_format=torch.contiguous_format)


@operator(_insertion)
def voxels(coordinates: Tensor, stride: list[int]) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct cells in order of first occurrence, those first rows, and each row's cell."""
    return _written(_sites(coordinates).map.stride(tuple(stride)))


@operator(_insertion)
def batches(coordinates: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """As `voxels`, with one cell for each batch, ascending."""
    return _written(sites.select("coordinates", coordinates.device).origin(coordinates))


@operator(lambda coordinates, queries: numbers(queries, queries.shape[0]))
def find(coordinates: Tensor, queries: Tensor) -> Tensor:
    """The first row with each query's coordinates, or -1."""
    return _sites(coordinates).map.find(queries).long()


@operator(_new_sites)
def expand(coordinates: Tensor, offsets: list[int], stride: list[int], transposed: bool) -> Tensor:
    """Every site that a kernel connects with a row."""
    region = _region(offsets, coordinates)
    return sites.expand(_sites(coordinates), region, tuple(stride), transposed).coordinates()


@operator(_new_sites)
def expand_within(
    coordinates: Tensor,
    offsets: list[int],
    stride: list[int],
    extent: list[int] | None,
    signed: bool,
    overhang: list[int] | None,
) -> Tensor:
    """Each multiple of `stride` whose window holds a row, ascending and within limits."""
    if extent and len(coordinates) and min(extent) < 1:
        raise ValueError(f"the spatial shape would become {extent}, which has no cells")
    limits = extent, signed, tuple(overhang) if overhang else None
    region = _region(offsets, coordinates)
    return sites.expand_within(_sites(coordinates), region, tuple(stride), *limits).coordinates()


def _terms(coordinates: Tensor, points: Tensor, _: Any) -> tuple[Tensor, Tensor, Tensor]:
    count = unknown_size()
    return numbers(points, count), numbers(points, count), points.new_empty(count)


@operator(_terms)
def corners(
    coordinates: Tensor, points: Tensor, stride: list[int]
) -> tuple[Tensor, Tensor, Tensor]:
    """The voxel, the point and the weight of each term of a multilinear interpolation."""
    grid = sites.insert(coordinates, tuple(stride), keep_rows=True).sites
    voxel_rows, point_rows, weights = functions.interpolation(grid, points).terms()
    return voxel_rows.long(), point_rows.long(), weights


@operator(lambda x, weight, source, target, *_: x.new_empty(target.shape[0], weight.shape[2]))
def convolution(
    x: Tensor,
    weight: Tensor,
    source: Tensor,
    target: Tensor,
    bias: Tensor | None,
    offsets: list[int],
    groups: int,
    own_centres: bool,
) -> Tensor:
    """`out[u] = bias + sum(x[u + offset[k]] @ weight[k])`, from the source's sites to the target's.

    With `own_centres` the middle offset reads a row itself, even if its site repeats.
    """
    window = _window(source, target, offsets)
    if own_centres and window.source.map.has_repeats:
        return functions.convolve_repeats(x, window, weight, bias)
    return functions.convolve(x, window, weight, bias, groups)


@operator(lambda x, weight, *_: x.new_empty(x.shape[0], weight.shape[2]))
def linear(x: Tensor, weight: Tensor, bias: Tensor | None, groups: int) -> Tensor:
    """`convolution` with one offset, in which each row reads itself."""
    return functions.convolve(x, None, weight, bias, groups)


@operator(lambda x, weight, source, target, _: x.new_empty(target.shape[0], x.shape[1]))
def channelwise(
    x: Tensor, weight: Tensor, source: Tensor, target: Tensor, offsets: list[int]
) -> Tensor:
    """`out[u] = sum(x[u + offset[k]] * weight[k])`."""
    return functions.channelwise(x, _window(source, target, offsets), weight, None)


@operator(lambda x, source, target, *_: x.new_empty(target.shape[0], x.shape[1]))
def pool(
    x: Tensor, source: Tensor, target: Tensor, offsets: list[int], reduction: str, lowest: bool
) -> Tensor:
    """The "sum", "mean" or "max" of each window."""
    return functions.pool(x, _window(source, target, offsets), reduction, lowest)


def _grid(x: Tensor, _: Tensor, extent: list[int], channels_first: bool) -> Tensor:
    at = 1 if channels_first else len(extent)
    return x.new_empty(*extent[:at], x.shape[1], *extent[at:])


@operator(_grid)
def dense(x: Tensor, cells: Tensor, extent: list[int], channels_first: bool) -> Tensor:
    """A grid of zeros with the last row of each cell. `extent` starts with the batches."""
    return grids.dense(x, _sites(cells), extent, channels_first)


def _dealt(
    points: Tensor, origin: list[float], size: Any, extent: Any, most: int, capacity: int
) -> tuple[Tensor, ...]:
    count = unknown_size(_FEWEST)
    held = points.new_empty(count, capacity, points.shape[1])
    places = points.new_empty(count, len(origin), dtype=torch.int32)
    return held, places, numbers(points, count), numbers(points, points.shape[0])


@operator(_dealt)
def points_to_voxels(
    points: Tensor,
    origin: list[float],
    size: list[float],
    extent: list[int],
    max_voxels: int,
    capacity: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The first points of each voxel of a box, its cell and its count; and each point's voxel."""
    held, lists = _native.voxelize(packed(points.cpu()), origin, size, extent, max_voxels, capacity)
    places, counts, owners = (torch.from_numpy(each).to(points.device) for each in lists)
    rows = torch.from_numpy(held).to(points.device).view(-1, capacity, points.shape[1])
    return rows, places.view(-1, len(origin)), counts.long(), owners.long()


@operator(_insertion)
def distinct_rows(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct int64 rows, ascending, their counts, and each row's number among them."""
    distinct, inverse, counts = rows.unique(dim=0, return_inverse=True, return_counts=True)
    return distinct.contiguous(), counts, inverse
