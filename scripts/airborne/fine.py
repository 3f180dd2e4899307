"""The fine network, which gives each point its class."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from airborne import changes, coarse, loop, scenes, sources
from airborne.scenes import BUILDING, CLASSES, GROUND, OTHER, VEGETATION, Scene
from strewn import _native, features
from strewn.models import PointUNet

VOXEL_SIZE = 0.5
_LOCAL_HEIGHT = "height:0.5:2:max=1.5"
FEATURES = [*_native.Terrain.ATTRIBUTES, _LOCAL_HEIGHT]
DENSITIES = (0.15, 100.0)
_STEP, _STEP_OF_A_METRE = FEATURES.index("terrain_step"), 0.84
_PLANES = (24, 32, 48, 48)
_STEP_POINTS, _CROP_POINTS = 16_000, 6_000
_REAL_SHARE, _LOW_SHARE = 0.35, 0.04
_CLIFF_SHARE, _SUNKEN_SHARE, _HAZE_SHARE = 0.04, 0.04, 0.05
_RECENT, _STEPS_PER_SCENE = 120, 3
# How much more false ground weighs than lost ground, rising from the first density to the second.
_CAUTION, _CAUTIOUS_DENSITIES = 0.8, (0.7, 4)
# By label. The rarer classes weigh more.
_WEIGHTS = np.ones(scenes.ANY + 1, np.float32)
_WEIGHTS[[1 << BUILDING, 1 << scenes.LOW_NOISE, 1 << scenes.HIGH_NOISE, scenes.ANY]] = 1.5, 2, 2, 0


class Sample(NamedTuple):
    """A row for each point."""

    features: np.ndarray
    positions: np.ndarray
    labels: np.ndarray
    costs: np.ndarray
    """What it costs the terrain to be wrong about whether the point is ground."""

    def select(self, rows: np.ndarray) -> "Sample":
        return Sample(*(column.take(rows, axis=0) for column in self))


def _described(scene: Scene, terrain_network: PointUNet) -> Sample:
    """The scene as labelling would show it to the network, without the plain noise."""
    terrain, rows = scene.terrain(), np.arange(len(scene), dtype=np.int32)
    cell_features, coordinates, lowest = coarse.cells(terrain)
    chances = coarse.chances(terrain_network, cell_features, coordinates)
    found, is_noise, attributes = terrain.describe(chances, rows)
    heights, labels = scenes.true_heights(scene, terrain, lowest, rows), scene.labels.copy()
    # Producers leave water and points near the ground unclassified, whatever they are.
    is_unclear = (labels >> OTHER & 1 == 1) & (heights < 0.15)
    labels[is_unclear] |= 1 << GROUND | 1 << VEGETATION
    costs = abs(np.where(labels == 1 << GROUND, found, heights)).clip(max=4) / 2
    # The denser the scan, the less a lost ground point is missed. A false one still makes a spike.
    caution = _CAUTION * np.interp(np.log(scene.density()), np.log(_CAUTIOUS_DENSITIES), (0, 1))
    costs += (labels != 1 << GROUND) * (1 + costs) * np.float32(caution)
    attributes = attributes.reshape(len(rows), -1)
    # A top that the coarse network lost looks like a roof from here. To teach it as ground would
    # turn roofs into ground.
    is_apart = abs(attributes[:, _STEP]) > _STEP_OF_A_METRE
    labels[(labels == 1 << GROUND) & (found > 1.5) & is_apart] = scenes.ANY
    return Sample(attributes, scene.positions, labels, costs).select(np.flatnonzero(~is_noise))


def _completed(sample: Sample) -> Sample:
    """With the feature that reads the points nearby, and with positions in voxels."""
    height = features.compute([_LOCAL_HEIGHT], {"positions": sample.positions})
    voxels = (sample.positions / VOXEL_SIZE).astype(np.float32)
    return sample._replace(features=np.hstack([sample.features, height]), positions=voxels)


def whole(scene: Scene, terrain_network: PointUNet) -> Sample:
    """All of a scene as the network takes it."""
    return _completed(_described(scene, terrain_network))


def _crop(sample: Sample, density: float, random: np.random.Generator) -> Sample:
    """A turned square, which is more often around a building or a hard point."""
    tried = random.integers(len(sample.labels), size=random.choice([1, 1, 4, 12]))
    is_built = sample.labels[tried] == 1 << BUILDING
    is_lost = (sample.labels[tried] == 1 << GROUND) & (sample.costs[tried] > 0.25)
    side = np.clip(np.sqrt(_CROP_POINTS / density), 15, 100)
    centre = sample.positions[tried[np.argmax(is_built | is_lost)], :2]
    centre = centre + side * random.uniform(-0.3, 0.3, 2)
    rows = scenes.rows_within(sample.positions, centre, np.full(2, side))
    if len(rows) > _STEP_POINTS:
        # Most of a scan from the ground lies beside the scanner.
        rows = np.sort(random.choice(rows, _STEP_POINTS // 2, replace=False))
    crop = sample.select(rows)
    positions = (crop.positions - crop.positions[0]) @ changes.rotation(random)
    return _completed(crop._replace(positions=positions + random.uniform(0, 16, 3)))


def _loss(scores: torch.Tensor, labels: np.ndarray, costs: np.ndarray) -> torch.Tensor:
    """Cross-entropy of each point's set of classes, and of ground against the rest by its cost."""
    chances = scores.T.contiguous().softmax(0) + 1e-7
    is_allowed = labels >> np.arange(len(CLASSES), dtype=np.uint8)[:, None] & 1
    entropy = -(chances * torch.from_numpy(is_allowed.astype(np.float32))).sum(0).log()
    is_ground = torch.from_numpy(labels == 1 << GROUND)
    right = torch.where(is_ground, chances[GROUND], chances.sum(0) - chances[GROUND] + 1e-7)
    costs = np.where((is_allowed[GROUND] == 0) | is_ground.numpy(), costs, 0)
    weighted = entropy * torch.from_numpy(_WEIGHTS[labels]) - right.log() * torch.from_numpy(costs)
    return weighted.mean()


