"""Whole networks, which run on MinkowskiEngine 0.5.4 and on `strewn.minkowski`.

Its build from PyPI misplaces rows in global pooling over several batches and in slices of strided
tensors, and takes a cube's first offsets for a cross, so those cases keep to what it gets right.
"""

import numpy as np
import torch
from torch import nn

import sparse_reference as ref
from release.arrays import normal, points
from release.tensors import filled, leaf, with_gradients


def unit(me, conv):
    return nn.Sequential(conv, me.MinkowskiBatchNorm(conv.out_channels), me.MinkowskiELU())


class ResidualUNet(nn.Module):
    def __init__(self, me, dimension=3, size=3, stride=2):
        super().__init__()
        self.cat, blocks, axes = me.cat, me.modules.resnet_block, {"dimension": dimension}
        self.stem = unit(me, me.MinkowskiConvolution(3, 4, size, **axes))
        self.down = unit(me, me.MinkowskiConvolution(4, 8, stride, stride, **axes))
        self.blocks = nn.Sequential(
            blocks.BasicBlock(8, 8, **axes), blocks.Bottleneck(8, 2, **axes)
        )
        self.up = unit(me, me.MinkowskiConvolutionTranspose(8, 4, size, stride, **axes))
        self.head = me.MinkowskiConvolution(8, 5, 1, bias=True, **axes)

    def forward(self, x):
        x = self.stem(x)
        return self.head(self.cat(self.up(self.blocks(self.down(x))), x))


class Pyramid(nn.Module):
    def __init__(self, me):
        super().__init__()
        self.stem = nn.Sequential(
            me.MinkowskiConvolution(3, 8, (5, 3, 1), dimension=3), me.MinkowskiInstanceNorm(8)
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
        region = me.RegionType(1 if me.__name__.startswith("strewn") else 0)
        kernels = (me.KernelGenerator(3, s, region_type=region, dimension=6) for s in (1, 2))
        convs = (me.MinkowskiConvolution(3, 3, kernel_generator=k, dimension=6) for k in kernels)
        super().__init__(*(unit(me, conv) for conv in convs))


ARMS = [ref.cube([3] * 6, [1] * 6).index(offset) for offset in ref.cross([3] * 6, [1] * 6)]
# How each is made, its input's stride, and the shape of its cloud.
CASES = {
    "residual u-net": (ResidualUNet, 1, {"rows": 200, "side": 8}),
    "pyramid": (Pyramid, 1, {"rows": 200, "side": 8, "batches": 1}),
    "generative decoder": (Decoder, 4, {"rows": 20}),
    "4-d": (
        lambda me: ResidualUNet(me, 4, [3, 3, 3, 1], [2, 2, 2, 1]),
        1,
        {"rows": 150, "dimension": 4},
    ),
    "6-d crosses": (Crosses, 1, {"rows": 150, "dimension": 6, "side": 2}),
    "point-voxel": (PointVoxel, 1, {"rows": 150, "side": 8}),
}


def only_arms(values):
    return values[ARMS] if values.shape[:1] == (3**6,) else values


def results(me, case):
    """Coordinates and features in sorted order, the gradients, and the state after the step."""
    build, stride, layout = CASES[case]
    network, own = build(me), filled(build(ref.me)).state_dict()
    for name, tensor in network.state_dict().items():
        if tensor.shape[:1] == (3**6,):
            own[name] = torch.zeros_like(tensor).index_copy(0, torch.tensor(ARMS), own[name])
    network.load_state_dict(own)

    voxels = np.floor(points(0, **layout)[1]).astype(np.int32)
    voxels = voxels[np.sort(np.unique(voxels, axis=0, return_index=True)[1])]
    voxels[:, 1:] *= stride
    features = leaf(normal(1, len(voxels), 3))
    y = network(me.SparseTensor(features, torch.from_numpy(voxels), stride))
    order = sorted(range(len(y)), key=ref.sites(y.C).__getitem__)
    found = with_gradients(y.F[order], network, input=features)
    found["gradients"] = {name: only_arms(each) for name, each in found["gradients"].items()}
    statistics = torch.cat([each for each in network.buffers() if each.dim()] or [torch.zeros(0)])
    return found | {"coordinates": y.C[order], "statistics": statistics}
