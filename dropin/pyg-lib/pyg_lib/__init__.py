"""The point operators of pyg_lib, on `strewn.points`."""

# ruff: noqa: E402
try:
    from strewn._dropin import refuse_beside
except ModuleNotFoundError as error:
    raise ImportError("this drop-in needs strewn: run 'pip install .' in its source") from error

refuse_beside("pyg_lib", "pyg_lib")

import importlib.util
import sys
from typing import NoReturn

from . import ops, sampler

__all__ = ["__version__", "cuda_version", "ops", "sampler"]
__version__ = "0.8.0"


def cuda_version() -> int:
    """What the original reports when it has no compiled CUDA code."""
    return -1


def __getattr__(name: str) -> NoReturn:
    # PyG asks for this name just after it has noted that pyg_lib exists. That note would take its
    # samplers from torch_sparse, and before 2.8 from torch_cluster, to operators that are not here.
    flags = vars(sys.modules.get("torch_geometric.typing", sys))
    is_noted = name == "partition" and "WITH_PYG_LIB" in flags
    if is_noted and ("WITH_KNN" not in flags or importlib.util.find_spec("torch_sparse")):
        flags["WITH_PYG_LIB"] = False
    raise AttributeError(
        f"strewn's drop-in for pyg_lib has only the point operators, and no {name!r}"
    )
