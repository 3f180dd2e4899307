"""Coordinate maps and kernel maps. Row numbers come back as int32 tensors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from strewn import _native
from strewn._native import KernelMap, Region
from strewn.backends.cpu.tensors import CPU, packed, wide

Stride = tuple[int, ...]


class Insertion(NamedTuple):
    """A new map, the input row where each of its rows first occurs, and each input's row in it."""

    map: "CoordinateMap"
    unique: Tensor
    inverse: Tensor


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
        """Whether two rows may have the same coordinate."""

    def __len__(self) -> int:
        return len(self._rows)

    def coordinates(self) -> Tensor:
        """A copy of the coordinates."""
        return torch.from_numpy(self._rows.coordinates().reshape(-1, len(self.tensor_stride) + 1))

    def find(self, queries: Tensor) -> Tensor:
        """The row of each query, or -1."""
        return torch.from_numpy(self._rows.find(packed(queries)))

    def stride(self, stride: Stride) -> Insertion:
        """The occupied cells of a grid `stride` times as coarse."""
        coarse = tuple(a * b for a, b in zip(self.tensor_stride, stride, strict=True))
        return _inserted(self._rows.stride(stride), coarse)

    def stride_map(self, coarse: "CoordinateMap") -> Tensor:
        """The row of `coarse` whose cell holds each row, or -1."""
        return torch.from_numpy(self._rows.stride_map(coarse._rows))

    def expand(self, region: Region, tensor_stride: Stride, transposed: bool) -> "CoordinateMap":
        """Every site that a kernel connects with a row."""
        return CoordinateMap(self._rows.expand(region, tensor_stride, transposed), tensor_stride)

    def prune(self, keep: Tensor) -> tuple["CoordinateMap", Tensor]:
        """The rows where `keep` is true, and their old numbers."""
        rows, kept = self._rows.prune(packed(keep))
        return CoordinateMap(rows, self.tensor_stride, self.has_repeats), torch.from_numpy(kept)

    def kernel_map(self, target: "CoordinateMap", region: Region) -> KernelMap:
        """Pairs each row `u` of `target` with this map's rows `u + offset`."""
        return KernelMap.between(self._rows, target._rows, region)

    def interpolation(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Multilinear terms: where each point's start (and their count), their rows and weights."""
        offsets, rows, weights = self._rows.interpolation(wide(points))
        return torch.from_numpy(offsets), torch.from_numpy(rows), torch.from_numpy(weights)


def insert(coordinates: Tensor, tensor_stride: Stride, keep_rows: bool = False) -> Insertion:
    """Number the distinct coordinates in order of first occurrence, or keep every row."""
    parts = _native.CoordinateMap.insert(packed(coordinates), tensor_stride, keep_rows)
    return _inserted(parts, tensor_stride)


def origin(coordinates: Tensor) -> Insertion:
    """One row for each batch number, ascending."""
    parts = _native.CoordinateMap.origin(packed(coordinates))
    return _inserted(parts, (0,) * (coordinates.shape[1] - 1))


def merge(maps: Sequence[CoordinateMap]) -> Insertion:
    """The union. Its inverse covers the rows of all the maps, one map after another."""
    parts = _native.CoordinateMap.merge([each._rows for each in maps])
    strides = zip(*(each.tensor_stride for each in maps), strict=True)
    return _inserted(parts, tuple(map(min, strides)))


def splat_sites(points: Tensor) -> CoordinateMap:
    """Every corner of every point's cell on the finest grid."""
    sites = _native.CoordinateMap.splat_sites(wide(points))
    return CoordinateMap(sites, (1,) * (points.shape[1] - 1))


def quantize(points: Tensor, tensor_stride: Stride) -> Tensor:
    """Each point's cell: axes floored to the stride, and the batch column rounded."""
    return torch.from_numpy(_native.quantize(wide(points), tensor_stride).reshape(points.shape))


def voxel_indices(points: Tensor, size: Sequence[float]) -> Tensor:
    """`floor(points / size)` as int32."""
    rows = wide(points)
    indices = _native.voxel_indices(rows, np.array(size, rows.dtype))
    return torch.from_numpy(indices.reshape(points.shape))


def identity_map(rows: int, device: torch.device) -> KernelMap:
    """Pairs each row with itself."""
    return KernelMap.identity(rows)


def pair_lists(pairs: KernelMap) -> list[Tensor]:
    """Each pair's offset, source row and target row."""
    return [torch.from_numpy(part) for part in pairs.pairs()]
