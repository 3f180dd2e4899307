"""Networks written for torchsparse export, with and without a spatial range."""

import numpy as np
import pytest
import torch
from torch import nn

import strewn
import strewn.torchsparse as ts
from release.tensors import filled


def cloud(seed, low=0, side=11, spatial_range=None):
    random = np.random.default_rng(seed)
    cells = np.unique(random.integers([0, low, low, low], [2, side, side, side], (300, 4)), axis=0)
    feats = torch.from_numpy(random.normal(size=(len(cells), 2))).float()
    return ts.SparseTensor(feats, torch.from_numpy(cells).int(), 1, spatial_range)


class UNet(nn.Module):
    def __init__(self, config=None, norm=ts.nn.BatchNorm):
        super().__init__()

        def unit(inputs, *geometry, **options):
            conv = ts.nn.Conv3d(inputs, 4, *geometry, **options, config=config)
            return nn.Sequential(conv, norm(4), ts.nn.ReLU(True))

        self.stem, self.middle = unit(2, 3), unit(4, (2, 3, 1))
        self.downs = nn.Sequential(unit(4, 2, 2), unit(4, 3, 2, 1), ts.nn.SiLU())
        self.ups = nn.Sequential(unit(4, 3, 2, transposed=True), unit(4, 2, 2, transposed=True))
        self.head = ts.nn.Conv3d(8, 2, 1, bias=True)

    def forward(self, x):
        x = self.stem(x)
        y = self.downs(x)
        remade = ts.SparseTensor(y.F * 2, y.C, y.s)
        remade._caches = y._caches
        return self.head(ts.cat([self.ups(self.middle(remade) + y), x]))


NETWORKS = {
    "default": UNet,
    "hashmap": lambda: UNet({"kmap_mode": "hashmap"}),
    "groups": lambda: UNet(norm=lambda width: ts.nn.GroupNorm(2, width)),
    "generative": lambda: nn.Sequential(
        ts.nn.Conv3d(2, 3, 4, 4), ts.nn.Conv3d(3, 2, 3, 2, transposed=True, generative=True)
    ),
}


@pytest.mark.parametrize("kind", ["open", "ranged", "signed"])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_saved_network_computes_the_same_on_other_clouds(name, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(ts.tensor, "_allows_negative", kind == "signed")
    extent = (2, 15, 15, 15) if kind == "ranged" else None
    network = filled(NETWORKS[name]()).eval()
    strewn.export(network, cloud(0, spatial_range=extent), tmp_path / "m")
    for side in (8, 15):
        x = cloud(1, 0 if extent else -3, side, extent)
        (found,) = strewn.load(tmp_path / "m").run(x.F.numpy(), x.C.numpy()).values()
        with torch.no_grad():
            expected = network(x)
        np.testing.assert_array_equal(found.coordinates, expected.C)
        np.testing.assert_allclose(found.features, expected.F, atol=1e-4, rtol=1e-4)


def test_a_u_net_labels_a_cloud_in_tiles_without_seams(tmp_path):
    task = {"voxel_size": 1, "features": ["a", "constant"], "classes": ["no", "yes"]}
    strewn.export(filled(UNet()).eval(), cloud(0), tmp_path / "m", **task)
    random, model = np.random.default_rng(0), strewn.load(tmp_path / "m")
    points = {"positions": random.uniform(0, [80, 80, 3], (5000, 3)), "a": random.normal(size=5000)}
    np.testing.assert_array_equal(model.segment(points, tile=16), model.segment(points))
