"""Saved models in the Rust runtime, beside the same networks in PyTorch. All build their maps."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import scenes
import strewn
import strewn.minkowski as me
from case import Call, Case
from convolution_cases import U_NET, Model, forward_pass, useful_flops
from sparse_engines import Minkowski, engine
from strewn import features

EAGER = ("strewn.minkowski", "MinkowskiEngine")


def _saved(network: nn.Module, example: Any, sample: Any = None, **task: Any) -> strewn.Model:
    """With a `sample` to calibrate on, in int8."""
    with tempfile.TemporaryDirectory() as folder:
        strewn.export(network, example, path := Path(folder, "model"), **task)
        if sample is not None:
            strewn.quantize(path, [sample], path := Path(folder, "int8"))
        return strewn.load(path)


def in_runtime(model: Model, width: int, voxels: torch.Tensor, is_narrow: bool = False) -> Call:
    values = torch.randn(len(voxels), width)
    example, sample = (
        me.SparseTensor(values[:1000], voxels[:1000]),
        (values.numpy(), voxels.numpy()),
    )
    return partial(_saved(model(engine("strewn")), example, sample if is_narrow else None), *sample)


def _network(name: str, model: Model, voxels: torch.Tensor, peers: tuple[str, ...]) -> Case:
    engines = {"strewn": partial(in_runtime, model, 4, voxels)}
    for peer in peers:
        library = "strewn" if peer == "strewn.minkowski" else peer
        engines[peer] = partial(forward_pass, model, 4, voxels, True, library)
    return Case(name, {**engines}, useful_flops(model, 4, voxels))


def _classifier(parts: Minkowski) -> nn.Module:
    """Mostly what the convolution's epilogue does not cover: instance norm, GELU and pooling."""
    library, layers = parts.library, []
    for level, (inputs, outputs) in enumerate([(4, 32), (32, 64), (64, 128)]):
        layers += [
            parts.convolution(inputs, outputs, 3, 0, level),
            library.MinkowskiInstanceNorm(outputs),
            library.MinkowskiGELU(),
            library.MinkowskiMaxPooling(2, 2, dimension=3),
        ]
    return nn.Sequential(
        *layers, library.MinkowskiGlobalAvgPooling(), library.MinkowskiLinear(128, 40)
    )


def _labelling(cloud: dict[str, np.ndarray], name: str) -> Call:
    """From positions to each point's class, features included."""
    inputs = [features.parse(text) for text in ("height:30:0.1", "constant", "z:0.01", "x:0.01")]
    network = U_NET(engine("strewn")).eval().requires_grad_(False)

    def field(rows: slice) -> me.TensorField:
        part = {"positions": cloud["positions"][rows]}
        places = np.insert(features.voxel_coordinates(part["positions"], 1), 0, 0, axis=1)
        return me.TensorField(*map(torch.from_numpy, (features.compute(inputs, part), places)))

    def eager() -> object:
        points = field(slice(None))
        return network(points.sparse()).slice(points).F.argmax(1)

    if name != "strewn":
        return eager
    task = {"voxel_size": 1, "features": inputs, "classes": list(map(str, range(20)))}
    return partial(_saved(network, field(slice(1000)).sparse(), **task).segment, cloud)


def cases(scan: Path | None) -> Iterator[Case]:
    """The first engine is the runtime, called from NumPy."""
    sparse, dense = [scenes.scanned(scan)] * 2 if scan else (scenes.sweep(), scenes.surface())
    first, second = ("scan", "scan") if scan else ("sweep", "surface")
    yield _network(f"U-Net, {first}", U_NET, sparse, (*EAGER, "spconv"))
    exact = partial(in_runtime, U_NET, 4, sparse)
    yield Case(
        f"U-Net in int8, {first}", {"strewn": partial(exact, True), "strewn in float32": exact}
    )
    yield _network("U-Net, 2,000 voxels", U_NET, dense[:2000], (*EAGER, "spconv"))
    yield _network(f"classifier with instance norm, {second}", _classifier, dense, EAGER)
    corners = np.repeat(dense[:, 1:].numpy(), 4, axis=0)
    cloud = {"positions": corners + np.random.default_rng(0).random(corners.shape)}
    engines = {name: partial(_labelling, cloud, name) for name in ("strewn", EAGER[0])}
    yield Case(f"labels for 4 points a voxel, {second}", {**engines})
