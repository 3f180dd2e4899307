import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from strewn import points

CUBE = np.array(list(itertools.product(range(16), repeat=3)))


def test_known_codes(call):
    cell = np.array([[1, 2, 3]])
    assert [call(points.curve_codes, cell, order, 3)[0] for order in ("z", "hilbert")] == [29, 48]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_z_order_interleaves_bits_below_the_batch(call, dtype):
    cells, batch = (
        np.random.default_rng(0).integers(0, 2**20, (99, 3)).astype(dtype),
        np.arange(99) % 8,
    )

    def code(number, cell):
        return int(
            f"{number:b}"
            + "".join(map("".join, zip(*(f"{each:020b}" for each in cell), strict=True))),
            2,
        )

    assert call(points.curve_codes, cells, "z", 20, batch).tolist() == list(map(code, batch, cells))
    assert call(points.curve_codes, np.full((1, 3), 2**21 - 1), "z", 21)[0] == 2**63 - 1


def test_hilberts_curve_visits_each_cell_by_single_steps(call):
    codes = call(points.curve_codes, CUBE, "hilbert", 4)
    assert_array_equal(np.sort(codes), np.arange(len(CUBE)))
    assert (np.abs(np.diff(CUBE[codes.argsort()], axis=0)).sum(1) == 1).all()
    # Pooling relies on a code's leading bits being those of the coarser cell.
    assert_array_equal(call(points.curve_codes, CUBE << 17 | 77, "hilbert", 21) >> 51, codes)


@pytest.mark.parametrize("order", ["z", "hilbert"])
def test_a_transposed_curve_swaps_x_and_y(call, order):
    swapped = call(points.curve_codes, CUBE[:, [1, 0, 2]], order, 4)
    assert_array_equal(call(points.curve_codes, CUBE, f"{order}-trans", 4), swapped)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_grid_cells_are_found_in_the_points_type(call, dtype):
    own, size = (
        (np.random.default_rng(0).integers(-90, 90, (999, 3)) / 10).astype(dtype),
        np.array([0.3, 0.1, 7], dtype),
    )
    for start, end in ((None, None), (np.full(3, -5, dtype), np.full(3, 20, dtype))):
        low, high = (own.min(0), own.max(0)) if start is None else (start, end)
        cells, counts = ((own - low) / size).astype(int), ((high - low) / size).astype(int) + 1
        expected = cells @ np.cumprod([1, *counts[:-1]])
        assert_array_equal(call(points.grid_cluster, own, size, start, end), expected)


def test_a_grid_takes_integers_a_vector_one_size_and_no_points(call):
    assert call(points.grid_cluster, np.array([2, 6, 7]), 5).tolist() == [0, 0, 1]
    assert call(points.grid_cluster, np.zeros((0, 3)), 1).shape == (0,)
    assert call(points.curve_codes, CUBE[:0], "hilbert", 4).shape == (0,)


@pytest.mark.parametrize(
    ("function", "arguments", "error", "message"),
    [
        (points.curve_codes, (CUBE, "z", 3), ValueError, r"cell 8 is \[0, 0, 8\]"),
        (points.curve_codes, (-CUBE, "z", 4), ValueError, r"cell 1 is \[0, 0, -1\]"),
        (points.curve_codes, (CUBE, "z", 22), ValueError, "63 bits"),
        (points.curve_codes, (CUBE, "z", 20, CUBE[:, 2]), OverflowError, "batch number 8"),
        (points.curve_codes, (CUBE, "z", 4, -CUBE[:, 2]), ValueError, r"batch\[1\] is -1"),
        (points.curve_codes, (CUBE, "z", 4, CUBE[0]), ValueError, "4096 cells"),
        (points.curve_codes, (CUBE, "peano", 4), ValueError, "hilbert-trans"),
        (points.curve_codes, (CUBE / 2, "z", 4), TypeError, "must hold integers"),
        (points.grid_cluster, (CUBE, [1, 0, 1]), ValueError, "must be positive"),
        (points.grid_cluster, (CUBE, [1, 1]), ValueError, "size has shape"),
        (points.grid_cluster, (CUBE, 1e-9), OverflowError, "63 bits"),
        (points.grid_cluster, (np.array([0, np.nan]), 1), ValueError, "must be finite"),
        (points.grid_cluster, (np.array([0, np.nan]), 1, 0, 9), ValueError, "point 1 is"),
    ],
)
def test_a_mistake_is_named(call, function, arguments, error, message):
    with pytest.raises(error, match=message):
        call(function, *arguments)
