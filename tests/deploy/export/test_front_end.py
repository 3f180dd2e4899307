"""A front end that knows only the sparse core gets gradients, export and tiles from it."""

import inspect

import numpy as np
import pytest
import torch

import small_front_end
import strewn
from small_front_end import Block, Voxels
from strewn import features


def test_it_trains_exports_and_runs_tiled(tmp_path):
    assert len(inspect.getsourcelines(small_front_end)[0]) < 60
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    cells = np.unique(random.integers(0, [60, 60, 3], (3000, 3)), axis=0)
    cloud = {"positions": cells + 0.5, "a": random.normal(size=len(cells))}
    values = torch.from_numpy(features.compute(["a"], cloud))
    x = Voxels.of(values, torch.from_numpy(np.insert(cells, 0, 0, axis=1)))
    labels, network = (values[:, 0] > 0).long(), Block(1, 16, 2)
    optimiser = torch.optim.Adam(network.parameters(), 0.03)
    for _ in range(40):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(x).features, labels).backward()
        optimiser.step()
    found = network.eval()(x).features.argmax(1)
    assert (found == labels).float().mean() > 0.9

    strewn.export(network, x, tmp_path / "m", voxel_size=1, features=["a"], classes=["no", "yes"])
    model = strewn.load(tmp_path / "m")
    np.testing.assert_array_equal(model.segment(cloud, tile=12), found)


def test_its_refusals_name_their_layer_and_line(tmp_path):
    class Shifted(Block):
        def forward(self, x):
            return super().forward(Voxels.of(x.features, x.sites.coordinates() + 1))

    x = Voxels.of(torch.ones(1, 1), torch.zeros(1, 4, dtype=torch.int32))
    with pytest.raises(strewn.ExportError, match=r"'0' \(Shifted\), at small_front_end.py:\d+"):
        strewn.export(torch.nn.Sequential(Shifted(1, 2, 2)), x, tmp_path / "m")
