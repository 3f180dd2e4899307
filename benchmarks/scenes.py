"""Voxels to measure on: the user's scan, or generated ones of two densities."""

from pathlib import Path

import numpy as np
import torch

import strewn.io
from strewn.minkowski import utils

VOXELS = 100_000


def _voxelized(points: np.ndarray, count: int) -> torch.Tensor:
    """About `count` voxels in the points' order, batch first and not negative, as spconv needs."""
    points = points[np.isfinite(points).all(1)]
    points = points - points.min(0)
    size = float(points.max())
    for _ in range(120):
        voxels = utils.sparse_quantize(points, quantization_size=size)
        if len(voxels) >= min(count, 0.9 * len(points)):
            break
        size /= max(1.05, (count / len(voxels)) ** (1 / 6))
    return utils.batched_coordinates([voxels])


def scanned(path: Path) -> torch.Tensor:
    """A file's points, at the voxel size that gives about `VOXELS` voxels."""
    return _voxelized(strewn.io.read(path)["positions"], VOXELS)


def sweep(seed: int = 0, count: int = VOXELS) -> torch.Tensor:
    """The rings of a spinning sensor between rough walls: few neighbours for each voxel."""
    random = np.random.default_rng(seed)
    pitch, turn = np.meshgrid(
        np.linspace(-0.42, 0.03, 64), np.linspace(0, 2 * np.pi, count // 50), indexing="ij"
    )
    walls = np.interp(turn, np.linspace(0, 2 * np.pi, 40), random.uniform(6, 40, 40))
    reach = np.minimum(walls, 1.7 / np.tan(np.maximum(-pitch, 1e-3)))
    points = reach[..., None] * np.stack([np.cos(turn), np.sin(turn), np.tan(pitch)], -1)
    return _voxelized(points.reshape(-1, 3) + random.normal(0, 0.01, (pitch.size, 3)), count)


def surface(seed: int = 0, count: int = VOXELS) -> torch.Tensor:
    """A rolling sheet, sampled as densely as a depth camera does: many neighbours."""
    random, side = np.random.default_rng(seed), int((3 * count) ** 0.5)
    x, y = np.mgrid[:side, :side].reshape(2, -1).astype(np.float64)
    z = 40 * np.sin(x / 50 + random.uniform(0, 6)) * np.cos(y / 60) + random.normal(0, 0.5, len(x))
    return _voxelized(np.column_stack([x, y, z]), count)
