"""`torch.ops.pyg`. PyG enables an operator when it finds its name here, so there are no others."""

import torch
from torch import Tensor

from strewn.points import edges

__all__ = ["fps", "grid_cluster", "knn", "nearest", "radius"]

_CLOUDS = "Tensor x, Tensor y, Tensor? ptr_x=None, Tensor? ptr_y=None"
_LIBRARY = edges.register(
    "pyg",
    {
        f"knn({_CLOUDS}, int k=1, bool cosine=False, int num_workers=1)": edges.knn,
        f"radius({_CLOUDS}, float r=1.0, int max_num_neighbors=32, int num_workers=1, "
        "bool ignore_same_index=False)": edges.radius,
        f"nearest({_CLOUDS})": edges.nearest,
        "fps(Tensor src, Tensor ptr, float ratio=0.5, bool random_start=True)": edges.fps,
        "grid_cluster(Tensor pos, Tensor size, Tensor? start=None, Tensor? end=None)": (
            edges.grid_cluster
        ),
    },
)


def knn(
    x: Tensor,
    y: Tensor,
    k: int = 1,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
) -> Tensor:
    """Edges from each row of `y` to its `k` nearest of `x`."""
    return torch.ops.pyg.knn(x, y, ptr_x, ptr_y, k, cosine, num_workers)


def radius(
    x: Tensor,
    y: Tensor,
    r: float = 1.0,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    ignore_same_index: bool = False,
) -> Tensor:
    """Edges from each row of `y` to the lowest rows of `x` within `r`."""
    return torch.ops.pyg.radius(
        x, y, ptr_x, ptr_y, r, max_num_neighbors, num_workers, ignore_same_index
    )


def nearest(
    x: Tensor, y: Tensor, ptr_x: Tensor | None = None, ptr_y: Tensor | None = None
) -> Tensor:
    """For each row of `x`, its nearest row of `y`."""
    return torch.ops.pyg.nearest(x, y, ptr_x, ptr_y)


def fps(src: Tensor, ptr: Tensor, ratio: float = 0.5, random_start: bool = True) -> Tensor:
    """The rows of a share of each cloud, each the farthest from those before."""
    return torch.ops.pyg.fps(src, ptr, ratio, random_start)


def grid_cluster(
    pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None
) -> Tensor:
    """The number of each point's cell, with the first axis fastest."""
    return torch.ops.pyg.grid_cluster(pos, size, start, end)
