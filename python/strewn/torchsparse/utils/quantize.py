"""Turns points into distinct voxels, in NumPy."""

from typing import Any

import numpy as np

from strewn._sparse.arguments import as_int32

__all__ = ["sparse_quantize"]


def sparse_quantize(
    coords: Any, voxel_size: Any = 1, *, return_index: bool = False, return_inverse: bool = False
) -> Any:
    """The distinct int32 cells ascending, and if asked each one's first row and each row's cell."""
    sides = np.array(voxel_size, np.float64)
    if not (sides > 0).all():
        raise ValueError(f"the voxel size is {voxel_size}, but must be positive")
    cells = as_int32(np.asarray(coords) / sides).numpy()
    order = np.lexsort(cells.T[::-1])
    ascending = cells[order]
    is_first = np.ones(len(cells), bool)
    is_first[1:] = (ascending[1:] != ascending[:-1]).any(1)
    results = [ascending[is_first]]
    if return_index:
        results.append(order[is_first])
    if return_inverse:
        results.append(np.empty_like(order))
        results[-1][order] = is_first.cumsum() - 1
    return results if len(results) > 1 else results[0]
