import gc
import operator
import weakref

import pytest
import torch

import sparse_reference as ref
import strewn.minkowski as me

Mode = me.SparseTensorQuantizationMode


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        (Mode.RANDOM_SUBSAMPLE, [1, 2]),
        (Mode.UNWEIGHTED_AVERAGE, [3, 2]),
        (Mode.UNWEIGHTED_SUM, [6, 2]),
    ],
)
def test_duplicates_merge_in_order_of_first_appearance(mode, expected):
    coordinates = torch.tensor([[0, 9], [0, -4], [0, 9]])
    x = me.SparseTensor(torch.tensor([[1.0], [2], [5]]), coordinates, quantization_mode=mode)
    assert (x.C.tolist(), x.F[:, 0].tolist()) == ([[0, 9], [0, -4]], expected)
    assert (x.unique_index.tolist(), x.inverse_mapping.tolist()) == ([0, 1], [0, 1, 0])


def test_float_coordinates_are_floored_with_a_warning():
    with pytest.warns(UserWarning, match="floored"):
        x = me.SparseTensor(torch.ones(2, 1), torch.tensor([[0, -0.5], [0, 1.5]]))
    assert x.C.tolist() == [[0, -1], [0, 1]]


def test_inputs_may_have_any_strides():
    x, layer = ref.cloud(0, 4), me.MinkowskiConvolution(4, 2, 3, dimension=3).double()
    turned = me.SparseTensor(x.F.T.contiguous().T, x.C.long().T.contiguous().T)
    assert layer(turned).F.equal(layer(x).F)
    assert layer(ref.like(x, x.F.T.contiguous().T)).F.equal(layer(x).F)


