"""Turns the columns of a point cloud into a network's input, as a saved model does.

The vocabulary of features is small and named, so that it can be stored in a model. None is scaled
to a file's extent. A height reads the points around it, so within that reach of a file's edge it
may differ from the height in the whole survey.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from strewn import _native
from strewn.io import _positions

__all__ = ["Attribute", "Constant", "Feature", "Height", "compute", "parse", "voxel_coordinates"]


@dataclass(frozen=True)
class Attribute:
    """One of the cloud's attributes, in any letter case, or else `x`, `y` or `z`; times `scale`."""

    name: str
    scale: float = 1.0


@dataclass(frozen=True)
class Constant:
    """The same value everywhere, which lets a convolution see which voxels exist."""

    value: float = 1.0


@dataclass(frozen=True)
class Height:
    """The height above the lowest point within `distance` horizontally, times `scale`.

    Distance is measured between the centres of square columns a quarter as wide.
    """

    distance: float
    scale: float = 1.0


Feature = Attribute | Constant | Height

_KINDS: dict[str, type[Feature]] = {"attribute": Attribute, "constant": Constant, "height": Height}


def parse(text: str) -> Feature:
    """Read `height:DISTANCE[:SCALE]`, `constant[:VALUE]` or `ATTRIBUTE[:SCALE]`."""
    return _from_fields(json.loads(_native.parse_feature(text)))


def compute(
    features: Sequence[Feature | str],
    cloud: Mapping[str, ArrayLike],
    *,
    hidden: ArrayLike | None = None,
) -> np.ndarray:
    """A float32 matrix with one row for each point and one column for each feature.

    A feature may be text, as for `parse`. A point whose position is not finite, or that the boolean
    mask `hidden` marks, changes no other's features, and its height is NaN.

    Raises ValueError if the cloud lacks an attribute.
    """
    parsed = _parsed(features)
    positions, columns = _borrowed(cloud, parsed)
    described = json.dumps([_fields(feature) for feature in parsed])
    values = _native.compute_features(described, positions, columns, _mask(hidden))
    return values.reshape(len(positions), len(features))


def voxel_coordinates(positions: ArrayLike, voxel_size: float) -> np.ndarray:
    """Positions in voxels, in float64, from a nearby origin that lies on the grid.

    Survey coordinates are too large for float32, and in small voxels for int32.
    """
    checked = _positions({"positions": positions})
    return _native.voxel_coordinates(checked, voxel_size).reshape(-1, 3)


def _parsed(features: Sequence[Feature | str]) -> list[Feature]:
    if isinstance(features, str):
        raise TypeError("features are a list, not a single string")
    return [parse(each) if isinstance(each, str) else each for each in features]


def _fields(feature: Feature) -> dict[str, Any]:
    """A feature as a model file spells it."""
    kinds = [name for name, kind in _KINDS.items() if isinstance(feature, kind)]
    if not kinds:
        raise TypeError(f"a feature is an Attribute, a Constant or a Height, not {feature!r}")
    fields = {key: value if key == "name" else float(value) for key, value in vars(feature).items()}
    if not all(np.isfinite(value) for key, value in fields.items() if key != "name"):
        raise ValueError(f"the numbers of {feature!r} must be finite")
    return {"kind": kinds[0], **fields}


def _from_fields(fields: dict[str, Any]) -> Feature:
    return _KINDS[fields.pop("kind")](**fields)


def _mask(hidden: ArrayLike | None) -> np.ndarray | None:
    if hidden is None:
        return None
    mask = np.asarray(hidden)
    if mask.ndim != 1 or (mask.dtype != bool and mask.size):
        found = f"{mask.dtype} of shape {mask.shape}"
        raise TypeError(f"hidden must have one boolean for each point, but is {found}")
    return mask.astype(np.uint8)


def _borrowed(
    cloud: Mapping[str, ArrayLike], features: Sequence[Feature]
) -> tuple[np.ndarray, list[tuple[str, np.ndarray]]]:
    """A cloud as Rust reads it. The columns that no feature needs only lend their names."""
    positions = _positions(cloud)
    needed = {each.name.lower() for each in features if isinstance(each, Attribute)}
    columns = []
    for name, given in cloud.items():
        values = np.asarray(given)
        if values.ndim == 1 and values.dtype.kind in "biuf":
            used = values if name.lower() in needed else values[:0]
            columns.append((name, np.require(used, used.dtype.newbyteorder("="), ["C", "A"])))
    return positions, columns
