"""Labelled files, read once and then cut into crops, in memory that does not follow their size."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from strewn import _native, io
from strewn import features as ft
from strewn.survey.settings import LABELS, Settings

Points = dict[str, np.ndarray]

UNLABELLED, NOT_GROUND = -1, -2
HEIGHT = "height_above_terrain"
# In voxels.
_BIN = 16


@dataclass(frozen=True)
class File:
    """What is known of one file. Lengths are in metres, and hidden points do not count."""

    name: str
    area: float
    bounds: np.ndarray
    counts: dict[int, int]
    """The points of each code."""
    highest: dict[str, float]
    """The greatest value of each wanted attribute that it has."""

    @property
    def points(self) -> int:
        return sum(self.counts.values())

    @property
    def density(self) -> float:
        return self.points / self.area if self.area else 1.0


@dataclass(frozen=True)
class Anchors:
    """A bounded sample of the labelled points of each code, from which crops are placed."""

    places: np.ndarray
    files: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    """How many points each stands for."""

    def select(self, rows: np.ndarray) -> "Anchors":
        return Anchors(self.places[rows], self.files[rows], self.codes[rows], self.weights[rows])

    def totals(self) -> np.ndarray:
        """The points of each code, by code."""
        return np.bincount(self.codes, self.weights, minlength=1 << 16)

    def balanced(self) -> np.ndarray:
        """Chances that give each code a share like the square root of its points."""
        chances = self.weights / np.sqrt(self.totals()[self.codes])
        return chances / chances.sum()


class Labelled:
    """Files with true classes, as a network sees them: in metres, and with no hidden points."""

    def __init__(
        self,
        paths: Iterable[str],
        attributes: Sequence[str],
        settings: Settings,
        terrain: bytes | None,
    ) -> None:
        """With the file of a `terrain` network, points also have its features."""
        self.classes = settings.classes
        self._numbers = np.full(1 << 16, UNLABELLED, np.int64)
        for number, codes in enumerate(self.classes.values()):
            self._numbers[codes] = number
        listed = np.flatnonzero(self._numbers != UNLABELLED).tolist()
        side = _BIN * settings.voxel_size
        self._crops = _native.Crops(
            list(attributes),
            listed,
            settings.units,
            settings.ignore_class,
            side,
            settings.attribute,
        )
        self._added = [*_native.Terrain.ATTRIBUTES, HEIGHT] if terrain else []
        if terrain:
            self._crops.set_terrain(terrain)
        self.files: list[File] = []
        self.counts: Counter[int] = Counter()
        self.warnings: list[str] = []
        for name in paths:
            area, bounds, counts, highest, warnings = self._crops.add(
                name, io._reading(**settings.read)
            )
            lowered = {attribute.lower(): value for attribute, value in highest}
            self.files.append(File(name, area, np.array(bounds), counts, lowered))
            self.counts.update(counts)
            self.warnings += warnings
            if not any(code in counts for code in listed):
                self.warnings.append(f"{name}: no point has one of the classes, so it is not used")
        places, owners, drawn = self._crops.anchors()
        totals = np.array([self.counts[code] for code in listed], float)
        weights = totals[np.searchsorted(listed, drawn)] / np.bincount(drawn)[drawn]
        self.anchors = Anchors(places.reshape(-1, 2), owners, drawn.astype(np.intp), weights)

    def class_counts(self) -> dict[str, int]:
        """The points of each class."""
        return {name: sum(self.counts[c] for c in codes) for name, codes in self.classes.items()}

    def density(self) -> float:
        """Points per square metre over all files."""
        area = sum(file.area for file in self.files)
        return self.counts.total() / area if area else 1.0

    def density_range(self) -> tuple[float, float]:
        """The lowest and the highest density among the files that are learnt from."""
        densities = [self.files[number].density for number in np.unique(self.anchors.files)]
        return min(densities), max(densities)

    def check_features(self, features: Sequence[str]) -> None:
        """Raises ValueError if a file lacks an attribute for which a feature has no fallback."""
        for file in self.files:
            empty = {"positions": np.zeros((0, 3))} | dict.fromkeys(
                [*file.highest, *self._added], np.zeros(0)
            )
            try:
                ft.compute(features, empty)
            except ValueError:
                names = ", ".join(map(repr, ft.missing(features, empty)))
                raise ValueError(
                    f"{file.name}: it lacks {names}, which the features read"
                ) from None

    def check_classes(self, what: str, allow_empty: bool) -> None:
        """Raises ValueError if a class has no points, or with `allow_empty` if all have none."""
        empty = [name for name, count in self.class_counts().items() if not count]
        found = ", ".join(map(str, sorted(self.counts)[:40])) or "none"
        for name in empty:
            codes = ",".join(map(str, self.classes[name]))
            lack = f"the class {name!r} ({codes}) has no points in {what}, whose codes are: {found}"
            if not allow_empty or len(empty) == len(self.classes):
                raise ValueError(lack)
            self.warnings.append(lack)

    def labels(self, codes: np.ndarray) -> np.ndarray:
        """Each point's place among the classes, or `UNLABELLED`."""
        return np.where(codes < 0, UNLABELLED, self._numbers[codes])

    def within(self, file: int, box: np.ndarray, most: int, random: np.random.Generator) -> Points:
        """A file's points between two corners, thinned to `most`. A code that is none is -1."""
        positions, codes, attributes = self._crops.within(int(file), box.tolist())
        points = {"positions": positions.reshape(-1, 3), LABELS: codes}
        points |= {name.lower(): values for name, values in attributes}
        if len(codes) > most:
            return select(points, np.sort(random.choice(len(codes), most, replace=False)))
        return points


def select(points: Points, rows: np.ndarray) -> Points:
    """The points that a mask or indices pick."""
    return {name: values[rows] for name, values in points.items()}


def square(centre: np.ndarray, side: float) -> np.ndarray:
    """The lowest and the highest corner."""
    return np.array([centre - side / 2, centre + side / 2])


def featured(points: Points, features: Sequence[str]) -> tuple[Points, np.ndarray]:
    """The points whose features are finite, as in labelling, and those features."""
    values = ft.compute(features, points)
    if np.isfinite(values).all():
        return points, values
    kept = np.isfinite(values).all(1)
    return select(points, kept), values[kept]
