"""`torch.ops.torch_cluster`, and what the scriptable functions around it share."""

import torch
from torch import Tensor

from strewn.points import edges

CUDA_VERSION = -1
"""What the original reports when it has no compiled CUDA code."""

_CLOUDS = "Tensor x, Tensor y, Tensor? ptr_x, Tensor? ptr_y"
_LIBRARY = edges.register(
    "torch_cluster",
    {
        f"knn({_CLOUDS}, int k, bool cosine, int num_workers)": edges.knn,
        f"radius({_CLOUDS}, float r, int max_num_neighbors, int num_workers, "
        "bool ignore_same_index)": edges.radius,
        f"nearest({_CLOUDS})": edges.nearest,
        "fps(Tensor src, Tensor ptr, Tensor ratio, bool random_start)": edges.fps,
        "grid(Tensor pos, Tensor size, Tensor? start, Tensor? end)": edges.grid_cluster,
        "batch_pointers(Tensor batch, str name, SymInt rows, SymInt? clouds)": edges.batch_pointers,
    },
)
_LIBRARY.define("cuda_version() -> int")
_LIBRARY.impl("cuda_version", lambda: CUDA_VERSION, "CompositeImplicitAutograd")


def pointers(
    rows: Tensor, batch: Tensor | None, name: str, other: Tensor | None, batch_size: int | None
) -> Tensor | None:
    """The bounds of one side of a search. `other` is the other side's batch vector."""
    if batch is not None:
        return torch.ops.torch_cluster.batch_pointers(batch, name, rows.size(0), batch_size)
    if other is not None and bool(other.any()):
        raise ValueError(f"{name} is missing, but the other side has several clouds")
    return None


def directed(edges: Tensor, flow: str) -> Tensor:
    """A search's edges, with the neighbour first if messages go from source to target."""
    if flow != "source_to_target" and flow != "target_to_source":
        raise ValueError(f"flow is '{flow}', but must be source_to_target or target_to_source")
    return edges.flip(0) if flow == "source_to_target" else edges
