"""Turns the columns of a point cloud into a network's input.

The vocabulary of features is small and named, so that it can be stored beside a model. None depends
on a file's extent: a point gets the same values in a tile as in the survey that holds it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from strewn import _native

__all__ = ["Attribute", "Constant", "Feature", "Height", "compute", "parse", "voxel_coordinates"]

Cloud = Mapping[str, np.ndarray]

# In voxels. A multiple of any network's coarsest stride, so that its grids do not move either.
_ALIGNMENT = 1024


@dataclass(frozen=True)
class Attribute:
    """One of the file's attributes, times `scale`."""

    name: str
    scale: float = 1.0

    def values(self, cloud: Cloud) -> np.ndarray:
        """One value for each point."""
        if self.name not in cloud or cloud[self.name].ndim != 1:
            known = ", ".join(name for name, column in cloud.items() if column.ndim == 1)
            raise ValueError(f"the cloud has no attribute {self.name!r}, only: {known}")
        return cloud[self.name].astype(np.float64) * self.scale


@dataclass(frozen=True)
class Constant:
    """The same value everywhere, which lets a convolution see which voxels exist."""

    value: float = 1.0

    def values(self, cloud: Cloud) -> np.ndarray:
        """One value for each point."""
        return np.full(len(cloud["positions"]), self.value)


@dataclass(frozen=True)
class Height:
    """The height above the lowest point within `distance` horizontally, times `scale`.

    Distance is measured between the centres of square columns a quarter as wide.
    """

    distance: float
    scale: float = 1.0

    def values(self, cloud: Cloud) -> np.ndarray:
        """One value for each point."""
        positions = np.ascontiguousarray(cloud["positions"], np.float64)
        return _native.height_above_lowest(positions, self.distance) * self.scale


Feature = Attribute | Constant | Height


def parse(text: str) -> Feature:
    """Read `height:DISTANCE[:SCALE]`, `constant[:VALUE]` or `ATTRIBUTE[:SCALE]`."""
    name, *words = text.split(":")
    try:
        numbers = [float(word) for word in words]
        if name in ("height", "constant"):
            return Height(*numbers) if name == "height" else Constant(*numbers)
        return Attribute(name, *numbers)
    except (TypeError, ValueError):
        forms = "height:DISTANCE[:SCALE], constant[:VALUE] or ATTRIBUTE[:SCALE]"
        raise ValueError(f"the feature {text!r} is not {forms}") from None


def compute(features: Sequence[Feature], cloud: Cloud) -> np.ndarray:
    """A float32 matrix with one row for each point and one column for each feature."""
    return np.stack([feature.values(cloud) for feature in features], 1).astype(np.float32)


def voxel_coordinates(positions: np.ndarray, voxel_size: float) -> np.ndarray:
    """Positions in voxels, in float64, from a nearby origin that lies on the grid.

    Survey coordinates are too large for float32, and in small voxels for int32.
    """
    if not 0 < voxel_size < np.inf:
        raise ValueError(f"the voxel size is {voxel_size}, but must be positive and finite")
    scaled = np.asarray(positions, np.float64) / voxel_size
    return scaled - np.floor(scaled.min(0) / _ALIGNMENT) * _ALIGNMENT if len(scaled) else scaled
