"""The voxel generators that data loaders use, on `cumm.tensorview`'s tensors."""

from collections.abc import Sequence

import torch
from cumm import tensorview

from strewn.spconv.utils import PointToVoxel

__all__ = ["Point2VoxelCPU1d", "Point2VoxelCPU2d", "Point2VoxelCPU3d", "Point2VoxelCPU4d"]

_Results = tuple[tensorview.Tensor, ...]


class _Point2Voxel:
    _AXES: int

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
    ) -> None:
        if len(vsize_xyz) != self._AXES:
            raise ValueError(f"{type(self).__name__} got a voxel size of {len(vsize_xyz)} axes")
        limits = num_point_features, max_num_voxels, max_num_points_per_voxel
        self._generator = own = PointToVoxel(vsize_xyz, coors_range_xyz, *limits)
        self.grid_size, self.vsize, self.coors_range = own.grid_size, own.vsize, own.coors_range

    def point_to_voxel(self, points: tensorview.Tensor, clear_voxels: bool = True) -> _Results:
        """The voxels' points, padded with zeros; their cells; and their counts."""
        return self._deal(points, False)

    def point_to_voxel_empty_mean(
        self, points: tensorview.Tensor, clear_voxels: bool = True
    ) -> _Results:
        """The same, padded with each voxel's mean."""
        return self._deal(points, True)

    def _deal(self, points: tensorview.Tensor, empty_mean: bool) -> _Results:
        results = self._generator(torch.from_numpy(points.numpy()), empty_mean=empty_mean)
        return tuple(tensorview.from_numpy(each.numpy()) for each in results)


class Point2VoxelCPU1d(_Point2Voxel):
    """A generator for one axis."""

    _AXES = 1


class Point2VoxelCPU2d(_Point2Voxel):
    """A generator for two axes."""

    _AXES = 2


class Point2VoxelCPU3d(_Point2Voxel):
    """A generator for three axes."""

    _AXES = 3


class Point2VoxelCPU4d(_Point2Voxel):
    """A generator for four axes."""

    _AXES = 4
