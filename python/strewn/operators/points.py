"""The searches, curves, attention and boxes of `strewn.points` and `strewn.boxes`, as operators."""

from typing import Any

import torch
from torch import Tensor

from strewn import boxes as _boxes
from strewn import points as _points
from strewn.operators._define import numbers, operator, unknown_size


def _for_each_row(rows: Tensor, *_: Any) -> Tensor:
    return numbers(rows, rows.shape[0])


def _some_rows(rows: Tensor, *_: Any) -> Tensor:
    return numbers(rows, unknown_size())


def _neighbours(points: Tensor, queries: Tensor, k: int, *_: Any) -> tuple[Tensor, Tensor]:
    return numbers(points, queries.shape[0], k), points.new_empty(queries.shape[0], k)


@operator(_neighbours)
def nearest(
    points: Tensor, queries: Tensor, k: int, ptr: Tensor | None, query_ptr: Tensor | None
) -> tuple[Tensor, Tensor]:
    """`points.knn`."""
    return _points.knn(points, queries, k, ptr, query_ptr)


@operator(lambda points, queries, *_: (_some_rows(points), numbers(points, queries.shape[0] + 1)))
def within(
    points: Tensor,
    queries: Tensor,
    radius: float,
    ptr: Tensor | None,
    query_ptr: Tensor | None,
    limit: int | None,
) -> tuple[Tensor, Tensor]:
    """`points.radius`."""
    return _points.radius(points, queries, radius, ptr, query_ptr, limit)


@operator(_some_rows)
def farthest(points: Tensor, count: Tensor, start: Tensor, ptr: Tensor | None) -> Tensor:
    """`points.farthest`."""
    return _points.farthest(points, count, ptr, start)


@operator(_for_each_row)
def curve_codes(cells: Tensor, order: str, depth: int, batch: Tensor | None) -> Tensor:
    """`points.curve_codes`."""
    return _points.curve_codes(cells, order, depth, batch)


@operator(_for_each_row)
def grid_clusters(points: Tensor, grid: Tensor) -> Tensor:
    """`points.grid_cluster`. The rows of `grid` are the cells' size, the start and the end."""
    return _points.grid_cluster(points, *(grid if len(points) else [1]))


@operator(lambda q, k, v, *_: q.new_empty(*q.shape[:2], v.shape[2]))
def window_attention(
    q: Tensor, k: Tensor, v: Tensor, ptr: Tensor | None, key_ptr: Tensor | None, scale: float
) -> Tensor:
    """`points.window_attention`."""
    return _points.window_attention(q, k, v, ptr, key_ptr, scale)


def _overlaps(a: Tensor, b: Tensor, paired: bool, *_: Any) -> Tensor:
    return a.new_empty(a.shape[:1] if paired else (a.shape[0], b.shape[0]))


@operator(_overlaps)
def box_overlap(a: Tensor, b: Tensor, paired: bool, bev: bool, iou: bool) -> Tensor:
    """The overlaps or the IoU of `strewn.boxes`, from above or of the volumes."""
    return _boxes._compare(a, b, paired, not bev, iou)


@operator(_some_rows)
def suppress(boxes: Tensor, scores: Tensor | None, threshold: float, bev: bool) -> Tensor:
    """`boxes.nms`."""
    return _boxes.nms(boxes, scores, threshold, bev=bev)


@operator(lambda xyz, boxes, _: xyz.new_empty(boxes.shape[0], xyz.shape[0], dtype=torch.bool))
def points_in_boxes(points: Tensor, boxes: Tensor, margin: float) -> Tensor:
    """`boxes.points_in_boxes`."""
    return _boxes.points_in_boxes(points, boxes, margin)


@operator(_for_each_row)
def first_box(points: Tensor, boxes: Tensor, margin: float) -> Tensor:
    """`boxes.first_box`."""
    return _boxes.first_box(points, boxes, margin)
