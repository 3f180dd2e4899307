import numpy as np
import pytest
import torch

import sparse_reference as ref
import strewn.minkowski as me
from strewn.minkowski import utils


@pytest.mark.parametrize("size", [0.3, [0.5, 0.25, 1.0]])
def test_quantize_lists_voxels_in_order_of_their_first_point(size):
    points = np.random.default_rng(0).uniform(-1, 1, (500, 3))
    cells = ref.sites(np.floor(points / size).astype(int))
    distinct = list(dict.fromkeys(cells))
    voxels, features, index, inverse = utils.sparse_quantize(
        points, points, return_index=True, return_inverse=True, quantization_size=size
    )
    assert (voxels.dtype, index.dtype, inverse.dtype) == (torch.int32, torch.int64, torch.int64)
    assert ref.sites(voxels) == distinct
    assert index.tolist() == [cells.index(cell) for cell in distinct]
    assert inverse.tolist() == [distinct.index(cell) for cell in cells]
    np.testing.assert_array_equal(features, points[index.tolist()])


def test_quantize_unwraps_a_lone_result():
    assert utils.sparse_quantize(torch.tensor([[0.5], [0.7], [-0.1]])).tolist() == [[0], [-1]]


def test_collation_floors_and_numbers_the_clouds():
    clouds = [np.array([[0.5, -0.5]]), torch.tensor([[1.5, 2.5], [3.0, 4.0]])]
    features, labels = [np.ones((1, 2)), np.zeros((2, 2))], [np.array([7]), np.array([8, 9])]
    coordinates, joined, classes = utils.sparse_collate(clouds, features, labels)
    assert coordinates.tolist() == [[0, 0, -1], [1, 1, 2], [1, 3, 4]]
    assert (coordinates.dtype, joined.shape, classes.tolist()) == (torch.int32, (3, 2), [7, 8, 9])
    assert utils.batched_coordinates(clouds, torch.float32)[0].tolist() == [0, 0.5, -0.5]
    samples = list(zip(clouds, features, labels, strict=True))
    assert utils.batch_sparse_collate(samples)[0].equal(coordinates)
    assert utils.SparseCollation(limit_numpoints=2)(samples)[0].equal(coordinates[:1])


@pytest.mark.parametrize(
    ("shape", "mode", "fan"),
    [((27, 16, 64), "fan_in", 432), ((27, 16, 64), "fan_out", 1728), ((100, 400), "fan_in", 400)],
)
def test_kaiming_normal_uses_the_kernels_fans(shape, mode, fan):
    torch.manual_seed(0)
    kernel = utils.kaiming_normal_(torch.empty(shape), mode=mode, nonlinearity="relu")
    assert kernel.std().item() == pytest.approx((2 / fan) ** 0.5, rel=0.03)


@pytest.mark.parametrize("function", [utils.fnv_hash_vec, utils.ravel_hash_vec])
def test_hashes_are_equal_exactly_for_equal_rows(function):
    rows = np.random.default_rng(1).integers(0, 4, (60, 3))
    hashes = function(rows)
    np.testing.assert_array_equal(hashes[:, None] == hashes, (rows[:, None] == rows).all(-1))


def test_summary_counts_parameters_and_changes_nothing(capsys):
    conv, norm = me.MinkowskiConvolution(3, 4, 3, dimension=3), me.MinkowskiBatchNorm(4)
    assert utils.summary(torch.nn.Sequential(conv, norm).double(), ref.cloud(0)) == (332, 332)
    assert "MinkowskiBatchNorm-2" in capsys.readouterr().out
    assert norm.training
    assert norm.bn.num_batches_tracked == 0
