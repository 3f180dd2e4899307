import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .model import Model

_Inputs = Sequence[str | os.PathLike[str]]

def evaluate_files(
    model: Model, inputs: _Inputs, reading: Mapping[str, Any], attribute: str | None
) -> tuple[str, list[str]]: ...
def raster_files(
    inputs: _Inputs, reading: Mapping[str, Any], raster: Mapping[str, Any]
) -> tuple[list[Path], list[str]]: ...
def segment_files(
    model: Model, inputs: _Inputs, reading: Mapping[str, Any], writing: Mapping[str, Any]
) -> tuple[list[Path], list[Exception], list[str]]: ...
