"""Neighbours within a radius."""

import torch
from torch import Tensor

from ._operators import directed, pointers


def radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
    ignore_same_index: bool = False,
) -> Tensor:
    """Edges from each row of `y` to the lowest rows of `x` within `r`."""
    ptr_x = pointers(x, batch_x, "batch_x", batch_y, batch_size)
    ptr_y = pointers(y, batch_y, "batch_y", batch_x, batch_size)
    return torch.ops.torch_cluster.radius(
        x, y, ptr_x, ptr_y, r, max_num_neighbors, num_workers, ignore_same_index
    )


def radius_graph(
    x: Tensor,
    r: float,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Edges between each point and those within `r`, which include itself only with `loop`."""
    ptr = pointers(x, batch, "batch", None, batch_size)
    edges = torch.ops.torch_cluster.radius(
        x, x, ptr, ptr, r, max_num_neighbors, num_workers, not loop
    )
    return directed(edges, flow)
