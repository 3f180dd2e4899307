"""`pointnet2_ops._ext` and `pointnet2._ext`, which return new tensors.

Results are detached, since autograd forbids writing to a view that a caller's function returns.
"""

from strewn import points
from strewn._extensions import _batches
from strewn._torch import torch

__all__ = [
    "ball_query",
    "furthest_point_sampling",
    "gather_points",
    "gather_points_grad",
    "group_points",
    "group_points_grad",
    "three_interpolate",
    "three_interpolate_grad",
    "three_nn",
]

Tensor = torch.Tensor

_PADDING = 1e-3
"""Sampling takes a point within this squared distance of the origin for padding, as trained
networks have seen it."""


def furthest_point_sampling(xyz: Tensor, npoint: int) -> Tensor:
    """(B, npoint) rows by farthest-point sampling from row 0, which pass over padding."""
    rows, _ = _batches.flat(xyz.detach())
    x, y, z = xyz.detach().float().square().unbind(2)[:3]
    squares = x + y + z
    is_near = squares <= _PADDING
    # A cloud that lies mostly there is a small object, of which only exact zeros are padding.
    is_small = (is_near & (squares > 0)).sum(1, True) > (~is_near).sum(1, True)
    is_real = torch.where(is_small, squares != 0, ~is_near)
    is_kept = is_real | (torch.arange(xyz.shape[1], device=xyz.device) == 0)
    kept = is_kept.flatten().nonzero()[:, 0]
    bounds = torch.nn.functional.pad(is_kept.sum(1).cumsum(0), (1, 0))
    picks = kept[points.farthest(rows[kept], npoint, bounds)].view(len(xyz), npoint)
    picks = _batches.within_cloud(picks, xyz)
    # Once no distinct point is left the lowest row repeats, which must not be padding either.
    picks[:, 1:] = picks[:, 1:].where(picks[:, 1:] > 0, is_real.byte().argmax(1, keepdim=True))
    return picks


def ball_query(new_xyz: Tensor, xyz: Tensor, radius: float, nsample: int) -> Tensor:
    """(B, M, nsample) lowest rows within `radius`, padded with the first, or else with 0."""
    return _batches.within_cloud(_batches.ball_rows(radius, nsample, xyz, new_xyz), xyz)


def three_nn(unknown: Tensor, known: Tensor) -> list[Tensor]:
    return [each.detach() for each in _batches.three_nearest(unknown, known)]


def group_points(features: Tensor, idx: Tensor) -> Tensor:
    return _batches.group(features, idx).detach()


def group_points_grad(gradient: Tensor, idx: Tensor, n: int) -> Tensor:
    return _batches.group_gradient(gradient, idx, n).detach()


def three_interpolate(features: Tensor, idx: Tensor, weight: Tensor) -> Tensor:
    return _batches.interpolate(features, idx, weight).detach()


def three_interpolate_grad(gradient: Tensor, idx: Tensor, weight: Tensor, n: int) -> Tensor:
    return _batches.interpolation_gradient(gradient, idx, weight, n).detach()


gather_points = group_points
gather_points_grad = group_points_grad
