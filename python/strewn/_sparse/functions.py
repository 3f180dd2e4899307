"""Operations on features that lie on sites. Each also states itself in the model format."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from strewn._eager import exportable
from strewn._native import Region
from strewn._sparse import plans
from strewn._sparse.arguments import as_points
from strewn._sparse.graph import Place, Unrecordable, Value
from strewn._sparse.pending import Features, may_wait, records
from strewn._sparse.plans import Window
from strewn._sparse.sites import Insertion, Sites, offsets_read
from strewn._sparse.trace import Trace, traced
from strewn.ops import convolution, elementwise
from strewn.ops.edges import Column, Edges, scale_rows
from strewn.ops.interpolation import Interpolation
from strewn.ops.normalization import scale_channels
from strewn.ops.precision import match_weights
from strewn.ops.rows import gather_rows, scatter_rows

_LOWEST = float(np.finfo(np.float32).min)
_NEUTRAL: dict[Any, float] = {
    operator.add: 0,
    operator.sub: 0,
    operator.mul: 1,
    operator.truediv: 1,
}


def _moved(op: str, x: Tensor, source: Any, target: Sites, **fields: Any) -> Callable[..., Value]:
    return lambda trace: trace.value(x, source).move(op, trace.place(target), **fields)


def _reduction(how: str, lowest: bool) -> dict[str, Any]:
    return {"reduction": how, "empty": _LOWEST if lowest and how == "max" else None}


def attach(x: Tensor, sites: Sites) -> Tensor:
    """`x` itself, declared to lie on `sites`. An export then takes a constant for features."""
    return traced(lambda: x, lambda trace: trace.value(x, sites))


@exportable
def linear(x: Tensor, sites: Sites, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`x @ weight.T + bias`."""

    def describe(trace: Trace) -> Value:
        shift = None if bias is None else trace.weights(bias)
        return trace.value(x, sites).linear(trace.weights(weight).T, shift)

    return traced(lambda: convolution.linear(x, weight, bias), describe)


@exportable
def affine(x: Tensor, sites: Sites, scale: Tensor | None, shift: Tensor | None) -> Tensor:
    """`x * scale + shift`, with one of each for every channel."""

    def describe(trace: Trace) -> Value:
        factors = 1 if scale is None else trace.weights(scale)
        return trace.value(x, sites).affine(factors, 0 if shift is None else trace.weights(shift))

    return traced(lambda: scale_channels(x, scale, shift), describe)


@exportable
def convolve(
    x: Tensor, window: Window | Sites | None, weight: Tensor, bias: Tensor | None, groups: int = 1
) -> Tensor:
    """`out[u] = bias + sum(x[u + offset[k]] @ weight[k])`.

    `weight` is (offsets, input channels / groups, output channels). On plain sites, or none, it has
    one offset, and each row reads itself.
    """

    def compute() -> Tensor:
        pairs = window.neighbours() if isinstance(window, Window) else None
        return convolution.convolve(x, weight, bias, pairs, groups)

    def describe(trace: Trace) -> Value:
        source = window.source if isinstance(window, Window) else window
        value = trace.operand(x) if source is None else trace.value(x, source)
        if not isinstance(value, Value):
            raise Unrecordable("its features are not computed from the input's")
        matrices = trace.weights(weight)
        shift = None if bias is None else trace.weights(bias).reshape(-1)
        if isinstance(window, Window):
            place, offsets = trace.place(window.target), offsets_read(*window[2:])
            if place != value.sites or len(offsets) > 1 or offsets.any():
                fields = {"offsets": offsets, "weight": matrices, "bias": shift, "groups": groups}
                return value.move("convolution", place, matrices.shape[2], **fields)
        return value.linear(matrices[0], shift, groups)

    return traced(compute, describe)


@exportable
def convolve_later(
    x: Features,
    window: Window | Sites | None,
    weight: Tensor,
    bias: Tensor | None,
    groups: int = 1,
    is_guarded: bool = False,
) -> Features:
    """`convolve`, which with no gradient may wait for the steps that follow it.

    With `is_guarded` the caller will read the result before any program could overwrite `x`.
    """
    rows = x.read()
    if not records(rows, weight, bias) and may_wait(x.device, False):
        pairs = window.neighbours() if isinstance(window, Window) else None
        if (matched := match_weights(rows, weight, bias)) is not rows:
            x = Features(matched, True)
        # A copy of the weights to wait with would cost more than the pass that waiting saves.
        if pairs and weight.shape[:2].numel() > pairs.pairs.targets:
            return Features(convolution.unrecorded(matched, weight, bias, pairs, groups), True)
        if (x.is_private or is_guarded) and (
            packed := convolution.PackedConvolution.of(matched, weight, bias, pairs, groups)
        ):
            return x.convolved(packed, weight.numel())
        rows = matched
    return Features(convolve(rows, window, weight, bias, groups), True)


