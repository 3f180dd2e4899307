"""From voxels to points. An index of -1 is skipped."""

import torch
from torch import Tensor

from strewn import points
from strewn._sparse.arguments import differ
from strewn._sparse.trace import unsaved

__all__ = ["calc_ti_weights", "spdevoxelize"]


@torch.no_grad()
def calc_ti_weights(coords: Tensor, idx_query: Tensor, scale: float = 1) -> Tensor:
    """(N, 8) trilinear weights of the first three columns, in cells of `scale`, with z fastest.

    Those of the corners that `idx_query` has sum to one.
    """
    if idx_query.shape[1:] != (8,) or differ(idx_query.shape[0], coords.shape[0]):
        raise ValueError(
            f"idx_query has shape {tuple(idx_query.shape)}, but needs ({len(coords)}, 8)"
        )
    cells = coords[:, :3].to(torch.promote_types(coords.dtype, torch.float32)) / scale
    above = cells - cells.floor()
    x, y, z = torch.stack([1 - above, above], 2).unbind(1)
    weights = (x[:, :, None, None] * y[:, None, :, None] * z[:, None, None]).flatten(1)
    weights = weights.masked_fill_(idx_query == -1, 0)
    return weights / (weights.sum(1, keepdim=True) + 1e-8)


@unsaved
def spdevoxelize(feats: Tensor, coords: Tensor, weights: Tensor) -> Tensor:
    """For each point, the sum of the (N, 8) rows of `feats` that it names, times their weights."""
    return points.weighted_sum(feats, coords, weights).to(feats.dtype)
