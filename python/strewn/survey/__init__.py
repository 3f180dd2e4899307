"""From labelled tiles to a labelled survey: what the `strewn` command does, as functions.

Each is imported when it is first named. Only `train` needs PyTorch, and the command starts without
NumPy.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from strewn._deploy.quantizing import quantize
    from strewn.survey.labelling import classify, evaluate, raster, segment
    from strewn.survey.simulation import simulate
    from strewn.survey.training import train as train

# `train` is left out, so that `from strewn.survey import *` needs no PyTorch.
__all__ = ["classify", "evaluate", "quantize", "raster", "segment", "simulate"]

_MODULES = {
    **dict.fromkeys(("classify", "evaluate", "raster", "segment"), "survey.labelling"),
    "quantize": "_deploy.quantizing",
    "simulate": "survey.simulation",
    "train": "survey.training",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(f"strewn.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
