"""Neighbours, sampling and window attention. Every call builds its own tree."""

import importlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import scenes
from case import Call, Case
from strewn import points

Work = Callable[[Any], object]
"""Takes a library's module."""

_MODULES = {"strewn": "strewn.points", "SciPy": "scipy.spatial", "pykdtree": "pykdtree.kdtree"}


def _case(name: str, flops: float = 0, **engines: Work) -> Case:
    def build(engine: str) -> Call:
        return partial(engines[engine], importlib.import_module(_MODULES.get(engine, engine)))

    return Case(name, {engine: partial(build, engine) for engine in engines}, flops)


def _attention(name: str, sizes: Tensor, is_training: bool) -> Case:
    qkv = torch.randn(int(sizes.sum()), 3, 4, 16, requires_grad=is_training)
    ptr = torch.nn.functional.pad(sizes.cumsum(0), (1, 0))

    def finished(out: Tensor) -> object:
        return torch.autograd.grad(out, qkv, out.detach()) if is_training else out

    def looped(library: Any) -> object:
        attend, windows = (
            library.nn.functional.scaled_dot_product_attention,
            qkv.split(sizes.tolist()),
        )
        return finished(
            torch.cat([attend(*each.permute(1, 2, 0, 3)[:, None]) for each in windows], 2)
        )

    flops = float(sizes.square().sum()) * 4 * 64 * (3 if is_training else 1)
    return _case(
        name,
        flops,
        strewn=lambda m: finished(m.window_attention(*qkv.unbind(1), ptr)),
        torch=looped,
    )


def cases(scan: Path | None) -> Iterator[Case]:
    """The points are a scene's voxels, each moved within its cell."""
    voxels, scene = (scenes.scanned(scan), "scan") if scan else (scenes.surface(), "surface")
    x = voxels[:, 1:].numpy().astype(np.float32)
    x += np.random.default_rng(0).random(x.shape, np.float32)
    threads = torch.get_num_threads()
    yield _case(
        f"16 nearest, {scene}",
        strewn=lambda m: m.knn(x, x, 16),
        pykdtree=lambda m: m.KDTree(x).query(x, 16, sqr_dists=True),
        SciPy=lambda m: m.cKDTree(x, balanced_tree=False).query(x, 16, workers=threads),
    )
    learned, ptr = torch.randn(16, 1024, 64), torch.arange(17) * 1024
    rows = learned.flatten(0, 1)
    yield _case(
        "20 nearest in 64 channels, 16 clouds",
        strewn=lambda m: m.knn(rows, rows, 20, ptr, ptr),
        torch=lambda m: m.cdist(learned, learned).topk(20, largest=False),
    )
    yield _case(
        f"within 3 voxels, {scene}",
        strewn=lambda m: m.radius(x, x, 3),
        SciPy=lambda m: m.cKDTree(x, balanced_tree=False).query_pairs(3, output_type="ndarray"),
    )
    yield _case(
        f"8,192 farthest, {scene}",
        strewn=lambda m: m.farthest(x, 8192),
        fpsample=lambda m: m.bucket_fps_kdline_sampling(x, 8192, 7, start_idx=0),
    )
    sizes = points.grid_cluster(voxels[:, 1:], 12).unique(return_counts=True)[1]
    yield _attention(f"attention in cubes, {scene}", sizes, False)
    yield _attention("attention in runs of 1,024, training", torch.full((16,), 1024), True)
