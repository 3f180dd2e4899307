"""Overlaps and suppression of cars that are scattered over a square."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from case import Call, Case
from strewn import boxes

_SIDE = 150


def _cars(count: int, seed: int) -> np.ndarray:
    low = [0, 0, -1, 3, 1.5, 1, -3]
    high = [_SIDE, _SIDE, 1, 5, 2.2, 2, 3]
    return np.random.default_rng(seed).uniform(low, high, (count, 7)).astype(np.float32)


def _with_shapely(a: np.ndarray, b: np.ndarray) -> Call:
    import shapely  # type: ignore[import-untyped]

    def outlines(rows: np.ndarray) -> np.ndarray:
        corners = (rows[:, 3:4] * [1, -1, -1, 1] + 1j * rows[:, 4:5] * [1, 1, -1, -1]) / 2
        corners = corners * np.exp(1j * rows[:, 6:]) + rows[:, :1] + 1j * rows[:, 1:2]
        return shapely.polygons(np.stack([corners.real, corners.imag], 2))

    def iou() -> np.ndarray:
        first, second = map(outlines, (a, b))
        rows, columns = shapely.STRtree(second).query(first, predicate="intersects")
        shared = shapely.area(shapely.intersection(first[rows], second[columns]))
        sums = shapely.area(first)[rows] + shapely.area(second)[columns]
        out = np.zeros((len(a), len(b)), np.float32)
        out[rows, columns] = shared / (sums - shared)
        return out

    return iou


def cases(scan: Path | None) -> Iterator[Case]:
    pair = _cars(4000, 0), _cars(4000, 1)
    engines = {
        "strewn": lambda: partial(boxes.iou_bev, *pair),
        "Shapely": partial(_with_shapely, *pair),
    }
    yield Case("IoU of 4,000 by 4,000", engines)  # type: ignore[arg-type]
    scored = _cars(4096, 2), np.random.default_rng(3).random(4096)
    yield Case("suppression of 4,096", {"strewn": lambda: partial(boxes.nms, *scored, 0.7)})
