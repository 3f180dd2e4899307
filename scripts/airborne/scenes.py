"""Labelled scans to learn from: simulated ones, and real tiles with random changes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from strewn import _native, io, survey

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
_LABELS = np.full(256, ANY, np.uint8)
_LABELS[[2, 9]] = 1 << GROUND  # Water is part of the terrain.
_LABELS[[1, 14, 17, 26]] = 1 << OTHER  # 26 is the Dutch survey's bridge.
_LABELS[[3, 4, 5]] = 1 << VEGETATION
_LABELS[6] = 1 << BUILDING
_LABELS[7] = 1 << LOW_NOISE
_LABELS[18] = 1 << HIGH_NOISE
_SYNTHETIC = 66  # IGN's points that no pulse hit.
# The share of a tile that is set aside, and the metres beside it that are seen but not scored.
_SET_ASIDE, _CONTEXT = 0.12, 15
# The harder ones come more often.
_LANDSCAPES = 4 * ["village", "city"] + 3 * ["industry", "mountain"] + 2 * ["forest"] + ["farmland"]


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
        squares = _squares(self.positions[:: len(self) // 4000 + 1], 8)
        return len(self) / (64 * len(np.unique(squares)))


def _squares(positions: np.ndarray, side: float) -> np.ndarray:
    """A number for each point's square, in a scene that is under 10,000 squares wide."""
    return (positions[:, :2] // side @ [1e4, 1]).astype(int)


def _scene(cloud: dict[str, np.ndarray] | io.Cloud) -> Scene:
    returns = (cloud[name].astype(np.uint8) for name in ("return_number", "number_of_returns"))
    return Scene(cloud["positions"], _LABELS[cloud["classification"]], *returns)


def simulated(seed: int, density: float, pulses: int, widest: float) -> Scene:
    """As wide as about this many pulses cover. Few cuts leave too little, and are drawn again."""
    side = float(np.clip(np.sqrt(pulses / density), 45, widest))
    random = np.random.default_rng(seed)
    landscape = str(random.choice(_LANDSCAPES))
    scene = _scene(survey.simulate(seed, side=side, density=density, landscape=landscape))
    if len(scene) <= 500:
        return simulated(seed + 2**40, density, pulses, widest)
    if density < 3 and random.random() < 0.3:
        # The first sensors were less exact than any that the simulator has.
        scene.positions[:] += _errors(len(scene), random.uniform(0.04, 0.15), random)
    return scene


def _errors(count: int, vertical: float, random: np.random.Generator) -> np.ndarray:
    return random.standard_normal((count, 3), np.float32) * np.array([2, 2, 1]) * vertical


def read_tiles(paths: Sequence[Path]) -> tuple[list[Scene], list[Scene]]:
    """Each file without its eastern strip, to learn from, and with labels only there, to score."""
    learnt, aside = [], []
    for path in paths:
        cloud = io.read(path)
        codes, scene = cloud["classification"], _scene(cloud)
        if not np.isin(codes, (3, 4, 5)).any():
            scene.labels[codes == 1] |= 1 << VEGETATION
        scene = replace(scene, positions=scene.positions - np.median(scene.positions, 0))
        x = scene.positions[:, 0]
        is_aside = x > np.quantile(x, 1 - _SET_ASIDE)
        learnt.append(scene.select(np.flatnonzero(~is_aside & (codes != _SYNTHETIC))))
        scene.labels[~is_aside] = ANY
        is_near = x > np.quantile(x, 1 - _SET_ASIDE) - _CONTEXT
        aside.append(scene.select(np.flatnonzero(is_near & (codes != _SYNTHETIC))))
    return learnt, aside


def resurveyed(tile: Scene, most: int, random: np.random.Generator) -> Scene:
    """A real tile, perhaps thinned, on hills, less exact, with false low echoes or no returns."""
    density = tile.density()
    if density > 1 and random.random() < 0.6:
        wanted = np.exp(random.uniform(np.log(0.4), np.log(density)))
        tile = tile.select(np.flatnonzero(random.random(len(tile), np.float32) < wanted / density))
        density = wanted
    tile = cut(tile, np.full(2, min(np.sqrt(most / density), 400)), random)
    positions, labels = tile.positions.copy(), tile.labels.copy()
    if random.random() < 0.5:
        slope = np.exp(random.uniform(np.log(0.03), np.log(0.45)))
        for wavelength in (600, 150, 50):
            positions[:, 2] += slope * wavelength**0.85 / 4 * _wave(positions, wavelength, random)
    if random.random() < 0.35:
        # Banks and low retaining walls, which leave the roofs as they are.
        bumps = sum(_wave(positions, length, random) * length / 40 for length in (25, 14, 7))
        relief = bumps + np.clip(12 * _wave(positions, 30, random) + 8 * bumps, -1, 1)
        positions[:, 2] += relief * (labels != 1 << BUILDING) * random.uniform(0.05, 0.6)
    if random.random() < 0.3:
        positions += _errors(
            len(tile), random.uniform(0.01, 0.07) / max(density, 1) ** 0.25, random
        )
    ground = np.flatnonzero(labels == 1 << GROUND)
    if len(ground) and random.random() < 0.2:
        sunk = random.choice(ground, 1 + int(len(ground) * 10 ** random.uniform(-4, -2)))
        positions[sunk, 2] -= np.exp(random.uniform(0, 3.5, len(sunk)))
        labels[sunk] = 1 << LOW_NOISE
    if random.random() < 0.3:
        return Scene(positions, labels, *np.ones((2, len(labels)), np.uint8))
    return replace(tile, positions=positions, labels=labels)


def _wave(positions: np.ndarray, wavelength: float, random: np.random.Generator) -> np.ndarray:
    direction = random.normal(0, 1, 2) * 4.4 / wavelength
    return np.sin((positions[:, :2] @ direction + random.uniform(0, 7)).astype(np.float32))


def rotation(random: np.random.Generator) -> np.ndarray:
    """A matrix that turns rows of positions about z, and may mirror them."""
    angle, mirror = random.uniform(0, 2 * np.pi), random.choice([-1, 1])
    cosine, sine = np.cos(angle), np.sin(angle)
    return np.array([[cosine * mirror, sine, 0], [-sine * mirror, cosine, 0], [0, 0, 1]])


def turned(scene: Scene, random: np.random.Generator) -> Scene:
    """Turned, stretched a little, and moved off the grid."""
    matrix = rotation(random) * np.exp(random.uniform(-1, 1, 3) * [0.2, 0.2, 0.25])
    return replace(scene, positions=scene.positions @ matrix + random.uniform(0, 64, 3))


def cut(scene: Scene, sides: np.ndarray, random: np.random.Generator) -> Scene:
    """A box with these sides, somewhere around one of the points."""
    centre = scene.positions[random.integers(len(scene)), :2] + sides * random.uniform(-0.2, 0.2, 2)
    return scene.select(rows_within(scene.positions, centre, sides))


def cut_to_a_top(scene: Scene, random: np.random.Generator) -> Scene:
    """A box that is nearly all roofs or plateau, with a little of the land at its foot."""
    solid = np.flatnonzero(scene.labels & (1 << GROUND | 1 << BUILDING))
    if not len(solid):
        return scene
    rows = random.choice(solid, 2500)
    positions, is_roof = scene.positions[rows], scene.labels[rows] == 1 << BUILDING
    wants_roofs = is_roof.mean() > 0.15
    centres = positions[is_roof] if wants_roofs else positions
    boxes = [(centre, random.uniform(30, 120, 2)) for centre in centres[:24, :2]]

    def prominence(box: tuple[np.ndarray, np.ndarray]) -> float:
        inside = rows_within(positions, *box)
        if wants_roofs:
            return 0 if is_roof[inside].all() else float(is_roof[inside].mean())
        z = np.sort(positions[inside, 2])
        foot, low, high = (z[int(share * len(z))] for share in (0.02, 0.3, 0.9))
        return float(min(low - foot, 15) - (high - low))

    top = scene.select(rows_within(scene.positions, *max(boxes, key=prominence)))
    return _shadowed(top, random) if random.random() < 0.4 else top


def _shadowed(scene: Scene, random: np.random.Generator) -> Scene:
    """Without the ground at the foot of walls and cliffs, which they hide from a slanted pulse."""
    squares = _squares(scene.positions, random.uniform(4, 12))
    squares = np.unique(squares, return_inverse=True)[1]
    z, tops = scene.positions[:, 2], np.full(len(scene), -np.inf)
    is_solid = scene.labels & (1 << GROUND | 1 << BUILDING) > 0
    np.maximum.at(tops, squares[is_solid], z[is_solid])
    return scene.select(np.flatnonzero((scene.labels == 1 << BUILDING) | (z > tops[squares] - 6)))


def without_wall_feet(scene: Scene) -> Scene:
    """As if the walls ran along the edges of the terrain's cells, so that none shares a cell with
    the ground. The lowest points of a wall then look like a steep bank."""
    cells = _squares(scene.positions, 2)
    is_built = scene.labels == 1 << BUILDING
    return scene.select(np.flatnonzero(is_built | ~np.isin(cells, cells[is_built], kind="table")))


def has_ground(scene: Scene) -> bool:
    """Without any, nothing tells a roof from a field."""
    return int(np.count_nonzero(scene.labels == 1 << GROUND)) >= 8


def rows_within(positions: np.ndarray, centre: np.ndarray, sides: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(abs(positions[:, 0] - centre[0]) < sides[0] / 2)
    return rows[abs(positions[rows, 1] - centre[1]) < sides[1] / 2]


def true_heights(
    scene: Scene, terrain: _native.Terrain, lowest: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """The heights of some rows above the labelled ground, given each cell's `lowest` row."""
    is_ground = scene.labels[lowest] == 1 << GROUND
    return terrain.describe(is_ground.astype(np.float32), rows.astype(np.int32))[0]
