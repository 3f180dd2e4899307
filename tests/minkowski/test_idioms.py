"""What programs written for MinkowskiEngine do beyond its documented API."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import sparse_reference as ref
import strewn.minkowski as me

CUBE = ref.cube([3] * 3, [1] * 3)


def conv(*arguments, kind=me.MinkowskiConvolution, **settings):
    return kind(*arguments, dimension=3, **settings).double()


def test_a_generators_flag_is_true_without_a_stride():
    generators = [me.KernelGenerator(1, stride, dimension=2) for stride in (1, 2, [1, 2])]
    assert [each.requires_strided_coordinates for each in generators] == [True, False, False]


def test_a_cross_ignores_axis_types():
    cube, cross = me.RegionType.HYPER_CUBE, me.RegionType.HYPER_CROSS
    kernel = me.KernelGenerator(3, region_type=cross, axis_types=[cube] * 3, dimension=3)
    assert kernel.kernel_volume == 7
    assert (str(kernel.region_type), int(kernel.region_type)) == ("RegionType.HYPER_CROSS", 1)


@pytest.mark.parametrize("flag", [False, True])
def test_a_convolution_decides_on_expansion_whatever_its_shared_generator_says(flag):
    x, shared = ref.cloud(0, count=5), me.KernelGenerator(3, expand_coordinates=flag, dimension=3)
    plain, growing = (
        conv(3, 1, kernel_generator=shared, expand_coordinates=each) for each in (False, True)
    )
    reached = {ref.moved(site, offset) for site in ref.sites(x.C) for offset in CUBE}
    assert plain(x).C.equal(x.C)
    assert set(ref.sites(growing(x).C)) == reached
    assert growing.kernel_generator.expand_coordinates


@pytest.mark.parametrize(
    ("layer", "attribute", "function"),
    [
        (conv(1, 1, 3), "conv", "Convolution"),
        (conv(1, 1, 3, kind=me.MinkowskiConvolutionTranspose), "conv", "ConvolutionTranspose"),
        (me.MinkowskiMaxPooling(2, dimension=1), "pooling", "LocalPooling"),
        (me.MinkowskiPoolingTranspose(2, 2, dimension=1), "pooling", "LocalPoolingTranspose"),
        (me.MinkowskiGlobalSumPooling(), "pooling", "GlobalPooling"),
        (me.MinkowskiBroadcastAddition(), "broadcast", "Broadcast"),
        (me.MinkowskiInstanceNorm(1), "inst_norm", "InstanceNorm"),
        (me.MinkowskiPruning(), "pruning", "Pruning"),
        (me.MinkowskiUnion(), "union", "Union"),
        (me.MinkowskiInterpolation(), "interp", "Interpolation"),
    ],
)
def test_a_layer_holds_its_function_and_a_subclass_may_reuse_the_name(layer, attribute, function):
    layer, child = copy.deepcopy(layer), nn.Identity()
    assert getattr(layer, attribute) is getattr(me, f"Minkowski{function}Function")
    setattr(layer, attribute, child)
    assert getattr(layer, attribute) is child


def test_parameters_of_another_width_can_be_swapped_in():
    x, layer, norm = ref.cloud(1), conv(8, 8, 3), me.MinkowskiBatchNorm(8).double()
    layer.kernel = nn.Parameter(layer.kernel[:, :3, :2])
    for each in (norm.bn.weight, norm.bn.bias, norm.bn.running_mean, norm.bn.running_var):
        each.data = each.data[:2]
    expected = ref.convolve(x, x.C, layer.kernel, CUBE)
    expected = nn.functional.batch_norm(expected, None, None, training=True)
    torch.testing.assert_close(norm(layer(x)).F, expected)


def test_batch_norm_follows_edits_to_its_torch_layer():
    x, norm = ref.cloud(2), me.MinkowskiBatchNorm(3).double()
    norm.bn.running_mean = norm.bn.running_var = None
    torch.testing.assert_close(norm(x).F, norm.bn(x.F))
    norm.bn.forward = torch.neg
    assert norm(x).F.equal(-x.F)


def test_a_block_that_builds_its_own_layers_inherits_forward():
    class Own(me.modules.resnet_block.BasicBlock):
        def __init__(self):
            nn.Module.__init__(self)
            self.conv1 = self.conv2 = me.MinkowskiTanh()
            self.norm1 = self.norm2 = self.relu = nn.Identity()
            self.downsample = None

    x = ref.cloud(3)
    with torch.no_grad():
        assert Own()(x).F.equal(x.F.tanh().tanh() + x.F)


@pytest.mark.parametrize(
    ("write", "value"),
    [
        (lambda x, y: x.__iadd__(y), torch.add),
        (lambda x, _: me.MinkowskiReLU(True)(x), lambda x, _: x.relu()),
        (lambda x, _: me.MinkowskiELU(inplace=True)(x), lambda x, _: nn.functional.elu(x)),
        (
            lambda x, _: me.MinkowskiFunctional.elu(x, inplace=True),
            lambda x, _: nn.functional.elu(x),
        ),
    ],
)
def test_a_convolutions_input_can_be_overwritten_afterwards(write, value):
    given, layer = ref.cloud(4), conv(3, 3, 3)
    x = ref.like(given, given.F.clone())
    y = layer(x)
    written = write(x, y)
    assert x.F.equal(written.F)
    sums = ref.convolve(given, given.C, layer.kernel, CUBE)
    ours, theirs = written.F + y.F, value(given.F, sums) + sums
    ref.assert_same_values_and_gradients(ours, theirs, [given.F, layer.kernel])


def test_a_gated_tensor_can_be_overwritten_afterwards():
    given = ref.cloud(5, batches=(0,))
    x = ref.like(given, given.F.clone())
    x += me.MinkowskiBroadcastMultiplication()(x, me.MinkowskiGlobalSumPooling()(given))
    ref.assert_same_values_and_gradients(x.F, given.F * (1 + given.F.sum(0)), [given.F])


def test_an_update_without_gradients_reaches_the_original_features():
    x = ref.cloud(14)
    leaf = x.F
    conv(3, 1, 3)(x)
    with torch.no_grad():
        x *= torch.tensor(0)
    assert x.F is leaf
    assert not leaf.any()


def test_a_key_can_be_replaced_by_one_of_as_many_rows():
    x = ref.cloud(15)
    manager, moved = x.coordinate_manager, x.C + 1
    x.coordinate_map_key = manager.insert_and_map(moved)[0]
    assert x.C.equal(moved)
    with pytest.raises(ValueError, match="the coordinates 1"):
        x.coordinate_map_key = manager.insert_and_map(moved[:1])[0]


def test_detach_works_in_place():
    x = ref.cloud(6)
    assert x.detach() is x
    assert not x.requires_grad


def test_layers_return_the_base_class_of_a_subclass():
    class Tagged(me.SparseTensor):
        pass

    x = Tagged(torch.ones(1, 1), torch.tensor([[0, 0]]))
    assert type(me.MinkowskiReLU()(x)) is me.SparseTensor


def test_a_tensor_rebuilt_from_its_coordinates_still_slices():
    points = ref.voxels(7).repeat(2, 1)
    features = torch.zeros(len(points), 1)
    field, x = me.TensorField(features, points), me.SparseTensor(features, points)
    for given, voxels in ((field, field.sparse().C.flip(0)), (x, x.C)):
        rebuilt = me.SparseTensor(voxels.float(), voxels)
        assert rebuilt.slice(given).F.equal(points.float())
    with pytest.raises(ValueError, match="make the input a TensorField"):
        me.SparseTensor(x.F, x.C.flip(0)).slice(x)


def test_output_coordinates_may_come_from_another_manager():
    x, other, layer = ref.cloud(8), ref.cloud(9), conv(3, 2, 3)
    torch.testing.assert_close(layer(x, other).F, ref.convolve(x, other.C, layer.kernel, CUBE))
    assert layer(x, me.SparseTensor(x.F, x.C)).coordinate_map_key == x.coordinate_map_key


def test_a_pooled_tensor_can_be_rebuilt_and_broadcast():
    x = ref.cloud(10)
    pooled = me.MinkowskiGlobalMaxPooling()(x)
    rebuilt = me.SparseTensor(pooled.F.flip(0), pooled.C.flip(0), pooled.tensor_stride)
    assert me.MinkowskiBroadcast()(x, rebuilt).F.equal(pooled.F[x.C[:, 0].long()])


def test_the_first_pruned_map_at_each_stride_has_a_known_key():
    x, prune = ref.cloud(11), me.MinkowskiPruning()
    pool, manager = me.MinkowskiSumPooling(2, 2, dimension=3), x.coordinate_manager
    fine, coarse = (prune(each, each.F[:, 0] > 0) for each in (x, pool(x)))
    assert manager.get_coordinates(me.CoordinateMapKey([2] * 3, "pruned")).equal(coarse.C)
    assert len(manager._manager.get_coordinate_map_keys([2] * 3)) == 2
    assert set(ref.sites(pool(fine).C)) == {ref.cell(site, [2] * 3) for site in ref.sites(fine.C)}
    assert conv(3, 1, 3)(fine).coordinate_map_key == fine.coordinate_map_key


def test_a_stride_stands_for_a_labelled_map_if_there_is_no_other():
    manager = me.CoordinateManager(3)
    manager.insert_and_map(ref.voxels(12), string_id="target")
    assert manager.get_coordinates(1).equal(ref.voxels(12))
    manager.insert_and_map(ref.voxels(13))
    assert manager.get_coordinates(1).equal(ref.voxels(13))


@pytest.mark.parametrize(("value", "dtype"), [(5, torch.float32), (2**24 + 1, torch.float64)])
def test_a_field_of_integers_has_float32_coordinates_where_they_are_exact(value, dtype):
    field = me.MinkowskiReLU()(me.TensorField(torch.ones(1, 1), torch.tensor([[0, value]])))
    assert (field.C.dtype, field.C.tolist()) == (dtype, [[0, value]])


def test_a_coo_tensors_corner_is_in_the_unit_of_its_indices():
    x = me.SparseTensor(torch.ones(2, 1), torch.tensor([[0, 4], [0, 8]]), tensor_stride=2)
    assert [x.sparse(contract_coords=flag)[1].tolist() for flag in (True, False)] == [[[2]], [[4]]]


@pytest.mark.parametrize("size", [0.1, [0.1], np.array([0.1]), np.float32(0.1), np.float64(0.1)])
def test_points_on_a_border_fall_where_numpy_puts_them(size):
    points = (np.arange(-50, 50)[:, None] / 10).astype(np.float32)
    voxels, _, inverse = me.utils.sparse_quantize(
        points, return_index=True, return_inverse=True, quantization_size=size
    )
    assert voxels[inverse].tolist() == np.floor(points / size).tolist()
