"""Turns the columns of a point cloud into a network's input, as a saved model does.

The vocabulary of features is small and named, so that it can be stored in a model. None is scaled
to a file's extent. A height reads the points around it, so within that reach of a file's edge it
may differ from the height in the whole survey.
"""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from strewn import _native
from strewn.io import _positions

__all__ = [
    "Attribute",
    "Clamp",
    "Constant",
    "Fallback",
    "Feature",
    "Height",
    "Offset",
    "compute",
    "missing",
    "parse",
    "text",
    "voxel_coordinates",
]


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


@dataclass(frozen=True)
class Offset:
    """Another feature, plus `offset`."""

    feature: "Feature"
    offset: float


@dataclass(frozen=True)
class Clamp:
    """Another feature, held between `min` and `max`. A NaN stays one."""

    feature: "Feature"
    min: float | None = None
    max: float | None = None


@dataclass(frozen=True)
class Fallback:
    """Another feature, or `value` for a cloud that lacks its attribute."""

    feature: "Feature"
    value: float = 0.0


Feature = Attribute | Constant | Height | Offset | Clamp | Fallback

_KINDS: dict[str, type[Feature]] = {kind.__name__.lower(): kind for kind in get_args(Feature)}


@functools.lru_cache(256)
def parse(text: str) -> Feature:
    """Read `height:DISTANCE[:SCALE]`, `constant[:VALUE]` or `ATTRIBUTE[:SCALE]`.

    Any of `:offset=N`, `:min=N`, `:max=N` and `:fallback=N` may follow, and apply in turn.
    """
    return _from_fields(json.loads(_native.parse_feature(text)))


def text(feature: Feature) -> str:
    """A feature in the form that `parse` reads."""
    return _native.feature_text(json.dumps(_fields(feature)))


def missing(features: Sequence[Feature | str], cloud: Mapping[str, ArrayLike]) -> list[str]:
    """The attributes that the features read and the cloud lacks, with a fallback or without."""
    present = {"x", "y", "z"} | {name.lower() for name in _columns(cloud)}
    return [name for name in _attributes(_parsed(features)) if name.lower() not in present]


def compute(
    features: Sequence[Feature | str],
    cloud: Mapping[str, ArrayLike],
    *,
    hidden: ArrayLike | None = None,
) -> np.ndarray:
    """A float32 matrix with one row for each point and one column for each feature.

    A feature may be text, as for `parse`. A point whose position is not finite, or that the boolean
    mask `hidden` marks, changes no other's features, and its height is NaN.

    Raises ValueError if the cloud lacks an attribute that has no fallback.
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
        raise TypeError(f"a feature is an Attribute, a Height or the like, not {feature!r}")
    fields: dict[str, Any] = {"kind": kinds[0]}
    for key, value in vars(feature).items():
        if key == "name":
            fields[key] = value
        elif key == "feature":
            fields[key] = _fields(*_parsed([value]))
        elif value is not None or not isinstance(feature, Clamp):
            fields[key] = float(value)
            if not np.isfinite(fields[key]):
                raise ValueError(f"the numbers of {feature!r} must be finite")
    return fields


def _from_fields(fields: dict[str, Any]) -> Feature:
    if "feature" in fields:
        fields["feature"] = _from_fields(fields["feature"])
    return _KINDS[fields.pop("kind")](**fields)


def _attributes(features: Sequence[Feature]) -> list[str]:
    """The name of each attribute that is read, once."""
    names = []
    for feature in features:
        while isinstance(feature, Offset | Clamp | Fallback):
            feature = _parsed([feature.feature])[0]
        if isinstance(feature, Attribute):
            names.append(feature.name)
    return list(dict.fromkeys(names))


def _columns(cloud: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
    """The attributes that have one number for each point."""
    arrays = {name: np.asarray(given) for name, given in cloud.items()}
    return {
        name: each for name, each in arrays.items() if each.ndim == 1 and each.dtype.kind in "biuf"
    }


def _mask(hidden: ArrayLike | None) -> np.ndarray | None:
    if hidden is None:
        return None
    mask = np.asarray(hidden)
    if mask.ndim != 1 or (mask.dtype != bool and mask.size):
        found = f"{mask.dtype} of shape {mask.shape}"
        raise TypeError(f"hidden must have one boolean for each point, but is {found}")
    return mask.astype(np.uint8)


def _borrowed(
    cloud: Mapping[str, ArrayLike], features: Sequence[Feature], also: Sequence[str] = ()
) -> tuple[np.ndarray, list[tuple[str, np.ndarray]]]:
    """A cloud as Rust reads it. The columns that no feature needs only lend their names."""
    positions = _positions(cloud)
    needed = {name.lower() for name in (*_attributes(features), *also)}
    columns = []
    for name, values in _columns(cloud).items():
        used = values if name.lower() in needed else values[:0]
        columns.append((name, np.require(used, used.dtype.newbyteorder("="), ["C", "A"])))
    return positions, columns
