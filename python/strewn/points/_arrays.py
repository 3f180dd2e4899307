"""What the point functions need of NumPy arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from strewn import _clouds, _native
from strewn._clouds import Bounds
from strewn._dispatch import real_array as given

__all__ = ["given"]


def kernels(*operands: np.ndarray) -> Any:
    return _clouds


def is_float(values: np.ndarray) -> bool:
    return values.dtype.kind == "f"


def size_of(values: np.ndarray) -> int:
    return values.itemsize


def converted(values: np.ndarray, dtype: str | np.dtype) -> np.ndarray:
    return np.require(values, dtype, ["C", "A"])


def copied(values: np.ndarray) -> np.ndarray:
    return values.copy()


def grid(points: np.ndarray, size: Any, start: Any, end: Any) -> np.ndarray:
    """The three as rows in the points' type. The ends default to the points' own."""
    some = points if len(points) else np.zeros((1, points.shape[1]))
    rows = size, some.min(0) if start is None else start, some.max(0) if end is None else end
    return np.stack([np.broadcast_to(each, points.shape[1:]) for each in rows]).astype(points.dtype)


def extremes(rows: np.ndarray) -> list[int]:
    return [int(rows.min()), int(rows.max())]


def padded(features: np.ndarray) -> np.ndarray:
    return np.pad(features, ((1, 0), (0, 0)))


def zeroed(weights: np.ndarray, is_padding: np.ndarray) -> np.ndarray:
    return np.where(is_padding, 0, weights)


def gather(features: np.ndarray, rows: np.ndarray) -> np.ndarray:
    out = _clouds.output((len(rows), features.shape[1]), features.dtype)
    _native.gather_rows(converted(features, features.dtype), rows, out)
    return out


def weighted_sum(features: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    dtype = np.result_type(features, weights, np.float16)
    wide = np.promote_types(dtype, np.float32)
    count, k = rows.shape
    labels, offsets = np.arange(rows.size, dtype=np.int32), np.arange(count + 1, dtype=np.int32) * k
    plan = (offsets, converted(rows.reshape(-1), "int32"), labels), rows.size
    out, factors = _clouds.output((count, features.shape[1]), wide), weights.reshape(-1, 1)
    _native.gather_reduce(
        converted(features, wide), converted(factors, wide), plan, "sum", False, out, None
    )
    return out.astype(dtype, copy=False)


def attend(operands: Sequence[np.ndarray], windows: Sequence[Bounds], scale: float) -> np.ndarray:
    queries, _, values = operands
    dtype = operands[0].dtype
    out = _clouds.output((*queries.shape[:2], values.shape[2]), dtype)
    totals = np.empty(queries.shape[:2], np.promote_types(dtype, np.float32))
    arrays, bounds = [_clouds.heads(each) for each in operands], [each.checked for each in windows]
    _native.attend((arrays, bounds, scale), out, totals)
    return out
