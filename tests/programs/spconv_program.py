"""A detector's path from points to a loss, with the imports and probes that projects make."""

from pathlib import Path

import numpy as np
import pytest
import spconv
import spconv.pytorch as layers
import torch
from cumm import tensorview
from spconv.core import ConvAlgo
from spconv.pytorch.conv import SparseConvolution
from spconv.pytorch.modules import is_spconv_module
from spconv.utils import Point2VoxelCPU3d

assert float(spconv.__version__[2:]) >= 2.2 and spconv.SPCONV_VERSION_NUMBERS[0] == 2
assert not hasattr(spconv.utils, "VoxelGenerator")
spconv.constants.SPCONV_USE_DIRECT_TABLE = False

generator = Point2VoxelCPU3d(
    vsize_xyz=[0.5, 0.5, 1],
    coors_range_xyz=np.array([0, 0, 0, 8, 6, 4]),
    num_point_features=4,
    max_num_points_per_voxel=3,
    max_num_voxels=500,
)
points = np.random.default_rng(0).uniform(0, 8, (900, 4)).astype(np.float32)
voxels, cells, counts = (
    each.numpy() for each in generator.point_to_voxel(tensorview.from_numpy(points))
)
assert generator.grid_size == [4, 12, 16]

indices = torch.nn.functional.pad(torch.from_numpy(cells), (1, 0))
features = torch.from_numpy(voxels.sum(1) / counts[:, None]).float()
x = layers.SparseConvTensor(features, indices, np.array(generator.grid_size), 1)
network = layers.SparseSequential(
    layers.SubMConv3d(4, 8, 3, indice_key="same", algo=ConvAlgo.Native),
    torch.nn.BatchNorm1d(8),
    layers.SparseConv3d(8, 8, 3, 2, 1),
)
assert "replace_feature" in x.__dir__() and isinstance(network[-1], SparseConvolution)
assert is_spconv_module(network) and layers.modules.is_spconv_module is is_spconv_module
loss = network(x).dense().square().mean()
loss.backward()

# A network that spconv 2.3.8 pickled whole, with an input and its own output for it.
saved = Path(__file__).parents[1] / "release/fixtures/spconv-model.pt"
network, features, indices, expected = torch.load(saved, weights_only=False)
network.load_state_dict(network.state_dict())
x = layers.SparseConvTensor(features, indices, [8] * 3, 1)
torch.testing.assert_close(network(x).features, expected, atol=1e-4, rtol=1e-4)
network[0].act_type = type(network[0].act_type).ReLU
with pytest.raises(NotImplementedError, match="fused activation"):
    network(x)
print(f"a loss of {loss.item():.3f}")
