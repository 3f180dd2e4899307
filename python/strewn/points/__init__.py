"""Neighbours, sampling, curves and window attention, on batches of point clouds.

The functions take NumPy arrays, with or without PyTorch installed, or tensors on any device, and
return the same kind. Clouds are consecutive rows, bounded by a `ptr` that runs from 0 to the number
of rows; None is one cloud. Searches are exact, and every tie goes to the lowest row.
"""

from strewn._public import publish as _publish
from strewn.points._attention import window_attention
from strewn.points._cells import curve_codes, grid_cluster
from strewn.points._features import group, interpolate, weighted_sum
from strewn.points._search import Index, farthest, knn, radius

__all__ = [
    "Index",
    "curve_codes",
    "farthest",
    "grid_cluster",
    "group",
    "interpolate",
    "knn",
    "radius",
    "weighted_sum",
    "window_attention",
]

_publish(globals())