@torch.no_grad()
def _scores(network: PointUNet, samples: Sequence[Sample]) -> str:
    """The IoU of the main classes, over the points whose class is certain."""
    fields = (loop.field([each.features], [each.positions]) for each in samples)
    found = np.concatenate([network(field).F.argmax(1).numpy() for field in fields])
    labels = np.concatenate([each.labels for each in samples])
    is_certain, words = labels & (labels - 1) == 0, []
    for number, name in enumerate(list(CLASSES)[:4]):
        ours, true = found[is_certain] == number, labels[is_certain] == 1 << number
        words.append(f"{name} {(ours & true).sum() / max((ours | true).sum(), 1):.3f}")
    return ", ".join(words)


def untrained() -> PointUNet:
    return PointUNet(len(FEATURES), len(CLASSES), _PLANES)


class Lessons:
    """Crops of scenes, as they look after a coarse network."""

    def __init__(
        self, tiles: Sequence[Scene], aside: Sequence[Scene], terrain_network: PointUNet
    ) -> None:
        self.network, self._terrain_network = untrained(), terrain_network
        self._tiles, self._aside = tiles, aside
        # A larger tile shows more, but a place of its own counts too.
        shares = np.array([np.ptp(tile.positions[:, :2], axis=0).prod() ** 0.25 for tile in tiles])
        self._shares = shares / shares.sum()
        self._recent = functools.lru_cache(_RECENT + 1)(self._source)

    def loss(self, step: int) -> torch.Tensor:
        random = np.random.default_rng([3, step])
        crops: list[Sample] = []
        while sum(len(crop.labels) for crop in crops) < _STEP_POINTS:
            number = step // _STEPS_PER_SCENE + int(random.integers(_RECENT))
            crops.append(_crop(*self._recent(number), random))
        values, voxels, labels, costs = zip(*crops, strict=True)
        scores = self.network(loop.field(values, voxels)).F
        return _loss(scores, np.concatenate(labels), np.concatenate(costs))

    def validate(self) -> str:
        unseen = (sources.simulated(2**50 + n, 0.3 * 2 ** (n % 7), 20_000, 200) for n in range(21))
        groups = {"simulated": unseen, "real": self._aside}
        seen = functools.partial(whole, terrain_network=self._terrain_network)
        return "; ".join(
            f"{name} {_scores(self.network, [*map(seen, group)])}" for name, group in groups.items()
        )

    def _source(self, number: int) -> tuple[Sample, float]:
        random = np.random.default_rng([2, number])
        if self._tiles and random.random() < _REAL_SHARE:
            tile = self._tiles[random.choice(len(self._tiles), p=self._shares)]
            scene = changes.resurveyed(tile, 60_000, random)
        else:
            highest = DENSITIES[1] if random.random() < 0.2 else 25
            density = changes.log_uniform(DENSITIES[0], highest, random)
            scene = sources.simulated(2**30 + number, density, 50_000, 220)
        scene = changes.turned(scene, random)
        if random.random() < _CLIFF_SHARE:
            scene = changes.with_cliffs(scene, random)
        if random.random() < _SUNKEN_SHARE:
            scene = changes.with_sunken_patch(scene, random)
        if random.random() < _HAZE_SHARE:
            scene = changes.with_haze(scene, random)
        if random.random() < _LOW_SHARE and scene.density() > 8:
            # A scanner on a vehicle sees walls without their roofs.
            z = scene.positions[:, 2]
            scene = scene.select(np.flatnonzero(z < np.quantile(z, 0.2) + random.uniform(2.5, 6)))
        return _described(scene, self._terrain_network), scene.density()