@pytest.mark.parametrize("combine", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_arithmetic_across_keys_runs_on_the_union(combine):
    a = ref.cloud(1, side=4)
    b = ref.cloud(2, side=4, manager=a.coordinate_manager)
    rows = dict(zip(ref.sites(a.C), a.F, strict=True))
    for site, row in zip(ref.sites(b.C), b.F, strict=True):
        rows[site] = combine(rows.get(site, torch.zeros_like(row)), row)
    y = combine(a, b)
    assert ref.sites(y.C) == list(rows)
    ref.assert_same_values_and_gradients(y.F, torch.stack(list(rows.values())), [a.F, b.F])


def test_each_union_has_its_own_coordinates():
    a = ref.cloud(3, side=4)
    for seed in (4, 5):
        b = ref.cloud(seed, side=4, manager=a.coordinate_manager)
        y = me.MinkowskiUnion()(a, b)
        assert set(ref.sites(y.C)) == {*ref.sites(a.C), *ref.sites(b.C)}
        ref.assert_same_values_and_gradients(y.F, (a + b).F, [a.F, b.F])


def test_pruning_keeps_the_true_rows_in_order():
    x = ref.cloud(6)
    keep = x.F[:, 0] > 0
    y = me.MinkowskiPruning()(x, keep)
    assert y.C.equal(x.C[keep])
    assert y.coordinate_map_key != x.coordinate_map_key
    ref.assert_same_values_and_gradients(y.F, x.F[keep], [x.F])
    layer = me.MinkowskiConvolution(3, 2, 3, dimension=3).double()
    torch.testing.assert_close(layer(y).F, layer(me.SparseTensor(y.F, y.C)).F)


def test_stacks_join_their_branches():
    x, branches = ref.cloud(7), (me.MinkowskiReLU(), me.MinkowskiTanh())
    outputs = torch.stack([x.F.relu(), x.F.tanh()])
    expected = {
        me.MinkowskiStackCat: torch.cat([*outputs], 1),
        me.MinkowskiStackSum: outputs.sum(0),
        me.MinkowskiStackMean: outputs.mean(0),
        me.MinkowskiStackVar: outputs.var(0, correction=0),
    }
    for kind, features in expected.items():
        torch.testing.assert_close(kind(*branches)(x).F, features)


def test_decomposition_lists_ascending_rows_by_batch_with_gaps_empty():
    x = ref.cloud(8, batches=(2, 0))
    rows = [(x.C[:, 0] == batch).nonzero()[:, 0] for batch in range(3)]
    torch.testing.assert_close(x.decomposition_permutations, rows)
    torch.testing.assert_close(x.decomposed_features, [x.F[each] for each in rows])
    torch.testing.assert_close(x.decomposed_coordinates, [x.C[each, 1:] for each in rows])
    torch.testing.assert_close(x.features_at(2), x.F[rows[2]])


def test_dense_and_to_sparse_undo_each_other():
    x = ref.cloud(9, stride=2)
    grid, least, stride = x.dense(min_coordinate=torch.IntTensor([-6, -6, -6]))
    assert (grid.shape, least.tolist(), stride.tolist()) == ((2, 3, 7, 7, 7), [[-6] * 3], [2] * 3)
    back, scale = me.to_sparse(grid), torch.tensor([1, 2, 2, 2])
    restored = ref.sites(back.C * scale - torch.tensor([0, 6, 6, 6]))
    order = [restored.index(site) for site in ref.sites(x.C)]
    assert len(back) == len(x)
    ref.assert_same_values_and_gradients(back.F[order], x.F * 1, [x.F])
    assert x.sparse()[0].to_dense().equal(grid.movedim(1, -1))


def test_spmm_is_the_dense_product():
    rows, columns = torch.tensor([2, 0, 2, 2]).int(), torch.tensor([1, 3, 0, 1]).int()
    values = torch.randn(4, dtype=torch.float64, requires_grad=True)
    right = torch.randn(4, 3, dtype=torch.float64, requires_grad=True)
    matrix = right.new_zeros(3, 4).index_put((rows.long(), columns.long()), values, accumulate=True)
    ours = me.spmm(rows, columns, values, (3, 4), right)
    ref.assert_same_values_and_gradients(ours, matrix @ right, [values, right])


def test_functional_forms_act_on_the_features():
    x, functional = ref.cloud(10), me.MinkowskiFunctional
    assert functional.softmax(x, dim=1).F.equal(x.F.softmax(1))
    assert functional.mse_loss(x, x.F + 2).item() == pytest.approx(4)


def test_the_manager_is_freed_with_its_last_tensor_and_no_collection():
    gc.disable()
    try:
        a = ref.cloud(11)
        b = me.MinkowskiConvolution(3, 3, 3, 2, dimension=3).double()(a) + a * a
        b.F.sum().backward()
        store = weakref.ref(a.coordinate_manager.store)
        del a
        assert store() is not None
        del b
        assert store() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("repeats", [1, 2])
def test_tensors_free_their_plans_with_no_collection(repeats):
    def step():
        coordinates = ref.voxels(11).repeat(repeats, 1)
        mode = me.SparseTensorQuantizationMode.NO_QUANTIZATION
        x = me.SparseTensor(coordinates.float(), coordinates, quantization_mode=mode)
        field = me.TensorField(x.F.requires_grad_(), x.F, coordinate_manager=x.coordinate_manager)
        y = torch.nn.Sequential(
            me.MinkowskiConvolution(4, 4, 3, dimension=3),
            me.MinkowskiMaxPooling(3, 2, dimension=3),
            me.MinkowskiConvolutionTranspose(4, 4, 2, 2, dimension=3),
            me.modules.senet_block.SELayer(4, 2),
        )(x)
        y = (y + field.splat()).slice(field)
        y.F.sum().backward()
        return y

    def alive():
        kinds = "Sites", "Neighbours", "Edges", "CoordinateMap", "Searched", "Transposed"
        return sum(type(each).__name__ in kinds for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before, y = alive(), step()
        assert alive() > before + 10
        del y
        assert alive() == before
    finally:
        gc.enable()


def test_the_global_manager_is_shared_until_it_is_cleared():
    modes = me.SparseTensorOperationMode
    me.set_sparse_tensor_operation_mode(modes.SHARE_COORDINATE_MANAGER)
    try:
        a, b = ref.cloud(12), ref.cloud(13)
        assert a.coordinate_manager is b.coordinate_manager is me.global_coordinate_manager()
        me.clear_global_coordinate_manager()
        assert ref.cloud(12).coordinate_manager is not a.coordinate_manager
    finally:
        me.set_sparse_tensor_operation_mode(modes.SEPARATE_COORDINATE_MANAGER)
        me.clear_global_coordinate_manager()


def test_the_managers_maps_list_the_naive_pairs_and_are_copies():
    x = ref.cloud(14)
    manager, key = x.coordinate_manager, x.coordinate_map_key
    coarse = manager.stride(key, 2)
    cells = manager.get_coordinates(coarse)
    expected = sorted(ref.pairs(x.C, cells, ref.cube([3] * 3, [1] * 3)))
    for _ in range(2):
        found = manager.kernel_map(key, coarse, stride=2, kernel_size=3)
        assert sorted((k, *pair) for k in found for pair in found[k].T.tolist()) == expected
        for pairs in found.values():
            pairs.zero_()
    fine, parents = manager.stride_map(key, coarse)
    assert fine.tolist() == list(range(len(x)))
    assert ref.sites(cells[parents]) == [ref.cell(site, [2] * 3) for site in ref.sites(x.C)]


@pytest.mark.parametrize("inplace", [False, True])
def test_large_sums_joins_and_relus_are_torchs_to_the_second_derivative(inplace):
    x = ref.cloud(15, 300, count=600, side=20)
    y = ref.like(x, x.F.sin())
    ours = me.cat(me.MinkowskiReLU(inplace)(x + y), y, x).F
    theirs = torch.cat([(x.F + y.F).relu(), y.F, x.F], 1)
    ref.assert_same_values_and_gradients(ours, theirs, [x.F])
    slopes = [torch.autograd.grad(z.cos().sum(), x.F, create_graph=True)[0] for z in (ours, theirs)]
    ref.assert_same_values_and_gradients(*slopes, [x.F])
