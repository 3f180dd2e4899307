"""One table of every layer, crossed with the conditions that real training code puts them in."""

import copy
import operator

import pytest
import torch
from torch import nn

import sparse_reference as ref
import strewn.minkowski as me
from strewn.minkowski.matrices import spmm_average
from strewn.models import MinkUNet
from unaligned_tensors import unaligned

WIDTH = 4
SITES = ref.voxels(0, count=40, side=4, low=0, stride=2)
POINTS = SITES + torch.tensor([0, 0.3, 0.6, 1.7])
KEEP_ROWS = me.SparseTensorQuantizationMode.NO_QUANTIZATION


class Using(nn.Module):
    """Calls `function(x, *layers)`."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def conv(kind, *shape, **options):
    return getattr(me, f"Minkowski{kind}")(WIDTH, WIDTH, *shape, bias=True, dimension=3, **options)


def pool(kind, *shape):
    return getattr(me, f"Minkowski{kind}")(*shape, dimension=3)


def broadcast(kind):
    layers = getattr(me, f"MinkowskiBroadcast{kind}")(), me.MinkowskiGlobalAvgPooling()
    return Using(lambda x, spread, pooled: spread(x, pooled(x)), *layers)


def of_field(function):
    shift = torch.tensor([0, 0.3, 0.6, 1.7])
    return Using(lambda x: function(me.TensorField(x.F, x.C + shift)))


def across(function):
    return Using(lambda x, coarse: function(coarse(x), x), pool("AvgPooling", 2, 2))


def ends(x):
    return x.C[:, 1].long(), x.C[:, 2].long(), (8, len(x))


PRODUCTS = {
    "submanifold": lambda: conv("Convolution", 3),
    "strided": lambda: conv("Convolution", 2, 2, groups=2),
    "size one": lambda: conv("Convolution", 1),
    "expanding": lambda: conv("Convolution", 2, expand_coordinates=True),
    "transposed": lambda: conv("ConvolutionTranspose", 3),
    "down and up": lambda: nn.Sequential(
        conv("Convolution", 2, 2), conv("ConvolutionTranspose", 2, 2)
    ),
    "onto given sites": lambda: Using(
        lambda x, layer, coarse: layer(coarse(x), x),
        conv("Convolution", 3),
        pool("AvgPooling", 2, 2),
    ),
    "generative": lambda: conv("GenerativeConvolutionTranspose", 2, 2),
    "channelwise": lambda: me.MinkowskiChannelwiseConvolution(WIDTH, 3, bias=True, dimension=3),
    "linear": lambda: me.MinkowskiLinear(WIDTH, 3),
    "sinusoidal": lambda: me.MinkowskiSinusoidal(WIDTH, 3),
    "residual": lambda: me.modules.senet_block.SEBasicBlock(WIDTH, WIDTH, reduction=2, D=3),
}
LAYERS = PRODUCTS | {
    "batch norm": lambda: me.MinkowskiBatchNorm(WIDTH),
    "stored batch norm": lambda: me.MinkowskiSyncBatchNorm(WIDTH).eval(),
    "instance norm": lambda: me.MinkowskiInstanceNorm(WIDTH),
    "instance norm of any width": lambda: me.MinkowskiStableInstanceNorm(1),
    "activations": lambda: nn.Sequential(me.MinkowskiGELU(), me.MinkowskiReLU(True)),
    "sum pooling": lambda: pool("SumPooling", 3),
    "average pooling": lambda: pool("AvgPooling", 2, 2),
    "max pooling": lambda: pool("MaxPooling", 3),
    "unpooling": lambda: pool("PoolingTranspose", 3, 1),
    "global sum": me.MinkowskiGlobalSumPooling,
    "global max": me.MinkowskiGlobalMaxPooling,
    "broadcast sum": lambda: broadcast("Addition"),
    "broadcast product": lambda: broadcast("Multiplication"),
    "broadcast cat": lambda: broadcast("Concatenation"),
    "pruning": lambda: Using(
        lambda x, prune, after: after(prune(x, x.C[:, 1] > 0)),
        me.MinkowskiPruning(),
        pool("SumPooling", 3),
    ),
    "union": lambda: across(me.MinkowskiUnion()),
    "product of maps": lambda: across(operator.mul),
    "stack": lambda: me.MinkowskiStackCat(me.MinkowskiTanh(), nn.Identity()),
    "interpolation": lambda: Using(lambda x, at: at(x, POINTS), me.MinkowskiInterpolation()),
    "slice": lambda: of_field(lambda field: field.sparse(4).cat_slice(field)),
    "splat": lambda: of_field(lambda field: field.splat().interpolate(field)),
    "dense": me.MinkowskiToDenseTensor,
    "batches": lambda: Using(lambda x: torch.cat([*x.decomposed_features, x.features_at(1)])),
    "spmm": lambda: Using(lambda x: me.spmm(*ends(x)[:2], x.F[:, 0], ends(x)[2], x.F)),
}
every_layer = pytest.mark.parametrize("name", LAYERS)


def made(name, sites=SITES):
    """A layer and features for it, in float64 but with values that every float type holds."""
    torch.manual_seed(0)
    features = torch.randperm(len(sites) * WIDTH).view(-1, WIDTH) / 64 - 1
    return LAYERS[name]().bfloat16().double(), features.double()


def run(layer, features, sites=SITES):
    # On a key the features are not copied, so the layer sees their memory as it is.
    x = me.SparseTensor(features.detach(), sites, 2, quantization_mode=KEEP_ROWS)
    y = layer(ref.like(x, features))
    return y if isinstance(y, torch.Tensor) else y.F


def step(layer, features, sites=SITES, place=lambda gradient: gradient):
    """The output and all gradients."""
    y = run(layer, features.requires_grad_(), sites)
    slopes = place(torch.arange(y.numel()).view_as(y).sin().to(y.dtype))
    return y, *torch.autograd.grad(y, [features, *layer.parameters()], slopes)


def assert_near(found, expected, tolerance):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.double() - theirs).norm() <= tolerance * (theirs.norm() + 1)


@every_layer
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.bfloat16, 0.15), (torch.float16, 0.02), (torch.float32, 1e-5)]
)
def test_a_layer_trains_in_each_float_type(name, dtype, tolerance):
    layer, features = made(name)
    found = step(copy.deepcopy(layer).to(dtype), features.to(dtype))
    assert {each.dtype for each in found} == {dtype}
    assert_near(found, step(layer, features), tolerance)


@every_layer
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_float32_features_meet_weights_of_another_type(name, dtype):
    layer, features = made(name)
    other = copy.deepcopy(layer).to(dtype)
    if name in PRODUCTS:  # As in torch, only autocast mixes the types of a product.
        with pytest.raises(TypeError, match="convert one"):
            run(other, features.float())
    if name not in PRODUCTS or dtype is not torch.float64:
        with torch.autocast("cpu", enabled=name in PRODUCTS):
            found = step(other, features.float())
        assert_near(found, step(layer, features), 0.15)


@every_layer
def test_a_layer_trains_on_repeated_sites(name):
    sites = torch.cat([SITES[:5], SITES, SITES[3:9]])
    layer, features = made(name, sites)
    names = [key for key, _ in layer.named_parameters()]

    def function(features, *values):
        state = dict(zip(names, values, strict=True))
        return run(lambda x: torch.func.functional_call(layer, state, (x,)), features, sites)

    inputs = (features + 1e-3).requires_grad_(), *layer.parameters()
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True)
    if name in ("submanifold", "transposed"):
        assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


def test_the_last_of_repeated_sites_is_dense_and_all_are_summed_in_a_union():
    sites, features = torch.tensor([[0, 1], [0, 0], [0, 1]]), torch.tensor([[1.0], [2], [4]])
    x = me.SparseTensor(features, sites, quantization_mode=KEEP_ROWS)
    other = me.SparseTensor(features[:1] * 8, sites[:1], coordinate_manager=x.coordinate_manager)
    assert x.dense()[0].tolist() == [[[2, 4]]]
    assert (other - x).F.tolist() == [[3], [-2]]


@every_layer
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_unaligned_tensors_give_the_same_values(name, dtype):
    layer, features = made(name)
    layer, features = layer.to(dtype), features.to(dtype)
    moved = copy.deepcopy(layer)
    for tensor in (*moved.parameters(), *moved.buffers()):
        tensor.data = unaligned(tensor)
    found = step(moved, unaligned(features), unaligned(SITES), unaligned)
    torch.testing.assert_close(found, step(layer, features))


def test_unaligned_points_and_indices_give_the_same_values():
    def results(place):
        field = me.TensorField(place(POINTS), place(POINTS.double()))
        index = place(SITES[:, 1].contiguous())
        return (
            field.sparse().features_at_coordinates(place(POINTS)),
            me.utils.sparse_quantize(place(POINTS), quantization_size=2),
            me.spmm(index, index, place(POINTS[:, 1]), (8, len(POINTS)), place(POINTS)),
        )

    torch.testing.assert_close(results(unaligned), results(torch.clone))


def test_every_layer_runs_in_one_compiled_network():
    torch.compiler.reset()
    layers = Using(
        lambda x, *each: torch.cat([getattr(y := one(x), "F", y).flatten() for one in each]),
        *(made(name)[0] for name in LAYERS),
    )
    features = made("linear")[1]
    found = step(torch.compile(copy.deepcopy(layers), backend="eager"), features)
    torch.testing.assert_close(found, step(layers, features))


def test_a_compiled_u_net_trains_on_clouds_of_any_size():
    torch.compiler.reset()
    model = MinkUNet(3, 2, depth=14, width=0.1).double()
    compiled = torch.compile(model, backend="eager")
    for count in (60, 90):
        x = ref.cloud(count, count=count, side=40)
        ref.assert_same_values_and_gradients(compiled(x).F, model(x).F, [x.F, model.head.kernel])


def test_compiled_code_may_use_keys_and_the_manager_at_any_stride():
    def work(x):
        manager, key = x.coordinate_manager, x.coordinate_map_key
        coarse = manager.stride(key, 2)
        return (
            [coarse == key, key != x.coordinate_key, {key: 1}[key], *x.tensor_stride],
            manager.kernel_map(key, coarse, 2, 2),
            me.utils.sparse_quantize(x.C[:, 1:], quantization_size=3),
            me.cat(x + x, x).F,
        )

    torch.compiler.reset()
    compiled = torch.compile(work, backend="eager")
    for stride in (1, 2, 4):
        x = ref.cloud(0, stride=stride)
        torch.testing.assert_close(compiled(x), work(x))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64, torch.uint8, torch.int16])
def test_matrix_indices_may_have_any_number_type(dtype):
    def results(rows, columns):
        size, values = (8, len(POINTS)), POINTS[:, 1]
        return (
            me.spmm(rows, columns, values, size, POINTS),
            spmm_average(rows, columns, size, POINTS),
            me.MinkowskiSPMMAverageFunction.apply(rows, columns, size, POINTS),
            me.MinkowskiDirectMaxPoolingFunction.apply(columns, rows, POINTS, 8),
        )

    indices = SITES[:, 1], SITES[:, 2]
    torch.testing.assert_close(results(*(each.to(dtype) for each in indices)), results(*indices))


def test_steps_on_one_field_reuse_its_maps():
    field, layer = me.TensorField(POINTS, POINTS), conv("Convolution", 3, 2)
    states = set()
    for _ in range(3):
        for voxels in (field.sparse(), field.sparse(2), field.splat()):
            layer(voxels).slice(field)
        states.add(repr(field.coordinate_manager))
    assert len(states) == 1


def test_many_clouds_are_broadcast_and_listed():
    batches = torch.randperm(100_000)  # A table of every pair of them would not fit in memory.
    x = me.SparseTensor(batches[:, None].float(), torch.stack([batches, batches], 1))
    rest = me.MinkowskiPruning()(x, batches != 5)
    assert me.MinkowskiBroadcast()(rest, me.MinkowskiGlobalSumPooling()(x)).F.equal(rest.F)
    for batch in range(7, 100_000, 500):
        assert [each.item() for each in rest.coordinates_and_features_at(batch)] == [batch] * 2
    assert not len(rest.features_at(5)) and rest.features_at(-1).item() == 99_999
    with pytest.raises(ValueError, match="got 0 for batch 5"):
        me.MinkowskiBroadcast()(x, me.MinkowskiGlobalSumPooling()(rest))
