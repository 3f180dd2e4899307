"""Features of neighbours: gathered, summed with weights, or interpolated."""

import math
from typing import Any

import numpy as np

from strewn._dispatch import Values
from strewn._eager import exportable, uncompiled
from strewn.points._kinds import kind_of
from strewn.points._search import knn

_LEAST_DISTANCE = 1e-8


def _sources(kind: Any, features: Values, rows: Values) -> tuple[Values, Values, bool]:
    """The features as a matrix, and checked rows of it. If any was -1, row 0 is zeros for them."""
    if not features.ndim:
        raise ValueError("the features are a scalar, but need a row for each point")
    if kind.is_float(rows) or "bool" in str(rows.dtype):
        raise TypeError(f"the rows are {rows.dtype}, but must hold integers")
    low, high = kind.extremes(rows) if math.prod(rows.shape) else (0, -1)
    if low < -1 or high >= len(features):
        raise IndexError(
            f"a row is {low if low < -1 else high}, but must be -1 or in 0..{len(features)}"
        )
    matrix = features.reshape(len(features), math.prod(features.shape[1:]))
    rows = kind.converted(rows, "int32")
    return (kind.padded(matrix), rows + 1, True) if low < 0 else (matrix, rows, False)


@uncompiled
@exportable
def group(features: Values, rows: Values) -> Values:
    """`features[rows]`, with zeros where a row is -1. It is differentiable."""
    kind = kind_of(features, rows)
    features, rows = kind.given(features), kind.given(rows)
    matrix, sources, _ = _sources(kind, features, rows)
    return kind.gather(matrix, sources.reshape(-1)).reshape((*rows.shape, *features.shape[1:]))


@uncompiled
@exportable
def weighted_sum(features: Values, rows: Values, weights: Values) -> Values:
    """The sum of `features[rows] * weights` for each query, without the gathered copy.

    `rows` and `weights` are (queries, k), and -1 adds nothing. It is differentiable in both floats.
    """
    kind = kind_of(features, rows, weights)
    features, rows, weights = map(kind.given, (features, rows, weights))
    if rows.ndim != 2 or rows.shape != weights.shape:
        raise ValueError(
            f"the rows have shape {tuple(rows.shape)} and the weights {tuple(weights.shape)}, but "
            "both must be (queries, k)"
        )
    if not kind.is_float(weights):
        raise TypeError(f"the weights are {weights.dtype}, but must be floating-point")
    matrix, sources, is_padded = _sources(kind, features, rows)
    weights = kind.zeroed(weights, rows < 0) if is_padded else weights
    return kind.weighted_sum(matrix, sources, weights).reshape((len(rows), *features.shape[1:]))


@uncompiled
def interpolate(
    points: Values,
    queries: Values,
    features: Values,
    k: int = 3,
    ptr: Any = None,
    query_ptr: Any = None,
) -> Values:
    """The mean feature of each query's `k` nearest points, weighted by 1 / (distance + 1e-8).

    A query with no point at a finite distance gets zeros. It is differentiable in the features.
    """
    kind = kind_of(points, queries, features)
    rows, squares = knn(points, queries, k, ptr, query_ptr)
    if (features := kind.given(features)).shape[:1] != np.shape(points)[:1]:
        raise ValueError(
            f"the features have shape {tuple(features.shape)}, but there are {len(points)} points"
        )
    weights = 1 / (squares**0.5 + _LEAST_DISTANCE)
    totals = weights.sum(1)[:, None]
    dtype = "float64" if kind.size_of(features) == 8 else "float32"
    return weighted_sum(features, rows, kind.converted(weights / (totals + (totals == 0)), dtype))
