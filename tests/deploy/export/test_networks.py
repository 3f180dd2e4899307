import copy
import json
import operator
import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import strewn
import strewn.minkowski as me
from deploy_networks import (
    WIDTH,
    Net,
    as_field,
    as_sparse,
    assert_round_trip,
    cloud,
    conv,
    like,
    settled,
    up,
)
from strewn.minkowski import functional as MF
from strewn.minkowski.modules.resnet_block import Bottleneck
from strewn.minkowski.modules.senet_block import SEBasicBlock
from strewn.models import MinkUNet

Mode = me.SparseTensorQuantizationMode


@pytest.fixture
def path(tmp_path):
    torch.manual_seed(0)
    return tmp_path / "model.safetensors"


def shaped(region_type, **options):
    return conv(
        kernel_generator=me.KernelGenerator(3, region_type=region_type, dimension=3, **options)
    )


def pool(kind, size, stride):
    return getattr(me, f"Minkowski{kind}")(size, stride, dimension=3)


def with_pooled(layer, pooling=me.MinkowskiGlobalAvgPooling):
    return Net(lambda m, x: m.layer(x, m.pooling(x)), layer=layer, pooling=pooling())


def pruned(m, x):
    return m.prune(x, (m.score(x).F > 0).squeeze())


def across_maps(function):
    def forward(m, x):
        return function(pruned(m, x), me.SparseTensor._with_features(y := m.grow(x), y.F.exp()))

    members = {"prune": me.MinkowskiPruning(), "score": conv(outputs=1)}
    return Net(forward, grow=conv(2, expand_coordinates=True), **members)


class Standardised(me.MinkowskiConvolution):
    def forward(self, x):
        return super().forward(like(x, x.F - x.F.mean(1, keepdim=True))) + x


def reused_in_place(m, x):
    y = m.first(x)
    z = m.relu(y)  # which also changes `y`
    z += m.second(y)
    z *= x
    return me.cat(y, z)


def rebuilt_from_coordinates(m, x):
    y = m.down(x)
    return m.conv(me.SparseTensor(y.F.tanh(), y.C, tensor_stride=y.tensor_stride))


def through_functions(m, x):
    layer, key, manager = m.conv, me.CoordinateMapKey(4), x.coordinate_manager
    maps = x.coordinate_map_key, key, manager
    features = layer.conv.apply(x.F, layer.kernel, layer.kernel_generator, None, *maps)
    return me.SparseTensor(features, coordinate_map_key=key, coordinate_manager=manager)


def rebuilt_batches(m, x):
    pooled = m.pooling(x)
    return me.MinkowskiBroadcast()(x, me.SparseTensor(pooled.F, pooled.C, pooled.tensor_stride))


