import pytest
import torch

import sparse_reference as ref
import strewn.minkowski as me
from strewn.models import MinkUNet

LAYERS = {
    "submanifold": lambda: me.MinkowskiConvolution(4, 4, 3, bias=True, dimension=3),
    "strided": lambda: me.MinkowskiConvolution(4, 4, 2, 2, dimension=3),
    "pointwise": lambda: me.MinkowskiConvolution(4, 4, 1, dimension=3),
    "expanded": lambda: me.MinkowskiConvolution(4, 4, 3, expand_coordinates=True, dimension=3),
    "transposed": lambda: me.MinkowskiConvolutionTranspose(4, 4, 2, 2, dimension=3),
    "generative": lambda: me.MinkowskiGenerativeConvolutionTranspose(4, 4, 2, 2, dimension=3),
    "channelwise": lambda: me.MinkowskiChannelwiseConvolution(4, 3, bias=True, dimension=3),
    "linear": lambda: me.MinkowskiLinear(4, 4),
    "sinusoidal": lambda: me.MinkowskiSinusoidal(4, 4),
    "batch norm": lambda: me.MinkowskiBatchNorm(4),
    "instance norm": lambda: me.MinkowskiInstanceNorm(4),
    "prelu": me.MinkowskiPReLU,
    "sum": lambda: me.MinkowskiSumPooling(3, dimension=3),
    "average": lambda: me.MinkowskiAvgPooling(2, 2, dimension=3),
    "max": lambda: me.MinkowskiMaxPooling(3, 2, dimension=3),
    "unpooling": lambda: me.MinkowskiPoolingTranspose(2, 2, dimension=3),
    "global average": me.MinkowskiGlobalAvgPooling,
    "global max": me.MinkowskiGlobalMaxPooling,
    "excitation": lambda: me.modules.senet_block.SEBasicBlock(4, 4, reduction=2, D=3),
    "u-net": lambda: MinkUNet(4, 2, depth=14, width=0.05),
}


def pruned_to_nothing():
    x = ref.cloud(0, 4, torch.float32, stride=2)
    return x, me.MinkowskiPruning()(x, torch.zeros(len(x), dtype=torch.bool))


@pytest.mark.parametrize("name", LAYERS)
def test_a_tensor_pruned_to_nothing_passes_forward_and_backward(name):
    (x, empty), layer = pruned_to_nothing(), LAYERS[name]()
    y = layer(empty)
    assert len(y.F) == len(y.C) == 0
    for gradient in torch.autograd.grad(y.F.sum(), [x.F, *layer.parameters()]):
        assert not gradient.any()
    assert all(buffer.isfinite().all() for buffer in layer.buffers())


def test_an_empty_tensor_combines_converts_and_interpolates():
    x, empty = pruned_to_nothing()
    assert (x + empty).F.equal(x.F)
    assert me.MinkowskiUnion()(empty, x).F.equal(x.F)
    assert me.cat(empty, empty).shape == (0, 8)
    assert empty.dense()[0].shape == (0, 4, 0, 0, 0)
    assert empty.decomposed_features == []
    assert empty.features_at_coordinates(torch.zeros(2, 4)).equal(torch.zeros(2, 4))
    assert x.features_at_coordinates(torch.zeros(0, 4)).shape == (0, 4)


def test_no_points_are_valid_from_the_start():
    field = me.TensorField(torch.zeros(0, 2), torch.zeros(0, 4))
    assert field.sparse().slice(field).shape == field.splat().shape == (0, 2)
    assert me.utils.sparse_quantize(torch.zeros(0, 3), quantization_size=0.1).shape == (0, 3)
    assert len(me.SparseTensor(torch.zeros(0, 2), torch.zeros(0, 4, dtype=torch.int32))) == 0
