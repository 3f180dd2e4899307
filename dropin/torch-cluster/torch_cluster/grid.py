"""Voxel grids."""

import torch
from torch import Tensor


def grid_cluster(
    pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None
) -> Tensor:
    """The number of each point's cell, with the first axis fastest."""
    return torch.ops.torch_cluster.grid(pos, size, start, end)
