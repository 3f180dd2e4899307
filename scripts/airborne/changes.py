"""Random changes to a scene, which show what the simulator and the few real tiles lack."""

from dataclasses import replace

import numpy as np

from airborne.scenes import BUILDING, GROUND, LOW_NOISE, Scene, rows_within, squares


def turned(scene: Scene, random: np.random.Generator) -> Scene:
    """Turned, stretched a little, and moved off the grid."""
    matrix = rotation(random) * np.exp(random.uniform(-1, 1, 3) * [0.2, 0.2, 0.25])
    return replace(scene, positions=scene.positions @ matrix + random.uniform(0, 64, 3))


def rotation(random: np.random.Generator) -> np.ndarray:
    """A matrix that turns rows of positions about z, and may mirror them."""
    angle, mirror = random.uniform(0, 2 * np.pi), random.choice([-1, 1])
    cosine, sine = np.cos(angle), np.sin(angle)
    return np.array([[cosine * mirror, sine, 0], [-sine * mirror, cosine, 0], [0, 0, 1]])


def warp(scene: Scene, random: np.random.Generator) -> None:
    """Real walls may curve and real roofs be uneven, so neither may be what tells a building."""
    positions = scene.positions
    if random.random() < 0.25:
        wavelength = log_uniform(50, 300, random)
        for axis in (0, 1):
            positions[:, axis] += wavelength / 18 * _wave(positions, wavelength, random)
    if random.random() < 0.25:
        rows = np.flatnonzero(scene.labels == 1 << BUILDING)
        bumps = sum(_wave(positions[rows], length, random) for length in (12, 7, 4, 3))
        positions[rows, 2] += bumps * log_uniform(0.02, 0.15, random)


def errors(count: int, vertical: float, random: np.random.Generator) -> np.ndarray:
    return random.standard_normal((count, 3), np.float32) * np.array([2, 2, 1]) * vertical


def resurveyed(tile: Scene, most: int, random: np.random.Generator) -> Scene:
    """A real tile, perhaps thinned, on hills, less exact, with false low echoes or no returns."""
    density = tile.density()
    if density > 1 and random.random() < 0.6:
        wanted = log_uniform(0.4, density, random)
        tile = tile.select(np.flatnonzero(random.random(len(tile), np.float32) < wanted / density))
        density = wanted
    tile = cut(tile, np.full(2, min(np.sqrt(most / density), 400)), random)
    positions, labels = tile.positions.copy(), tile.labels.copy()
    if random.random() < 0.5:
        slope = log_uniform(0.03, 0.45, random)
        for wavelength in (600, 150, 50):
            positions[:, 2] += slope * wavelength**0.85 / 4 * _wave(positions, wavelength, random)
    if random.random() < 0.35:
        # Banks and low retaining walls, which leave the roofs as they are.
        bumps = sum(_wave(positions, length, random) * length / 40 for length in (25, 14, 7))
        relief = bumps + np.clip(12 * _wave(positions, 30, random) + 8 * bumps, -1, 1)
        positions[:, 2] += relief * (labels != 1 << BUILDING) * random.uniform(0.05, 0.6)
    if random.random() < 0.3:
        positions += errors(len(tile), random.uniform(0.01, 0.07) / max(density, 1) ** 0.25, random)
    ground = np.flatnonzero(labels == 1 << GROUND)
    if len(ground) and random.random() < 0.2:
        sunk = random.choice(ground, 1 + int(len(ground) * 10 ** random.uniform(-4, -2)))
        positions[sunk, 2] -= np.exp(random.uniform(0, 3.5, len(sunk)))
        labels[sunk] = 1 << LOW_NOISE
    if random.random() < 0.3:
        return Scene(positions, labels, *np.ones((2, len(labels)), np.uint8))
    return replace(tile, positions=positions, labels=labels)


