"""Simulated scenes among a run's own, so that fine-tuning on one place forgets no other terrain."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from strewn import _native, io
from strewn.survey import recipe
from strewn.survey.batches import Batch, Batches
from strewn.survey.labelled import HEIGHT, NOT_GROUND, UNLABELLED, Labelled
from strewn.survey.settings import GROUND, LABELS, Settings, attributes_read
from strewn.survey.simulation import simulate
from strewn.survey.validation import Areas

_CLASSES = {"ground": [GROUND], "vegetation": [5], "building": [6], "other": [1]}
_NOT_GROUND_CODES = (7, 14, 17, 18)
# Wide roofs are what a few tiles most often lack.
_LANDSCAPES = ("industry", "mountain", "city", "forest", "industry", "village", "farmland")
_MOST_SCENES, _STEPS_PER_SCENE = 80, 12
_SCENE_PULSES, _DENSITIES = 25_000, (0.2, 25)
# Of the points that a step takes from the run's own files.
_SHARE = 0.5


class Replay:
    """Draws simulated crops, labelled with a run's classes as far as those are sure to fit."""

    def __init__(self, data: Labelled, settings: Settings, terrain: bytes) -> None:
        features = settings.features or []
        own = replace(
            settings, classes=_CLASSES, units="metre", read={}, attribute=LABELS, ignore_class=[]
        )
        brightest = max(file.highest.get(recipe.INTENSITY, 0) for file in data.files)
        with tempfile.TemporaryDirectory() as folder:
            count = min(1 + settings.steps // _STEPS_PER_SCENE, _MOST_SCENES)
            paths = [_write_scene(Path(folder), number, brightest) for number in range(count)]
            scenes = Labelled(paths, [recipe.INTENSITY, *recipe.RETURNS], own, terrain)
        self._batches = Batches(scenes, Areas(), features, settings.voxel_size, _SHARE)
        # The last serves UNLABELLED, as an index from the end.
        numbers = [_class_of(codes, settings.classes) for codes in ([GROUND], [3, 4, 5], [6])]
        self._labels = np.array([*numbers, NOT_GROUND, UNLABELLED])

    @staticmethod
    def suits(features: Sequence[str]) -> bool:
        """Whether simulated scenes have all that the features read, or it has a fallback."""
        known = {*_native.Terrain.ATTRIBUTES, HEIGHT, recipe.INTENSITY, *recipe.RETURNS}
        needed = attributes_read([text for text in features if ":fallback=" not in text])
        return known.issuperset(map(str.lower, needed))

    def draw(self, random: np.random.Generator) -> Batch:
        batch = self._batches.draw(random)
        labels = np.where(batch.labels == NOT_GROUND, UNLABELLED, batch.labels)
        return batch._replace(labels=self._labels[labels], weights=np.ones_like(batch.weights))


def _class_of(codes: list[int], classes: Mapping[str, Sequence[int]]) -> int:
    """The class that lists all of these codes."""
    owners = (n for n, listed in enumerate(classes.values()) if set(codes) <= set(listed))
    return next(owners, NOT_GROUND)


def _write_scene(folder: Path, number: int, brightest: float) -> str:
    random = np.random.default_rng(number)
    density = np.exp(random.uniform(*np.log(_DENSITIES)))
    side = float(np.clip(np.sqrt(_SCENE_PULSES / density), 70, 250))
    landscape = _LANDSCAPES[number % len(_LANDSCAPES)]
    scene = simulate(2**45 + number, side=side, density=density, landscape=landscape)
    scene[LABELS][np.isin(scene[LABELS], _NOT_GROUND_CODES)] = 1
    # Other sensors have other scales.
    gain = (
        brightest * np.exp(random.uniform(-3, 1.5)) / max(scene[recipe.INTENSITY].max(initial=0), 1)
    )
    scene[recipe.INTENSITY] = (scene[recipe.INTENSITY] * gain).clip(max=65_535).astype(np.uint16)
    io.write(path := folder / f"{number}.las", scene)
    return str(path)