CUBE, CROSS = me.RegionType.HYPER_CUBE, me.RegionType.HYPER_CROSS
SPARSE = {
    "bias": lambda: conv(bias=True),
    "even kernel": lambda: conv(2),
    "per axis": lambda: nn.Sequential(conv((3, 1, 2), (2, 1, 3)), conv(dilation=(1, 2, 1))),
    "one offset, strided": lambda: conv(1, 2),
    "groups": lambda: nn.Sequential(conv(groups=2), conv(1, groups=4, bias=True)),
    "cross": lambda: shaped(CROSS),
    "hybrid": lambda: shaped(CUBE, axis_types=[CUBE, CUBE, CROSS]),
    "one offset, aside": lambda: shaped(
        me.RegionType.CUSTOM, region_offsets=torch.tensor([[1, 0, -1]])
    ),
    "transposed": lambda: nn.Sequential(conv(2, 2), up()),
    "transposed, other size": lambda: nn.Sequential(conv(2, 2), up(3, bias=True), up(3, 1)),
    "transposed, no map": lambda: nn.Sequential(conv(3, 4), up(), conv()),
    "generative": lambda: nn.Sequential(
        conv(2, 2), conv(3, 2, me.MinkowskiGenerativeConvolutionTranspose)
    ),
    "expanding": lambda: conv(2, 2, expand_coordinates=True),
    "given sites": lambda: Net(
        lambda m, x: m.a(x, m.b(x)), a=conv(3, 2), b=conv(3, 2, expand_coordinates=True)
    ),
    "given coordinates": lambda: Net(lambda m, x: m.a(m.b(x), x.C), a=up(), b=conv(2, 2)),
    "given key": lambda: Net(
        lambda m, x: m.a(x, x.coordinate_manager.stride(x.coordinate_map_key, 2)), a=conv(3, 2)
    ),
    "channelwise": lambda: me.MinkowskiChannelwiseConvolution(WIDTH, 3, 2, bias=True, dimension=3),
    "cell pooling": lambda: nn.Sequential(pool("MaxPooling", 2, 2), pool("AvgPooling", 3, 3)),
    "window pooling": lambda: nn.Sequential(pool("AvgPooling", 3, 1), pool("SumPooling", 3, 2)),
    "empty windows": lambda: nn.Sequential(pool("MaxPooling", 1, 2), me.MinkowskiTanh()),
    "cell unpooling": lambda: nn.Sequential(conv(2, 2), pool("PoolingTranspose", 2, 2)),
    "window unpooling": lambda: nn.Sequential(conv(2, 2), pool("PoolingTranspose", 3, 2)),
    "global sum": me.MinkowskiGlobalSumPooling,
    "classifier": lambda: nn.Sequential(
        conv(3, 2),
        me.MinkowskiGlobalMaxPooling(),
        conv(1),
        me.MinkowskiToFeature(),
        nn.Flatten(),
        nn.Linear(WIDTH, 6),
        nn.BatchNorm1d(6),
        nn.Dropout(),
        nn.LogSoftmax(1),
    ),
    "broadcast": lambda: with_pooled(me.MinkowskiBroadcast()),
    "broadcast sum": lambda: with_pooled(
        me.MinkowskiBroadcastAddition(), me.MinkowskiGlobalMaxPooling
    ),
    "broadcast cat": lambda: with_pooled(me.MinkowskiBroadcastConcatenation()),
    "instance norm": lambda: nn.Sequential(conv(), me.MinkowskiInstanceNorm(WIDTH)),
    "norm first": lambda: nn.Sequential(
        me.MinkowskiSyncBatchNorm(WIDTH), me.MinkowskiReLU(), conv()
    ),
    "norm after relu": lambda: nn.Sequential(
        conv(), me.MinkowskiReLU(), me.MinkowskiBatchNorm(WIDTH)
    ),
    "norm after residual": lambda: nn.Sequential(
        conv(kind=Standardised), me.MinkowskiBatchNorm(WIDTH)
    ),
    "doubled": lambda: Net(lambda m, x: (y := m.conv(x)) + y, conv=conv()),
    "shared layer": lambda: Net(
        lambda m, x: m.conv(m.norm(m.conv(x))), conv=conv(), norm=me.MinkowskiBatchNorm(WIDTH)
    ),
    "weight norm": lambda: nn.utils.parametrizations.weight_norm(conv(), "kernel"),
    "sinusoidal": lambda: me.MinkowskiSinusoidal(WIDTH, 5),
    "bottleneck": lambda: Bottleneck(WIDTH, 1, dimension=3),
    "squeeze-excite": lambda: SEBasicBlock(WIDTH, WIDTH, reduction=2, D=3),
    "stacks": lambda: me.MinkowskiStackVar(conv(), conv(1), me.MinkowskiLinear(WIDTH, WIDTH)),
    "functional": lambda: Net(
        lambda m, x: MF.normalize(MF.dropout(MF.elu(x), training=m.training))
    ),
    "in place": lambda: Net(
        reused_in_place, first=conv(), second=conv(), relu=me.MinkowskiReLU(True)
    ),
    "rebuilt": lambda: Net(rebuilt_from_coordinates, down=conv(2, 2), conv=conv()),
    "occupancy": lambda: Net(lambda m, x: m.conv(like(x, torch.ones(len(x), WIDTH))), conv=conv()),
    "pruning": lambda: Net(
        lambda m, x: m.conv(pruned(m, x)),
        prune=me.MinkowskiPruning(),
        score=conv(outputs=1),
        conv=conv(3, 2),
    ),
    "union": lambda: across_maps(me.MinkowskiUnion()),
    "difference of maps": lambda: across_maps(operator.sub),
    "quotient of maps": lambda: across_maps(operator.truediv),
    "slice of voxels": lambda: Net(lambda m, x: m.conv(x).cat_slice(x), conv=conv()),
    "functions": lambda: Net(through_functions, conv=conv(3, 2)),
    "rebuilt batches": lambda: Net(rebuilt_batches, pooling=me.MinkowskiGlobalMaxPooling()),
    "identity": nn.Identity,
    "U-Net": lambda: MinkUNet(WIDTH, 5, 14, 0.1),
}


@pytest.mark.parametrize("name", SPARSE)
def test_sparse_layers_match_pytorch(name, path):
    assert_round_trip(SPARSE[name](), path)


