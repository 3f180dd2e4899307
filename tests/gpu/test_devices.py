"""Whole layers with their data on a device, against the same layers on the CPU.

The device is the GPU, or with `--device=simulated` one that is as strict. PyTorch's default device
is `meta` meanwhile, so a tensor that a layer makes without a device fails.
"""

import copy
import importlib.util

import numpy as np
import pytest
import torch
from torch import nn

import sparse_reference as ref
import strewn.minkowski as me
from strewn import backends, disco, points, scatter
from strewn.minkowski.matrices import spmm_average
from strewn.models import MinkUNet

AXES = {"dimension": 3}
LAYERS = {
    "submanifold": lambda: me.MinkowskiConvolution(4, 6, [3, 3, 1], bias=True, groups=2, **AXES),
    "strided": lambda: me.MinkowskiConvolution(4, 5, 2, 2, **AXES),
    "expanded": lambda: me.MinkowskiConvolution(4, 4, 2, 2, expand_coordinates=True, **AXES),
    "generative": lambda: me.MinkowskiGenerativeConvolutionTranspose(4, 4, 2, 2, **AXES),
    "channelwise": lambda: me.MinkowskiChannelwiseConvolution(4, 3, bias=True, **AXES),
    "linear": lambda: nn.Sequential(me.MinkowskiLinear(4, 3), me.MinkowskiSinusoidal(3, 2)),
    "batch norm": lambda: me.MinkowskiBatchNorm(4),
    "stored batch norm": lambda: me.MinkowskiBatchNorm(4).eval(),
    "instance norm": lambda: me.MinkowskiInstanceNorm(4),
    "average": lambda: me.MinkowskiAvgPooling(2, 2, **AXES),
    "max": lambda: me.MinkowskiMaxPooling(3, 2, **AXES),
    "unpooling": lambda: me.MinkowskiPoolingTranspose(2, 2, **AXES),
    "global average": me.MinkowskiGlobalAvgPooling,
    "global max": me.MinkowskiGlobalMaxPooling,
    "excitation": lambda: me.modules.senet_block.SELayer(4, 2, D=3),
    "residual": lambda: me.modules.resnet_block.BasicBlock(4, 4, **AXES),
}
COORDINATES = ref.voxels(0, count=200, side=8, low=0, stride=2)
FEATURES = torch.randn(len(COORDINATES), 4, generator=torch.Generator().manual_seed(0))
POINTS = COORDINATES + torch.tensor([0, 0.3, 0.6, 1.7])
DOWN = me.MinkowskiSumPooling(2, 2, **AXES)


@pytest.fixture(params=["portable", "triton"][: 1 + torch.cuda.is_available()])
def on_device(request, device):
    """Calls a function of the device, with each back end that can run there."""
    if request.param == "triton" and not importlib.util.find_spec("triton"):
        pytest.skip("triton is not installed")

    def call(function):
        with backends.forced(request.param), torch.device("meta"):
            return function(device)

    return call


def cloud(device, rows=None):
    """Coordinates are given on the CPU, as they come from a data loader."""
    features = FEATURES[:rows].to(device, copy=True).requires_grad_()
    return me.SparseTensor(features, COORDINATES[:rows], 2)


