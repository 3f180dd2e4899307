import itertools
import math

import pytest
import torch

import sparse_reference as ref
import strewn.minkowski as me

Mode = me.SparseTensorQuantizationMode


def field(seed, dimension=3, dtype=torch.float32, count=120, **settings):
    generator = torch.Generator().manual_seed(seed)
    axes = torch.rand(count, dimension, generator=generator, dtype=dtype) * 5 - 2
    points = torch.cat([(torch.arange(count) % 2).to(dtype)[:, None], axes], 1)
    features = torch.randn(count, 3, generator=generator, dtype=torch.float64)
    return me.TensorField(features.requires_grad_(), points, **settings)


def weights_of(points, coordinates, stride):
    """The dense (points, voxels) matrix of multilinear weights."""
    gaps = (points[:, None].double() - coordinates[None]).abs()
    return (1 - gaps[..., 1:] / stride).clamp(min=0).prod(-1) * (gaps[..., 0] == 0)


@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize(
    ("mode", "reduce"),
    [
        (Mode.UNWEIGHTED_AVERAGE, "mean"),
        (Mode.UNWEIGHTED_SUM, "sum"),
        (Mode.MAX_POOL, "max"),
        (Mode.RANDOM_SUBSAMPLE, "first"),
    ],
)
def test_sparse_combines_the_points_of_each_cell(stride, mode, reduce):
    points, groups = field(0, quantization_mode=mode), {}
    for row, site in enumerate(ref.sites(points.C)):
        groups.setdefault(ref.cell(site, [stride] * 3), []).append(row)
    x = points.sparse(stride)
    assert ref.sites(x.C) == list(groups)
    rows = [each[:1] if reduce == "first" else each for each in groups.values()]
    expected = ref.reduce_groups(points.F, rows, reduce.replace("first", "sum"))
    ref.assert_same_values_and_gradients(x.F, expected, [points.F])


@pytest.mark.parametrize("stride", [1, 2])
def test_slice_hands_each_point_its_voxel_at_any_stride(stride):
    points = field(1)
    x = me.MinkowskiSumPooling(stride, stride, dimension=3)(points.sparse())
    voxels = ref.sites(x.C)
    rows = [voxels.index(ref.cell(site, [stride] * 3)) for site in ref.sites(points.C)]
    assert points.inverse_mapping(x.coordinate_map_key).tolist() == rows
    ref.assert_same_values_and_gradients(x.slice(points).F, x.F[rows], [points.F])
    assert x.cat_slice(points).F.equal(torch.cat([x.F[rows], points.F], 1))


def test_slice_of_a_sparse_tensor_undoes_its_merging_of_duplicates():
    x = me.SparseTensor(torch.tensor([[1.0], [2], [3]]), torch.tensor([[0, 5], [0, 2], [0, 5]]))
    assert x.slice(x).F.tolist() == [[1], [2], [1]]


def test_sparse_on_a_given_map_drops_outside_points_and_zeroes_empty_voxels():
    points = me.TensorField(
        torch.tensor([[1.0], [3], [9]]), torch.tensor([[0, 0.2], [0, 0.7], [0, 8]])
    )
    manager = points.coordinate_manager
    key, _ = manager.insert_and_map(torch.tensor([[0, 4], [0, 0]]))
    assert points.sparse(coordinate_map_key=key).F.tolist() == [[0], [2]]


def test_float64_coordinates_keep_their_precision():
    points = torch.tensor([[0, 2**30 + 0.5], [0, 2**30 + 1.5]], dtype=torch.float64)
    x = me.TensorField(torch.tensor([[0.0], [4.0]]), points).sparse()
    assert x.C[:, 1].tolist() == [2**30, 2**30 + 1]
    assert x.features_at_coordinates(points[:1] - torch.tensor([0, 0.25])).tolist() == [[1]]


@pytest.mark.parametrize(
    ("dimension", "stride", "dtype"),
    list(itertools.product([1, 3, 4], [1, 2], [torch.float32, torch.float64])),
)
def test_interpolation_is_multilinear_and_does_not_renormalise(dimension, stride, dtype):
    x, points = (
        ref.cloud(2, dimension=dimension, side=4, stride=stride),
        field(3, dimension, dtype).C,
    )
    matrix = weights_of(points, x.C, stride)
    ours = x.features_at_coordinates(points)
    ref.assert_same_values_and_gradients(ours, matrix @ x.F, [x.F], atol=1e-5, rtol=1e-5)
    _, (voxels, queries), weights = me.MinkowskiInterpolation(True, True)(x, points)
    listed = torch.zeros_like(matrix).index_put((queries.long(), voxels.long()), weights.double())
    torch.testing.assert_close(listed, matrix, atol=1e-6, rtol=0)


def test_splat_is_the_transpose_of_interpolation():
    points = field(4, dtype=torch.float64)
    x = points.splat()
    expected = weights_of(points.C, x.C, 1).T @ points.F
    ref.assert_same_values_and_gradients(x.F, expected, [points.F])
    assert math.isclose(x.F.sum().item(), points.F.sum().item())


@pytest.mark.parametrize(
    "work",
    [
        lambda points: points.sparse().slice(points),
        lambda points: points.sparse(2, quantization_mode=Mode.MAX_POOL).cat_slice(points),
        lambda points: points.splat().interpolate(points),
    ],
)
def test_gradcheck(work):
    points = field(5, 2, torch.float64, 20)

    def function(features):
        return work(me.TensorField(features, points.C)).F

    assert torch.autograd.gradcheck(function, points.F, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, points.F, fast_mode=True)