FIELDS = {
    "slice": lambda m, x: m.conv(x.sparse()).slice(x),
    "strided slice": lambda m, x: m.down(m.linear(x).sparse()).cat_slice(x),
    "coarse voxels": lambda m, x: m.conv(x.sparse(2, quantization_mode=Mode.MAX_POOL)),
    "first points": lambda m, x: x.sparse(quantization_mode=Mode.RANDOM_SUBSAMPLE),
    "given voxels": lambda m, x: x.sparse(coordinate_map_key=m.down(x.sparse()).coordinate_map_key),
    "splat": lambda m, x: m.conv(x.splat()).interpolate(x),
    "interpolation": lambda m, x: m.sample(m.down(x.sparse()), x.C),
    "pooled points": lambda m, x: m.pooling(m.norm(m.linear(x))),
}


@pytest.mark.parametrize("name", FIELDS)
def test_fields_match_pytorch(name, path):
    layers = {"conv": conv(), "down": conv(3, 2), "linear": me.MinkowskiLinear(WIDTH, WIDTH)}
    layers |= {"sample": me.MinkowskiInterpolation(), "pooling": me.MinkowskiGlobalMaxPooling()}
    assert_round_trip(
        Net(FIELDS[name], norm=me.MinkowskiInstanceNorm(WIDTH), **layers), path, as_field
    )


ACTIVATIONS = "CELU ELU GELU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid PReLU \
RReLU ReLU6 SELU SiLU Sigmoid Softplus Softshrink Softsign Tanh Tanhshrink AlphaDropout Mish GLU"


def scaled_part(f):
    f = f.clone()
    f[:, 1:3] *= 2
    f[:, 0] = 1
    return f


