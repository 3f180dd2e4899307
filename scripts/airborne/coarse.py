"""The coarse network, which tells whether each cell's lowest point is ground."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from airborne import changes, loop, scenes, sources
from airborne.scenes import Scene
from strewn import _native
from strewn.models import PointUNet

CLASSES = {"above": 1, "ground": 2, "below": 7}
_ABOVE, _GROUND, _BELOW = range(3)
_PLANES, _BLOCKS = (32, 48, 64, 64, 64), (2, 2, 2, 1)
# Of new samples, and of earlier ones that were hard.
_NEW_CELLS, _REPLAYED_CELLS = 8_000, 7_000
_REAL_SHARE, _TOP_SHARE, _WALL_SHARE = 0.15, 0.2, 0.15
_CLIFF_SHARE, _SUNKEN_SHARE = 0.16, 0.08
# A step draws on the latest scenes, and a new one joins them this often.
_RECENT, _STEPS_PER_SCENE = 80, 3
_KEPT_SAMPLES = 2000
# The feature that is the height over an opening of 30 m, and its unit.
_TOP_HAT, _TOP_HAT_UNIT = 28, 0.3


class Sample(NamedTuple):
    """A row for each cell."""

    features: np.ndarray
    coordinates: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    def turned(self, random: np.random.Generator) -> "Sample":
        """By some quarter turns, and perhaps mirrored."""
        turns, mirror = int(random.integers(4)), int(random.choice([-1, 1]))
        features, coordinates = self.features.copy(), self.coordinates.copy()
        # The first eight features are the rises to the neighbours, anticlockwise.
        features[:, (mirror * np.arange(8) + 2 * turns) % 8] = self.features[:, :8]
        places = (coordinates[:, 0] + 1j * mirror * coordinates[:, 1]) * 1j**turns
        coordinates[:, 0], coordinates[:, 1] = places.real, places.imag
        return self._replace(features=features, coordinates=coordinates)

    def difficulty(self, ground_chances: np.ndarray) -> float:
        """Grows with errors that go one way over whole squares, as a roof's or a plateau's do."""
        errors = (ground_chances - (self.targets == _GROUND)) * self.weights
        squares = (self.coordinates[:, :2] - self.coordinates[:, :2].min(0)).astype(int) // 5
        sums = np.bincount(squares @ [squares[:, 1].max() + 1, 1], errors)
        return float(np.square(sums).sum() / len(errors)) ** 0.7 + 1e-6


def untrained() -> PointUNet:
    return PointUNet(_native.Terrain.FEATURES, len(CLASSES), _PLANES, planar=True, blocks=_BLOCKS)


def cells(terrain: _native.Terrain) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's features, its coordinates, and the row of its lowest point."""
    indices, features, lowest = terrain.cells()
    coordinates = np.zeros((len(lowest), 3), np.float32)
    coordinates[:, :2] = indices.reshape(-1, 2)
    return features.reshape(len(lowest), -1), coordinates + 0.5, lowest


