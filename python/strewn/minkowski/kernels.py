"""The shapes of kernels."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from strewn._eager import exportable
from strewn._native import Region
from strewn._sparse.arguments import PerAxis, as_int32, check_dimension, per_axis
from strewn._sparse.trace import traced
from strewn.minkowski.enums import RegionType

__all__ = ["KernelGenerator", "KernelRegion", "convert_region_type", "get_kernel_volume"]


def _offsets(region: Region) -> np.ndarray:
    return region.offsets().reshape(region.volume, -1)


def _hybrid_offsets(size: Sequence[int], axis_types: Sequence[RegionType]) -> Tensor:
    """A cube over the cube axes, and then the arms of a cross along the others."""
    if len(axis_types) != len(size) or RegionType.CUSTOM in axis_types:
        raise ValueError(f"axis_types needs HYPER_CUBE or HYPER_CROSS for each of {len(size)} axes")
    ones = [1] * len(size)
    is_cube = np.array(axis_types) == RegionType.HYPER_CUBE
    cube = Region.cube(np.where(is_cube, size, 1).tolist(), ones)
    cross = Region.cross(np.where(is_cube, 1, size).tolist(), ones)
    return torch.from_numpy(np.concatenate([_offsets(cube), _offsets(cross)[1:]]))


def _spacing(dilation: tuple[int, ...], tensor_stride: tuple[int, ...]) -> tuple[int, ...]:
    # A map with one row per batch has stride zero, and no neighbours at any spacing.
    steps = [a * max(b, 1) for a, b in zip(dilation, tensor_stride, strict=True)]
    return per_axis(steps, len(steps), "the dilation times the tensor stride")


@functools.lru_cache(256)
def _regular(is_cube: bool, size: tuple[int, ...], *grid: tuple[int, ...]) -> Region:
    return (Region.cube if is_cube else Region.cross)(size, _spacing(*grid))


class KernelGenerator:
    """A kernel's offsets and stride.

    The region is a cube (first axis fastest; even sizes start at zero), a cross, the rows of
    `region_offsets`, or with `axis_types` a cube on some axes and a cross on the others. A
    `HYPER_CROSS` ignores `axis_types`, as MinkowskiEngine's does. Offsets are multiplied by the
    dilation and by the tensor stride of the layer's finer side.
    """

    def __init__(
        self,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        is_transpose: bool = False,
        region_type: RegionType = RegionType.HYPER_CUBE,
        region_offsets: Tensor | None = None,
        expand_coordinates: bool = False,
        axis_types: Sequence[RegionType] | None = None,
        dimension: int | None = -1,
    ) -> None:
        self.dimension = dimension = check_dimension(dimension)
        self.region_type = RegionType(region_type)
        is_explicit = self.region_type == RegionType.CUSTOM and axis_types is None
        least = -1 if is_explicit else 1  # Explicit offsets need no size.
        self.kernel_size = list(per_axis(kernel_size, dimension, "kernel_size", least))
        self.kernel_stride = list(per_axis(stride, dimension, "stride"))
        self.kernel_dilation = list(per_axis(dilation, dimension, "dilation"))
        self.is_transpose, self.expand_coordinates = is_transpose, expand_coordinates
        self.axis_types = axis_types
        self.region_offsets = torch.empty(0, dtype=torch.int32, device="cpu")
        if axis_types is not None and self.region_type != RegionType.HYPER_CROSS:
            self.region_type = RegionType.CUSTOM
            self.region_offsets = _hybrid_offsets(self.kernel_size, axis_types)
        elif is_explicit and region_offsets is None:
            raise ValueError("a CUSTOM region needs region_offsets or axis_types")
        elif is_explicit:
            self.region_offsets = as_int32(region_offsets).cpu().contiguous().clone()
        self.kernel_volume = self.region([1] * dimension).volume
        # The name says the opposite, but layers written for MinkowskiEngine rely on this value.
        self.requires_strided_coordinates = all(each == 1 for each in self.kernel_stride)

    def _check_input(self, tensor_stride: Sequence[int]) -> None:
        """Refuse an input of another dimension."""
        if len(tensor_stride) != self.dimension:
            raise ValueError(
                f"the layer has dimension {self.dimension}, "
                f"but its input has dimension {len(tensor_stride)}"
            )

    @exportable
    def _steps(self) -> np.ndarray:
        """`region_offsets`, which no export takes for data."""
        return traced(self.region_offsets.numpy)

    def region(self, tensor_stride: Sequence[int]) -> Region:
        """The offsets on a grid with this tensor stride."""
        self._check_input(tensor_stride)
        grid = tuple(self.kernel_dilation), tuple(tensor_stride)
        if self.region_type == RegionType.CUSTOM:
            return Region.explicit(self._steps(), _spacing(*grid))
        return _regular(self.region_type == RegionType.HYPER_CUBE, tuple(self.kernel_size), *grid)

    def get_kernel(
        self, tensor_stride: PerAxis, is_transpose: bool
    ) -> tuple[RegionType, Tensor, int]:
        """The region's type, its unscaled offsets if it is CUSTOM, and its volume."""
        return self.region_type, self.region_offsets.clone(), self.kernel_volume

    def _describe(self) -> str:
        """The part of a layer's `repr` that is about its kernel."""
        is_cube = self.region_type == RegionType.HYPER_CUBE
        shape = f"region_type={self.region_type.name}, kernel_volume={self.kernel_volume}"
        shape = f"kernel_size={self.kernel_size}" if is_cube else shape
        return f"{shape}, stride={self.kernel_stride}, dilation={self.kernel_dilation}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._describe()})"


class KernelRegion(NamedTuple):
    """A record of a kernel's settings."""

    kernel_size: PerAxis
    kernel_stride: PerAxis
    kernel_dilation: PerAxis
    region_type: RegionType
    offset: Tensor | None
    D: int


def get_kernel_volume(
    region_type: RegionType,
    kernel_size: PerAxis,
    region_offset: Tensor | None,
    axis_types: Sequence[RegionType] | None,
    dimension: int,
) -> int:
    """The number of offsets of a kernel."""
    settings: Any = (region_type, region_offset, False, axis_types, dimension)
    return KernelGenerator(kernel_size, 1, 1, False, *settings).kernel_volume


def convert_region_type(
    region_type: RegionType,
    tensor_stride: PerAxis,
    kernel_size: PerAxis,
    up_stride: PerAxis,
    dilation: PerAxis,
    region_offset: Tensor | None,
    axis_types: Sequence[RegionType] | None,
    dimension: int,
    center: bool = True,
) -> tuple[RegionType, Tensor, int]:
    """`KernelGenerator.get_kernel` for these settings."""
    settings: Any = (region_type, region_offset, False, axis_types, dimension)
    generator = KernelGenerator(kernel_size, up_stride, dilation, False, *settings)
    return generator.get_kernel(tensor_stride, False)
