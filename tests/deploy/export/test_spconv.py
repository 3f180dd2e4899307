"""Networks written for spconv, in the Rust runtime."""

import numpy as np
import pytest
import torch
from torch import nn

import strewn
import strewn.spconv as sp
from release.tensors import filled
from spconv_networks import NETWORKS, SHAPE, Second, SpUNet, scene


class Function(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def down():
    return sp.SparseConv3d(3, 3, 3, 2, 1)


def rebuilt(x, first, second):
    x = first(x)
    return second(sp.SparseConvTensor(x.features, x.indices, x.spatial_shape, x.batch_size))


CASES = {
    **{name: lambda name=name: NETWORKS[name](sp) for name in ("Second", "SpUNet", "Generator")},
    "pools": lambda: sp.SparseSequential(sp.SparseMaxPool3d(3, 2, 1), sp.SparseAvgPool3d(2)),
    "global": lambda: sp.SparseSequential(down(), sp.SparseGlobalAvgPool(), nn.Linear(3, 2)),
    "channels last": lambda: Function(lambda x, layer: layer(x).dense(False), down()),
    "rebuilt": lambda: Function(rebuilt, down(), sp.SubMConv3d(3, 2, 3)),
    "union": lambda: Function(
        lambda x, a, b: sp.functional.sparse_add(a(x), b(x)), down(), sp.SparseConv3d(3, 3, 1, 2)
    ),
}


def saved(tmp_path, network, **task):
    strewn.export(network.eval(), scene(sp), tmp_path / "model", **task)
    return strewn.load(tmp_path / "model")


@pytest.mark.parametrize("case", CASES)
def test_the_runtime_gives_pytorchs_values_on_another_cloud(tmp_path, case):
    network, x = filled(CASES[case]()), scene(sp, 5, 900, batches=4)
    (found,) = saved(tmp_path, network).run(x.features, x.indices).values()
    with torch.no_grad():
        expected = network(x)
    if isinstance(expected, sp.SparseConvTensor):
        np.testing.assert_array_equal(found.coordinates, expected.indices)
        expected = expected.features
    np.testing.assert_allclose(found.features, expected, atol=1e-5 * float(expected.abs().max()))


def test_a_row_outside_the_exported_grid_is_refused(tmp_path):
    model = saved(tmp_path, Second(sp))
    with pytest.raises(ValueError, match=r"exported for a grid of \[17, 22, 19\]"):
        model(np.ones((1, 3)), [[0, SHAPE[0], 0, 0]])


def test_a_u_net_labels_a_cloud_wider_than_its_grid_in_tiles(tmp_path):
    network, x = filled(SpUNet(sp)), scene(sp, 1, 9000, [120, 80, 8], 1)
    task = {"voxel_size": 1, "features": ["a", "b", "c"], "classes": ["x", "y", "z"]}
    cloud = {"positions": x.indices[:, 1:].numpy() + 0.5} | dict(
        zip("abc", x.features.T, strict=True)
    )
    codes = saved(tmp_path, network, **task).segment(cloud, tile=40)
    assert (codes == network(x).features.argmax(1).numpy()).mean() > 0.999


def test_what_follows_a_dense_grid_is_refused(tmp_path):
    with pytest.raises(strewn.ExportError, match="dense grid can only be returned"):
        saved(tmp_path, Function(lambda x, layer: layer(x).dense().relu(), down()))
    with pytest.raises(strewn.ExportError, match="must end on the input's grid"):
        saved(tmp_path, down(), voxel_size=1, features=["x", "y", "z"], classes=["a", "b", "c"])
