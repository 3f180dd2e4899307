"""Whole networks and the voxel generator, which run on spconv 2.3.8 and on `strewn.spconv`.

Its CPU build is right only on one thread, and adds a bias only while training.
"""

import numpy as np
import torch

from release.arrays import normal
from release.tensors import filled, leaf, with_gradients
from spconv_networks import NETWORKS, scene

CASES = [*NETWORKS, "voxels"]


def results(sp, case):
    if case == "voxels":
        generator = sp.utils.PointToVoxel([0.1, 0.3, 0.7], [-1, -1.5, -1, 1.05, 1.5, 2], 4, 150, 2)
        found = generator.generate_voxel_with_id(torch.from_numpy(normal(0, 900, 4)))
        return {"voxels": found, "grid": np.array(generator.grid_size)}
    network, x = filled(NETWORKS[case](sp)), scene(sp, rows=200)
    features = leaf(x.features.numpy())
    out, found = network(x.replace_feature(features)), {}
    if not isinstance(out, torch.Tensor):
        # New sites come in another order.
        order = torch.from_numpy(np.lexsort(out.indices.numpy().T[::-1]))
        found = {"indices": out.indices[order], "shape": np.array(out.spatial_shape)}
        out = out.features[order]
    return found | with_gradients(out, network, input=features)
