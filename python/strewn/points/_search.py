"""Nearest neighbours, radius search and farthest-point sampling."""

import operator
from typing import Any

import numpy as np

from strewn._clouds import Bounds, whole_numbers
from strewn._dispatch import Values
from strewn._eager import exportable, uncompiled
from strewn.points._kinds import kind_of


def _float_type(kind: Any, *operands: Values) -> str:
    """float32, unless that would round a coordinate."""
    is_wide = (kind.size_of(each) > (4 if kind.is_float(each) else 2) for each in operands)
    return "float64" if any(is_wide) else "float32"


def _matrix(kind: Any, name: str, values: Values) -> Values:
    values = kind.given(values)
    if values.ndim != 2 or not values.shape[1]:
        raise ValueError(
            f"the {name} have shape {tuple(values.shape)}, but must be a matrix with a row for each"
        )
    return values


def _count(name: str, value: int) -> int:
    if (count := operator.index(value)) < 0:
        raise ValueError(f"{name} is {count}, but must not be negative")
    return count


class _Clouds:
    """Points, arranged for searching in the type `dtype`."""

    @exportable
    def __init__(self, points: Values, ptr: Any, dtype: str | None = None) -> None:
        self._kind = kind = kind_of(points)
        points = _matrix(kind, "points", points)
        self._dtype = dtype or _float_type(kind, points)
        self._bounds = Bounds.of("ptr", ptr, len(points))
        self._points, self._kernels = kind.converted(points, self._dtype), kind.kernels(points)
        self._arranged = self._kernels.index(self._points, self._bounds)

    def _queries(self, queries: Values, query_ptr: Any) -> Any:
        if queries is None and query_ptr is None:
            return self._arranged
        queries = self._points if queries is None else queries
        kind_of(self._points, queries)
        queries = _matrix(self._kind, "queries", queries)
        self._kind.kernels(self._points, queries)
        bounds = Bounds.of("query_ptr", query_ptr, len(queries))
        if (own := self._points.shape[1]) != (other := queries.shape[1]):
            raise ValueError(f"the points have {own} coordinates, but the queries {other}")
        if (own := len(self._bounds.pointers) - 1) != (other := len(bounds.pointers) - 1):
            raise ValueError(f"ptr has {own} clouds, but query_ptr has {other}")
        return self._kernels.index(self._kind.converted(queries, self._dtype), bounds)

    @uncompiled
    @exportable
    def knn(self, queries: Values, k: int, query_ptr: Any = None) -> tuple[Values, Values]:
        """As the function `knn`. With None for `queries`, they are the points themselves."""
        return self._kernels.nearest(
            self._arranged, self._queries(queries, query_ptr), _count("k", k)
        )

    @uncompiled
    @exportable
    def radius(
        self, queries: Values, r: float, query_ptr: Any = None, limit: int | None = None
    ) -> tuple[Values, Values]:
        """As the function `radius`. With None for `queries`, they are the points themselves."""
        if not float(r) >= 0:
            raise ValueError(f"the radius is {r}, but must not be negative or NaN")
        most = None if limit is None else min(_count("the limit", limit), len(self._points))
        return self._kernels.within(
            self._arranged, self._queries(queries, query_ptr), float(r), most
        )

    @uncompiled
    @exportable
    def farthest(self, count: Any, start: Any = 0) -> Values:
        """As the function `farthest`."""
        sizes = self._bounds.sizes
        counts, starts = (
            _for_each_cloud(*each, len(sizes)) for each in (("count", count), ("start", start))
        )
        for cloud in np.flatnonzero((counts > 0) & (starts >= sizes))[:1]:
            cause = f"has only {sizes[cloud]} points" if sizes[cloud] else "is empty"
            raise ValueError(
                f"cloud {cloud} {cause}, so it cannot be sampled from its row {starts[cloud]}"
            )
        return self._kernels.farthest(self._arranged, counts.tolist(), starts.tolist())


def _for_each_cloud(name: str, given: Any, clouds: int) -> np.ndarray:
    values = whole_numbers(name, given)
    if values.shape not in ((), (clouds,)):
        raise ValueError(f"{name} has shape {values.shape}, but there are {clouds} clouds")
    _count(name, values.min(initial=0))
    return np.broadcast_to(values, clouds)


class Index(_Clouds):
    """A copy of some clouds, arranged once to be searched many times.

    Queries are measured in the points' type. An index can be pickled, and shared among threads.
    """

    @uncompiled
    def __init__(self, points: Values, ptr: Any = None) -> None:
        super().__init__(points, ptr)
        self._points = self._kind.copied(self._points)

    def __reduce__(self) -> tuple[type, tuple[Values, np.ndarray]]:
        return type(self), (self._points, self._bounds.pointers)


@exportable
def _paired(
    points: Values, queries: Values, ptr: Any, query_ptr: Any
) -> tuple[_Clouds, Values, Any]:
    """The arranged points, and the queries and their bounds, or None if they are the same."""
    kind = kind_of(points, queries)
    clouds = _Clouds(points, ptr, _float_type(kind, kind.given(points), kind.given(queries)))
    if queries is points and (
        query_ptr is ptr
        or np.array_equal(
            Bounds.of("query_ptr", query_ptr, len(points)).pointers, clouds._bounds.pointers
        )
    ):
        return clouds, None, None
    return clouds, queries, query_ptr


@uncompiled
def knn(
    points: Values, queries: Values, k: int, ptr: Any = None, query_ptr: Any = None
) -> tuple[Values, Values]:
    """The rows of each query's `k` nearest points in its cloud, and their squared distances.

    Both are (queries, k), nearest first. A cloud of fewer points leaves -1 and infinity.
    """
    clouds, queries, query_ptr = _paired(points, queries, ptr, query_ptr)
    return clouds.knn(queries, k, query_ptr)


@uncompiled
def radius(
    points: Values,
    queries: Values,
    r: float,
    ptr: Any = None,
    query_ptr: Any = None,
    limit: int | None = None,
) -> tuple[Values, Values]:
    """The rows strictly within `r` of each query in its cloud, and their bounds for `segment_csr`.

    Each query's rows ascend, and `limit` keeps the lowest of them, not the nearest.
    """
    clouds, queries, query_ptr = _paired(points, queries, ptr, query_ptr)
    return clouds.radius(queries, r, query_ptr, limit)


@uncompiled
def farthest(points: Values, count: Any, ptr: Any = None, start: Any = 0) -> Values:
    """`count` rows of each cloud in turn, each the farthest from those picked before it.

    `count`, and `start` within the cloud, are integers or one for each cloud.
    """
    return _Clouds(points, ptr).farthest(count, start)
