"""Scenes from the simulator and from real tiles."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from airborne import changes
from airborne.scenes import ANY, BUILDING, GROUND, HIGH_NOISE, LOW_NOISE, OTHER, VEGETATION, Scene
from strewn import io, survey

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
_LANDSCAPES = 4 * ["village", "city"] + 3 * ["industry", "forest", "quarry"] + 2 * ["mountain"]
_LANDSCAPES += ["farmland"]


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
        scene.positions[:] += changes.errors(len(scene), random.uniform(0.04, 0.15), random)
    changes.warp(scene, random)
    return scene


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
