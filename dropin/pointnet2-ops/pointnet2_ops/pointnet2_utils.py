"""Points are (B, N, 3), features (B, C, N), and indices int32 rows within each cloud."""

import numpy as np
import torch
from torch import Tensor, nn

from strewn import points

_PADDING = 1e-3
"""Sampling takes a point within this squared distance of the origin for padding, as trained
networks have seen it."""


def _flat(xyz: Tensor) -> tuple[Tensor, np.ndarray]:
    """All clouds' rows, and their bounds."""
    if xyz.dim() != 3:
        raise ValueError(f"the points have shape {tuple(xyz.shape)}, but must be (B, N, 3)")
    return xyz.flatten(0, 1), np.arange(len(xyz) + 1) * xyz.shape[1]


def furthest_point_sample(xyz: Tensor, npoint: int) -> Tensor:
    """(B, npoint) rows by farthest-point sampling from row 0, which pass over padding."""
    rows, _ = _flat(xyz.detach())
    squares = sum(xyz.detach().float().square().unbind(2))
    is_near = squares <= _PADDING
    # A cloud that lies mostly there is a small object, of which only exact zeros are padding.
    is_small = (is_near & (squares > 0)).sum(1, True) > (~is_near).sum(1, True)
    is_real = torch.where(is_small, squares != 0, ~is_near)
    is_kept = is_real | (torch.arange(xyz.shape[1], device=xyz.device) == 0)
    kept = is_kept.flatten().nonzero()[:, 0]
    bounds = nn.functional.pad(is_kept.sum(1).cumsum(0), (1, 0))
    picks = kept[points.farthest(rows[kept], npoint, bounds)].view(len(xyz), npoint) % max(
        xyz.shape[1], 1
    )
    # Once no distinct point is left the lowest row repeats, which must not be padding either.
    picks[:, 1:] = picks[:, 1:].where(picks[:, 1:] > 0, is_real.byte().argmax(1, keepdim=True))
    return picks.int()


def ball_query(radius: float, nsample: int, xyz: Tensor, new_xyz: Tensor) -> Tensor:
    """(B, M, nsample) lowest rows within `radius`, padded with the first, or else with 0."""
    own, ptr = _flat(xyz)
    queries, query_ptr = _flat(new_xyz)
    rows, bounds = points.radius(own, queries, radius, ptr, query_ptr, nsample)
    starts, ends = bounds[:-1, None], bounds[1:, None]
    places = starts + torch.arange(nsample, device=rows.device)
    places = places.where(places < ends, starts).masked_fill_(starts == ends, -1)
    return points.group((rows % max(xyz.shape[1], 1)).int(), places).view(
        *new_xyz.shape[:2], nsample
    )


def three_nn(unknown: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """The distances and rows of each unknown point's three nearest, padded with inf and 0."""
    own, ptr = _flat(known)
    queries, query_ptr = _flat(unknown)
    shape = (*unknown.shape[:2], 3)
    rows, squares = points.knn(own, queries, 3, ptr, query_ptr)
    return squares.sqrt().view(shape), (rows.clamp(min=0) % max(known.shape[1], 1)).int().view(
        shape
    )


def _by_point(features: Tensor, idx: Tensor) -> tuple[Tensor, Tensor]:
    """The features as one row for each point of any cloud, and `idx` as such rows."""
    if features.dim() != 3 or len(idx) != len(features):
        raise ValueError(
            f"the features have shape {tuple(features.shape)}, but must be ({len(idx)}, C, N)"
        )
    clouds, _, size = features.shape
    for row in torch.stack(torch.aminmax(idx)).tolist() if idx.numel() else ():
        if not 0 <= row < size:
            raise IndexError(f"an index is {row}, but must be in 0..{size}")
    starts = torch.arange(clouds, dtype=idx.dtype, device=idx.device) * size
    return features.mT.flatten(0, 1), idx + starts.view(-1, *[1] * (idx.dim() - 1))


def grouping_operation(features: Tensor, idx: Tensor) -> Tensor:
    """(B, C, M, K) features at (B, M, K) rows."""
    return points.group(*_by_point(features, idx)).movedim(-1, 1).contiguous()


def gather_operation(features: Tensor, idx: Tensor) -> Tensor:
    """(B, C, M) features at (B, M) rows."""
    return grouping_operation(features, idx)


def three_interpolate(features: Tensor, idx: Tensor, weight: Tensor) -> Tensor:
    """(B, C, M) sums of the features at (B, M, 3) rows, times their weights."""
    matrix, rows = _by_point(features, idx)
    sums = points.weighted_sum(matrix, rows.flatten(0, 1), weight.flatten(0, 1))
    return sums.unflatten(0, idx.shape[:2]).mT.contiguous()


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