def with_cliffs(scene: Scene, random: np.random.Generator) -> Scene:
    """Open land, real or simulated, with sheer steps that no road or slope leads over. Only their
    winding outlines and what lies on top tell them from walls."""
    is_built = scene.labels == 1 << BUILDING
    if is_built.mean() > 0.15:
        return scene
    longest, power = random.uniform(120, 500), random.uniform(0.9, 1.7)
    lengths = longest * 0.7 ** np.arange(10)
    weights = lengths**power
    # About the metres from an edge, as its slope is near 1.
    waves = [
        weight * _wave(scene.positions, length, random)
        for weight, length in zip(weights, lengths, strict=True)
    ]
    outline = sum(waves) / np.linalg.norm(4.4 * weights / lengths)
    positions, is_kept = scene.positions.copy(), np.ones(len(scene), bool)
    for edge in random.choice(outline, random.integers(1, 4)):
        height = log_uniform(2.5, 28, random)
        width = height / log_uniform(1.5, 40, random)
        variation = 1 + random.uniform(0, 0.7) ** 2 * _wave(positions, longest, random)
        positions[:, 2] += height * variation * ((outline - edge) / width + 0.5).clip(0, 1)
        is_kept &= ~is_built | (abs(outline - edge) > width + 3)
    return replace(scene, positions=positions).select(np.flatnonzero(is_kept))


def with_haze(scene: Scene, random: np.random.Generator) -> Scene:
    """False low echoes under up to half of the terrain's cells, those of roofs too."""
    floors = _least_in_square(scene.positions[:, 2], scene, 24)
    share = min(log_uniform(0.02, 0.2, random) / scene.density(), 0.05)
    rows = np.flatnonzero(random.random(len(scene), np.float32) < share)
    hazy = scene.select(np.concatenate([rows, np.arange(len(scene))]))
    depths = random.uniform(1, log_uniform(5, 40, random), len(rows))
    hazy.positions[: len(rows), 2] = floors[rows] - depths
    hazy.labels[: len(rows)] = 1 << LOW_NOISE
    hazy.return_numbers[: len(rows)] = hazy.return_counts[: len(rows)] = 1
    return hazy


def with_sunken_patch(scene: Scene, random: np.random.Generator) -> Scene:
    """Echoes that came back by way of a window take the place of the ground's. They lie scattered,
    which tells them from a court in a roof."""
    ground = np.flatnonzero(scene.labels == 1 << GROUND)
    if not len(ground):
        return scene
    offsets = scene.positions[ground, :2] - scene.positions[random.choice(ground), :2]
    distances = np.linalg.norm(
        offsets @ rotation(random)[:2, :2] / random.uniform(2, 13, 2), axis=1
    )
    rows = ground[(distances < 1) & (random.random(len(ground)) < random.uniform(0.2, 1.3))]
    positions, labels = scene.positions.copy(), scene.labels.copy()
    depth = log_uniform(4, 40, random)
    scatter = log_uniform(0.4, depth / 2, random)
    positions[rows, 2] -= depth + scatter * random.uniform(-1, 1, len(rows))
    labels[rows] = 1 << LOW_NOISE
    return replace(scene, positions=positions, labels=labels)


def without_wall_feet(scene: Scene, random: np.random.Generator) -> Scene:
    """As if the walls ran along the edges of the terrain's cells, so that none shares a cell with
    the ground. The lowest points of a wall then look like a steep bank."""
    cells = squares(scene.positions, 2)
    is_built = scene.labels == 1 << BUILDING
    is_foot = ~is_built & np.isin(cells, cells[is_built], kind="table")
    if random.random() < 0.5 or scene.density() < 2:
        return scene.select(np.flatnonzero(~is_foot))
    # A densely scanned wall has points nearly down to the ground.
    positions = scene.positions.copy()
    positions[is_foot, 2] += random.uniform(0.3, random.uniform(1, 6), np.count_nonzero(is_foot))
    return replace(
        scene, positions=positions, labels=np.where(is_foot, 1 << BUILDING, scene.labels)
    )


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
    z = scene.positions[:, 2]
    is_solid = scene.labels & (1 << GROUND | 1 << BUILDING) > 0
    tops = -_least_in_square(np.where(is_solid, -z, np.inf), scene, random.uniform(4, 12))
    return scene.select(np.flatnonzero((scene.labels == 1 << BUILDING) | (z > tops - 6)))


def _least_in_square(values: np.ndarray, scene: Scene, side: float) -> np.ndarray:
    """For each point, the least value of the points in its square."""
    cells = np.unique(squares(scene.positions, side), return_inverse=True)[1]
    least = np.full(len(scene), np.inf)
    np.minimum.at(least, cells, values)
    return least[cells]


def _wave(positions: np.ndarray, wavelength: float, random: np.random.Generator) -> np.ndarray:
    direction = random.normal(0, 1, 2) * 4.4 / wavelength
    return np.sin((positions[:, :2] @ direction + random.uniform(0, 7)).astype(np.float32))


def log_uniform(low: float, high: float, random: np.random.Generator) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))
