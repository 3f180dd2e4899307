"""Stand-ins for the sparse core. Sites become tensors of coordinates, of sizes not yet known."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from strewn._native import Region
from strewn._sparse import arguments, functions, grids, modules, plans, sites
from strewn._sparse.pending import Features
from strewn._sparse.plans import Window
from strewn._sparse.sites import Insertion, Sites, offsets_read
from strewn.backends.interface import Stride
from strewn.operators import sparse as operators
from strewn.operators._define import require, stands_in
from strewn.ops import rows
from strewn.ops.precision import match_weights
from strewn.ops.scatter import axis, messages


class _Map(NamedTuple):
    """What front ends read of a coordinate map."""

    cells: Tensor
    tensor_stride: Stride
    has_repeats: bool
    """Whether it may have."""

    def coordinates(self) -> Tensor:
        return self.cells.clone()

    def find(self, queries: Tensor) -> Tensor:
        return operators.find(self.cells, queries).int()


class _Sites(Sites):
    """Voxels or, with no stride, points. Nothing else may write the tensor."""

    def __init__(self, coordinates: Tensor, stride: Stride = (), has_repeats: bool = False) -> None:
        super().__init__(coordinates)
        if stride:
            self.stride = tuple(stride)
            self.map = _Map(coordinates, self.stride, has_repeats)  # type: ignore[assignment]


def _cells(own: Sites) -> Tensor:
    return own.points if isinstance(own, _Sites) else own.coordinates()


def _listed(region: Region, transposed: bool = False) -> list[int]:
    return offsets_read(region, transposed).reshape(-1).tolist()


def _by_axis(coordinates: Tensor, factors: Sequence[int], batch: int = 1) -> Tensor:
    return coordinates.new_tensor([batch, *factors])


def _floored(own: Sites) -> Tensor:
    """The finest grid's cell of each site. A point's batch is rounded to the nearest."""
    if own.stride:
        return _cells(own)
    return operators.cells(torch.cat([(own.points[:, :1] + 0.5), own.points[:, 1:]], 1))


# Sites.


@stands_in(arguments.as_int32)
def _as_int32(coordinates: Any) -> Tensor:
    matrix = arguments.as_matrix(coordinates, "coordinates")
    return matrix if matrix.dtype is torch.int32 else operators.cells(matrix.detach())


@stands_in(sites.insert)
def _insert(coordinates: Tensor, stride: Stride, keep_rows: bool = False) -> Insertion:
    given = _as_int32(coordinates)
    distinct, unique, inverse = operators.voxels(given, [1] * len(stride))
    if keep_rows:
        return Insertion(_Sites(given.clone(), stride, True), unique, _gather(unique, inverse))
    return Insertion(_Sites(distinct, stride), unique, inverse)


@stands_in(sites.points)
def _points(coordinates: Tensor) -> Sites:
    return _Sites(arguments.as_points(coordinates).clone())


@stands_in(sites.voxels)
def _voxels(fine: Sites, factors: Stride) -> Sites:
    stride = np.multiply(fine.stride or 1, factors).tolist()
    distinct, _, inverse = operators.voxels(_floored(fine), stride)
    coarse = _Sites(distinct, stride)
    fine.plan("every cell row", coarse, lambda: inverse)
    return coarse


@stands_in(sites.batches)
def _batches(own: Sites) -> Sites:
    distinct, _, inverse = operators.batches(_floored(own))
    pooled = _Sites(distinct, (0,) * (distinct.shape[1] - 1))
    own.plan("every cell row", pooled, lambda: inverse)
    return pooled


@stands_in(sites.expand)
def _expand(own: Sites, region: Region, stride: Stride, transposed: bool = False) -> Sites:
    return _Sites(operators.expand(_cells(own), _listed(region), list(stride), transposed), stride)


@stands_in(sites.expand_within)
def _expand_within(
    own: Sites,
    region: Region,
    stride: Stride,
    extent: Sequence[int] | None,
    signed: bool = False,
    overhang: Stride | None = None,
) -> Sites:
    past = None if overhang is None else np.multiply(overhang, own.stride).tolist()
    limits = None if extent is None else list(extent), signed, past
    found = operators.expand_within(_cells(own), _listed(region), list(stride), *limits)
    return _Sites(found, stride)


@stands_in(sites.cell_indices)
def _cell_indices(own: Sites) -> Tensor:
    cells = _cells(own)
    if max(own.stride) <= 1:
        return cells.clone()
    # These voxels are multiples of their stride.
    return cells.div(_by_axis(cells, own.stride), rounding_mode="floor")


@stands_in(sites.rescale)
def _rescale(own: Sites, stride: Stride) -> Sites:
    if own.stride == stride:
        return own
    cells = _cell_indices(own).long()
    return _Sites(_as_int32(cells * _by_axis(cells, stride)), stride, own.map.has_repeats)


@stands_in(sites.corners)
def _corners(own: Sites) -> Sites:
    ones = (1,) * (own.points.shape[1] - 1)
    steps = np.indices([2] * len(ones)).reshape(len(ones), -1).T.reshape(-1).tolist()
    return _Sites(operators.expand(_floored(own), steps, list(ones), True), ones)


@stands_in(sites.union)
def _union(parts: Sequence[Sites]) -> Sites:
    stride = np.min([each.stride for each in parts], 0).tolist()
    joined = torch.cat([_cells(each) for each in parts])
    return _Sites(operators.voxels(joined, [1] * len(stride))[0], stride)


def _complete_cell_rows(fine: Sites, coarse: Sites) -> Tensor | None:
    """`cell_rows`, if `coarse` was made from these sites and so leaves none out."""
    return fine.plan("every cell row", coarse, lambda: None)


@stands_in(plans.cell_rows)
def _cell_rows(fine: Sites, coarse: Sites) -> Tensor:
    def build() -> Tensor:
        cells = _floored(fine)
        if not any(coarse.stride):
            return operators.find(_cells(coarse), cells * _by_axis(cells, coarse.stride))
        return operators.find(_cells(coarse), cells - cells % _by_axis(cells, coarse.stride))

    known = _complete_cell_rows(fine, coarse)
    return fine.plan("cell rows", coarse, build) if known is None else known


# Features.


@stands_in(rows.gather_rows)
def _gather(x: Tensor, index: Tensor) -> Tensor:
    return axis.gather(x, index, 0, None, "index", None)


@stands_in(rows.scatter_rows)
def _scatter(x: Tensor, index: Tensor, size: int, mean: bool = False) -> Tensor:
    return axis.reduce(x, index, 0, size, "index", "mean" if mean else "sum", None)


def gather_or_zero(x: Tensor, index: Tensor) -> Tensor:
    """`x[index]`, with zeros for -1."""
    return _gather(torch.cat([x.new_zeros(1, *x.shape[1:]), x]), index + 1)


def _reduced(x: Tensor, index: Tensor, size: int, how: str, lowest: bool) -> Tensor:
    if how == "first":
        places = torch.arange(x.shape[0], device=x.device)
        return gather_or_zero(x, _reduced(places + 1, index, size, "min", False) - 1)
    if how in ("sum", "mean"):
        return _scatter(x, index, size, how == "mean")
    least = x.new_full((size, *x.shape[1:]), torch.finfo(x.dtype).min) if lowest else None
    return axis.extreme(x, index, 0, size, "index", how, least)[0]


@stands_in(functions.reduce)
def _reduce(x: Tensor, fine: Sites, coarse: Sites, how: str, lowest: bool = False) -> Tensor:
    index = _cell_rows(fine, coarse)
    if _complete_cell_rows(fine, coarse) is not None:
        return _reduced(x, index, coarse.count, how, lowest)
    return _reduced(x, index + 1, coarse.count + 1, how, lowest)[1:]


@stands_in(functions.gather)
def _gather_cells(x: Tensor, coarse: Sites, fine: Sites) -> Tensor:
    is_complete = _complete_cell_rows(fine, coarse) is not None
    return (_gather if is_complete else gather_or_zero)(x, _cell_rows(fine, coarse))


@stands_in(functions.reduce_batches)
def _reduce_batches(x: Tensor, own: Sites, batches: Sites, how: str) -> Tensor:
    return _reduced(x, _cell_rows(own, batches), batches.count, how, True)


@stands_in(functions.broadcast)
def _broadcast(x: Tensor, batches: Sites, own: Sites, times: Tensor | None = None) -> Tensor:
    if any(batches.stride):
        raise ValueError("what is broadcast must come from a global pooling")
    copies = _gather(x, _cell_rows(own, batches))
    return copies if times is None else times * copies


@stands_in(functions.merge)
def _merge(x: Tensor, insertion: Insertion, how: str) -> Tensor:
    own, unique, inverse = insertion
    if own.map.has_repeats:
        return x.clone()
    return _gather(x, unique) if how == "first" else _scatter(x, inverse, own.count, how == "mean")


@stands_in(functions.prune)
def _prune(x: Tensor, own: Sites, mask: Tensor) -> tuple[Tensor, Sites]:
    kept = mask.reshape(-1).nonzero()[:, 0]
    return _gather(x, kept), _Sites(_cells(own)[kept], own.stride, own.map.has_repeats)


def _on_union(x: Tensor, part: Sites, whole: Sites) -> Tensor:
    return _scatter(x, operators.find(_cells(whole), _cells(part)), whole.count)


@stands_in(functions.overlay)
def _overlay(parts: Sequence[tuple[Tensor, Sites]], whole: Sites) -> Tensor:
    return functools.reduce(torch.add, (_on_union(x, own, whole) for x, own in parts))


@stands_in(functions.combine)
def _combine(
    function: Callable, x: Tensor, x_sites: Sites, y: Tensor, y_sites: Sites, whole: Sites
) -> Tensor:
    ours = _on_union(x, x_sites, whole)
    is_met = operators.find(_cells(y_sites), _cells(whole))[:, None] >= 0
    return function(ours, _on_union(y, y_sites, whole)).where(is_met, ours)


class _Interpolation(NamedTuple):
    voxel_rows: Tensor
    point_rows: Tensor
    weights: Tensor
    voxels: int
    points: int

    def terms(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.voxel_rows.int(), self.point_rows.int(), self.weights.clone()

    def sample(self, x: Tensor) -> Tensor:
        weights = self.weights[:, None].to(x.dtype)
        return messages.edge_sum(x, self.voxel_rows, self.point_rows, weights, self.points, False)

    def splat(self, x: Tensor) -> Tensor:
        back = _Interpolation(
            self.point_rows, self.voxel_rows, self.weights, self.points, self.voxels
        )
        return back.sample(x)


@stands_in(functions.interpolation)
def _interpolation(own: Sites, coordinates: Tensor) -> _Interpolation:
    points = arguments.as_points(coordinates)
    terms = operators.corners(_cells(own), points, list(own.stride))
    return _Interpolation(*terms, own.count, points.shape[0])


@stands_in(grids.dense)
def _dense(x: Tensor, own: Sites, extent: list[int], channels_first: bool) -> Tensor:
    return operators.dense(x, _cell_indices(own), extent, channels_first)


# Layers.


def _slid(window: Window) -> tuple[Tensor, Tensor, list[int]]:
    """The source, the target and the offsets. Only on distinct sites is a transpose a mirror."""
    for own in window[:2] if window.transposed else ():
        if own.map.has_repeats:
            distinct = operators.voxels(_cells(own), [1] * len(own.stride))[0]
            require(distinct.shape[0] == own.count, "a transposed layer needs distinct voxels")
    return _cells(window.source), _cells(window.target), _listed(*window[2:])


@stands_in(functions.convolve)
def _convolve(
    x: Tensor,
    window: Window | Sites | None,
    weight: Tensor,
    bias: Tensor | None,
    groups: int = 1,
    own_centres: bool = False,
) -> Tensor:
    x = match_weights(x, weight, bias)
    shift = None if bias is None else bias.reshape(-1)
    if not isinstance(window, Window):
        return operators.linear(x, weight, shift, groups)
    source, target, offsets = _slid(window)
    return operators.convolution(x, weight, source, target, shift, offsets, groups, own_centres)


@stands_in(functions.convolve_later)
def _convolve_later(
    x: Features, window: Any, weight: Tensor, bias: Tensor | None, groups: int = 1, *_: Any
) -> Features:
    return Features(_convolve(x.read(), window, weight, bias, groups), True)


@stands_in(functions.convolve_repeats)
def _convolve_repeats(x: Tensor, window: Window, weight: Tensor, bias: Tensor | None) -> Tensor:
    return _convolve(x, window, weight, bias, own_centres=True)


@stands_in(functions.linear)
def _linear(x: Tensor, own: Sites, weight: Tensor, bias: Tensor | None) -> Tensor:
    return _convolve(x, own, weight.T[None], bias)


@stands_in(functions.affine)
def _affine(x: Tensor, own: Sites, scale: Tensor | None, shift: Tensor | None) -> Tensor:
    scaled = x if scale is None else x * scale.reshape(-1)
    return scaled if shift is None else scaled + shift.reshape(-1)


@stands_in(functions.channelwise)
def _channelwise(x: Tensor, window: Window, weight: Tensor, bias: Tensor | None) -> Tensor:
    return _affine(operators.channelwise(x, weight, *_slid(window)), window.target, None, bias)


@stands_in(functions.pool)
def _pool(x: Tensor, window: Window, how: str, lowest: bool = False) -> Tensor:
    return operators.pool(x, *_slid(window), how, lowest)


@stands_in(modules.batch_norm)
def _batch_norm(x: Features, bn: Any, group: Any = None) -> Features:
    if bn.training or bn.running_mean is None or bn.running_var is None:
        return Features(nn.BatchNorm1d.forward(bn, x.read()), True)
    fields = bn.running_mean, bn.running_var, bn.weight, bn.bias
    return Features(frozen_batch_norm(x.read(), *fields, eps=bn.eps), True)


def frozen_batch_norm(
    input: Tensor, running_mean: Tensor, running_var: Tensor, weight: Any, bias: Any, eps: float
) -> Tensor:
    """Batch norm with these statistics, which does not ask whether there are any rows."""
    normalize = torch.ops.aten._native_batch_norm_legit_no_training
    return normalize(input, weight, bias, running_mean, running_var, 0.0, eps)[0]
