"""The reductions on NumPy arrays."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from strewn import _axes, _native
from strewn._dispatch import real_array

axis_count = np.ndim


def _packed(values: Any) -> np.ndarray:
    return np.require(real_array(values), requirements=["C", "A"])


def _write(
    kernel: Callable[[np.ndarray], None], out: Any, src: np.ndarray, index: np.ndarray, axis: int
) -> np.ndarray:
    """Runs `kernel` on a supplied output, through a copy if it cannot be written directly."""
    if not isinstance(out, np.ndarray):
        raise TypeError(f"src is a NumPy array, but out is a {type(out).__name__}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    result = _packed(out)
    _axes.length_of_out(result, src, axis)
    if np.may_share_memory(result, src) or np.may_share_memory(result, index):
        result = result.copy()
    kernel(result)
    if result is not out:
        out[...] = result
    return out


def _reduce(
    src: Any, index: Any, dim: int, size: int | None, form: str, name: str, out: Any, paired: bool
) -> tuple[np.ndarray, Any]:
    src = _packed(src)
    axis = _axes.axis_of(dim, src.ndim)
    index = _axes.packed_index(np.asarray(index), src.shape, axis)
    if out is None:
        shape = _axes.with_length(src.shape, axis, _axes.reduced_length(index, size, form))
    arguments = np.empty(shape if out is None else np.shape(out), np.int64) if paired else None

    def kernel(result: np.ndarray) -> None:
        _native.reduce_axis(src, (index, axis, form), name, out is not None, result, arguments)

    if out is not None:
        return _write(kernel, out, src, index, axis), arguments
    kernel(result := np.empty(shape, src.dtype))
    return result, arguments


def reduce(
    src: Any, index: Any, dim: int, size: int | None, form: str, reduction: str, out: Any
) -> np.ndarray:
    """Any reduction of each group along `dim`."""
    return _reduce(src, index, dim, size, form, reduction, out, False)[0]


def extreme(
    src: Any, index: Any, dim: int, size: int | None, form: str, reduction: str, out: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's minimum or maximum, and where it was."""
    return _reduce(src, index, dim, size, form, reduction, out, True)


def gather(src: Any, index: Any, dim: int, form: str, out: Any) -> np.ndarray:
    """Each position's group's value."""
    src = _packed(src)
    axis = _axes.axis_of(dim, src.ndim)
    index = _axes.packed_index(np.asarray(index), src.shape, axis)

    def kernel(result: np.ndarray) -> None:
        _native.gather_axis(src, (index, axis, form), out is not None, result)

    if out is not None:
        return _write(kernel, out, src, index, axis)
    shape = _axes.with_length(src.shape, axis, _axes.gathered_length(index, None, form))
    kernel(result := np.empty(shape, src.dtype))
    return result


def gather_scatter(
    src: Any, sources: Any, targets: Any, weight: Any, size: int | None, reduction: str
) -> np.ndarray:
    """Reduces the weighted source rows of each target's edges."""
    src = _packed(src)
    sources, targets = (_axes.packed_index(np.asarray(end), (), 0) for end in (sources, targets))
    _axes.check_edges(list(src.shape), list(sources.shape), list(targets.shape))
    shape = _axes.with_length(src.shape, 0, _axes.reduced_length(targets, size, "index"))
    rows, dtype = src.reshape(len(src), math.prod(shape[1:])), src.dtype
    if weight is not None:
        weight = _packed(weight)
        full = _axes.weight_shape(list(src.shape), list(weight.shape), len(sources))
        weight = np.broadcast_to(weight.reshape(weight.shape[: len(full)]), full)
        if (dtype := np.result_type(src, weight)).kind != "f":
            raise TypeError(f"weighted messages must be floating-point, but are {dtype}")
        wide = np.promote_types(dtype, np.float32)
        rows = rows.astype(wide, copy=False)
        weight = np.ascontiguousarray(weight, wide).reshape(len(sources), math.prod(full[1:]))
    out = np.empty((shape[0], rows.shape[1]), rows.dtype)
    plan = _native.group_edges((sources, len(src)), (targets, shape[0]), None), len(sources)
    _native.gather_reduce(rows, weight, plan, reduction, False, out, None)
    return out.reshape(shape).astype(dtype, copy=False)
