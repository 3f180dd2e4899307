"""Farthest-point sampling."""

import torch
from torch import Tensor


def fps(
    src: Tensor,
    batch: Tensor | None = None,
    ratio: Tensor | float | None = None,
    random_start: bool = True,
    batch_size: int | None = None,
    ptr: Tensor | list[int] | None = None,
) -> Tensor:
    """The rows of a share of each cloud, by default a half, each the farthest from those before."""
    if isinstance(ratio, Tensor):
        shares = ratio
    elif ratio is None:
        shares = torch.tensor(0.5)
    else:
        shares = torch.tensor(ratio, dtype=torch.float64)
    if isinstance(ptr, Tensor):
        bounds = ptr
    elif ptr is not None:
        bounds = torch.tensor(ptr)
    elif batch is not None:
        bounds = torch.ops.torch_cluster.batch_pointers(batch, "batch", src.size(0), batch_size)
    else:
        bounds = torch.tensor([0, src.size(0)])
    return torch.ops.torch_cluster.fps(src, bounds, shares, random_start)
