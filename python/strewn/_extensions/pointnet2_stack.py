"""OpenPCDet's `pointnet2_stack_cuda`. Clouds are consecutive rows, and indices count in each."""

from strewn import points, scatter
from strewn._extensions._batches import balls
from strewn._extensions._outputs import add, fill
from strewn._extensions.pointnet2_batch import (
    farthest_point_sampling_wrapper,
    furthest_point_sampling_wrapper,
)
from strewn._torch import torch

__all__ = [
    "ball_query_wrapper",
    "farthest_point_sampling_wrapper",
    "furthest_point_sampling_wrapper",
    "group_points_grad_wrapper",
    "group_points_wrapper",
]

Tensor = torch.Tensor


def _pointers(counts: Tensor) -> Tensor:
    return torch.nn.functional.pad(counts.long().cumsum(0), (1, 0))


def _for_each_query(values: Tensor, query_counts: Tensor) -> Tensor:
    return values.repeat_interleave(query_counts.long())[:, None]


def _of_batch(idx: Tensor, idx_counts: Tensor, counts: Tensor) -> Tensor:
    """Rows of clouds as rows of the batch. An empty cloud's are -1, as callers ask it for row 0."""
    sizes = _for_each_query(counts, idx_counts)
    if ((idx < 0) | (idx >= sizes.clamp(min=1))).any():
        raise IndexError(f"an index is outside its cloud, whose sizes are {counts.tolist()}")
    return (idx + _for_each_query(_pointers(counts)[:-1], idx_counts)).masked_fill_(sizes == 0, -1)


def ball_query_wrapper(
    b: int,
    m: int,
    radius: float,
    k: int,
    new_xyz: Tensor,
    new_counts: Tensor,
    xyz: Tensor,
    counts: Tensor,
    out: Tensor,
) -> None:
    """An empty ball's row gets -1 in its first column, and is otherwise left alone."""
    ptr = _pointers(counts)
    rows = balls(*points.radius(xyz, new_xyz, radius, ptr, _pointers(new_counts), k), k)
    found = (rows - _for_each_query(ptr[:-1], new_counts)).where(rows >= 0, out)
    found[:, :1].masked_fill_(rows[:, :1] < 0, -1)
    fill(out, found)


def group_points_wrapper(
    b: int,
    m: int,
    c: int,
    k: int,
    features: Tensor,
    counts: Tensor,
    idx: Tensor,
    idx_counts: Tensor,
    out: Tensor,
) -> None:
    fill(out, points.group(features.detach(), _of_batch(idx, idx_counts, counts)).mT)


def group_points_grad_wrapper(
    b: int,
    m: int,
    c: int,
    n: int,
    k: int,
    gradient: Tensor,
    idx: Tensor,
    idx_counts: Tensor,
    counts: Tensor,
    out: Tensor,
) -> None:
    rows = _of_batch(idx, idx_counts, counts).flatten() + 1
    add(out, scatter.scatter_sum(gradient.mT.flatten(0, 1), rows, 0, dim_size=n + 1)[1:])
