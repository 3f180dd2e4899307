import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from numpy import ndarray

_Path: TypeAlias = str | os.PathLike[str]

def quantize_on_files(
    model: _Path,
    inputs: Sequence[_Path],
    output: _Path,
    read: Mapping[str, Any],
    units: str | None,
    ignore: Sequence[int],
) -> tuple[int, int, list[str]]: ...
def quantize_on_samples(
    contents: bytes, samples: Sequence[tuple[ndarray, ndarray]], output: _Path
) -> None: ...
