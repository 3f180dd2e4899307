"""The voxel generator of detectors."""

import operator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from strewn import _native
from strewn._eager import exportable
from strewn.backends.tensors import packed

__all__ = ["PointToVoxel", "gather_features_by_pc_voxel_id"]


class PointToVoxel:
    """Deals points into the voxels of a box, in float32.

    Voxels are numbered in order of their first point, and each keeps its first points. Sizes and
    ranges are given as x, y, z; `grid_size`, `vsize`, `coors_range` and the cells are reversed. The
    work is done on the CPU, so every device gets the same result.
    """

    def __init__(
        self,
        vsize_xyz: Any,
        coors_range_xyz: Any,
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: torch.device | str = "cpu",
    ) -> None:
        size, ends = (
            np.array([float(each) for each in given], np.float32)
            for given in (vsize_xyz, coors_range_xyz)
        )
        self.ndim, self.device = len(size), torch.device(device)
        if (
            len(ends) != 2 * self.ndim
            or not (size > 0).all()
            or not np.isfinite([*size, *ends]).all()
        ):
            raise ValueError(
                f"the voxel size {size.tolist()} must be positive, and the range {ends.tolist()} "
                "must have a finite minimum for each axis and then a maximum"
            )
        low, high = ends.reshape(2, -1)
        extent = np.floor(((high - low) / size).astype(np.float64) + 0.5)
        if not ((extent >= 1) & (extent < 2**31)).all():
            raise ValueError(
                f"the range {ends.tolist()} holds {extent.tolist()} voxels, not from 1 to 2^31 - 1"
            )
        self.vsize: list[Any] = size[::-1].tolist()
        self.grid_size: list[Any] = extent[::-1].astype(int).tolist()
        self.coors_range = [*low[::-1].tolist(), *high[::-1].tolist()]
        counts = num_point_features, max_num_voxels, max_num_points_per_voxel
        self.num_point_features, self.max_num_voxels, self.max_num_points_per_voxel = map(
            operator.index, counts
        )
        if num_point_features < self.ndim or min(counts) < 1:
            raise ValueError(
                f"points need at least {self.ndim} features, and the limits must be positive, but "
                f"these are {counts}"
            )

    def __call__(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, ...]:
        """The voxels' points, padded with zeros or their mean; their cells; and their counts."""
        return self.generate_voxel_with_id(pc, clear_voxels, empty_mean)[:3]

    def _box(self, pc: Tensor) -> tuple[Any, Any, Any]:
        """The origin, the voxel's size and the extent as x, y, z, if the points fit."""
        width = self.num_point_features
        if pc.dim() != 2 or pc.shape[1] != width:
            raise ValueError(
                f"the points have shape {tuple(pc.shape)}, but need {width} features each"
            )
        return self.coors_range[: self.ndim][::-1], self.vsize[::-1], self.grid_size[::-1]

    @torch.compiler.disable
    @exportable
    def generate_voxel_with_id(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, ...]:
        """The same, and each point's voxel or -1."""
        width, capacity = self.num_point_features, self.max_num_points_per_voxel
        origin, size, extent = self._box(pc)
        points, (cells, counts, numbers) = _native.voxelize(
            packed(pc.detach().to("cpu", torch.float32)),
            origin,
            size,
            extent,
            self.max_num_voxels,
            capacity,
        )
        points = points.reshape(-1, capacity, width)
        if empty_mean:
            means = points.sum(1, keepdims=True) / counts.astype(np.float32)[:, None, None]
            np.copyto(points, means, where=(np.arange(capacity) >= counts[:, None])[..., None])
        results = (
            points,
            np.stack([*cells.reshape(-1, self.ndim).T[::-1]], 1),
            counts,
            numbers.astype(np.int64),
        )
        return tuple(torch.from_numpy(each).to(self.device) for each in results)


def gather_features_by_pc_voxel_id(
    seg_res_features: Tensor, pc_voxel_id: Tensor, invalid_value: float = 0
) -> Tensor:
    """Each point's voxel's row, or `invalid_value` for a point with none."""
    spare = seg_res_features.new_full((1, *seg_res_features.shape[1:]), invalid_value)
    return torch.cat([seg_res_features, spare])[pc_voxel_id.to(seg_res_features.device)]
