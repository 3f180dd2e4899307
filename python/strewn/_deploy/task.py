"""Turns the arguments of `export` that say how to label a cloud into a model's task."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from strewn import _native
from strewn.features import Feature, _fields, _parsed

Classes = Sequence[str] | Mapping[str, int | Sequence[int]]
Unit = str | tuple[str, float]


def describe_task(
    voxel_size: float | None,
    features: Sequence[Feature | str] | None,
    classes: Classes | None,
    unit: Unit | None,
    density: float | None,
    density_range: tuple[float, float] | None,
    ranges: ArrayLike | None,
) -> str | None:
    """The task's JSON, or None if no part of one is given."""
    additions: dict[str, Any] = {}
    if unit is not None:
        additions["unit"] = _unit(unit)
    if any(each is not None for each in (density, density_range, ranges)):
        additions["training"] = _training(density, ranges)
    if density_range is not None:
        ends = [_positive("a density", end) for end in density_range]
        additions["training"]["density_range"] = ends
    given = {"voxel_size": voxel_size, "features": features, "classes": classes}
    missing = [name for name, value in given.items() if value is None]
    if len(missing) == len(given) and not additions:
        return None
    if voxel_size is None or features is None or classes is None:
        raise ValueError(f"to label point clouds, the model also needs {' and '.join(missing)}")
    if isinstance(classes, str):
        raise TypeError("classes are a list or a mapping, not a single string")
    size = _positive("the voxel size", voxel_size)
    channels = [_fields(feature) for feature in _parsed(features)]
    pairs = (
        classes.items()
        if isinstance(classes, Mapping)
        else zip(classes, range(len(classes)), strict=True)
    )
    named = [_class(name, codes) for name, codes in pairs]
    if len({each["name"] for each in named}) < len(named):
        raise ValueError(f"the classes {list(classes)} repeat a name")
    return json.dumps({"voxel_size": size, "features": channels, "classes": named} | additions)


def _positive(what: str, value: float) -> float:
    if not 0 < value < np.inf:
        raise ValueError(f"{what} is {value}, but must be positive and finite")
    return float(value)


def _class(name: str, given: Any) -> dict[str, Any]:
    codes = np.ravel(given)
    if not len(codes) or codes.dtype.kind not in "iu" or not 0 <= min(codes) <= max(codes) < 2**16:
        raise ValueError(f"the class {name!r} has the code {given!r}, not an integer in 0..65535")
    first, *others = dict.fromkeys(codes.tolist())
    return {"name": str(name), "code": first} | ({"other_codes": others} if others else {})


def _unit(unit: Unit) -> dict[str, Any]:
    name, metres = _native.parse_unit(unit) if isinstance(unit, str) else unit
    return {"name": str(name), "metres": _positive("the unit's length", metres or 0)}


def _training(density: float | None, ranges: ArrayLike | None) -> dict[str, Any]:
    if density is None or ranges is None:
        raise ValueError("density and ranges describe the training data together: give both")
    ends = np.asarray(ranges, np.float64)
    if ends.shape[1:] != (2,) or not np.isfinite(ends).all():
        raise ValueError("ranges must hold a finite (low, high) for each feature")
    return {"density": _positive("the density", density), "ranges": ends.tolist()}
