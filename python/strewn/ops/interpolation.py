"""Multilinear interpolation between voxels and points, and its transpose."""

from typing import NamedTuple

import torch
from torch import Tensor

from strewn.backends.interface import CoordinateMap
from strewn.ops.edges import Column, Edges
from strewn.ops.precision import require_float


class Interpolation(NamedTuple):
    """An edge from each corner voxel that exists to each point, and its weight."""

    edges: Edges
    weights: Tensor

    @staticmethod
    def of(voxels: CoordinateMap, points: Tensor) -> "Interpolation":
        """Find the corners of each point's cell."""
        offsets, rows, weights = voxels.interpolation(points.to(voxels.device))
        return Interpolation(Edges.grouped(offsets, Column(rows, len(voxels))), weights)

    def terms(self) -> tuple[Tensor, Tensor, Tensor]:
        """Copies of each term's voxel row, point row and weight."""
        return (
            self.edges.sources.values.clone(),
            self.edges.targets.values.clone(),
            self.weights.clone(),
        )

    def sample(self, features: Tensor) -> Tensor:
        """The voxels' features at the points."""
        return self._along(self.edges, features)

    def splat(self, features: Tensor) -> Tensor:
        """The points' features spread over the voxels."""
        return self._along(self.edges.reversed(), features)

    def _along(self, edges: Edges, features: Tensor) -> Tensor:
        require_float(features, "interpolation")
        weights = self.weights.to(torch.promote_types(features.dtype, torch.float32))
        return edges.reduce(features, "sum", weights[:, None])
