"""The areas on which a run is scored while it trains."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from strewn import features as ft
from strewn.survey.labelled import UNLABELLED, Anchors, Labelled, featured, square
from strewn.survey.settings import LABELS

_SHARE = 0.1
_FEWEST_AREAS, _MOST_AREAS = 4, 12
_TRIALS = 500
# A class is scored on this many points, or on half of the usual share if that is fewer.
_ENOUGH_POINTS = 1000
_CLASS_TRIALS = 32
# In voxels.
_WIDEST, _BUFFER = 96, 24
_PIECE_POINTS, _ALL_POINTS = 250_000, 1_500_000
_WHOLE_FILES = 64


@dataclass(frozen=True)
class Areas:
    """Some squares. They hold for all files, since flight lines may overlap."""

    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 2, 2)))
    """The lowest and the highest corner of each."""

    def __len__(self) -> int:
        return len(self.boxes)

    def __str__(self) -> str:
        return f"{len(self)} area(s) up to {np.diff(self.boxes, axis=1).max():.0f} m wide"

    def hold(self, places: np.ndarray) -> np.ndarray:
        """Whether each place is in one of them."""
        x, y = np.ascontiguousarray(places[:, :2].T)
        inside = np.zeros(len(places), bool)
        for (west, south), (east, north) in self.boxes:
            inside |= (west <= x) & (x < east) & (south <= y) & (y < north)
        return inside


@dataclass(frozen=True)
class Piece:
    """An area or a file as the network takes it. The buffer around an area has no labels."""

    name: str
    features: np.ndarray
    voxels: np.ndarray
    labels: np.ndarray
    inside: np.ndarray


def _cells(places: np.ndarray, origin: np.ndarray, side: float) -> np.ndarray:
    x, y = (np.floor((places[:, axis] - origin[axis]) / side) for axis in (0, 1))
    return x + 1j * y


def choose_areas(data: Labelled, voxel_size: float) -> Areas:
    """About a tenth of the labelled ground, or a dozen areas, with a fair share of every code.

    The choice does not follow a run's seed, so that runs on the same files can be compared.
    """
    anchors, random = data.anchors, np.random.default_rng(0)
    used = [data.files[number] for number in np.unique(anchors.files)]
    origin = np.min([file.bounds[0] for file in used], axis=0)
    span = np.max([file.bounds[1] for file in used], axis=0) - origin
    ground = min(sum(file.area for file in used), span.prod())
    side = min(_WIDEST * voxel_size, np.sqrt(ground * _SHARE / _FEWEST_AREAS)) or voxel_size
    cells, owners = np.unique(_cells(anchors.places, origin, side), return_inverse=True)
    count = int(np.clip(round(_SHARE * min(len(cells), ground / side**2)), 1, _MOST_AREAS))

    codes, columns = np.unique(anchors.codes, return_inverse=True)
    shares = np.zeros((len(cells), len(codes)), np.float32)
    np.add.at(shares, (owners, columns), 1 / np.bincount(columns)[columns])
    target = min(_SHARE, count / len(cells))
    chances = np.bincount(owners, anchors.balanced())
    trials = [np.unique(drawn) for drawn in random.choice(len(cells), (_TRIALS, count), p=chances)]

    def unfairness(trial: np.ndarray) -> float:
        taken = shares[trial].sum(0)
        # Most of a rare code must stay in training, even if none of it is then scored.
        misses = np.square(np.log(taken / target + 0.1)).sum() + 100 * taken[taken > 0.5].sum()
        return float(misses + count - len(trial))

    chosen = cells[min(trials, key=unfairness)]
    low = origin + np.column_stack([chosen.real, chosen.imag]) * side
    return Areas(np.stack([low, low + side], axis=1))


def cover_classes(data: Labelled, areas: Areas, names: Iterable[str], voxel_size: float) -> Areas:
    """`areas`, and further squares for those of the named classes that they hold too little of.

    At least half of every class stays outside. Raises ValueError if that leaves a class unscored.
    """
    anchors, random = data.anchors, np.random.default_rng(0)
    labels = data.labels(anchors.codes)
    totals = np.bincount(labels, anchors.weights, len(data.classes))
    enough = np.minimum(_ENOUGH_POINTS, _SHARE / 2 * totals)
    chosen: list[np.ndarray] = []
    is_held = np.zeros(len(labels), bool)

    def counts(mask: np.ndarray) -> np.ndarray:
        return np.bincount(labels, anchors.weights * mask, len(totals))

    def add_best(boxes: Iterable[np.ndarray], label: int) -> None:
        """Adds the box with most of this class, of those that take no more than half of any."""
        trials = [(box, is_held | Areas(box[None]).hold(anchors.places)) for box in boxes]
        if fair := [trial for trial in trials if (counts(trial[1]) <= totals / 2).all()]:
            box, is_held[:] = max(fair, key=lambda trial: counts(trial[1])[label])
            chosen.append(box)

    for box in areas.boxes:
        add_best([box], 0)
    for name in names:
        label = list(data.classes).index(name)
        for _ in range(_MOST_AREAS):
            if counts(is_held)[label] < enough[label]:
                free = anchors.select((labels == label) & ~is_held)
                add_best(_squares(free, 2 * enough[label], voxel_size, random), label)
        if totals[label] and not counts(is_held)[label]:
            raise ValueError(
                f"all points of the class {name!r} lie in one small area, so none can be set aside "
                "for validation: give other files that have it with --validate"
            )
    return Areas(np.reshape(chosen, (-1, 2, 2)))


def _squares(
    anchors: Anchors, points: float, voxel_size: float, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Some squares that each hold about this many of the anchors' points."""
    rank = min(int(points / anchors.weights.mean()), len(anchors.codes) - 1)
    for centre in random.choice(anchors.places, _CLASS_TRIALS):
        radius = np.partition(abs(anchors.places - centre).max(1), rank)[rank]
        yield square(centre, np.clip(2 * radius, voxel_size, _WIDEST * voxel_size))


