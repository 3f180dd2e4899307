"""Random arrays in awkward layouts."""

import math

import numpy as np

DTYPES = [np.dtype(bool)] + [
    np.dtype(f"{kind}{size}") for kind in "iuf" for size in (1, 2, 4, 8) if (kind, size) != ("f", 1)
]
# On both sides of every vector width, short-row case and tile edge.
LENGTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 20, 33, 64, 65, 127, 130, 257, 1000, 4099, 20_011]
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 0.5, -1.5, 2.5]


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_shape(rng):
    """Mostly small, sometimes empty, and sometimes large enough for several tiles or threads."""
    room = pick(rng, [30, 30, 1000, 1000, 30_000, 30_000, 400_000])
    shape = []
    for _ in range(pick(rng, [0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5, 10])):
        shape.append(pick(rng, [n for n in LENGTHS if n * math.prod(shape) <= room]))
    if shape and rng.random() < 0.5:
        shape[0] *= room // math.prod(shape)
    if shape and rng.random() < 0.04:
        shape[0] = 0
    return tuple(int(n) for n in rng.permutation(shape))


def random_values(rng, shape, dtype):
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < pick(rng, [0.01, 0.5, 0.99]))
    if dtype.kind != "f":
        info = np.iinfo(dtype)
        low, high = pick(rng, [(info.min, info.max), (max(info.min, -3), 3)])
        return np.asarray(rng.integers(low, high, shape, dtype, endpoint=True))
    values = np.asarray(rng.standard_normal(shape) * 4).astype(dtype)
    if values.size and rng.random() < 0.5:
        places = rng.integers(values.size, size=pick(rng, [2, 20]))
        values.flat[places] = rng.choice(SPECIAL, len(places))
    return values


def scattered(rng, values):
    """A writable copy, with its axes in any order and direction, gaps, and any alignment."""
    dtype, ndim = values.dtype, values.ndim
    if rng.random() < 0.15:
        dtype = dtype.newbyteorder()
    order = rng.permutation(ndim) if rng.random() < 0.5 else np.arange(ndim)
    shape, steps, margins = [values.shape[axis] for axis in order], [1] * ndim, [0] * ndim
    for _ in range(rng.integers(3) if ndim else 0):
        steps[rng.integers(ndim)] = pick(rng, [1, -1, 2, -2])
        margins[rng.integers(ndim)] = rng.integers(3)
    outer = [n * abs(step) + margin for n, step, margin in zip(shape, steps, margins, strict=True)]
    padding, shift = (int(rng.random() < 0.08) for _ in range(2))
    record = np.dtype({"names": ["x"], "formats": [dtype], "itemsize": dtype.itemsize + padding})
    memory = np.zeros(math.prod(outer) * record.itemsize + shift, np.uint8)
    array = memory[shift:].view(record)["x"].reshape(outer)
    array = array[(*(slice(None, None, step) for step in steps), ...)]
    array = array[(*(slice(n) for n in shape), ...)].transpose(np.argsort(order))
    array[...] = values
    return array


def random_array(rng, shape, dtype):
    """An input of this shape, which may repeat itself along some axes."""
    if rng.random() < 0.15:
        return np.broadcast_to(random_operand(rng, shape, dtype), shape)
    return scattered(rng, random_values(rng, shape, dtype))


def random_operand(rng, shape, dtype):
    """An input that broadcasts to this shape."""
    if rng.random() < 0.5:
        shape = [1 if rng.random() < 0.3 else n for n in shape[rng.integers(len(shape) + 1) // 2 :]]
    return scattered(rng, random_values(rng, shape, dtype))


def describe(*arrays):
    return "; ".join(f"{a.dtype.str} {a.shape} {a.strides}" for a in arrays)


def assert_same(ours, expected, note=""):
    """The same type, dtype, shape and values, with the same signs on zeros."""
    assert (type(ours), ours.dtype, ours.shape) == (type(expected), expected.dtype, expected.shape)
    same = ours == expected
    if expected.dtype.kind == "f":
        same = same & (np.signbit(ours) == np.signbit(expected))
        same = same | (np.isnan(ours) & np.isnan(expected))
    assert same.all(), f"{note}: {np.asarray(ours)[~same]} != {np.asarray(expected)[~same]}"
