"""Trains both networks at once. The fine one is a round behind, after the latest coarse one."""

import math
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from airborne import coarse, fine, loop, sources
from strewn.models import PointUNet

_ROUNDS = 20


def train(
    paths: list[Path], coarse_steps: int, fine_steps: int, folder: Path
) -> tuple[PointUNet, PointUNet]:
    """The coarse network and the fine one, going on from the checkpoints in `folder`."""
    terrain, points = folder / "coarse.pt", folder / "fine.pt"
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for number in range(_ROUNDS + 1):
            jobs = []
            if number < _ROUNDS:
                jobs.append(pool.submit(_learn, paths, None, number + 1, coarse_steps, terrain))
            if number > 0:
                jobs.append(pool.submit(_learn, paths, terrain, number, fine_steps, points))
            for job in jobs:
                job.result()
    return loop.trained(coarse.untrained(), terrain), loop.trained(fine.untrained(), points)


def _learn(
    paths: list[Path], terrain_network: Path | None, rounds: int, steps: int, checkpoint: Path
) -> None:
    """End these rounds of the coarse network, or of the fine one after a `terrain_network`."""
    torch.set_num_threads(1)
    torch.set_float32_matmul_precision("high")
    torch.manual_seed(0)
    tiles, aside = sources.read_tiles(paths)
    lessons: loop.Lessons = (
        fine.Lessons(tiles, aside, loop.trained(coarse.untrained(), terrain_network))
        if terrain_network
        else coarse.Lessons(tiles, aside)
    )
    loop.fit(lessons, math.ceil(steps * rounds / _ROUNDS), steps, checkpoint)
