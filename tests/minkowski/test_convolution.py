import random

import pytest
import torch
import torch.nn.functional as dense

import sparse_reference as ref
import strewn.minkowski as me


def on_grid(x, side):
    grid = x.F.new_zeros(2, side, side, side, x.shape[1])
    return grid.index_put(tuple(x.C.long().T), x.F).movedim(-1, 1)


def at_sites(grid, coordinates):
    return grid.movedim(1, -1)[tuple(coordinates.long().T)]


def dense_weight(layer, size):
    """(x, y, z, in, out): the sparse kernel has its first axis fastest."""
    return layer.kernel.reshape(size, size, size, *layer.kernel.shape[-2:]).transpose(0, 2)


@pytest.mark.parametrize(
    ("size", "stride", "dilation", "groups"),
    [(3, 1, 1, 1), (3, 2, 1, 1), (2, 2, 1, 1), (5, 1, 1, 2), (3, 1, 2, 1), (1, 1, 1, 2)],
)
def test_matches_dense_conv3d(size, stride, dilation, groups):
    x = ref.cloud(0, 4, count=300, side=8, low=0)
    layer = me.MinkowskiConvolution(4, 6, size, stride, dilation, True, dimension=3, groups=groups)
    y = layer.double()(x)
    weight, padding = dense_weight(layer, size).permute(4, 3, 0, 1, 2), size // 2 * (size % 2)
    grid = dense.conv3d(
        on_grid(x, 8), weight, layer.bias[0], stride, padding * dilation, dilation, groups
    )
    expected = at_sites(grid, y.C // torch.tensor([1, stride, stride, stride]))
    ref.assert_same_values_and_gradients(y.F, expected, [x.F, layer.kernel, layer.bias])


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("is_generative", [False, True])
def test_transposed_matches_dense_conv_transpose3d(size, is_generative):
    fine = ref.cloud(1, 4, count=80, side=6, low=2)
    coarse = me.MinkowskiSumPooling(2, 2, dimension=3)(fine)
    kinds = me.MinkowskiConvolutionTranspose, me.MinkowskiGenerativeConvolutionTranspose
    layer = kinds[is_generative](4, 5, size, 2, bias=True, dimension=3).double()
    y = layer(coarse)
    assert (y.coordinate_map_key == fine.coordinate_map_key) != is_generative
    cells = me.SparseTensor(coarse.F, coarse.C // torch.tensor([1, 2, 2, 2]))
    weight = dense_weight(layer, size).permute(3, 4, 0, 1, 2)
    grid = dense.conv_transpose3d(on_grid(cells, 5), weight, layer.bias[0], 2, size - 2)
    inputs = [fine.F, layer.kernel, layer.bias]
    ref.assert_same_values_and_gradients(y.F, at_sites(grid, y.C), inputs)


@pytest.mark.parametrize("seed", range(24))
def test_random_layers_match_the_naive_loop(seed):
    draw = random.Random(seed)
    dimension, grid = seed % 4 + 1, draw.choice([1, 1, 2, 3])
    size, stride, dilation = (
        [draw.choice(options) for _ in range(dimension)]
        for options in ([1, 2, 3, 3], [1, 1, 2, 3], [1, 1, 2])
    )
    inputs, outputs = (draw.choice([1, 3, 8, 20, 33, 100]) for _ in range(2))
    dtype = draw.choice([torch.float32, torch.float64])
    x = ref.cloud(seed, inputs, dtype, count=90, dimension=dimension, side=6, stride=grid)
    layer = me.MinkowskiConvolution(inputs, outputs, size, stride, dilation, dimension=dimension)
    y = layer.to(dtype)(x)

    coarse = [grid * each for each in stride]
    assert y.tensor_stride == coarse
    assert ref.sites(y.C) == list(dict.fromkeys(ref.cell(s, coarse) for s in ref.sites(x.C)))
    offsets = ref.cube(size, [grid * each for each in dilation])
    expected = ref.convolve(x, y.C, layer.kernel.reshape(-1, inputs, outputs), offsets)
    ref.assert_same_values_and_gradients(y.F, expected, [x.F, layer.kernel], rtol=1e-4, atol=1e-4)


CUBE, CROSS, CUSTOM = me.RegionType
HYBRID = [*ref.cube([3, 3, 1], [1, 1, 1]), (0, 0, 1), (0, 0, -1)]
EXPLICIT = [(1, 0, -1), (0, 0, 0), (-2, 1, 0)]


@pytest.mark.parametrize(
    ("settings", "offsets"),
    [
        ({"kernel_size": [5, 3, 1], "region_type": CROSS}, ref.cross([5, 3, 1], [1, 1, 1])),
        ({"region_type": CUSTOM, "region_offsets": torch.tensor(EXPLICIT)}, EXPLICIT),
        ({"kernel_size": 3, "axis_types": [CUBE, CUBE, CROSS]}, HYBRID),
    ],
)
def test_row_k_of_a_region_is_its_offset_k_times_the_tensor_stride(settings, offsets):
    x, generator = ref.cloud(2, count=150, stride=2), me.KernelGenerator(**settings, dimension=3)
    layer = me.MinkowskiConvolution(3, 4, kernel_generator=generator, dimension=3).double()
    scaled = [tuple(2 * step for step in offset) for offset in offsets]
    expected = ref.convolve(x, x.C, layer.kernel, scaled)
    ref.assert_same_values_and_gradients(layer(x).F, expected, [x.F, layer.kernel])


@pytest.mark.parametrize(("dimension", "region"), [(6, CUBE), (6, CROSS), (8, CROSS)])
def test_many_dimensions(dimension, region):
    x = ref.cloud(3, count=40, dimension=dimension, side=2)
    generator = me.KernelGenerator(3, region_type=region, dimension=dimension)
    layer = me.MinkowskiConvolution(3, 2, kernel_generator=generator, dimension=dimension).double()
    offsets = (ref.cube if region == CUBE else ref.cross)([3] * dimension, [1] * dimension)
    expected = ref.convolve(x, x.C, layer.kernel, offsets)
    ref.assert_same_values_and_gradients(layer(x).F, expected, [x.F, layer.kernel])


def test_neighbours_do_not_wrap_around_the_int32_range():
    ends = [-(2**31), 1 - 2**31, 0, 2**31 - 2, 2**31 - 1]
    coordinates = torch.tensor([[0, a, b, a] for a in ends for b in ends], dtype=torch.int32)
    x = me.SparseTensor(torch.randn(25, 2, dtype=torch.float64), coordinates)
    layer = me.MinkowskiConvolution(2, 2, 3, dimension=3).double()
    expected = ref.convolve(x, x.C, layer.kernel, ref.cube([3] * 3, [1] * 3))
    torch.testing.assert_close(layer(x).F, expected)


def test_generated_sites_come_in_order_of_row_and_then_offset():
    x, offsets = ref.cloud(4, count=12, stride=2), ref.cube([3] * 3, [1] * 3)
    y = me.MinkowskiGenerativeConvolutionTranspose(3, 2, 3, 2, dimension=3).double()(x)
    reached = [ref.moved(site, offset) for site in ref.sites(x.C) for offset in offsets]
    assert ref.sites(y.C) == list(dict.fromkeys(reached))


@pytest.mark.parametrize("stride", [1, 2])
def test_channelwise_is_a_diagonal_kernel(stride):
    x = ref.cloud(5, 5, count=150)
    layer = me.MinkowskiChannelwiseConvolution(5, 3, stride, bias=True, dimension=3).double()
    y = layer(x)
    expected = ref.convolve(x, y.C, layer.kernel.diag_embed(), ref.cube([3] * 3, [1] * 3))
    inputs = [x.F, layer.kernel, layer.bias]
    ref.assert_same_values_and_gradients(y.F, expected + layer.bias, inputs)


@pytest.mark.parametrize(
    "make",
    [
        lambda: me.MinkowskiConvolution(4, 3, 3, bias=True, dimension=2),
        lambda: me.MinkowskiConvolution(4, 6, 3, 2, dimension=2, groups=2),
        lambda: me.MinkowskiConvolution(4, 3, 1, bias=True, dimension=2),
        lambda: me.MinkowskiConvolution(4, 3, 2, expand_coordinates=True, dimension=2),
        lambda: me.MinkowskiConvolutionTranspose(4, 3, 2, 2, bias=True, dimension=2),
        lambda: me.MinkowskiGenerativeConvolutionTranspose(4, 3, 3, 2, dimension=2),
        lambda: me.MinkowskiChannelwiseConvolution(4, 3, bias=True, dimension=2),
        lambda: me.MinkowskiLinear(4, 3),
        lambda: me.MinkowskiSinusoidal(4, 3),
    ],
)
def test_gradcheck(make):
    ref.gradcheck_layer(make(), ref.cloud(6, 4, count=20, dimension=2, side=4, stride=2))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types_accumulate_in_float32(dtype):
    x = me.SparseTensor(torch.ones(1, 4096, dtype=dtype), torch.zeros(1, 2, dtype=torch.int32))
    layer = me.MinkowskiConvolution(4096, 2, 3, dimension=1).to(dtype)
    torch.nn.init.ones_(layer.kernel)
    y = layer(x)
    assert y.dtype == dtype
    assert y.F.tolist() == [[4096, 4096]]


def test_autocast_gives_half_features_and_full_precision_gradients():
    x, layer = ref.cloud(7, 8, torch.float32), me.MinkowskiConvolution(8, 8, 3, dimension=3)
    with torch.autocast(x.device.type, torch.bfloat16):
        y = me.MinkowskiBatchNorm(8)(layer(x))
    assert y.dtype == torch.bfloat16
    expected = me.MinkowskiBatchNorm(8)(layer(x)).F
    torch.testing.assert_close(y.F.float(), expected, rtol=0.05, atol=0.05)
    y.F.square().sum().backward()
    assert layer.kernel.grad.dtype == x.F.grad.dtype == torch.float32


def test_parameters_have_minkowski_engines_names_and_shapes():
    def shapes(layer):
        return {name: tuple(value.shape) for name, value in layer.state_dict().items()}

    conv = me.MinkowskiConvolution
    assert shapes(conv(2, 5, 3, bias=True, dimension=3)) == {"kernel": (27, 2, 5), "bias": (1, 5)}
    assert shapes(conv(2, 5, 1, dimension=3)) == {"kernel": (2, 5)}
    assert shapes(conv(2, 5, 1, 2, dimension=3)) == {"kernel": (1, 2, 5)}
    assert shapes(me.MinkowskiChannelwiseConvolution(4, 3, dimension=2)) == {"kernel": (9, 4)}
    assert shapes(me.MinkowskiLinear(2, 5)) == {"linear.weight": (5, 2), "linear.bias": (5,)}
    assert shapes(me.MinkowskiInstanceNorm(4)) == {"weight": (1, 4), "bias": (1, 4)}
    assert shapes(me.MinkowskiPReLU()) == {"module.weight": (1,)}
    assert "bn.running_var" in shapes(me.MinkowskiBatchNorm(4))
    assert not issubclass(me.MinkowskiConvolutionTranspose, conv)


@pytest.mark.parametrize("width", [1, 40])
def test_outputs_that_no_input_reaches_hold_the_bias(width):
    x = ref.cloud(8, width)
    layer = me.MinkowskiConvolution(width, width, 3, bias=True, dimension=3).double()
    y = layer(x, ref.voxels(9, count=2000, side=20, low=100))
    assert y.F.equal(layer.bias.expand(len(y), -1))
    assert not any(each.any() for each in torch.autograd.grad(y.F.sum(), [x.F, layer.kernel]))
