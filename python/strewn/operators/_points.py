"""Stand-ins for `strewn.points` and `strewn.boxes`, which read sizes and bounds on the host."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from strewn import boxes
from strewn._clouds import Bounds
from strewn.operators import points as operators
from strewn.operators._define import stands_in
from strewn.operators._sparse import gather_or_zero
from strewn.ops.scatter import messages
from strewn.points import _attention, _cells, _features, _search, _tensors


def _on_tensors(function: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """As `stands_in`, but NumPy arrays are constants of the export, and are computed at once."""

    def register(stand_in: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(stand_in)
        def call(*given: Any, **named: Any) -> Any:
            operands = (getattr(each, "_points", each) for each in (*given, *named.values()))
            has_tensors = any(isinstance(each, Tensor) for each in operands)
            return (stand_in if has_tensors else inspect.unwrap(function))(*given, **named)

        return stands_in(function)(call)

    return register


def integers(given: Any) -> Any:
    """An int64 tensor of a number, a size, a list of them, an array or a tensor. None stays."""
    if isinstance(given, Tensor):
        if given.is_floating_point():
            raise TypeError(f"expected integers, not {given.dtype}")
        return given.long()
    if isinstance(given, Sequence) and any(
        isinstance(each, torch.SymInt | Tensor) for each in given
    ):
        return torch.stack([integers(each) for each in given])
    if isinstance(given, torch.SymInt):
        return torch.scalar_tensor(given, dtype=torch.int64)
    return None if given is None else torch.tensor(np.asarray(given).tolist(), dtype=torch.int64)


@_on_tensors(_search._Clouds.__init__)
def _arrange(self: Any, points: Tensor, ptr: Any, dtype: str | None = None) -> None:
    self._kind = _tensors
    self._dtype = dtype or _search._float_type(_tensors, points)
    self._points = _tensors.converted(_search._matrix(_tensors, "points", points), self._dtype)
    self._bounds = Bounds(integers(ptr), None)  # type: ignore[arg-type]


@_on_tensors(_search._paired)
def _paired(points: Tensor, queries: Tensor, ptr: Any, query_ptr: Any) -> tuple[Any, ...]:
    clouds = _search._Clouds(points, ptr, _search._float_type(_tensors, points, queries))
    return (
        (clouds, None, None)
        if queries is points and query_ptr is ptr
        else (clouds, queries, query_ptr)
    )


def _sides(clouds: Any, queries: Tensor | None, query_ptr: Any) -> tuple[Tensor, Any, Any]:
    """The queries, and the bounds of both sides."""
    ptr = integers(clouds._bounds.pointers)
    if queries is None:
        return clouds._points, ptr, ptr if query_ptr is None else integers(query_ptr)
    queries = _search._matrix(_tensors, "queries", queries)
    return _tensors.converted(queries, clouds._dtype), ptr, integers(query_ptr)


@_on_tensors(_search._Clouds.knn)
def _knn(self: Any, queries: Tensor | None, k: int, query_ptr: Any = None) -> tuple[Tensor, Tensor]:
    queries, *bounds = _sides(self, queries, query_ptr)
    return operators.nearest(self._points, queries, k, *bounds)


@_on_tensors(_search._Clouds.radius)
def _radius(
    self: Any, queries: Tensor | None, r: float, query_ptr: Any = None, limit: int | None = None
) -> tuple[Tensor, Tensor]:
    queries, ptr, query_ptr = _sides(self, queries, query_ptr)
    return operators.within(self._points, queries, float(r), ptr, query_ptr, limit)


@_on_tensors(_search._Clouds.farthest)
def _farthest(self: Any, count: Any, start: Any = 0) -> Tensor:
    ptr = integers(self._bounds.pointers)
    rows = operators.farthest(self._points, integers(count), integers(start), ptr)
    if isinstance(count, int | torch.SymInt):
        torch._check(rows.shape[0] == count * (1 if ptr is None else ptr.shape[0] - 1))
    return rows


@_on_tensors(_cells.curve_codes)
def _curve_codes(cells: Tensor, order: str, depth: int, batch: Tensor | None = None) -> Tensor:
    return operators.curve_codes(integers(cells), order, depth, integers(batch))


@_on_tensors(_cells.grid_cluster)
def _grid_cluster(points: Tensor, size: Any, start: Any = None, end: Any = None) -> Tensor:
    rows = points.detach().unsqueeze(-1).flatten(1)
    rows = rows if rows.is_floating_point() else rows.double()

    def given(values: Any, unbounded: float, extreme: Any) -> Tensor:
        if values is not None:
            return torch.as_tensor(values, dtype=rows.dtype).expand(rows.shape[1])
        return extreme(torch.cat([rows, rows.new_full((1, rows.shape[1]), unbounded)]), 0)

    ends = given(start, math.inf, torch.amin), given(end, -math.inf, torch.amax)
    return operators.grid_clusters(rows, torch.stack([given(size, 0, None), *ends]))


@_on_tensors(_features.group)
def _group(features: Tensor, rows: Tensor) -> Tensor:
    found = gather_or_zero(features, integers(rows).reshape(-1))
    return found.reshape((*rows.shape, *features.shape[1:]))


@_on_tensors(_features.weighted_sum)
def _weighted_sum(features: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    count = rows.shape[0]
    dtype = torch.promote_types(features.dtype, weights.dtype)
    matrix = _tensors.padded(features.unsqueeze(-1).flatten(1)).to(dtype)
    queries = torch.arange(count, device=rows.device)[:, None].expand_as(rows).reshape(-1)
    factors = weights.masked_fill(rows < 0, 0).reshape(-1, 1).to(dtype)
    sums = messages.edge_sum(matrix, integers(rows).reshape(-1) + 1, queries, factors, count, False)
    return sums.reshape((count, *features.shape[1:]))


@_on_tensors(_attention.window_attention)
def _window_attention(
    q: Tensor, k: Tensor, v: Tensor, ptr: Any, key_ptr: Any = None, scale: float | None = None
) -> Tensor:
    own = integers(ptr)
    other = own if key_ptr is None else integers(key_ptr)
    scale = max(q.shape[2], 1) ** -0.5 if scale is None else float(scale)
    return operators.window_attention(q, k, v, own, other, scale)


def _rows(values: Tensor, width: int) -> Tensor:
    if values.dim() != 2 or values.shape[1] < width:
        raise ValueError(f"expected rows of at least {width} values, not {tuple(values.shape)}")
    return values.detach()[:, :width].double()


@_on_tensors(boxes._compare)
def _compare(a: Tensor, b: Tensor, paired: bool, has_height: bool, is_iou: bool) -> Tensor:
    exact = operators.box_overlap(_rows(a, 7), _rows(b, 7), paired, not has_height, is_iou)
    return exact if torch.float64 in (a.dtype, b.dtype) else exact.float()


@_on_tensors(boxes.nms)
def _nms(boxes: Tensor, scores: Tensor | None, threshold: Any, *, bev: bool = True) -> Tensor:
    order = None if scores is None else scores.detach().double()
    kept = operators.suppress(_rows(boxes, 7), order, float(threshold), bev)
    torch._check(kept.shape[0] <= boxes.shape[0])
    return kept


@_on_tensors(boxes.points_in_boxes)
def _points_in_boxes(points: Tensor, boxes: Tensor, margin: float = 0.0) -> Tensor:
    return operators.points_in_boxes(_rows(points, 3), _rows(boxes, 7), float(margin))


@_on_tensors(boxes.first_box)
def _first_box(points: Tensor, boxes: Tensor, margin: float = 0.0) -> Tensor:
    return operators.first_box(_rows(points, 3), _rows(boxes, 7), float(margin))
