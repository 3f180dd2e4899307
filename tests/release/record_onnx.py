"""Stores files of the present version of the ONNX domain, with PyTorch's results. Run it once.

From tests/: `python -m release.record_onnx`.
"""

from pathlib import Path

import numpy as np
import torch

import onnx_networks as networks
import strewn.onnx
from strewn.onnx._structure import flatten

CASES = {
    "minkowski": (networks.MinkowskiLayers, networks.voxels(40)),
    "points": (networks.PointOperators, networks.cloud(40)),
    "backbone": (networks.FlatteningBackbone, networks.as_batch(40)),
    "pillars": (networks.Pillars, networks.cloud(40)[:1]),
}

if __name__ == "__main__":
    folder = Path(__file__).parent / "fixtures" / f"onnx-{strewn.onnx.VERSION}"
    folder.mkdir()
    for name, (kind, given) in CASES.items():
        torch.manual_seed(0)
        network = networks.trained(kind())
        strewn.onnx.export(network, given, folder / f"{name}.onnx")
        arrays = {f"input_{at}": each for at, each in enumerate(flatten(given, "").values())}
        with torch.no_grad():
            results = flatten(network(*given), "").values()
        arrays |= {f"output_{at}": each for at, each in enumerate(results)}
        np.savez_compressed(folder / f"{name}.npz", **arrays)
