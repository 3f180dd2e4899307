"""Whole networks against an installed MinkowskiEngine, from its `state_dict`.

Its build from PyPI misplaces rows in global pooling over several batches and in slices of strided
tensors, and takes a cube's first offsets for a cross, so those cases keep to what it gets right.
"""

import collections
import collections.abc
import importlib.metadata

import pytest
import torch
from torch import nn

import sparse_reference as ref
import strewn.minkowski

pytestmark = [pytest.mark.rust_only, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module")
def original():
    if not any(importlib.metadata.distributions(name="MinkowskiEngine")):
        pytest.skip("MinkowskiEngine is not installed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(collections, "Sequence", collections.abc.Sequence, raising=False)
        importlib.import_module("MinkowskiEngine.modules.resnet_block")
    return importlib.import_module("MinkowskiEngine")


def unit(me, conv):
    return nn.Sequential(conv, me.MinkowskiBatchNorm(conv.out_channels), me.MinkowskiELU())


class ResidualUNet(nn.Module):
    def __init__(self, me, dimension=3, size=3, stride=2):
        super().__init__()
        self.cat, blocks, axes = me.cat, me.modules.resnet_block, {"dimension": dimension}
        self.stem = unit(me, me.MinkowskiConvolution(3, 8, size, **axes))
        self.down = unit(me, me.MinkowskiConvolution(8, 16, stride, stride, **axes))
        self.blocks = nn.Sequential(
            blocks.BasicBlock(16, 16, **axes), blocks.Bottleneck(16, 4, **axes)
        )
        self.up = unit(me, me.MinkowskiConvolutionTranspose(16, 8, size, stride, **axes))
        self.head = me.MinkowskiConvolution(16, 5, 1, bias=True, **axes)

    def forward(self, x):
        x = self.stem(x)
        return self.head(self.cat(self.up(self.blocks(self.down(x))), x))


class Pyramid(nn.Module):
    def __init__(self, me):
        super().__init__()
        self.stem = nn.Sequential(
            me.MinkowskiConvolution(3, 8, 5, dimension=3), me.MinkowskiInstanceNorm(8)
        )
        self.coarse = nn.Sequential(
            me.MinkowskiMaxPooling(2, 2, dimension=3),
            me.MinkowskiChannelwiseConvolution(8, 3, dimension=3),
            me.MinkowskiAvgPooling(3, 2, dimension=3),
            me.MinkowskiConvolutionTranspose(8, 8, 2, 2, dimension=3),
            me.MinkowskiPoolingTranspose(2, 2, dimension=3),
        )
        self.gate = nn.Sequential(
            me.MinkowskiGlobalAvgPooling(), me.MinkowskiLinear(8, 8), me.MinkowskiSigmoid()
        )
        self.scale, self.pool = (
            me.MinkowskiBroadcastMultiplication(),
            me.MinkowskiGlobalSumPooling(),
        )

    def forward(self, x):
        x = self.stem(x)
        x = x + self.coarse(x)
        return self.pool(self.scale(x, self.gate(x)))


class Decoder(nn.Module):
    def __init__(self, me):
        super().__init__()
        grow = me.MinkowskiGenerativeConvolutionTranspose
        self.stages = nn.ModuleList(unit(me, grow(3, 3, size, 2, dimension=3)) for size in (2, 3))
        self.refine, self.prune = (
            me.MinkowskiConvolution(3, 3, 3, dimension=3),
            me.MinkowskiPruning(),
        )

    def forward(self, x):
        for stage in self.stages:
            x = self.refine(stage(x))
            x = self.prune(x, x.F[:, 0] > 0)
        return x


class PointVoxel(nn.Module):
    def __init__(self, me):
        super().__init__()
        self.me = me
        self.points = nn.Sequential(me.MinkowskiLinear(3, 8), me.MinkowskiBatchNorm(8))
        self.voxels = unit(me, me.MinkowskiConvolution(8, 8, 3, dimension=3))
        self.down = me.MinkowskiConvolution(8, 8, 2, 2, dimension=3)

    def forward(self, x):
        places = x.C + torch.tensor([0, 0.3, 0.6, 0.8])
        field = self.points(self.me.TensorField(x.F, places * torch.tensor([1, 0.5, 0.5, 0.5])))
        voxels = self.voxels(field.sparse())
        sampled = self.down(voxels).features_at_coordinates(field.C)
        return on_rows_of(self.me, x, torch.cat([voxels.cat_slice(field).F, sampled], 1))


def on_rows_of(me, x, features):
    key, manager = x.coordinate_map_key, x.coordinate_manager
    return me.SparseTensor(features, coordinate_map_key=key, coordinate_manager=manager)


class Crosses(nn.Sequential):
    """In the original, each cross is a cube whose other offsets have zero weights."""

    def __init__(self, me):
        region = me.RegionType(1 if me is strewn.minkowski else 0)
        kernels = (me.KernelGenerator(3, s, region_type=region, dimension=6) for s in (1, 2))
        convs = (me.MinkowskiConvolution(3, 3, kernel_generator=k, dimension=6) for k in kernels)
        super().__init__(*(unit(me, conv) for conv in convs))


ARMS = [ref.cube([3] * 6, [1] * 6).index(offset) for offset in ref.cross([3] * 6, [1] * 6)]
NETWORKS = {
    "residual u-net": (ResidualUNet, {"side": 12}),
    "pyramid": (Pyramid, {"side": 12, "batches": (0,)}),
    "generative decoder": (Decoder, {"stride": 4}),
    "4-d": (lambda me: ResidualUNet(me, 4, [3, 3, 3, 1], [2, 2, 2, 1]), {"dimension": 4}),
    "6-d crosses": (Crosses, {"dimension": 6, "side": 3}),
    "point-voxel": (PointVoxel, {"side": 12}),
}


def only_arms(values):
    return values[ARMS] if values.shape[:1] == (3**6,) else values


def results(me, network, x):
    """Sorted coordinates and features, and the gradients."""
    y = network(me.SparseTensor(x.F, x.C, x.tensor_stride))
    order = sorted(range(len(y)), key=ref.sites(y.C).__getitem__)
    parameters = dict(network.named_parameters()) | {"input": x.F}
    gradients = torch.autograd.grad(y.F.sin().sum(), list(parameters.values()))
    return y.C[order], y.F[order], dict(zip(parameters, map(only_arms, gradients), strict=True))


@pytest.mark.parametrize("name", NETWORKS)
def test_the_originals_weights_give_its_outputs_and_gradients(original, name):
    torch.manual_seed(0)
    (build, layout), ours = NETWORKS[name], strewn.minkowski
    x, theirs, network = (
        ref.cloud(0, 3, torch.float32, count=400, **layout),
        build(original),
        build(ours),
    )
    for kernel in theirs.state_dict().values():
        if kernel.shape[:1] == (3**6,):
            kernel[sorted({*range(3**6)} - {*ARMS})] = 0
    network.load_state_dict({key: only_arms(value) for key, value in theirs.state_dict().items()})
    expected = results(original, theirs, x)
    torch.testing.assert_close(results(ours, network, x), expected, rtol=1e-3, atol=1e-3)
