"""The crops of each training step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from strewn.survey.augmentation import augment
from strewn.survey.labelled import HEIGHT, NOT_GROUND, UNLABELLED, Labelled, featured, square
from strewn.survey.settings import LABELS
from strewn.survey.validation import Areas

_STEP_POINTS, _MOST_CROPS = 15_000, 64
# A crop is as wide as holds this many points, within limits in voxels. A denser one is thinned.
_CROP_POINTS, _NARROWEST, _WIDEST, _MOST_POINTS = 7_000, 40, 120, 60_000
# A code's weight in the loss is its count to the power of minus this, up to a limit.
_RARITY, _HEAVIEST = 0.5, 8.0
# The metres above the terrain from which a point is taken not to be ground.
_CLEAR = 0.3


class Batch(NamedTuple):
    """A row for each point."""

    features: np.ndarray
    coordinates: np.ndarray
    """The crop's number, and the position in voxels."""
    labels: np.ndarray
    weights: np.ndarray

    def joined(self, other: "Batch") -> "Batch":
        """The crops of both."""
        shift = np.array([self.coordinates[:, 0].max(initial=-1) + 1, 0, 0, 0], np.float32)
        other = other._replace(coordinates=other.coordinates + shift)
        return Batch(*map(np.concatenate, zip(self, other, strict=True)))


class Batches:
    """Draws crops around rare codes more often, and gives those codes more weight.

    Codes are balanced, and not classes, since the hard part of a class is often a rare code of it,
    such as low vegetation.
    """

    def __init__(
        self,
        data: Labelled,
        aside: Areas,
        features: Sequence[str],
        voxel_size: float,
        share: float = 1.0,
    ) -> None:
        """Steps and crops have this `share` of their usual points."""
        self._share = share
        self._data, self._aside = data, aside
        self._features, self._voxel_size = features, voxel_size
        self._anchors = anchors = data.anchors.select(~aside.hold(data.anchors.places))
        totals = anchors.totals()
        for name, count in data.class_counts().items():
            if count and not totals[data.classes[name]].any():
                raise ValueError(
                    f"all points of the class {name!r} lie in one small area, so none can be set "
                    "aside for validation: give other files with --validate"
                )
        self._ends = np.cumsum(anchors.balanced())
        self._weights = np.minimum((totals.max() / np.maximum(totals, 1)) ** _RARITY, _HEAVIEST)

    def draw(self, random: np.random.Generator) -> Batch:
        """The crops of one step, which depend on nothing but `random`."""
        crops: list[Batch] = []
        while (
            sum(len(crop.labels) for crop in crops) < self._share * _STEP_POINTS
            and len(crops) < _MOST_CROPS
        ):
            crops.append(self._crop(len(crops), random))
        return Batch(*map(np.concatenate, zip(*crops, strict=True)))

    def _crop(self, number: int, random: np.random.Generator) -> Batch:
        data, size = self._data, self._voxel_size
        row = np.searchsorted(self._ends, random.random() * self._ends[-1])
        file = self._anchors.files[row]
        side = np.sqrt(self._share * _CROP_POINTS / data.files[file].density)
        side = np.clip(side, _NARROWEST * size, _WIDEST * size)
        centre = self._anchors.places[row] + random.uniform(-side / 4, side / 4, 2)
        points = data.within(file, square(centre, side), _MOST_POINTS, random)
        points[LABELS][self._aside.hold(points["positions"])] = -1
        points, values = featured(augment(points, size, random), self._features)
        voxels, codes = points["positions"] / size, points[LABELS]
        coordinates = np.empty((len(codes), 4), np.float32)
        coordinates[:, 0], coordinates[:, 1:] = (
            number,
            voxels - voxels[:1] + random.uniform(0, 64, 3),
        )
        labels = data.labels(codes)
        if HEIGHT in points:
            # Cars and fences are in no class of many runs, and must not be left to become ground.
            labels[(labels == UNLABELLED) & (codes >= 0) & (points[HEIGHT] > _CLEAR)] = NOT_GROUND
        weights = np.where(labels >= 0, self._weights[codes], 1).astype(np.float32)
        return Batch(values, coordinates, labels, weights)
