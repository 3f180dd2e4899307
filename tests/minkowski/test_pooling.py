import pytest
import torch

import sparse_reference as ref
import strewn.minkowski as me

LOCAL = {
    "sum": me.MinkowskiSumPooling,
    "mean": me.MinkowskiAvgPooling,
    "max": me.MinkowskiMaxPooling,
}
GLOBAL = {
    "sum": me.MinkowskiGlobalSumPooling,
    "mean": me.MinkowskiGlobalAvgPooling,
    "max": me.MinkowskiGlobalMaxPooling,
}


@pytest.mark.parametrize("reduce", LOCAL)
@pytest.mark.parametrize("stride", [1, 2])
def test_a_window_reduces_the_inputs_that_exist(reduce, stride):
    x = ref.cloud(0, count=200)
    y = LOCAL[reduce](3, stride, dimension=3)(x)
    found = ref.pairs(x.C, y.C, ref.cube([3] * 3, [1] * 3))
    groups = [[s for _, s, target in found if target == row] for row in range(len(y))]
    ref.assert_same_values_and_gradients(y.F, ref.reduce_groups(x.F, groups, reduce), [x.F])


@pytest.mark.parametrize("reduce", LOCAL)
@pytest.mark.parametrize("size", [2, 3])
def test_a_size_equal_to_the_stride_covers_the_floor_cell(reduce, size):
    x = ref.cloud(1, count=200)
    y = LOCAL[reduce](size, size, dimension=3)(x)
    cells = [ref.cell(site, [size] * 3) for site in ref.sites(x.C)]
    groups = [[r for r, cell in enumerate(cells) if cell == site] for site in ref.sites(y.C)]
    ref.assert_same_values_and_gradients(y.F, ref.reduce_groups(x.F, groups, reduce), [x.F])


@pytest.mark.parametrize("size", [2, 3])
def test_transposed_pooling_sums_onto_the_finer_map(size):
    x = ref.cloud(2, count=100)
    coarse = me.MinkowskiAvgPooling(2, 2, dimension=3)(x)
    y = me.MinkowskiPoolingTranspose(size, 2, dimension=3)(coarse)
    assert y.coordinate_map_key == x.coordinate_map_key
    kernel = torch.eye(3, dtype=torch.float64).expand(size**3, 3, 3)
    expected = ref.convolve(coarse, x.C, kernel, ref.cube([size] * 3, [1] * 3), sign=-1)
    ref.assert_same_values_and_gradients(y.F, expected, [x.F])


@pytest.mark.parametrize("size", [2, 3])
def test_a_tie_sends_the_gradient_to_the_lowest_row(size):
    features = torch.ones(2, 1, requires_grad=True)
    x = me.SparseTensor(features, torch.tensor([[0, 1], [0, 0]]))
    me.MinkowskiMaxPooling(size, 2, dimension=1)(x).F.sum().backward()
    assert features.grad.tolist() == [[1], [0]]


@pytest.mark.parametrize("reduce", GLOBAL)
@pytest.mark.parametrize("is_field", [False, True])
def test_global_pooling_gives_one_row_for_each_batch_in_ascending_order(reduce, is_field):
    x = ref.cloud(3, batches=(7, 0, 2))
    y = GLOBAL[reduce]()(me.TensorField(x.F, x.C.float()) if is_field else x)
    assert y.C.tolist() == [[0, 0, 0, 0], [2, 0, 0, 0], [7, 0, 0, 0]]
    assert y.tensor_stride == [0, 0, 0]
    groups = [x.C[:, 0] == batch for batch in (0, 2, 7)]
    ref.assert_same_values_and_gradients(y.F, ref.reduce_groups(x.F, groups, reduce), [x.F])


@pytest.mark.parametrize(
    ("kind", "combine"),
    [
        (me.MinkowskiBroadcastAddition, torch.add),
        (me.MinkowskiBroadcastMultiplication, torch.mul),
        (me.MinkowskiBroadcastConcatenation, lambda a, b: torch.cat([a, b], 1)),
        (me.MinkowskiBroadcast, lambda a, b: b + 0 * a),
    ],
)
def test_broadcast_hands_each_voxel_its_batchs_row(kind, combine):
    x = ref.cloud(4, batches=(0, 3))
    rows = torch.randn(2, 3, dtype=torch.float64, requires_grad=True)
    y = kind()(x, ref.like(me.MinkowskiGlobalPooling()(x), rows))
    expected = combine(x.F, rows[x.C[:, 0].long() // 3])
    ref.assert_same_values_and_gradients(y.F + 0 * x.F.sum(), expected, [x.F, rows])


@pytest.mark.parametrize(
    "make",
    [
        *(lambda kind=kind: kind(3, 2, dimension=2) for kind in LOCAL.values()),
        *GLOBAL.values(),
        lambda: me.MinkowskiPoolingTranspose(3, 2, dimension=2),
        lambda: me.modules.senet_block.SELayer(4, 2),
    ],
)
def test_gradcheck(make):
    ref.gradcheck_layer(make(), ref.cloud(5, 4, count=20, dimension=2, side=4, stride=2))
