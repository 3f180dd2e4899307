"""Nearest neighbours."""

import torch
from torch import Tensor

from ._operators import directed, pointers


def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Edges from each row of `y` to its `k` nearest of `x`, in `batch_size` sorted clouds."""
    # PyG looks for the name of the last argument in that sentence.
    ptr_x = pointers(x, batch_x, "batch_x", batch_y, batch_size)
    ptr_y = pointers(y, batch_y, "batch_y", batch_x, batch_size)
    return torch.ops.torch_cluster.knn(x, y, ptr_x, ptr_y, k, cosine, num_workers)


def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Edges between each point and its `k` nearest, which include itself only with `loop`."""
    ptr = pointers(x, batch, "batch", None, batch_size)
    edges = torch.ops.torch_cluster.knn(x, x, ptr, ptr, k if loop else k + 1, cosine, num_workers)
    if not loop:
        is_other = edges[0] != edges[1]
        # A list that does not hold its query, as among repeated points, is one too long.
        has_itself = torch.zeros(x.size(0), dtype=torch.bool, device=x.device)
        has_itself[edges[0][~is_other]] = True
        if torch.compiler.is_compiling() or not bool(has_itself.all()):
            is_last = torch.diff(edges[0], append=edges.new_full([1], -1)) != 0
            is_other = is_other & (has_itself[edges[0]] | ~is_last)
        edges = edges.index_select(1, is_other.nonzero()[:, 0])
    return directed(edges, flow)
