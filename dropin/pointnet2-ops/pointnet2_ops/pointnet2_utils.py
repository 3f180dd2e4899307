"""Points are (B, N, 3), features (B, C, N), and indices int32 rows within each cloud."""

import torch
from torch import Tensor, nn

from strewn._extensions import _batches

from . import _ext


def furthest_point_sample(xyz: Tensor, npoint: int) -> Tensor:
    """(B, npoint) rows by farthest-point sampling from row 0, which pass over padding."""
    return _ext.furthest_point_sampling(xyz, npoint)


def ball_query(radius: float, nsample: int, xyz: Tensor, new_xyz: Tensor) -> Tensor:
    """(B, M, nsample) lowest rows within `radius`, padded with the first, or else with 0."""
    return _ext.ball_query(new_xyz, xyz, radius, nsample)


def three_nn(unknown: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """The distances and rows of each unknown point's three nearest, padded with inf and 0."""
    squares, rows = _ext.three_nn(unknown, known)
    return squares.sqrt(), rows


grouping_operation = gather_operation = _batches.group
three_interpolate = _batches.interpolate


def _joined(positions: Tensor, features: Tensor | None, use_xyz: bool) -> Tensor:
    if features is None:
        return positions
    return torch.cat([positions, features], 1) if use_xyz else features


class QueryAndGroup(nn.Module):
    """Each centre's ball as (B, 3 + C, M, nsample): relative positions, and then features."""

    def __init__(self, radius: float, nsample: int, use_xyz: bool = True) -> None:
        super().__init__()
        self.radius, self.nsample, self.use_xyz = radius, nsample, use_xyz

    def forward(self, xyz: Tensor, new_xyz: Tensor, features: Tensor | None = None) -> Tensor:
        if features is None and not self.use_xyz:
            raise ValueError("there are no features, so use_xyz must be true")
        idx = ball_query(self.radius, self.nsample, xyz, new_xyz)
        relative = grouping_operation(xyz.mT, idx) - new_xyz.mT[..., None]
        grouped = None if features is None else grouping_operation(features, idx)
        return _joined(relative, grouped, self.use_xyz)


class GroupAll(nn.Module):
    """The whole cloud as one group, (B, 3 + C, 1, N), with positions as they are."""

    def __init__(self, use_xyz: bool = True) -> None:
        super().__init__()
        self.use_xyz = use_xyz

    def forward(
        self, xyz: Tensor, new_xyz: Tensor | None, features: Tensor | None = None
    ) -> Tensor:
        return _joined(
            xyz.mT[:, :, None], None if features is None else features[:, :, None], self.use_xyz
        )
