"""Translates `torch.ops.strewn` to the nodes of strewn's domain, which take fewer types."""

from collections.abc import Callable
from typing import Any

import torch

import strewn.operators  # noqa: F401
from strewn.onnx._nodes import Type, own, typed

FLOAT = Type.FLOAT
DOUBLE = Type.DOUBLE
INT32 = Type.INT32
INT64 = Type.INT64
BOOL = Type.BOOL

TRANSLATIONS: dict[Any, Callable[..., Any]] = {}


def _translation(function: Callable[..., Any]) -> Callable[..., Any]:
    """Of the operator with its name."""
    TRANSLATIONS[getattr(torch.ops.strewn, function.__name__).default] = function
    return function


def _features(x: Any) -> Any:
    """In float32, which must hold them."""
    if x is not None and x.dtype not in (FLOAT, Type.FLOAT16, Type.BFLOAT16):
        raise TypeError(f"strewn's operators compute on float32 features, not {x.dtype}")
    return typed(x, FLOAT)


def _on_features(name: str, x: Any, inputs: list[Any], **attributes: Any) -> Any:
    return typed(own(name, [_features(x), *inputs], [FLOAT], **attributes), x.dtype)


def _kernel(offsets: list[int], coordinates: Any) -> dict[str, Any]:
    return {"offsets": list(offsets), "dimension": coordinates.shape[1] - 1}


def _integers(*values: Any) -> list[Any]:
    return [typed(each, INT64) for each in values]


def _real(points: Any) -> Type:
    return FLOAT if points.dtype in (FLOAT, Type.FLOAT16, Type.BFLOAT16) else DOUBLE


@_translation
def check(condition: Any, message: str) -> Any:
    return own("Check", [condition], [BOOL], message=message)


@_translation
def cells(coordinates: Any) -> Any:
    return own("Cells", [typed(coordinates, _real(coordinates))], [INT32])


@_translation
def voxels(coordinates: Any, stride: list[int]) -> Any:
    return own("Voxels", [coordinates], [INT32, INT64, INT64], stride=list(stride))


@_translation
def batches(coordinates: Any) -> Any:
    return own("Batches", [coordinates], [INT32, INT64, INT64])


@_translation
def find(coordinates: Any, queries: Any) -> Any:
    return own("Find", [coordinates, queries], [INT64])


@_translation
def expand(coordinates: Any, offsets: list[int], stride: list[int], transposed: bool) -> Any:
    kernel = _kernel(offsets, coordinates)
    return own(
        "ExpandSites", [coordinates], [INT32], stride=list(stride), transposed=transposed, **kernel
    )


@_translation
def expand_within(
    coordinates: Any,
    offsets: list[int],
    stride: list[int],
    extent: Any,
    signed: bool,
    overhang: Any,
) -> Any:
    inputs = [coordinates, *_integers(extent, overhang)]
    kernel = _kernel(offsets, coordinates)
    return own("ExpandWithin", inputs, [INT32], stride=list(stride), signed=signed, **kernel)


@_translation
def corners(coordinates: Any, points: Any, stride: list[int]) -> Any:
    inputs = [coordinates, typed(points, DOUBLE)]
    *rows, weights = own("Corners", inputs, [INT64, INT64, DOUBLE], stride=list(stride))
    return [*rows, typed(weights, points.dtype)]


@_translation
def convolution(
    x: Any,
    weight: Any,
    source: Any,
    target: Any,
    bias: Any,
    offsets: list[int],
    groups: int,
    own_centres: bool,
) -> Any:
    inputs = [_features(weight), source, target, _features(bias)]
    kernel = _kernel(offsets, source)
    options = {"groups": groups, "own_centres": own_centres, "relu": 0}
    return _on_features("Convolution", x, inputs, **kernel, **options)


@_translation
def linear(x: Any, weight: Any, bias: Any, groups: int) -> Any:
    return _on_features("Linear", x, [_features(weight), _features(bias)], groups=groups, relu=0)


@_translation
def channelwise(x: Any, weight: Any, source: Any, target: Any, offsets: list[int]) -> Any:
    inputs = [_features(weight), source, target]
    return _on_features("Channelwise", x, inputs, **_kernel(offsets, source))


@_translation
def pool(x: Any, source: Any, target: Any, offsets: list[int], reduction: str, lowest: bool) -> Any:
    kernel = _kernel(offsets, source)
    return _on_features("Pool", x, [source, target], reduction=reduction, lowest=lowest, **kernel)


@_translation
def dense(x: Any, cells: Any, extent: Any, channels_first: bool) -> Any:
    return _on_features("Dense", x, [cells, *_integers(extent)], channels_first=channels_first)


