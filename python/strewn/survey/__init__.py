"""From labelled tiles to a labelled survey: what the `strewn` command does, as functions.

Only `train` needs PyTorch, which is imported when it is first named.
"""

from typing import TYPE_CHECKING, Any

from strewn._deploy.quantizing import quantize
from strewn.survey.labelling import classify, evaluate, raster, segment
from strewn.survey.simulation import simulate

if TYPE_CHECKING:
    from strewn.survey.training import train as train

# `train` is left out, so that `from strewn.survey import *` needs no PyTorch.
__all__ = ["classify", "evaluate", "quantize", "raster", "segment", "simulate"]


def __getattr__(name: str) -> Any:
    if name == "train":
        from strewn.survey.training import train

        return train
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
