"""Numbers for the cells of a grid."""

import math
import operator
from typing import Any

import numpy as np

from strewn._clouds import Curve
from strewn._dispatch import Values
from strewn._eager import exportable, uncompiled
from strewn.points._kinds import kind_of

_ORDERS = ("z", "z-trans", "hilbert", "hilbert-trans")
_MOST_DEPTH = 21


@uncompiled
@exportable
def curve_codes(cells: Values, order: str, depth: int, batch: Values = None) -> Values:
    """`batch << 3 * depth | code` for integer cells (rows, 3) from 0 to below `2 ** depth`.

    `order` is "z" or "hilbert", or either with "-trans", which swaps x and y first.
    """
    if order not in _ORDERS:
        raise ValueError(f"the order is {order!r}, but must be one of: {', '.join(_ORDERS)}")
    if not 0 <= (depth := operator.index(depth)) <= _MOST_DEPTH:
        raise ValueError(f"the depth is {depth}, but only 0 to {_MOST_DEPTH} fit in 63 bits")
    kind = kind_of(cells, batch)
    cells, batch = kind.given(cells), None if batch is None else kind.given(batch)
    if cells.ndim != 2 or cells.shape[1] != 3:
        raise ValueError(f"the cells have shape {tuple(cells.shape)}, but need 3 columns")
    if batch is not None and tuple(batch.shape) != (len(cells),):
        raise ValueError(f"batch has shape {tuple(batch.shape)}, but there are {len(cells)} cells")
    for name, values in (("the cells", cells), ("batch", batch)):
        if values is not None and kind.is_float(values):
            raise TypeError(f"{name} must hold integers, not {values.dtype}")
    is_narrow = str(cells.dtype).rpartition(".")[2] == "int32"
    return kind.kernels(cells, batch).curve_codes(
        kind.converted(cells, "int32" if is_narrow else "int64"),
        Curve(order.startswith("hilbert"), order.endswith("-trans"), depth),
        None if batch is None else kind.converted(batch, "int64"),
    )


@uncompiled
@exportable
def grid_cluster(points: Values, size: Any, start: Any = None, end: Any = None) -> Values:
    """The number of each point's cell, `trunc((point - start) / size)`, first axis fastest.

    `size`, `start` and `end` are numbers or one for each axis. The ends default to the points' own.
    """
    kind = kind_of(points)
    points = kind.given(points)
    if not points.ndim or not (axes := math.prod(points.shape[1:])):
        raise ValueError(f"the points have shape {tuple(points.shape)}, but need a row for each")
    for name, values in (("size", size), ("start", start), ("end", end)):
        if (shape := tuple(np.shape(values))) not in ((), (axes,)):
            raise ValueError(f"the points have {axes} coordinates, but {name} has shape {shape}")
    dtype = points.dtype if kind.is_float(points) else "float64"
    points = kind.converted(points.reshape(len(points), axes), dtype)
    return kind.kernels(points).grid_clusters(points, kind.grid(points, size, start, end))
