"""Random changes to a crop. They come before the features, so heights meet them as in a survey."""

import numpy as np

from strewn.survey.labelled import HEIGHT, Points, select
from strewn.survey.recipe import COLOURS, INTENSITY, RETURNS
from strewn.survey.settings import LABELS

# How often each change is made.
_THINNED, _RESIZED, _SLOPED, _LOW_OUTLIERS = 0.5, 0.5, 0.4, 0.3
_NO_INTENSITY, _NO_RETURNS, _NO_COLOURS = 0.08, 0.05, 0.25
_RETURN_KIND = "return_kind"


def augment(points: Points, voxel_size: float, random: np.random.Generator) -> Points:
    """The crop as another survey might have seen it, near the origin and off the grid."""
    if random.random() < _THINNED:
        kept = random.random(len(points[LABELS])) < random.uniform(0.15, 0.8)
        points = select(points, np.flatnonzero(kept))
    if not len(points[LABELS]):
        return points
    # The terrain's features were computed before, and would not follow these two changes.
    if HEIGHT not in points and random.random() < _RESIZED:
        points = points | {"positions": _taller_or_lower(points["positions"], voxel_size, random)}
    if HEIGHT not in points and random.random() < _LOW_OUTLIERS:
        points = _with_low_points(points, voxel_size, random)
    positions = points["positions"]
    level = np.array([0, 0, positions[0, 2]])  # Kept, for a feature that reads z.
    moved = (positions - positions[0]) @ _distortion(random) + level
    points = points | {"positions": moved + random.uniform(0, 64 * voxel_size, 3) * [1, 1, 0]}
    gain = np.exp(random.normal(0, 0.2))
    if random.random() < _NO_INTENSITY:
        # None at all, or on a scale of 8 bits where this has 16, or the other way round.
        gain = random.choice([0, 1 / 256, 256])
    if INTENSITY in points:
        points[INTENSITY] = points[INTENSITY] * gain
    if random.random() < _NO_RETURNS:
        points |= {name: np.ones(len(moved)) for name in RETURNS if name in points}
        if _RETURN_KIND in points:
            points[_RETURN_KIND] = np.zeros(len(moved))
    if colours := [name for name in COLOURS if name in points]:
        light = 0 if random.random() < _NO_COLOURS else np.exp(random.normal(0, 0.2))
        points |= {name: points[name] * light * np.exp(random.normal(0, 0.05)) for name in colours}
    return points


def _distortion(random: np.random.Generator) -> np.ndarray:
    """Turns, mirrors and stretches rows of positions, and shears them up a slope, on which walls
    and trees stay upright."""
    turn, uphill = random.uniform(0, 2 * np.pi, 2)
    slope = random.uniform(0, 0.45 if random.random() < _SLOPED else 0.04)
    matrix = np.array(
        [
            [np.cos(turn), np.sin(turn), slope * np.cos(uphill)],
            [-np.sin(turn), np.cos(turn), slope * np.sin(uphill)],
            [0, 0, 1],
        ]
    )
    return (
        matrix
        * np.exp(random.uniform(-1, 1, 3) * [0.2, 0.2, 0.15])
        * [random.choice([-1, 1]), 1, 1]
    )


def _taller_or_lower(
    positions: np.ndarray, voxel_size: float, random: np.random.Generator
) -> np.ndarray:
    """Stretches or squashes what stands well above the ground, so that a few buildings and trees
    show many heights and pitches."""
    z, changed = positions[:, 2], positions.copy()
    above = np.maximum(z - np.percentile(z[::16], 5) - 5 * voxel_size, 0)
    changed[:, 2] += np.expm1(random.uniform(-1, 0.6)) * above
    return changed


def _with_low_points(points: Points, voxel_size: float, random: np.random.Generator) -> Points:
    """Adds a few unlabelled points far below the ground, some of them beside the crop."""
    count, added = len(points[LABELS]), random.integers(1, 5)
    points = select(points, np.concatenate([np.arange(count), random.integers(count, size=added)]))
    real, outliers = np.split(points["positions"], [count])
    outliers += 0.4 * (outliers - real[:: count // 100 + 1].mean(0))
    outliers[:, 2] = real[:, 2].min() - random.uniform(2, 80, added) * voxel_size
    points[LABELS][count:] = -1
    return points