ROW = torch.arange(1.0, WIDTH + 1)
FUNCTIONS = [
    lambda m, f: 1 - f / 2 + 3 * f - 2 / (f.abs() + 1),
    lambda m, f: (m.row - f) * m.row[None].exp() / m.row + torch.tensor([1.0, 2, 3, 4]),
    lambda m, f: torch.add(f, f.sin(), alpha=2) ** 2 + f.abs().pow(1.5).log1p() - f.cos().square(),
    lambda m, f: (f * f + 1).sqrt() + (f * f + 1).rsqrt() + torch.neg(f).exp(),
    lambda m, f: f.clamp(min=-0.5) + f.clip(max=m.row / 4) + torch.max(f, f[:, [3, 2, 1, 0]]),
    lambda m, f: torch.where(f > 0.2, f, 0.1 * f) + f * ((f < 1) & ~(f <= -1)).float(),
    lambda m, f: torch.where(f > 0, f.log(), 0) + f.where(f[:, :1] > 0, m.row),
    lambda m, f: F.threshold(f, 0.1, 2.0) + F.softplus(f, 2, 1) + F.gelu(f, approximate="tanh"),
    lambda m, f: F.prelu(f, m.row) + f.clone().relu_() + F.leaky_relu(f + 0, 0.2, inplace=True),
    lambda m, f: f.softmax(-1) + F.softmin(f, 1) + torch.log_softmax(f, dim=1),
    lambda m, f: F.layer_norm(f, [WIDTH], m.row, m.row) + F.rms_norm(f, [WIDTH], m.row, 1e-6),
    lambda m, f: f / f.norm(dim=1, keepdim=True) + torch.linalg.norm(f, ord=1, dim=-1)[:, None],
    lambda m, f: f.sum(1).unsqueeze(1) * f.max(1, keepdim=True)[0] + f.amin(1, True) * m.row,
    lambda m, f: torch.cat(
        [*f.split([1, 3], 1)[::-1], f.chunk(2, -1)[1], f.new_ones(len(f), 1)], 1
    ),
    lambda m, f: (
        f @ torch.outer(m.row, m.row).tril() / 9 + f[..., :1].expand_as(f) + torch.zeros_like(f)
    ),
    lambda m, f: f.detach().double().contiguous().view(len(f), -1).to(f.dtype).type_as(f).data,
    lambda m, f: scaled_part(f),
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_torch_functions_on_features_match_pytorch(function, path):
    model = Net(lambda m, x: like(x, function(m, x.F)))
    model.register_buffer("row", ROW)
    assert_round_trip(model, path)


def test_activations_match_pytorch(path):
    layers = nn.ModuleList(getattr(nn, name)() for name in ACTIVATIONS.split())
    model = Net(lambda m, x: torch.cat([each(3 * x.F) for each in m.layers], 1), layers=layers)
    assert_round_trip(model, path)


@pytest.mark.parametrize("dimension", [1, 2, 4])
def test_other_dimensions(dimension, path):
    model = MinkUNet(WIDTH, 2, 14, 0.05, dimension)
    assert_round_trip(model, path, dimension=dimension, side=round(3000 ** (1 / dimension)))


@pytest.mark.parametrize("mode", [Mode.UNWEIGHTED_AVERAGE, Mode.UNWEIGHTED_SUM])
def test_rows_of_one_voxel_merge_as_in_the_example(mode, path):
    assert_round_trip(conv(), path, lambda *given: as_sparse(*given, quantization_mode=mode))


def test_voxels_of_a_field_are_averaged(path):
    assert_round_trip(conv(), path, lambda *given: as_field(*given).sparse())


def test_a_large_example_is_followed_through_recycled_memory(path):
    model, given = settled(Bottleneck(64, 16, dimension=3)), cloud(0, 6000, side=40, width=64)
    strewn.export(model, as_sparse(*given), path)
    expected = model(as_sparse(*given)).F.detach()
    np.testing.assert_allclose(strewn.load(path)(*given), expected, atol=1e-5)


def test_a_coarse_input_is_refined(path):
    model = nn.Sequential(up(), conv())
    assert_round_trip(model, path, lambda f, c: as_field(f, c).sparse(4))


def test_outputs_keep_their_arrangement(path):
    sample, layer = cloud(0), conv(3, 2)

    def saved(forward):
        strewn.export(Net(forward, conv=layer), as_sparse(*sample), path)
        return strewn.load(path)(*sample)

    expected = layer(as_sparse(*sample)).F.detach()
    first, again, given = saved(lambda m, x: ((y := m.conv(x)), y.F, x))
    np.testing.assert_allclose(first, expected, atol=1e-6)
    np.testing.assert_array_equal(first, again)
    np.testing.assert_array_equal(given, as_sparse(*sample).F)
    named = saved(lambda m, x: {"scores": m.conv(x), "loss": None, "levels": [x, x]})
    assert list(named) == ["scores", "levels.0", "levels.1"]
    with pytest.raises(strewn.ExportError, match=r"two outputs that are named 'a\.0'"):
        saved(lambda m, x: {"a": [x], "a.0": m.conv(x)})


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_other_float_types_are_saved_in_float32(dtype, path):
    model, (features, coordinates) = settled(conv(bias=True)).to(dtype), cloud(0)
    example = as_sparse(features, coordinates)
    strewn.export(model, like(example, example.F.to(dtype)), path)
    expected = model.float()(example).F.detach()
    np.testing.assert_allclose(strewn.load(path)(features, coordinates), expected, atol=1e-5)


def test_an_example_of_one_voxel_is_enough(path):
    model, unseen = settled(SEBasicBlock(WIDTH, WIDTH, reduction=2, D=3)), cloud(1)
    strewn.export(model, as_sparse(*cloud(0, rows=1)), path)
    expected = model(as_sparse(*unseen)).F.detach()
    np.testing.assert_allclose(strewn.load(path)(*unseen), expected, atol=1e-5)


def test_export_leaves_no_trace_and_repeats_its_bytes(path):
    model = nn.Sequential(me.MinkowskiReLU(True), conv(2, 2), me.MinkowskiBatchNorm(WIDTH), up())
    model[1].eval()
    example, forward = as_sparse(*cloud(0)), me.MinkowskiConvolution.forward
    model[1](example)  # Its manager then has maps that the recording must not rely on.
    state, features = copy.deepcopy(model.state_dict()), example.F.clone()
    strewn.export(model, example, path)
    first = path.read_bytes()
    with torch.inference_mode(), torch.autocast("cpu"):
        strewn.export(model, example, path)
    assert path.read_bytes() == first
    assert [layer.training for layer in model] == [True, False, True, True]
    assert example.F.equal(features) and me.MinkowskiConvolution.forward is forward
    assert all(tensor.equal(state[name]) for name, tensor in model.state_dict().items())


def test_other_threads_are_not_recorded(path):
    results = []

    def forward(m, x):
        thread = threading.Thread(target=lambda: results.append(m.conv(as_sparse(*cloud(2))).dense))
        thread.start()
        thread.join()
        return m.conv(x)

    assert_round_trip(Net(forward, conv=conv()), path)
    assert len(results) == 4


def test_what_no_output_needs_is_left_out(path):
    def forward(m, x):
        m.statistic = m.unused(x).F.cumsum(0).std()
        return m.conv(x)

    assert_round_trip(Net(forward, conv=conv(), unused=conv()), path)
    contents = path.read_bytes()
    header = json.loads(contents[8 : 8 + int.from_bytes(contents[:8], "little")])
    assert sorted(header) == ["__metadata__", "conv.offsets", "conv.weight"]
