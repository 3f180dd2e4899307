"""The areas on which a run is scored while it trains."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from strewn import features as ft
from strewn.survey.labelled import UNLABELLED, Labelled, featured
from strewn.survey.settings import LABELS

_SHARE = 0.1
_FEWEST_AREAS, _MOST_AREAS = 4, 12
_TRIALS = 500
# In voxels.
_WIDEST, _BUFFER = 96, 24
_PIECE_POINTS, _ALL_POINTS = 250_000, 1_500_000
_WHOLE_FILES = 64


@dataclass(frozen=True)
class Areas:
    """Some cells of a square grid. They hold for all files, since flight lines may overlap."""

    origin: np.ndarray
    side: float
    cells: np.ndarray

    def hold(self, places: np.ndarray) -> np.ndarray:
        """Whether each place is in one of them."""
        return np.isin(_cells(places, self.origin, self.side), self.cells)

    def boxes(self) -> list[list[list[float]]]:
        """The lowest and the highest corner of each."""
        low = self.origin + np.column_stack([self.cells.real, self.cells.imag]) * self.side
        return np.stack([low, low + self.side], axis=1).tolist()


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

    return Areas(origin, float(side), cells[min(trials, key=unfairness)])


def is_small(data: Labelled) -> bool:
    """Whether the files are scored whole each time."""
    return len(data.files) <= _WHOLE_FILES and data.counts.total() <= _ALL_POINTS


def cut_pieces(
    data: Labelled, areas: Areas | None, features: Sequence[str], voxel_size: float
) -> list[Piece]:
    """The areas with their buffers, or else the whole files."""
    pieces, room, random = [], _ALL_POINTS, np.random.default_rng(0)
    for number, box, only in _boxes(data, areas, _BUFFER * voxel_size):
        most = _PIECE_POINTS if only else _ALL_POINTS
        points, values = featured(data.within(number, box, most, random), features)
        positions, name = points["positions"], Path(data.files[number].name).name
        inside = only.hold(positions) if only else np.ones(len(values), bool)
        labels = np.where(inside, data.labels(points[LABELS]), UNLABELLED)
        if (labels != UNLABELLED).any():
            if only:
                name += ", {:.0f} m around {:.0f}, {:.0f}".format(only.side, *box.mean(0))
            voxels = ft.voxel_coordinates(positions, voxel_size)
            pieces.append(Piece(name, values, voxels, labels, inside))
            if (room := room - len(values)) <= 0:
                break
    if not pieces:
        raise ValueError("no labelled point with finite features is left for validation")
    return pieces


def _boxes(
    data: Labelled, areas: Areas | None, buffer: float
) -> Iterator[tuple[int, np.ndarray, Areas | None]]:
    if areas is None:
        yield from ((number, file.bounds, None) for number, file in enumerate(data.files))
        return
    for number, file in enumerate(data.files):
        for cell, (low, high) in zip(areas.cells, np.array(areas.boxes()), strict=True):
            if (low <= file.bounds[1]).all() and (file.bounds[0] <= high).all():
                only = Areas(areas.origin, areas.side, np.array([cell]))
                yield number, np.array([low - buffer, high + buffer]), only
