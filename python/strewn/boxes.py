"""Rotated boxes: exact overlaps and IoU, non-maximum suppression, and the points in them.

A box is a row (x, y, z, dx, dy, dz, heading): its centre, its full sizes, and radians anticlockwise
from x, along dx. Further columns are ignored. The functions take NumPy arrays or tensors, and
return the same kind, with no gradient. They compute on the CPU, in float64.
"""

from typing import Any

import numpy as np

from strewn import _native
from strewn._clouds import output
from strewn._dispatch import Values, are_tensors, real_array
from strewn._eager import exportable, uncompiled

__all__ = ["first_box", "iou_3d", "iou_bev", "nms", "overlap_3d", "overlap_bev", "points_in_boxes"]


def _on_host(values: Values) -> np.ndarray:
    if are_tensors(values):
        values = values.detach().cpu()
        is_half = values.is_floating_point() and values.itemsize < 4
        values = (values.float() if is_half else values).numpy()
    return real_array(values)


def _rows(name: str, values: np.ndarray, width: int) -> np.ndarray:
    """The first `width` columns in float64. An empty list is no rows."""
    if values.shape == (0,):
        return np.empty((0, width))
    if values.ndim != 2 or values.shape[1] < width:
        raise ValueError(
            f"the {name} have shape {values.shape}, but must be rows of at least {width} values"
        )
    return np.require(values[:, :width], np.float64, ["C", "A"])


def _like(result: np.ndarray, *operands: Values) -> Values:
    """The result as the operands' kind, on the first one's device."""
    if not are_tensors(*operands):
        return result
    from strewn._torch import torch

    return torch.from_numpy(result).to(operands[0].device)


@uncompiled
@exportable
def _compare(a: Values, b: Values, paired: bool, has_height: bool, is_iou: bool) -> Values:
    first = _on_host(a)
    second = _on_host(b)
    dtype = np.float64 if np.float64 in (first.dtype, second.dtype) else np.float32
    first = _rows("boxes", first, 7)
    second = _rows("boxes", second, 7)
    if paired and len(first) != len(second):
        raise ValueError(f"there are {len(first)} and {len(second)} boxes, which do not pair up")
    out = output((len(first),) if paired else (len(first), len(second)), dtype)
    _native.compare_boxes(first, second, has_height, is_iou, out)
    return _like(out, a, b)


def overlap_bev(a: Values, b: Values, *, paired: bool = False) -> Values:
    """The area that each box of `a` shares with each of `b`, seen from above: (len(a), len(b)).

    With `paired` it is a vector, of each box with the one in the same row. It is float64 if either
    is, or else float32. A box with a size of zero or less overlaps nothing, and one with a value
    that is not finite gives NaN.
    """
    return _compare(a, b, paired, has_height=False, is_iou=False)


def overlap_3d(a: Values, b: Values, *, paired: bool = False) -> Values:
    """The shared volumes. See `overlap_bev`."""
    return _compare(a, b, paired, has_height=True, is_iou=False)


def iou_bev(a: Values, b: Values, *, paired: bool = False) -> Values:
    """The shared areas over those of the unions, or zero. See `overlap_bev`."""
    return _compare(a, b, paired, has_height=False, is_iou=True)


def iou_3d(a: Values, b: Values, *, paired: bool = False) -> Values:
    """The shared volumes over those of the unions, or zero. See `overlap_bev`."""
    return _compare(a, b, paired, has_height=True, is_iou=True)


@uncompiled
@exportable
def nms(boxes: Values, scores: Values, threshold: Any, *, bev: bool = True) -> Values:
    """The int64 rows that non-maximum suppression keeps, best first.

    A box is dropped if its IoU with a better one that is kept is above `threshold`. Of equal
    scores the lowest row is better, and with None for `scores` the boxes are in order. The IoU is
    that from above, or without `bev` that of the volumes.
    """
    rows = _rows("boxes", _on_host(boxes), 7)
    order = np.arange(len(rows))
    if scores is not None:
        values = _on_host(scores).astype(np.float64)
        if values.shape != order.shape:
            raise ValueError(f"the scores have shape {values.shape}, for {len(rows)} boxes")
        for row in np.flatnonzero(np.isnan(values))[:1]:
            raise ValueError(f"scores[{row}] is NaN, so the boxes have no order")
        order = np.argsort(-values, kind="stable")
    kept = _native.suppress_boxes(rows[order], not bev, float(threshold))
    return _like(order[kept].astype(np.int64), boxes, scores)


@uncompiled
@exportable
def points_in_boxes(points: Values, boxes: Values, margin: float = 0.0) -> Values:
    """Whether each box holds each point, as (boxes, points). A point on a face is inside.

    `margin` moves the four sides out, but not the top and the bottom.
    """
    xyz = _rows("points", _on_host(points), 3)
    rows = _rows("boxes", _on_host(boxes), 7)
    out = output((len(rows), len(xyz)), np.bool_)
    _native.points_in_boxes(xyz, rows, float(margin), out)
    return _like(out, points, boxes)


@uncompiled
@exportable
def first_box(points: Values, boxes: Values, margin: float = 0.0) -> Values:
    """The int64 row of the first box that holds each point, or -1. See `points_in_boxes`."""
    xyz = _rows("points", _on_host(points), 3)
    out = output((len(xyz),), np.int64)
    _native.first_boxes(xyz, _rows("boxes", _on_host(boxes), 7), float(margin), out)
    return _like(out, points, boxes)
