"""`pointnet2_batch_cuda` of PointNeXt and OpenPCDet."""

from strewn import points
from strewn._extensions import _batches
from strewn._extensions._outputs import add, fill
from strewn._torch import torch

__all__ = [
    "ball_query_wrapper",
    "farthest_point_sampling_wrapper",
    "furthest_point_sampling_wrapper",
    "gather_points_grad_wrapper",
    "gather_points_wrapper",
    "group_points_grad_wrapper",
    "group_points_wrapper",
    "three_interpolate_grad_wrapper",
    "three_interpolate_wrapper",
    "three_nn_wrapper",
]

Tensor = torch.Tensor


def furthest_point_sampling_wrapper(
    b: int, n: int, m: int, xyz: Tensor, temp: Tensor, out: Tensor
) -> None:
    """No point is padding here."""
    rows, ptr = _batches.flat(xyz)
    fill(out, _batches.within_cloud(points.farthest(rows, m, ptr), xyz))


farthest_point_sampling_wrapper = furthest_point_sampling_wrapper


def ball_query_wrapper(
    b: int, n: int, m: int, radius: float, k: int, new_xyz: Tensor, xyz: Tensor, out: Tensor
) -> None:
    """An empty ball's row is left alone."""
    rows = _batches.ball_rows(radius, k, xyz, new_xyz)
    fill(out, _batches.within_cloud(rows, xyz).where(rows >= 0, out))


def gather_points_wrapper(
    b: int, c: int, n: int, m: int, features: Tensor, idx: Tensor, out: Tensor
) -> None:
    fill(out, _batches.group(features, idx))


def gather_points_grad_wrapper(
    b: int, c: int, n: int, m: int, gradient: Tensor, idx: Tensor, out: Tensor
) -> None:
    add(out, _batches.group_gradient(gradient, idx, n))


def group_points_wrapper(
    b: int, c: int, n: int, m: int, k: int, features: Tensor, idx: Tensor, out: Tensor
) -> None:
    fill(out, _batches.group(features, idx))


def group_points_grad_wrapper(
    b: int, c: int, n: int, m: int, k: int, gradient: Tensor, idx: Tensor, out: Tensor
) -> None:
    add(out, _batches.group_gradient(gradient, idx, n))


def three_nn_wrapper(
    b: int, n: int, m: int, unknown: Tensor, known: Tensor, dist2: Tensor, idx: Tensor
) -> None:
    squares, rows = _batches.three_nearest(unknown, known)
    fill(dist2, squares)
    fill(idx, rows)


def three_interpolate_wrapper(
    b: int, c: int, m: int, n: int, features: Tensor, idx: Tensor, weight: Tensor, out: Tensor
) -> None:
    fill(out, _batches.interpolate(features, idx, weight))


def three_interpolate_grad_wrapper(
    b: int, c: int, n: int, m: int, gradient: Tensor, idx: Tensor, weight: Tensor, out: Tensor
) -> None:
    add(out, _batches.interpolation_gradient(gradient, idx, weight, m))