@exportable
def convolve_repeats(x: Tensor, window: Window, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`convolve` from some sites to themselves, in which each repeat of a site is its own centre.

    The middle offset is the centre.
    """
    centre, offsets = len(weight) // 2, offsets_read(window.region, False)
    around = Region.explicit(np.delete(offsets, centre, 0), [1] * offsets.shape[1])
    outer = torch.cat([weight[:centre], weight[centre + 1 :]])
    own = convolve(x, window.source, weight[centre : centre + 1], bias)
    return elementwise.add(convolve(x, window._replace(region=around), outer, None), own)


@exportable
def channelwise(x: Tensor, window: Window, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`out[u] = bias + sum(x[u + offset[k]] * weight[k])`."""

    def describe(trace: Trace) -> Value:
        fields = {"offsets": offsets_read(*window[2:]), "weight": trace.weights(weight)}
        return _moved("channelwise", x, window.source, window.target, **fields)(trace)

    sums = traced(
        lambda: window.edges().reduce(match_weights(x, weight, bias), "sum", weight), describe
    )
    return sums if bias is None else affine(sums, window.target, None, bias)


@exportable
def pool(x: Tensor, window: Window, how: str, lowest: bool = False) -> Tensor:
    """The "sum", "mean" or "max" of each window.

    That of no rows is zero, or with `lowest` a maximum is the lowest finite value.
    """

    def describe(trace: Trace) -> Value:
        fields = {"offsets": offsets_read(*window[2:])} | _reduction(how, lowest)
        return _moved("pool", x, window.source, window.target, **fields)(trace)

    return traced(lambda: window.edges(how == "max").reduce(x, how, lowest=lowest), describe)


@exportable
def reduce(x: Tensor, fine: Sites, coarse: Sites, how: str, lowest: bool = False) -> Tensor:
    """As `pool`, over the sites in each cell of `coarse`. `how` may also be "first"."""

    def compute() -> Tensor:
        edges = plans.cell_edges(fine, coarse)
        if how == "first":
            return edges.firsts().reduce(x, "sum")
        return edges.reduce(x, how, lowest=lowest)

    return traced(compute, _moved("reduce", x, fine, coarse, **_reduction(how, lowest)))


@exportable
def gather(x: Tensor, coarse: Sites, fine: Sites) -> Tensor:
    """For each of the fine sites, the row whose cell holds it, or zeros."""

    def compute() -> Tensor:
        edges = plans.cell_edges(fine, coarse)
        if not fine.stride and len(edges.targets.values) == len(fine):
            return gather_rows(x, edges.targets.values)
        return edges.reversed().reduce(x, "sum")

    return traced(compute, _moved("gather", x, coarse, fine))


@exportable
def reduce_batches(x: Tensor, sites: Sites, batches: Sites, how: str) -> Tensor:
    """The "sum", "mean" or "max" of each batch, on the one row of `batches` that it must have."""

    def compute() -> Tensor:
        rows = plans.batch_rows(sites, batches)
        if how == "max":
            return Edges.into(Column(rows, len(batches))).reduce(x, how, lowest=True)
        return scatter_rows(x, rows, len(batches), how == "mean")

    return traced(compute, _moved("reduce", x, sites, batches, **_reduction(how, True)))


@exportable
def broadcast(x: Tensor, batches: Sites, sites: Sites, times: Tensor | None = None) -> Tensor:
    """Each site's copy of the one row that its batch must have, times its own row of `times`."""

    def compute() -> Tensor:
        rows = plans.batch_rows(sites, batches)
        return gather_rows(x, rows) if times is None else scale_rows(times, x, rows)

    def describe(trace: Trace) -> Value:
        if any(trace.value(x, batches).sites.stride):
            raise Unrecordable("what is broadcast must come from a global pooling")
        copies = _moved("gather", x, batches, sites)(trace)
        return copies if times is None else trace.value(times, sites) * copies

    return traced(compute, describe)


@exportable
def merge(x: Tensor, insertion: Insertion, how: str) -> Tensor:
    """The "first", "sum" or "mean" of the inserted rows of each voxel, in new memory."""
    sites, unique, inverse = insertion

    def compute() -> Tensor:
        if len(sites) == len(x):
            return elementwise.copy(x)
        if how == "first":
            return gather_rows(x, unique)
        return scatter_rows(x, inverse, len(sites), how == "mean")

    def describe(trace: Trace) -> Value:
        trace.operand(x)
        place = trace.place(sites)
        value = trace.value(x, trace.place_of(inverse))
        return value if value.sites == place else value.move("reduce", place, reduction=how)

    return traced(compute, describe)


def unmerge(x: Tensor, sites: Sites, coordinates: Tensor, inverse: Tensor) -> tuple[Tensor, Tensor]:
    """The features and coordinates of the voxel of each row that was inserted."""

    def describe(trace: Trace) -> list[Value | Place]:
        value, given = trace.value(x, sites), trace.place_of(inverse)
        return [value.move("gather", given), given]

    return traced(lambda: (gather_rows(x, inverse), coordinates[inverse]), describe)


@exportable
def prune(x: Tensor, sites: Sites, mask: Tensor) -> tuple[Tensor, Sites]:
    """The features and voxels where `mask` is true."""

    def compute() -> tuple[Tensor, Sites]:
        remaining, kept = sites.map.prune(mask.reshape(-1).to(x.device))
        return gather_rows(x, kept), Sites(remaining)

    def describe(trace: Trace) -> list[Value | Place]:
        value = trace.value(x, sites)
        place = Place(trace.graph.add("prune", [trace.value(mask, sites).node]), sites.stride)
        return [value.move("gather", place), place]

    return traced(compute, describe)


def _on_union(trace: Trace, x: Tensor, part: Sites, whole: Sites, absent: float = 0) -> Value:
    here = np.zeros((1, trace.graph.dimension), np.int32)
    fields = {"reduction": "max", "empty": float(absent)} if absent else {"reduction": "sum"}
    return _moved("pool", x, part, whole, offsets=here, **fields)(trace)


@exportable
def overlay(parts: Sequence[tuple[Tensor, Sites]], whole: Sites) -> Tensor:
    """The sum of some features, on the union of their voxels."""

    def compute() -> Tensor:
        rows = torch.cat([plans.same_rows(sites, whole) for _, sites in parts])
        return scatter_rows(torch.cat([x for x, _ in parts]), rows, len(whole))

    def describe(trace: Trace) -> Value:
        first, *others = (_on_union(trace, *part, whole) for part in parts)
        return sum(others, first)

    return traced(compute, describe)


@exportable
def combine(
    function: Callable, x: Tensor, x_sites: Sites, y: Tensor, y_sites: Sites, whole: Sites
) -> Tensor:
    """A function of two features, on the union of their voxels. Repeated sites are summed first.

    Rows that only `x` has stay as they are, and those that only `y` has meet zeros.
    """

    def compute() -> Tensor:
        ours = scatter_rows(x, plans.same_rows(x_sites, whole), len(whole))
        theirs, rows = y, plans.same_rows(y_sites, whole)
        if y_sites.map.has_repeats:
            sums, rows = scatter_rows(theirs, rows, len(whole)), rows.unique()
            theirs = gather_rows(sums, rows)
        combined = function(gather_rows(ours, rows), theirs)
        rest = ours.to(combined.dtype).expand(-1, combined.shape[1])
        return rest.index_copy(0, rows.to(torch.int64, copy=True), combined)

    def describe(trace: Trace) -> Value:
        plain = operator.add if function is elementwise.add else function
        if plain not in _NEUTRAL:
            raise Unrecordable("only +, -, * and / can join different coordinates")
        ours = _on_union(trace, x, x_sites, whole)
        return plain(ours, _on_union(trace, y, y_sites, whole, _NEUTRAL[plain]))

    return traced(compute, describe)


@exportable
def interpolation(sites: Sites, coordinates: Tensor) -> Interpolation:
    """The terms of a multilinear interpolation of voxels at continuous coordinates."""
    return traced(lambda: Interpolation.of(sites.map, as_points(coordinates)))


def interpolate(
    x: Tensor, sites: Sites, coordinates: Tensor, terms: Interpolation | None = None
) -> Tensor:
    """The features at continuous coordinates. A corner that has no voxel counts as zero."""

    def describe(trace: Trace) -> Value:
        return trace.value(x, sites).move("interpolate", trace.place_of(coordinates).as_points())

    return traced(lambda: (terms or interpolation(sites, coordinates)).sample(x), describe)


def splat(x: Tensor, points: Sites, corners: Sites) -> Tensor:
    """The transpose of `interpolate`: each point's features, spread over its cell's corners."""
    describe = _moved("splat", x, points, corners)
    return traced(lambda: interpolation(corners, points.points).splat(x), describe)
