"""The point operators by brute force in NumPy, and clouds to try them on."""

import itertools

import numpy as np


def squares(points, queries):
    """(queries, points), added axis by axis in the points' type. NaN counts as infinite."""
    total = np.zeros((len(queries), len(points)), points.dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        for own, other in zip(points.T, queries.T, strict=True):
            total += (own - other[:, None]) ** 2
    return np.where(np.isnan(total), np.inf, total)


def _each_query(points, queries, ptr, query_ptr):
    bounds = [
        [0, len(rows)] if given is None else given
        for rows, given in ((points, ptr), (queries, query_ptr))
    ]
    for (start, end), (first, last) in zip(*map(itertools.pairwise, bounds), strict=True):
        for distances in squares(points[start:end], queries[first:last]):
            yield start, distances


def knn(points, queries, k, ptr=None, query_ptr=None):
    rows, found = np.full((len(queries), k), -1), np.full((len(queries), k), np.inf, points.dtype)
    for query, (start, distances) in enumerate(_each_query(points, queries, ptr, query_ptr)):
        order = distances.argsort(kind="stable")[:k]
        rows[query, : len(order)], found[query, : len(order)] = start + order, distances[order]
    return rows, found


def radius(points, queries, r, ptr=None, query_ptr=None, limit=None):
    lists = [
        start + np.flatnonzero(distances < points.dtype.type(r * r))[:limit]
        for start, distances in _each_query(points, queries, ptr, query_ptr)
    ]
    return np.concatenate([np.zeros(0, int), *lists]), np.cumsum([0, *map(len, lists)])


def farthest(points, count, start=0):
    picks, known = [start], np.full(len(points), np.inf)
    while len(picks) < count:
        known = np.minimum(known, squares(points, points[picks[-1:]])[0])
        picks.append(known.argmax())
    return np.array(picks[:count], int)


def cloud(kind, count, axes=3, dtype=np.float32, seed=0):
    random = np.random.default_rng(seed)
    points = random.normal(size=(count, axes))
    if kind == "lattice":
        points = random.integers(0, 6 if axes < 9 else 2, (count, axes)) * 0.5
    elif kind == "copies":
        points = points[random.integers(0, 3, count) % max(count, 1)]
    elif kind == "uneven":
        points *= 10.0 ** random.integers(-3, 3, (count, 1))
        points[::97] = 1e30
    elif kind == "not finite":
        points[::7, -1], points[3::11, 0], points[5::13, 0] = np.nan, np.inf, -np.inf
    return points.astype(dtype)


KINDS = ["normal", "lattice", "copies", "uneven", "not finite"]
