"""The default features, and what a model records about the data that it was trained on."""

from collections.abc import Sequence

import numpy as np

from strewn.survey.labelled import HEIGHT, Labelled, Points, featured, square
from strewn.survey.settings import GROUND, LABELS, attributes_read, checked_features

INTENSITY, RETURNS = "intensity", ("return_number", "number_of_returns")
COLOURS = ("red", "green", "blue")
ATTRIBUTES = (INTENSITY, *RETURNS, *COLOURS)

# Each distance, and the height at which it is clamped. A stray low point then only makes the
# heights around it read as "high", and a tall tree cannot be taken for a building by its height.
_HEIGHTS = ((0.4, 0.6), (1.5, 1.5), (5, 3), (15, 4))
_SAMPLES, _SAMPLE_VOXELS, _SAMPLE_POINTS = 16, 80, 50_000
_OTHER_SCALE = 16
_NEAR_TERRAIN = 0.5
# Large, since the weights of colours start at zero in the ready model, and move by small steps.
_WHITE = 4


def default_features(data: Labelled, samples: Sequence[Points], ready: Sequence[str]) -> list[str]:
    """The `ready` model's features or else heights and returns, and any intensity and colours."""
    features = [*ready] or [f"height:{distance}:{1 / top:.3g}:max=1" for distance, top in _HEIGHTS]
    if lit := _intensities(data):
        values = np.concatenate([p.get(INTENSITY, []) for p in samples])
        usual = np.percentile(values[values > 0], 99) if (values > 0).any() else max(lit.values())
        features.append(f"{INTENSITY}:{1 / usual:.3g}:min=0:max=1.5:fallback=0")
    for name in RETURNS:
        if not ready and any(file.highest.get(name, 0) > 1 for file in data.files):
            # A file that has no returns, or zeros for them, reads as one of single returns.
            features.append(f"{name}:0.25:min=0.25:max=1:fallback=0.25")
    if brightest := max(file.highest.get(name, 0) for file in data.files for name in COLOURS):
        white = next((white for white in (1, 255) if brightest <= white), 65_535)
        scaled = f"{_WHITE / white:.3g}:min=0:max={_WHITE}:fallback=0"
        features += [f"{name}:{scaled}" for name in COLOURS]
    return checked_features(features)


def lies_on_terrain(data: Labelled, samples: Sequence[Points]) -> bool:
    """Whether the code of ground means that in these files, as it does in airborne surveys."""
    if not any(GROUND in codes for codes in data.classes.values()):
        return False
    heights = [points[HEIGHT][points[LABELS] == GROUND] for points in samples]
    is_near = abs(np.concatenate(heights)) < _NEAR_TERRAIN
    return bool(2 * is_near.sum() > len(is_near))


def intensity_warnings(data: Labelled, features: Sequence[str]) -> list[str]:
    """A warning if the features read intensities that are on different scales."""
    lit = sorted((top, name) for name, top in _intensities(data).items())
    if (
        INTENSITY not in attributes_read(features)
        or not lit
        or lit[-1][0] < _OTHER_SCALE * lit[0][0]
    ):
        return []
    return [
        "intensity reaches {:g} in {}, but only {:g} in {}: on two scales, such as 16 and 8 bits, "
        "it tells the network little".format(*lit[-1], *lit[0])
    ]


def _intensities(data: Labelled) -> dict[str, float]:
    """The highest of each file that has any."""
    return {file.name: top for file in data.files if (top := file.highest.get(INTENSITY, 0)) > 0}


def feature_ranges(samples: Sequence[Points], features: Sequence[str]) -> list[tuple[float, float]]:
    """Each feature's 1st and 99th percentile, over a sample of the files as they are."""
    values = np.concatenate([featured(p, features)[1] for p in samples])
    if not len(values):
        raise ValueError(f"no point has finite values for all of the features {list(features)}")
    return [(low, high) for low, high in np.percentile(values, [1, 99], axis=0).T.tolist()]


def draw_samples(data: Labelled, voxel_size: float) -> list[Points]:
    """Squares from all over the files, which are the same in every run."""
    anchors, random = data.anchors, np.random.default_rng(0)
    chances = anchors.weights / anchors.weights.sum()
    samples = []
    for row in random.choice(len(anchors.codes), _SAMPLES, p=chances):
        box = square(anchors.places[row], _SAMPLE_VOXELS * voxel_size)
        samples.append(data.within(anchors.files[row], box, _SAMPLE_POINTS, random))
    return samples
