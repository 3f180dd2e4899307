"""Naive references, in NumPy."""

import numpy as np


def broadcast(index, shape, dim):
    leading = (1,) * (dim % len(shape)) if index.ndim == 1 else ()
    aligned = leading + index.shape
    return np.broadcast_to(index.reshape(aligned + (1,) * (len(shape) - len(aligned))), shape)


def groups_of(src, index, dim, size):
    """Each output place, the positions along `dim` that belong to it, and their values."""
    dim %= src.ndim
    index = broadcast(index, src.shape, dim)
    for place in np.ndindex(*src.shape[:dim], size, *src.shape[dim + 1 :]):
        line = (*place[:dim], slice(None), *place[dim + 1 :])
        positions = np.flatnonzero(index[line] == place[dim])
        yield place, positions, src[line][positions]


def reduce(src, index, dim, size, reduction, out=None, floor=True):
    """The results and the arguments. An index outside `0..size` is in no group."""
    shape = list(src.shape)
    shape[dim] = size
    is_float = src.dtype.kind == "f"
    result = np.zeros(shape, np.float64 if is_float else np.int64)
    arguments = np.full(shape, src.shape[dim])
    for place, positions, values in groups_of(src, index, dim, size):
        held = [] if out is None else [out[place]]
        values = np.array(held + list(values), result.dtype)
        if reduction == "sum":
            result[place] = values.sum()
        elif reduction == "mul":
            result[place] = values.prod() if src.size or held else 0
        elif reduction == "mean":
            mean = values.sum() / max(len(positions), 1)
            result[place] = mean if is_float else np.floor(mean) if floor else np.trunc(mean)
        elif len(values):
            best = values.argmin() if reduction == "min" else values.argmax()
            result[place] = values[best]
            if best >= len(held):
                arguments[place] = positions[best - len(held)]
    return result.astype(src.dtype), arguments


def index_of_pointers(pointers, length):
    """Each position's segment, which is -1 before the first and too large after the last."""
    return (pointers[..., None, :] <= np.arange(length)[:, None]).sum(-1) - 1


def random_layout(rng, trailing=True):
    """A shape, an axis, and the shape of an index that broadcasts to it."""
    shape = [
        int(rng.choice([0, 1, 2, 3], p=[0.04, 0.2, 0.38, 0.38])) for _ in range(rng.integers(1, 5))
    ]
    dim = int(rng.integers(len(shape)))
    shape[dim] = int(rng.integers(0, 12))
    if trailing and rng.random() < 0.3:
        return shape, dim, [shape[dim]]
    axes = int(rng.integers(dim + 1, len(shape) + 1)) if trailing else dim + 1
    keeps = [axis == dim or rng.random() < 0.6 for axis in range(axes)]
    return shape, dim, [length if keep else 1 for length, keep in zip(shape, keeps, strict=False)]
