"""A labelled scan."""

from dataclasses import dataclass

import numpy as np

from strewn import _native

OTHER, GROUND, VEGETATION, BUILDING, LOW_NOISE, HIGH_NOISE = range(6)
CLASSES = {
    "other": [1],
    "ground": [2],
    "vegetation": [5, 3, 4],
    "building": [6],
    "low noise": [7],
    "high noise": [18],
}

# A label is a set of classes, as bits, since a producer's code may stand for several.
ANY = 0b111111


@dataclass(frozen=True)
class Scene:
    """A row for each point."""

    positions: np.ndarray
    labels: np.ndarray
    return_numbers: np.ndarray
    return_counts: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def select(self, rows: np.ndarray) -> "Scene":
        return Scene(*(column.take(rows, axis=0) for column in vars(self).values()))

    def terrain(self) -> _native.Terrain:
        return _native.Terrain(self.positions, self.return_numbers, self.return_counts)

    def density(self) -> float:
        """Points on a square metre of the ground that they cover."""
        covered = np.unique(squares(self.positions[:: len(self) // 4000 + 1], 8))
        return len(self) / (64 * len(covered))


def squares(positions: np.ndarray, side: float) -> np.ndarray:
    """A number for each point's square, in a scene that is under 10,000 squares wide."""
    return (positions[:, :2] // side @ [1e4, 1]).astype(int)


def rows_within(positions: np.ndarray, centre: np.ndarray, sides: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(abs(positions[:, 0] - centre[0]) < sides[0] / 2)
    return rows[abs(positions[rows, 1] - centre[1]) < sides[1] / 2]


def has_ground(scene: Scene) -> bool:
    """Without any, nothing tells a roof from a field."""
    return int(np.count_nonzero(scene.labels == 1 << GROUND)) >= 8


def true_heights(
    scene: Scene, terrain: _native.Terrain, lowest: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """The heights of some rows above the labelled ground, given each cell's `lowest` row."""
    is_ground = scene.labels[lowest] == 1 << GROUND
    return terrain.describe(is_ground.astype(np.float32), rows.astype(np.int32))[0]