@torch.no_grad()
def chances(network: PointUNet, features: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """What `Terrain.describe` takes, as labelling derives it from the best class and its share."""
    share, best = network(loop.field([features], [coordinates])).F.softmax(1).max(1)
    return torch.stack([1 - share, share, -share]).gather(0, best[None])[0].numpy()


def _sample(scene: Scene) -> Sample:
    terrain = scene.terrain()
    features, coordinates, lowest = cells(terrain)
    labels, heights = scene.labels[lowest], scenes.true_heights(scene, terrain, lowest, lowest)
    is_ground, is_below = labels == 1 << scenes.GROUND, labels == 1 << scenes.LOW_NOISE
    # An error weighs as much as the height that it costs the terrain, whichever way it goes.
    top_hats = _TOP_HAT_UNIT * (16 ** features[:, _TOP_HAT].clip(0) - 1)
    weights = 1 + np.where(is_ground, top_hats, abs(heights)).clip(max=9) / 3
    # A point that close to the ground does no harm, and producers often leave such ground out.
    weights *= np.where(is_ground | is_below, 1, (heights / 0.3 - 0.3).clip(0, 1))
    weights[labels == scenes.ANY] = 0
    targets = np.select([is_ground, is_below], [_GROUND, _BELOW], _ABOVE)
    return Sample(features, coordinates, targets, weights.astype(np.float32))


@functools.lru_cache(_RECENT + 1)
def _simulated(number: int) -> Scene:
    random = np.random.default_rng([0, number])
    low, high = ((0.15, 2.5), (2.5, 25), (25, 100))[random.choice(3, p=[0.58, 0.38, 0.04])]
    return sources.simulated(number, changes.log_uniform(low, high, random), 180_000, 280)


def _draw(step: int, tiles: Sequence[Scene]) -> list[Sample]:
    random = np.random.default_rng([1, step])
    samples: list[Sample] = []
    while sum(len(each.targets) for each in samples) < _NEW_CELLS:
        if tiles and random.random() < _REAL_SHARE:
            scene = changes.resurveyed(tiles[int(random.integers(len(tiles)))], 100_000, random)
        else:
            scene = _simulated(step // _STEPS_PER_SCENE + int(random.integers(_RECENT)))
        scene = changes.turned(scene, random)
        if random.random() < _CLIFF_SHARE:
            scene = changes.with_cliffs(scene, random)
        if random.random() < _TOP_SHARE:
            scene = changes.cut_to_a_top(scene, random)
        elif random.random() < 0.7:
            scene = changes.cut(scene, np.exp(random.uniform(np.log(35), np.log(260), 2)), random)
        if random.random() < _WALL_SHARE:
            scene = changes.without_wall_feet(scene, random)
        if random.random() < _SUNKEN_SHARE:
            scene = changes.with_sunken_patch(scene, random)
        if len(scene) > 20 and scenes.has_ground(scene):
            samples.append(_sample(scene))
    return samples


def _scores(network: PointUNet, samples: Iterable[Sample]) -> str:
    """The weighted shares of the cells that are false ground and lost ground."""
    false, lost = [], []
    for features, coordinates, targets, weights in samples:
        is_found = chances(network, features, coordinates) > 0.5
        false.append(weights[is_found & (targets != _GROUND)].sum() / weights.sum())
        lost.append(weights[~is_found & (targets == _GROUND)].sum() / weights.sum())
    return f"{np.mean(false):.2%} false, {np.mean(lost):.2%} lost"


class Lessons:
    """Most scenes soon teach nothing, so the hard ones are shown again."""

    def __init__(self, tiles: Sequence[Scene], aside: Sequence[Scene]) -> None:
        self.network, self._tiles, self._aside = untrained(), tiles, aside
        self._kept: list[Sample] = []
        self._difficulties = np.zeros(_KEPT_SAMPLES)
        self._count = 0

    def loss(self, step: int) -> torch.Tensor:
        random = np.random.default_rng([4, step])
        places = [*self._replayed(random), *map(self._keep, _draw(step, self._tiles))]
        samples = [self._kept[place].turned(random) for place in places]
        features, coordinates, *truth = zip(*samples, strict=True)
        targets, weights = (torch.from_numpy(np.concatenate(each)) for each in truth)
        scores = self.network(loop.field(features, coordinates)).F
        logarithms = scores.T.contiguous().log_softmax(0)
        found = logarithms[_GROUND].detach().exp().split([len(each) for each in features])
        for place, sample, each in zip(places, samples, found, strict=True):
            self._difficulties[place] = sample.difficulty(each.numpy())
        return -(logarithms.gather(0, targets[None])[0] * weights).mean()

    def validate(self) -> str:
        unseen = (sources.simulated(2**50 + n, 0.3 * 2 ** (n % 5), 60_000, 200) for n in range(25))
        groups = {"simulated": unseen, "real": self._aside}
        return "; ".join(
            f"{name} {_scores(self.network, map(_sample, group))}" for name, group in groups.items()
        )

    def _replayed(self, random: np.random.Generator) -> Iterator[int]:
        count = 0
        while count < _REPLAYED_CELLS and len(self._kept) > 200:
            place = random.choice(_KEPT_SAMPLES, p=self._difficulties / self._difficulties.sum())
            count += len(self._kept[place].targets)
            yield place

    def _keep(self, sample: Sample) -> int:
        place = self._count % _KEPT_SAMPLES
        self._kept[place : place + 1] = [sample]
        self._count += 1
        return place