def is_small(data: Labelled) -> bool:
    """Whether the files are scored whole each time."""
    return len(data.files) <= _WHOLE_FILES and data.counts.total() <= _ALL_POINTS


def whole_files(data: Labelled, features: Sequence[str], voxel_size: float) -> list[Piece]:
    """A piece for each file that has labels."""
    pieces, random = [], np.random.default_rng(0)
    for number, file in enumerate(data.files):
        points, values = featured(data.within(number, file.bounds, _ALL_POINTS, random), features)
        labels = data.labels(points[LABELS])
        if (labels != UNLABELLED).any():
            voxels = ft.voxel_coordinates(points["positions"], voxel_size)
            inside = np.ones(len(labels), bool)
            pieces.append(Piece(Path(file.name).name, values, voxels, labels, inside))
    return pieces


def cut_pieces(
    data: Labelled, areas: Areas, features: Sequence[str], voxel_size: float
) -> list[Piece]:
    """Each file's part of each area, with its buffer.

    Past `_ALL_POINTS`, a piece is kept only for a class that has too few points so far.
    """
    pieces, room, random = [], _ALL_POINTS, np.random.default_rng(0)
    scored = np.zeros(len(data.classes), int)
    buffer = np.array([[-_BUFFER], [_BUFFER]]) * voxel_size
    for number, area in _overlaps(data, areas):
        box = areas.boxes[area]
        points, values = featured(
            data.within(number, box + buffer, _PIECE_POINTS, random), features
        )
        positions = points["positions"]
        inside = Areas(box[None]).hold(positions) & ~Areas(areas.boxes[:area]).hold(positions)
        labels = np.where(inside, data.labels(points[LABELS]), UNLABELLED)
        counts = np.bincount(labels[labels != UNLABELLED], minlength=len(scored))
        if counts[(room > 0) | (scored < _ENOUGH_POINTS)].any():
            place = "{:.0f} m around {:.0f}, {:.0f}".format(np.ptp(box[:, 0]), *box.mean(0))
            name = f"{Path(data.files[number].name).name}, {place}"
            voxels = ft.voxel_coordinates(positions, voxel_size)
            pieces.append(Piece(name, values, voxels, labels, inside))
            room -= len(values)
            scored += counts
    return pieces


def _overlaps(data: Labelled, areas: Areas) -> Iterator[tuple[int, int]]:
    for number, file in enumerate(data.files):
        for area, (low, high) in enumerate(areas.boxes):
            if (low <= file.bounds[1]).all() and (file.bounds[0] <= high).all():
                yield number, area
