"""Exported networks match PyTorch on other clouds, in a process with neither torch nor strewn."""

import collections
import copy
import subprocess
import sys
import warnings

import numpy as np
import onnx
import pytest
import torch

import onnx_networks as networks
import onnx_runner
import strewn.minkowski as me
import strewn.onnx
from strewn.models import MinkUNet
from strewn.onnx._structure import flatten


def sparse_tensor(count, seed=0):
    return (me.SparseTensor(*networks.voxels(count, seed)),)


def only_points(count, seed=0):
    return networks.cloud(count, seed)[:1]


def with_offsets(count, seed=0):
    """The example is one cloud, and the others are three."""
    return networks.with_offsets(count, seed, 1 + 2 * seed)


# Each with its input, the example's size, and the limit of which the export warns.
CASES = {
    "detector": (networks.detector, networks.street, 4000, None),
    "transformer": (networks.transformer, networks.street, 1000, None),
    "MinkUNet": (lambda: MinkUNet(3, 4, 14, 0.25), sparse_tensor, 200, None),
    "torchsparse": (networks.PointVoxel, networks.voxels, 200, None),
    "Minkowski layers": (networks.MinkowskiLayers, networks.voxels, 200, None),
    "offsets": (networks.OffsetUNet, with_offsets, 200, None),
    "dictionary": (networks.FlatteningBackbone, networks.as_batch, 200, None),
    "point operators": (networks.PointOperators, networks.cloud, 200, None),
    "pillars": (networks.Pillars, only_points, 200, "for cloud in range.* finds 1"),
    "centres": (networks.Centres, networks.with_ends, 200, "> 50_000:`. finds False"),
    "drop-ins": (networks.DropIns, networks.cloud, 200, r"args\[2\] has 3 rows"),
}
FUSED = {
    "detector": {"BatchNormalization": 0, "Convolution": 7, "Suppress": 1},
    "transformer": {"Check": 1, "WindowAttention": 3},
    "MinkUNet": {"BatchNormalization": 0, "Relu": 0, "Add": 0, "Mul": 0, "Transpose": 0},
    "offsets": {"BatchNormalization": 0, "Relu": 0, "Transpose": 0},
}


def arrays(data):
    return [each.numpy() for each in flatten(data, "").values()]


def run_apart(model, inputs):
    paths = [model.with_name(f"{at}.npz") for at in range(len(inputs))]
    for path, each in zip(paths, inputs, strict=True):
        np.savez(path, *arrays(each))
    program = [sys.executable, "-I", onnx_runner.__file__, strewn.onnx.library_path(), model]
    subprocess.run([*program, *paths], check=True)
    return [list(np.load(path).values()) for path in paths]


@pytest.mark.parametrize("name", CASES)
def test_the_file_matches_on_clouds_ten_times_larger_and_smaller(name, tmp_path):
    make, make_input, size, limit = CASES[name]
    torch.manual_seed(0)
    network, path = networks.trained(make()).train(), tmp_path / "network.onnx"
    before = copy.deepcopy(network.state_dict())
    with pytest.warns(UserWarning, match=limit) if limit else warnings.catch_warnings():
        if not limit:
            warnings.simplefilter("error", UserWarning)
        strewn.onnx.export(network, make_input(size), path)
    assert all(each.training for each in network.modules())
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)

    model = onnx.load(path)
    onnx.checker.check_model(model)
    assert ("strewn", 1) in [(each.domain, each.version) for each in model.opset_import]
    counts = collections.Counter(node.op_type for node in model.graph.node)
    assert {kind: counts[kind] for kind in FUSED.get(name, {})} == FUSED.get(name, {})

    # These two count their clouds or samples in ways that fail on no points in PyTorch too.
    sizes = [10 * size, size // 10] + [0] * (name not in ("drop-ins", "pillars"))
    results = run_apart(path, [make_input(count, 1) for count in sizes])
    for count, found in zip(sizes[:2], results, strict=False):
        with torch.no_grad():
            expected = arrays(network.eval()(*make_input(count, 1)))
        assert len(found) == len(expected)
        for given, wanted in zip(found, expected, strict=True):
            assert given.dtype == wanted.dtype
            assert wanted.size
            scale = np.abs(wanted[np.isfinite(wanted)]).max() if wanted.dtype.kind == "f" else 0
            np.testing.assert_allclose(given, wanted, rtol=0, atol=1e-3 * scale)


class Products(torch.nn.Module):
    """Each result has a step that must stay outside its convolution."""

    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(networks.spconv.SubMConv3d(3, 3, 3) for _ in range(5))
        self.norm = torch.nn.BatchNorm1d(3)

    def forward(self, features, cells):
        x = networks.spconv.SparseConvTensor(features, cells, [20] * 3, 2)
        a, b, c, d, e = (layer(x).features for layer in self.layers)
        small = 1 / (features * 0 + 1e-8)
        return (
            a,
            a.relu(),
            self.norm(b.relu()),
            self.norm(c + features),
            d + d.mean(0),
            e + e,
            small,
        )


def test_steps_that_cannot_be_fused_keep_their_order(tmp_path):
    network, given = networks.trained(Products()), networks.voxels(90, 1)
    strewn.onnx.export(network, networks.voxels(50), path := tmp_path / "network.onnx")
    session = onnx_runner.load(strewn.onnx.library_path(), path)
    with torch.no_grad():
        expected = network(*given)
    found = tuple(map(torch.from_numpy, onnx_runner.run(session, arrays(given))))
    torch.testing.assert_close(found, expected)
    with pytest.raises(Exception, match=r"same number of rows|have 89 rows"):
        onnx_runner.run(session, [given[0][1:].numpy(), given[1].numpy()])
