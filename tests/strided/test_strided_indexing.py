import math
import mmap

import numpy as np
import pytest

from strewn import strided
from strided_layouts import (
    DTYPES,
    assert_same,
    describe,
    pick,
    random_array,
    random_operand,
    random_shape,
    random_values,
    scattered,
)


def random_index(rng, shape):
    """Any mix of slices, integers, index arrays, masks, new axes and an ellipsis."""
    longest = min(50_000, 400_000 * max(shape, default=1) // max(math.prod(shape), 1))
    picked = pick(rng, [(0,), (5,), (3, 4), (2, 1, 6), (longest,)])
    index, axis, kinds = (
        [],
        0,
        ["all", "slice", "integer", "new", pick(rng, ["array", "mask"]), "..."],
    )
    while axis < len(shape) and rng.random() < 0.9:
        kind, n = pick(rng, kinds + kinds[4:5] * 3), shape[axis]
        axis += 1
        if kind == "...":
            axis += rng.integers(len(shape) - axis + 2) - 1
            index.append(...)
            index += [
                pick(rng, [slice(None), np.array([-1])]) if n else slice(None) for n in shape[axis:]
            ]
            break
        if kind == "new":
            axis -= 1
            index.append(None)
        elif kind == "mask":
            covered = shape[axis - 1 : axis + rng.integers(3)]
            axis += len(covered) - 1
            index.append(random_array(rng, covered, DTYPES[0]))
            kinds.remove("mask")
        elif kind == "slice" or n == 0:
            index.append(slice(rng.integers(2), None, pick(rng, [1, 2, -1])))
        elif kind == "array":
            own = [pick(rng, [1, m, m, m]) for m in picked]
            dtype = pick(rng, ["i8", "i4", "u4", "u8", "i2" if n < 2**15 else "i8"])
            index.append(scattered(rng, rng.integers(-n * (dtype[0] == "i"), n, own).astype(dtype)))
        else:
            index.append(int(rng.integers(-n, n)) if kind == "integer" else slice(None))
    return tuple(index)


def cases(seed):
    rng = np.random.default_rng(seed)
    for dtype in DTYPES * 40:
        shape = random_shape(rng)
        index = random_index(rng, shape)
        if np.broadcast_to(False, shape)[index].size <= 10**6:
            yield rng, shape, dtype, index


def test_get_agrees_with_numpy():
    for rng, shape, dtype, index in cases(0):
        a = random_array(rng, shape, dtype)
        ours, expected = strided.get(a, index), a[index]
        assert not np.may_share_memory(ours, a)
        assert_same(ours, expected[()], f"{describe(a)} at {index}")


def test_set_agrees_with_numpy():
    for rng, shape, dtype, index in cases(1):
        a = scattered(rng, random_values(rng, shape, dtype))
        targets = np.arange(a.size).reshape(shape)[index]
        values = random_operand(rng, targets.shape, dtype)
        # NumPy promises an order for repeated indices only when they are one plain vector.
        expected = a.flatten()
        expected[targets.ravel()] = np.broadcast_to(values, targets.shape).flatten()
        strided.set(a, index, values)
        assert_same(a, expected.reshape(shape), f"{describe(a, values)} at {index}")


@pytest.mark.parametrize(
    "index",
    [
        True, False, (0, True), [], [[0], [1]], [True, False], (..., [1], None), (1, 2, 3),
        np.s_[:, [0], ..., [1]], np.s_[0, :, [1, 2]], np.s_[[True, False], [True, False, True]],
        np.s_[[[0], [1]], [True, False, True]], np.s_[np.uint8(1), ::-1], np.s_[[], [9]],
    ],
)  # fmt: skip
def test_the_corners_of_numpys_index_rules(index):
    a = np.arange(24).reshape(2, 3, 4)
    assert_same(strided.get(a, index), a[index])
    expected = a.copy()
    expected[index] = -1
    strided.set(a, index, -1)
    assert_same(a, expected)


def test_take_agrees_with_numpy():
    a = np.arange(24.0).reshape(2, 3, 4).transpose(1, 2, 0)
    for axis in [None, 0, 1, -1]:
        for indices in [1, [], [[1, -1], [0, 0]], [True, False]]:
            assert_same(strided.take(a, indices, axis), np.take(a, indices, axis))
    expected = a[[2, 0, 1]]
    assert strided.take(a, [2, 0, 1], 0, out=a) is a
    assert_same(a, expected)


@pytest.mark.parametrize("row", [(), (3,), (32,), (2, 600)])
def test_the_last_value_of_a_repeated_index_stays_at_any_thread_count(at_thread_counts, row):
    rng, count = np.random.default_rng(0), 600_000 // math.prod(row)
    index, values = rng.integers(100, size=count), rng.random((count, *row), np.float32)
    expected = np.zeros((101, *row), np.float32)
    for target in np.unique(index):
        expected[target] = values[np.flatnonzero(index == target)[-1]]

    def assign():
        a = np.zeros_like(expected)
        strided.set(a, index, values)
        return a

    for result in at_thread_counts(assign):
        assert_same(result, expected)


def test_values_and_indices_may_be_part_of_the_array():
    a = np.random.default_rng(0).permutation(10_000)
    expected = np.empty_like(a)
    expected[a] = a[::-1]
    strided.set(a, a, a[::-1])
    assert_same(a, expected)


def test_bad_indices_are_named_and_nothing_is_written():
    a = np.zeros((4, 3))
    for index, message in [
        ([0, 1, 4], r"index 4 \(at position 2\) .* axis 0 of shape \[4, 3\]"),
        (np.s_[:, [-4]], "index -4 .* axis 1"),
        (np.uint64([2**64 - 1]), f"index {2**64 - 1} "),
        ([-(2**63)], f"index {-(2**63)} "),
        (2**70, f"index {2**70} "),
        (np.s_[[], 3], "index 3 "),
        (np.s_[[0, 1], [0, 1, 2]], r"\[2\] and \[3\] do not broadcast"),
        (np.ones(3, bool), r"mask of shape \[3\] .* \[4, 3\]"),
        ((0, 0, 0), r"too many for shape \[4, 3\]"),
        (np.s_[0, 0, 1:], r"\[4, 3\].*too many"),
        ((..., ...), "one ellipsis"),
        ([0.5], "integers or booleans, not float64"),
    ]:
        with pytest.raises(IndexError, match=message):
            strided.get(a, index)
        with pytest.raises(IndexError, match=message):
            strided.set(a, index, 1)
    with pytest.raises(ValueError, match=r"\[2\] does not broadcast to shape \[2, 3\]"):
        strided.set(a, [0, 1], [1, 2])
    with pytest.raises(TypeError, match="float64 and float32"):
        strided.set(a, [0], np.ones(3, np.float32))
    with pytest.raises(ValueError, match="read-only"):
        strided.set(np.broadcast_to(a, a.shape), [0], 1)
    assert not a.any()


def test_offsets_may_pass_32_bits():
    # Only the pages that are touched take memory.
    memory = np.frombuffer(mmap.mmap(-1, 5 * 2**30 + 64), np.uint8)
    a = np.lib.stride_tricks.as_strided(memory, (6, 40), (2**30, 1))
    values = np.arange(240, dtype=np.uint8).reshape(6, 40)
    strided.add(values, 1, out=a)
    assert memory[5 * 2**30 + 39] == 240
    assert_same(strided.copy(a[::-1].T), values[::-1].T + 1)
    assert_same(strided.sum(a, 0), (values + 1).sum(0))
    assert strided.argmax(a) == 239
    strided.set(a, ([5, 4], [1, 2]), 0)
    assert_same(strided.get(a, a < 2), np.uint8([1, 0, 0]))
    assert memory[5 * 2**30 + 1] == 0