def flattened(value):
    if isinstance(value, me.SparseTensor | me.TensorField):
        return [value.C, value.F]
    if isinstance(value, dict | list | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return [tensor for each in parts for tensor in flattened(each)]
    return [value]


def assert_as_on_the_cpu(on_device, device, work, tolerance=2e-4):
    ours, expected = flattened(on_device(work)), flattened(work(torch.device("cpu")))
    assert {each.device for each in ours} == {device}
    ours = [each.detach().cpu() for each in ours]
    torch.testing.assert_close(ours, expected, rtol=tolerance, atol=tolerance)


def step(layer, x):
    y = layer(x)
    gradients = torch.autograd.grad(y.F.float().sin().sum(), [x.F, *layer.parameters()])
    return y, gradients, [each for each in layer.buffers() if each.is_floating_point()]


@pytest.mark.parametrize("rows", [None, 0], ids=["filled", "empty"])
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_gives_the_cpus_rows_values_and_gradients(on_device, device, name, rows):
    torch.manual_seed(0)
    layer = LAYERS[name]()
    copies = {place: copy.deepcopy(layer).to(place) for place in (device, torch.device("cpu"))}
    assert_as_on_the_cpu(on_device, device, lambda place: step(copies[place], cloud(place, rows)))


def _manager_maps(x):
    manager, fine, coarse = x.coordinate_manager, x.coordinate_key, DOWN(x).coordinate_key
    return (
        manager.kernel_map(fine, fine),
        manager.kernel_map(coarse, fine, 2, 2, is_transpose=True, is_pool=True),
        manager.stride_map(fine, coarse),
        manager.origin_map(fine),
        manager.union_map([fine, coarse], me.CoordinateMapKey(4)),
        manager.interpolation_map_weight(fine, POINTS),
    )


def _through_a_field(x, mode):
    field = me.TensorField(x.F, POINTS, quantization_mode=mode)
    voxels = field.sparse(4)
    return voxels, field.splat(), field.inverse_mapping(voxels.coordinate_key)


def _sliced(x):
    field = me.TensorField(x.F, POINTS.double())
    voxels = DOWN(field.sparse())
    return voxels.cat_slice(field), voxels.interpolate(field), me.MinkowskiGlobalMaxPooling()(field)


def _merged(x, mode):
    y = me.SparseTensor(x.F, COORDINATES.long() // 4, quantization_mode=mode)
    return y, y.unique_index, y.inverse_mapping


def _products(x):
    rows, columns = COORDINATES[:, 1], COORDINATES[:, 2].long()
    size = (16, len(x))
    return (
        me.spmm(rows, columns, x.F[:, 0], size, x.F),
        spmm_average(rows, columns, size, x.F),
        me.MinkowskiDirectMaxPoolingFunction.apply(columns, rows, x.F, 16),
    )


MODES = me.SparseTensorQuantizationMode
OPERATIONS = {
    "pruning by a CPU mask": lambda x: me.MinkowskiPruning()(x, FEATURES[:, 0] > 0),
    "CPU queries": lambda x: x.features_at_coordinates(POINTS),
    "interpolation terms": lambda x: me.MinkowskiInterpolation(True, True)(x, POINTS),
    "CPU output sites": lambda x: me.MinkowskiAvgPooling(3, **AXES)(x, COORDINATES[::3].long()),
    "union": lambda x: (me.MinkowskiUnion()(x, DOWN(x)), x * DOWN(x)),
    "broadcast": lambda x: me.MinkowskiBroadcastConcatenation()(x, me.MinkowskiGlobalPooling()(x)),
    "batches": lambda x: (x.decomposed_coordinates_and_features, x.features_at(5)),
    "dense": lambda x: (x.dense()[:2], x.dense(min_coordinate=COORDINATES.new_zeros(3) - 2)[:2]),
    "from dense": lambda x: (me.to_sparse(x.dense()[0]), me.to_sparse_all(x.dense()[0])),
    "from dense at CPU sites": lambda x: me.to_sparse(x.dense()[0], None, COORDINATES // 2),
    "manager": _manager_maps,
    "averaged repeats": lambda x: _merged(x, MODES.UNWEIGHTED_AVERAGE),
    "dropped repeats": lambda x: _merged(x, MODES.RANDOM_SUBSAMPLE),
    "field maximum": lambda x: _through_a_field(x, MODES.MAX_POOL),
    "field subsample": lambda x: _through_a_field(x, MODES.RANDOM_SUBSAMPLE),
    "slice": _sliced,
    "products with CPU indices": _products,
    "quantisation": lambda x: me.utils.sparse_quantize(
        x.C[:, 1:] + 0.5, x.F, x.C[:, 1], -1, True, True, quantization_size=3
    ),
    "collation": lambda x: me.utils.sparse_collate([x.C[:, 1:], x.C[:, 1:]], [x.F, x.F]),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_keeps_its_results_on_the_device(on_device, device, name):
    def work(place):
        results = flattened(OPERATIONS[name](x := cloud(place)))
        losses = [each.sin().sum() for each in results if each.requires_grad]
        return results, torch.autograd.grad(sum(losses), x.F) if losses else ()

    assert_as_on_the_cpu(on_device, device, work)


def _planned(rows, index, _):
    with rows.device:
        plan = scatter.EdgePlan(index.flip(0), index, len(rows))
    return plan.gather_scatter(rows, rows[:, 0], "max"), plan.scatter(rows, "mean")


REDUCTIONS = {
    **{
        name: lambda rows, index, _, name=name: getattr(scatter, f"scatter_{name}")(rows, index, 0)
        for name in ("sum", "mul", "mean", "min", "std", "softmax", "log_softmax", "logsumexp")
    },
    "an index for each value": lambda rows, index, _: scatter.scatter_max(rows, (rows > 0).long()),
    "out": lambda rows, index, _: scatter.scatter(rows, index, 0, rows[:16].clone(), reduce="max"),
    "coo": lambda rows, index, _: scatter.segment_coo(rows, index.sort().values, reduce="mean"),
    "csr": lambda rows, _, pointers: scatter.segment_min_csr(rows, pointers),
    "gather coo": lambda rows, index, _: scatter.gather_coo(rows, index.sort().values),
    "gather csr": lambda rows, _, pointers: scatter.gather_csr(rows[:3], pointers)[2:],
    "messages": lambda rows, index, _: scatter.gather_scatter(rows, index, index.flip(0), rows),
    "planned messages": _planned,
}


@pytest.fixture
def atomics(monkeypatch):
    monkeypatch.setattr("simulated_device.allows_atomics", True)


@pytest.fixture(params=["atomic", "deterministic"])
def each_order(request):
    if request.param == "atomic":
        request.getfixturevalue("atomics")
    torch.use_deterministic_algorithms(request.param == "deterministic", warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.usefixtures("each_order")
@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_scatter_function_keeps_its_results_on_the_device(on_device, device, name):
    given = FEATURES, COORDINATES[:, 1].long(), torch.tensor([2, 9, 9, 150])

    def work(place):
        rows, index, pointers = (each.to(place, copy=True) for each in given)
        results = flattened(REDUCTIONS[name](rows.requires_grad_(), index, pointers))
        return results, torch.autograd.grad(results[0].sin().sum(), rows)

    assert_as_on_the_cpu(on_device, device, work)


@pytest.mark.parametrize("kind", ["Conv", "ConvTranspose"])
def test_a_layer_on_the_sphere_moves_with_its_module(on_device, device, kind):
    torch.manual_seed(0)
    grids = [(9, 16), (5, 8)][:: 1 if kind == "Conv" else -1]
    layer = getattr(disco, f"DiscreteContinuous{kind}S2")(4, 6, *grids, (3, 2), groups=2)
    fields = torch.randn(2, 4, *grids[0])

    def work(place):
        x = fields.to(place, copy=True).requires_grad_()
        y = (moved := copy.deepcopy(layer).to(place))(x)
        return y, torch.autograd.grad(y.sin().sum(), [x, *moved.parameters()])

    assert_as_on_the_cpu(on_device, device, work)


@pytest.mark.parametrize("kind", [np.asarray, torch.as_tensor])
def test_quantising_on_a_device_returns_features_and_labels_where_they_were(device, kind):
    arguments = POINTS[:, 1:], kind(FEATURES), kind(COORDINATES[:, 1])
    voxels, *rest = me.utils.sparse_quantize(*arguments, quantization_size=3, device=device)
    expected = me.utils.sparse_quantize(*arguments, quantization_size=3)
    assert voxels.device == device
    torch.testing.assert_close((voxels.cpu(), *rest), expected)


def test_strides_come_back_on_the_cpu(device):
    assert cloud(device).dense()[2].numpy().tolist() == [2, 2, 2]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_u_net_trains_under_autocast_and_repeats_its_bits(on_device, device, dtype):
    torch.manual_seed(0)
    model, is_gpu = MinkUNet(4, 3, depth=14, width=0.125), device.type == "cuda"
    if not is_gpu:
        model = nn.Sequential(
            LAYERS["strided"](), me.MinkowskiBatchNorm(5), me.MinkowskiLinear(5, 3)
        )
    coordinates = ref.voxels(1, count=20_000 if is_gpu else 300, side=48)
    features = torch.randn(len(coordinates), 4)

    def work(place):
        with torch.autocast(place.type, dtype, enabled=dtype is not torch.float32):
            x = me.SparseTensor(features, coordinates, device=place, requires_grad=True)
            return flattened(step(model.to(place), x)[:2])[1:]

    with torch.no_grad():
        exact = model(me.SparseTensor(features, coordinates)).F
    first, second = on_device(work), on_device(work)
    assert [each.dtype for each in first] == [dtype] + [torch.float32] * (len(first) - 1)
    assert all(a.equal(b) for a, b in zip(first, second, strict=True))
    error = (first[0].detach().cpu().float() - exact).norm() / exact.norm()
    assert error < max(30 * torch.finfo(dtype).eps, 1e-4)


def test_mixed_devices_are_refused_by_name(device):
    x, layer = cloud(device), LAYERS["strided"]()
    with pytest.raises(RuntimeError, match=f"both {device} and cpu"):
        layer(x)
    with pytest.raises(RuntimeError, match=f"both cpu and {device}"):
        layer.to(device)(cloud("cpu"))
    with pytest.raises(RuntimeError, match=f"both {device} and cpu"):
        DOWN(ref.like(x, FEATURES))
    with pytest.raises(RuntimeError, match=f"both cpu and {device}"):
        DOWN(ref.like(cloud("cpu"), x.F))
    with pytest.raises(RuntimeError, match=f"both {device} and cpu"):
        me.SparseTensor(FEATURES, COORDINATES, coordinate_manager=x.coordinate_manager)


def test_the_simulated_device_refuses_what_it_should(device):
    if device.type == "cuda":
        pytest.skip("the device is real")
    rows, index = FEATURES.to(device), torch.zeros(len(FEATURES), dtype=torch.int64, device=device)
    with pytest.raises(RuntimeError, match="same device"):
        rows + FEATURES
    with pytest.raises(RuntimeError, match="no fixed order"):
        rows.index_add(0, index, rows)


@pytest.fixture
def issued(device):
    """Gives the operations that a function issues, and those of them that wait."""
    if device.type == "cuda":
        pytest.skip("operations are counted by the simulated device")
    from simulated_device import operations, waits

    def count(work):
        operations.clear()
        waits.clear()
        work()
        return [*operations], [*waits]

    return count


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_training_step_issues_few_operations_and_waits_only_for_sizes(device, issued, dtype):
    model = MinkUNet(4, 3, depth=18, width=0.125).to(device)
    coordinates = ref.voxels(1, count=400, side=48).to(device)
    features = torch.randn(len(coordinates), 4).to(device)

    def train(x):
        with torch.autocast(device.type, dtype, enabled=dtype is not torch.float32):
            model(x).F.float().square().mean().backward()

    inputs = []
    inserting = issued(lambda: inputs.append(me.SparseTensor(features, coordinates)))
    operations, waits = issued(lambda: train(inputs[0]))
    assert len(inserting[0] + operations) <= 2500
    # The box and the distinct rows, and then the size of each of the four coarser maps.
    assert (len(inserting[1]), len(waits)) == (2, 4)
    assert issued(lambda: train(inputs[0]))[1] == []


@pytest.mark.usefixtures("atomics")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64])
@pytest.mark.parametrize("form", ["vector", "expanded index", "recorded"])
def test_a_scatter_sum_is_few_operations(device, issued, dtype, form):
    rows, index = FEATURES.to(device, dtype), COORDINATES[:, 1].long().to(device)
    rows = rows[:, 0] if form == "vector" else rows
    index = index[:, None].expand_as(rows) if form == "expanded index" else index
    rows.requires_grad_(form == "recorded" and dtype.is_floating_point)
    operations, _ = issued(lambda: scatter.scatter_sum(rows, index, 0, dim_size=16))
    assert len(operations) <= (10 if dtype is torch.float16 else 8), operations


@pytest.mark.usefixtures("atomics")
@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_a_reduction_of_known_size_waits_once_and_does_not_sort(device, issued, reduce):
    rows, index = torch.randn(600, 4).to(device), torch.randint(16, (600,)).to(device)
    ascending, pointers = index.sort().values, torch.tensor([2, 9, 9, 590]).to(device)
    for work in (
        lambda: scatter.scatter(rows, index, 0, dim_size=16, reduce=reduce),
        lambda: scatter.segment_coo(rows, ascending, dim_size=16, reduce=reduce),
        lambda: scatter.segment_csr(rows, pointers, reduce=reduce),
    ):
        operations, waits = issued(work)
        assert len(waits) == 1
        assert "sort" not in operations


def test_a_layer_on_the_sphere_waits_only_in_its_first_step(device, issued):
    layer = disco.DiscreteContinuousConvS2(2, 2, (9, 16), (5, 8), 3).to(device)
    x = torch.ones(1, 2, 9, 16).to(device).requires_grad_()
    first, second = (issued(lambda: layer(x).sum().backward())[1] for _ in range(2))
    assert first
    assert not second


def _point_operators(cloud, features, bounds):
    rows, distances = points.knn(cloud, cloud, 5, bounds, bounds)
    heads = features.view(-1, 2, 2)
    mixed = points.window_attention(heads, heads, heads, bounds).flatten(1)
    return (
        (rows, distances, points.radius(cloud, cloud, 2.5, bounds, bounds, 4)),
        (points.farthest(cloud, 7, bounds), points.curve_codes(cloud.long(), "hilbert", 5)),
        torch.autograd.grad((points.group(mixed, rows)).sin().sum(), features),
    )


def test_point_operators_keep_their_results_on_the_device(on_device, device):
    given = COORDINATES[:, 1:].float(), FEATURES, torch.tensor([0, 60, len(FEATURES)])

    def work(place):
        cloud, features, bounds = (each.to(place, copy=True) for each in given)
        return _point_operators(cloud, features.requires_grad_(), bounds)

    assert_as_on_the_cpu(on_device, device, work)
