"""Sparse and irregular tensor kernels for point clouds, graphs and the sphere.

Importing this package needs only NumPy. Its submodules load on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from strewn import _native
from strewn._native import __version__

if TYPE_CHECKING:
    from strewn._deploy.errors import ExportError
    from strewn._deploy.exporting import export as export
    from strewn._deploy.model import Model, load
    from strewn._deploy.quantizing import quantize

# `export` is left out, so that `from strewn import *` needs no PyTorch.
__all__ = [
    "ExportError",
    "Model",
    "__version__",
    "empty_cache",
    "get_num_threads",
    "load",
    "quantize",
    "set_num_threads",
]

_SUBMODULES = (
    "boxes",
    "cpu",
    "disco",
    "features",
    "io",
    "minkowski",
    "models",
    "onnx",
    "operators",
    "points",
    "scatter",
    "spconv",
    "strided",
    "survey",
    "torchsparse",
)
_DEPLOYMENT = {
    "ExportError": "errors",
    "Model": "model",
    "export": "exporting",
    "load": "model",
    "quantize": "quantizing",
}


def set_num_threads(count: int | None) -> None:
    """Run strewn's kernels on `count` threads of their own, or with None go back to the default.

    The default is PyTorch's thread pool and count once one of strewn's PyTorch parts is imported,
    and until then `OMP_NUM_THREADS` or the number of cores. Results never depend on the count.
    """
    _native.set_num_threads(count)


def get_num_threads() -> int:
    """The number of threads that the next kernel will use."""
    return _native.get_num_threads()


def empty_cache() -> None:
    """Return to the system the memory that strewn keeps for its next large outputs."""
    _native.empty_cache()


def __getattr__(name: str) -> Any:
    if name in _DEPLOYMENT:
        return getattr(importlib.import_module(f"{__name__}._deploy.{_DEPLOYMENT[name]}"), name)
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