@_translation
def points_to_voxels(
    points: Any, origin: Any, size: Any, extent: Any, max_voxels: int, capacity: int
) -> Any:
    box = {"origin": list(origin), "size": list(size), "extent": list(extent)}
    limits = {"max_voxels": min(max_voxels, 2**31 - 1), "capacity": capacity}
    return own("PointsToVoxels", [points], [FLOAT, INT32, INT64, INT64], **box, **limits)


@_translation
def distinct_rows(rows: Any) -> Any:
    distinct, inverse, counts = own("DistinctRows", [rows], [INT64] * 3)
    return [distinct, counts, inverse]


@_translation
def nearest(points: Any, queries: Any, k: Any, ptr: Any, query_ptr: Any) -> Any:
    return own("Nearest", [points, queries, *_integers(k, ptr, query_ptr)], [INT64, points.dtype])


@_translation
def within(points: Any, queries: Any, radius: float, ptr: Any, query_ptr: Any, limit: Any) -> Any:
    inputs = [points, queries, typed(radius, DOUBLE), *_integers(ptr, query_ptr, limit)]
    return own("Within", inputs, [INT64, INT64])


@_translation
def farthest(points: Any, count: Any, start: Any, ptr: Any) -> Any:
    return own("Farthest", [points, count, start, ptr], [INT64])


@_translation
def curve_codes(cells: Any, order: str, depth: Any, batch: Any) -> Any:
    return own("CurveCodes", _integers(cells, depth, batch), [INT64], order=order)


@_translation
def grid_clusters(points: Any, grid: Any) -> Any:
    return own("GridClusters", [points, grid], [INT64])


@_translation
def window_attention(q: Any, k: Any, v: Any, ptr: Any, key_ptr: Any, scale: float) -> Any:
    inputs = [_features(k), _features(v), ptr, key_ptr]
    return _on_features("WindowAttention", q, inputs, scale=float(scale))


@_translation
def box_overlap(a: Any, b: Any, paired: bool, bev: bool, iou: bool) -> Any:
    return own("BoxOverlap", [a, b], [DOUBLE], paired=paired, bev=bev, iou=iou)


@_translation
def suppress(boxes: Any, scores: Any, threshold: float, bev: bool) -> Any:
    return own("Suppress", [boxes, typed(threshold, DOUBLE), scores], [INT64], bev=bev)


@_translation
def points_in_boxes(points: Any, boxes: Any, margin: float) -> Any:
    return own("PointsInBoxes", [points, boxes, typed(margin, DOUBLE)], [BOOL])


@_translation
def first_box(points: Any, boxes: Any, margin: float) -> Any:
    return own("FirstBox", [points, boxes, typed(margin, DOUBLE)], [INT64])


def _summed_in(src: Any) -> Type:
    return _features(src).dtype or FLOAT if src.dtype.is_floating_point() else INT64


def _along(src: Any, kind: Type, index: Any, size: Any, initial: Any) -> list[Any]:
    return [typed(src, kind), *_integers(index, size), typed(initial, kind)]


@_translation
def scatter_reduce(
    src: Any, index: Any, dim: int, size: Any, form: str, reduction: str, initial: Any
) -> Any:
    kind = _summed_in(src)
    options = {"axis": dim % len(src.shape), "form": form}
    inputs = _along(src, kind, index, size, initial)
    return typed(own("GroupReduce", inputs, [kind], reduction=reduction, **options), src.dtype)


@_translation
def scatter_extreme(
    src: Any, index: Any, dim: int, size: Any, form: str, reduction: str, initial: Any
) -> Any:
    kind = _summed_in(src)
    options = {"axis": dim % len(src.shape), "form": form}
    inputs = _along(src, kind, index, size, initial)
    values, places = own("GroupExtreme", inputs, [kind, INT64], reduction=reduction, **options)
    return [typed(values, src.dtype), places]


@_translation
def scatter_gather(src: Any, index: Any, dim: int, size: Any, form: str, initial: Any) -> Any:
    kind = _real(src) if src.dtype.is_floating_point() else INT64
    inputs = _along(src, kind, index, size, initial)
    return typed(
        own("GroupGather", inputs, [kind], axis=dim % len(src.shape), form=form), src.dtype
    )


@_translation
def scatter_statistic(src: Any, index: Any, dim: int, size: Any, name: str, eps: float) -> Any:
    options = {"axis": dim % len(src.shape), "statistic": name, "eps": float(eps)}
    return _on_features("GroupStatistic", src, _integers(index, size), **options)


@_translation
def edge_sum(src: Any, sources: Any, targets: Any, weights: Any, size: Any, mean: bool) -> Any:
    inputs = [*_integers(sources, targets), _features(weights), *_integers(size)]
    return _on_features("EdgeSum", src, inputs, mean=mean)
