"""The coarse network, which tells whether each cell's lowest point is ground."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from airborne import loop, scenes
from airborne.scenes import Scene
from strewn import _native
from strewn.models import PointUNet

CLASSES = {"above": 1, "ground": 2, "below": 7}
_ABOVE, _GROUND, _BELOW = range(3)
_PLANES = (32, 48, 64, 64, 64)
_STEP_CELLS = 14_000
_REAL_SHARE, _TOP_SHARE, _WALL_SHARE = 0.15, 0.2, 0.2
# A step draws on the latest scenes, and a new one joins them this often.
_RECENT, _STEPS_PER_SCENE = 80, 3
# The feature that is the height over an opening of 30 m, and its unit.
_TOP_HAT, _TOP_HAT_UNIT = 28, 0.3


class Sample(NamedTuple):
    """A row for each cell."""

    features: np.ndarray
    coordinates: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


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
    return scenes.simulated(number, np.exp(random.uniform(*np.log([low, high]))), 180_000, 280)


def _draw(step: int, tiles: Sequence[Scene]) -> list[Sample]:
    random = np.random.default_rng([1, step])
    samples: list[Sample] = []
    while sum(len(each.targets) for each in samples) < _STEP_CELLS:
        if tiles and random.random() < _REAL_SHARE:
            scene = scenes.resurveyed(tiles[int(random.integers(len(tiles)))], 100_000, random)
        else:
            scene = _simulated(step // _STEPS_PER_SCENE + int(random.integers(_RECENT)))
        scene = scenes.turned(scene, random)
        if random.random() < _TOP_SHARE:
            scene = scenes.cut_to_a_top(scene, random)
        elif random.random() < 0.7:
            scene = scenes.cut(scene, np.exp(random.uniform(np.log(35), np.log(260), 2)), random)
        if random.random() < _WALL_SHARE:
            scene = scenes.without_wall_feet(scene)
        if len(scene) > 20 and scenes.has_ground(scene):
            samples.append(_sample(scene))
    return samples


def _scores(network: PointUNet, samples: Sequence[Sample]) -> str:
    """The weighted shares of the cells that are false ground and lost ground."""
    false, lost = [], []
    for features, coordinates, targets, weights in samples:
        is_found = chances(network, features, coordinates) > 0.5
        false.append(weights[is_found & (targets != _GROUND)].sum() / weights.sum())
        lost.append(weights[~is_found & (targets == _GROUND)].sum() / weights.sum())
    return f"{np.mean(false):.2%} false, {np.mean(lost):.2%} lost"


def train(tiles: Sequence[Scene], aside: Sequence[Scene], steps: int, folder: Path) -> PointUNet:
    torch.manual_seed(0)
    network = PointUNet(_native.Terrain.FEATURES, len(CLASSES), _PLANES, planar=True)

    def loss(step: int) -> torch.Tensor:
        features, coordinates, *truth = zip(*_draw(step, tiles), strict=True)
        targets, weights = (torch.from_numpy(np.concatenate(each)) for each in truth)
        logarithms = network(loop.field(features, coordinates)).F.T.contiguous().log_softmax(0)
        return -(logarithms.gather(0, targets[None])[0] * weights).mean()

    @functools.cache
    def held_out() -> dict[str, list[Sample]]:
        unseen = (scenes.simulated(2**50 + n, 0.3 * 2 ** (n % 5), 60_000, 200) for n in range(25))
        return {"simulated": [*map(_sample, unseen)], "real": [*map(_sample, aside)]}

    def validate() -> str:
        return "; ".join(f"{name} {_scores(network, each)}" for name, each in held_out().items())

    loop.fit(network, loss, validate, steps, folder / "coarse.pt")
    return network
