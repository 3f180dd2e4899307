"""Coordinate maps and kernel maps. Row numbers come back as int32 tensors."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from strewn import _native
from strewn._native import KernelMap, Region
from strewn.backends.interface import Insertion, Stride
from strewn.backends.tensors import CPU, packed, wide


def _inserted(parts: tuple[_native.CoordinateMap, np.ndarray, np.ndarray], at: Stride) -> Insertion:
    rows, unique, inverse = parts
    new = CoordinateMap(rows, at, len(unique) < len(rows))
    return Insertion(new, torch.from_numpy(unique), torch.from_numpy(inverse))


class CoordinateMap:
    """Numbered int32 coordinates on a grid. It never changes."""

    device = CPU

    def __init__(
        self, rows: _native.CoordinateMap, tensor_stride: Stride, has_repeats: bool = False
    ) -> None:
        self._rows, self.tensor_stride = rows, tensor_stride
        self.has_repeats = has_repeats

    def __len__(self) -> int:
        return len(self._rows)

    def coordinates(self) -> Tensor:
        return torch.from_numpy(self._rows.coordinates().reshape(-1, len(self.tensor_stride) + 1))

    def find(self, queries: Tensor) -> Tensor:
        return torch.from_numpy(self._rows.find(packed(queries)))

    def stride(self, stride: Stride) -> Insertion:
        coarse = tuple(a * b for a, b in zip(self.tensor_stride, stride, strict=True))
        return _inserted(self._rows.stride(stride), coarse)

    def stride_map(self, coarse: "CoordinateMap") -> Tensor:
        return torch.from_numpy(self._rows.stride_map(coarse._rows))

    def expand(self, region: Region, tensor_stride: Stride, transposed: bool) -> "CoordinateMap":
        return CoordinateMap(self._rows.expand(region, tensor_stride, transposed), tensor_stride)

    def expand_within(
        self, region: Region, tensor_stride: Stride, bounds: Stride
    ) -> "CoordinateMap":
        return CoordinateMap(self._rows.expand_within(region, tensor_stride, bounds), tensor_stride)

    def prune(self, keep: Tensor) -> tuple["CoordinateMap", Tensor]:
        rows, kept = self._rows.prune(packed(keep))
        return CoordinateMap(rows, self.tensor_stride, self.has_repeats), torch.from_numpy(kept)

    def kernel_map(self, target: "CoordinateMap", region: Region) -> KernelMap:
        return KernelMap.between(self._rows, target._rows, region)

    def interpolation(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        offsets, rows, weights = self._rows.interpolation(wide(points))
        return torch.from_numpy(offsets), torch.from_numpy(rows), torch.from_numpy(weights)


def insert(coordinates: Tensor, tensor_stride: Stride, keep_rows: bool = False) -> Insertion:
    parts = _native.CoordinateMap.insert(packed(coordinates), tensor_stride, keep_rows)
    return _inserted(parts, tensor_stride)


def origin(coordinates: Tensor) -> Insertion:
    parts = _native.CoordinateMap.origin(packed(coordinates))
    return _inserted(parts, (0,) * (coordinates.shape[1] - 1))


def merge(maps: Sequence[CoordinateMap]) -> Insertion:
    parts = _native.CoordinateMap.merge([each._rows for each in maps])
    strides = zip(*(each.tensor_stride for each in maps), strict=True)
    return _inserted(parts, tuple(map(min, strides)))


def splat_sites(points: Tensor) -> CoordinateMap:
    sites = _native.CoordinateMap.splat_sites(wide(points))
    return CoordinateMap(sites, (1,) * (points.shape[1] - 1))


def quantize(points: Tensor, tensor_stride: Stride) -> Tensor:
    return torch.from_numpy(_native.quantize(wide(points), tensor_stride).reshape(points.shape))


def voxel_indices(points: Tensor, size: Sequence[float]) -> Tensor:
    rows = wide(points)
    indices = _native.voxel_indices(rows, np.array(size, rows.dtype))
    return torch.from_numpy(indices.reshape(points.shape))


def identity_map(rows: int, device: torch.device) -> KernelMap:
    return KernelMap.identity(rows)


def pair_lists(pairs: KernelMap) -> list[Tensor]:
    return [torch.from_numpy(part) for part in pairs.pairs()]
