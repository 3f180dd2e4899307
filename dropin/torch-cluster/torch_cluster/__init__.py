"""`strewn.points` under torch_cluster's name and submodule paths."""

# ruff: noqa: E402
try:
    from strewn._dropin import refuse_beside
except ModuleNotFoundError as error:
    raise ImportError("this drop-in needs strewn: run 'pip install .' in its source") from error

refuse_beside("torch_cluster", "torch_cluster", "torch_cluster_rocm")

from ._absent import graclus_cluster, neighbor_sampler, random_walk
from ._operators import CUDA_VERSION

# Four submodules share a name with a function. Importing from each leaves the function here.
from .fps import fps
from .grid import grid_cluster
from .knn import knn, knn_graph
from .nearest import nearest
from .radius import radius, radius_graph

__all__ = [
    "__version__",
    "fps",
    "graclus_cluster",
    "grid_cluster",
    "knn",
    "knn_graph",
    "nearest",
    "neighbor_sampler",
    "radius",
    "radius_graph",
    "random_walk",
]
__version__ = "1.6.3"
cuda_version = CUDA_VERSION
