"""Point-cloud files as NumPy columns."""

import os

import numpy as np

from strewn import _native

__all__ = ["read"]


def read(path: str | os.PathLike[str]) -> dict[str, np.ndarray]:
    """Read a LAS or LAZ file.

    Returns `"positions"`, float64 of shape (points, 3), and one array for each other attribute
    under its usual name (`"intensity"`, `"classification"`, ...), in the file's own type.

    Raises OSError if the file cannot be read, and ValueError if it is truncated or corrupt.
    """
    positions, attributes = _native.read_cloud(path)
    count = len(positions) // 3
    columns = {"positions": positions.reshape(count, 3)}
    for name, dtype, width, words in attributes:
        values = words.view(dtype)[: count * width]
        columns[name] = values if width == 1 else values.reshape(count, width)
    return columns
