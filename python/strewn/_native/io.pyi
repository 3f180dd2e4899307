import os
from typing import Any

import numpy as np

# The values are an array, or a list of strings that are read as str and written as bytes.
_Column = tuple[str, str, int, Any]

def read_cloud(
    path: str | os.PathLike[str],
    reading: dict[str, Any],
) -> tuple[np.ndarray, list[_Column], dict[str, bytes], list[str]]: ...
def write_cloud(
    path: str | os.PathLike[str],
    positions: np.ndarray,
    columns: list[_Column],
    metadata: dict[str, bytes],
    format: str | None,
    encoding: str | None,
    raw_values: bool,
    point_format: int | None,
) -> list[str]: ...
