"""Packed weights and the whole epilogue, against NumPy."""

import itertools

import numpy as np
import pytest

from strewn import _native


@pytest.fixture(scope="module")
def neighbours():
    sites = np.argwhere(np.random.default_rng(0).random((1, 30, 30)) < 0.5).astype(np.int32)
    voxels = _native.CoordinateMap.insert(np.ascontiguousarray(sites), [1, 1], False)[0]
    return _native.KernelMap.between(voxels, voxels, _native.Region.cube([3, 3], [1, 1]))


def whole_matrices(kernel, groups):
    """The block-diagonal matrices that a grouped kernel stands for."""
    group_of_column = np.arange(groups).repeat(kernel.shape[2] // groups)
    return np.concatenate([kernel * (group_of_column == group) for group in range(groups)], 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize(("depth", "outputs", "groups"), [(16, 32, 1), (3, 21, 1), (5, 18, 3)])
def test_every_epilogue_matches_numpy(neighbours, dtype, transpose, depth, outputs, groups):
    draw = np.random.default_rng(1)

    def integers(*shape):
        return draw.integers(-3, 4, shape).astype(dtype)

    kernel, rows = integers(9, depth, outputs), neighbours.targets
    weights, matrices = (
        _native.pack_weights(kernel, groups, transpose),
        whole_matrices(kernel, groups),
    )
    kernel[...] = np.nan  # The packed weights are a copy.
    matrices = matrices.swapaxes(1, 2) if transpose else matrices
    x, sums = integers(rows, matrices.shape[1]), np.zeros((rows, matrices.shape[2]))
    offsets, sources, targets = neighbours.pairs()
    np.add.at(sums, targets, np.einsum("pi,pio->po", x[sources], matrices[offsets]))

    choices = [None, integers(sums.shape[1])], [None, integers(*sums.shape)], [False, True]
    for bias, residual, relu in itertools.product(*choices):
        out = np.full(sums.shape, np.nan, dtype)
        _native.convolve_packed(x, weights, neighbours, bias, residual, relu, out)
        expected = sums + sum(term for term in (bias, residual) if term is not None)
        np.testing.assert_array_equal(out, expected.clip(0) if relu else expected)


def test_operands_that_do_not_fit_the_weights_are_refused(neighbours):
    weights, x = (
        _native.pack_weights(np.ones((9, 2, 2)), 1, False),
        np.ones((neighbours.targets, 2)),
    )
    single = x.astype(np.float32)
    with pytest.raises(TypeError, match="the weights are float64, but must be float32"):
        _native.convolve_packed(single, weights, neighbours, None, None, False, single.copy())
    with pytest.raises(ValueError, match="the residual has 1 rows"):
        _native.convolve_packed(x, weights, neighbours, None, x[:1], False, x.copy())
    with pytest.raises(ValueError, match="three axes"):
        _native.pack_weights(x, 1, False)
