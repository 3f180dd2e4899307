"""`make model`: trains both networks of the ready model, and saves them in one file."""

import argparse
import math
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch

import strewn
from airborne import coarse, fine, loop, scenes, sources
from strewn import _native
from strewn.models import PointUNet

COARSE_STEPS, FINE_STEPS = 68_000, 120_000
VEGETATION_HEIGHTS = (0.5, 1.5)
# The networks learn side by side. The fine one is a round behind, and takes the latest coarse one.
ROUNDS = 20


def save(terrain_network: PointUNet, network: PointUNet, folder: Path, output: Path) -> None:
    examples = [sources.simulated(2**51 + n, 0.2 * 2 ** (n % 9), 10_000, 200) for n in range(36)]
    features, coordinates, _ = coarse.cells(examples[0].terrain())
    strewn.export(
        terrain_network,
        loop.field([features], [coordinates]),
        terrain := folder / "terrain.safetensors",
        voxel_size=1,
        features=[f"cell_feature_{number}" for number in range(features.shape[1])],
        classes=coarse.CLASSES,
    )
    samples = [fine.whole(scene, terrain_network) for scene in examples]
    values = np.concatenate([sample.features for sample in samples])
    strewn.export(
        network,
        loop.field([samples[4].features], [samples[4].positions]),
        output,
        voxel_size=fine.VOXEL_SIZE,
        features=fine.FEATURES,
        classes=scenes.CLASSES,
        unit="metre",
        density=np.sqrt(np.prod(fine.DENSITIES)),
        density_range=fine.DENSITIES,
        ranges=np.column_stack([values.min(0), values.max(0)]),
        terrain=terrain,
        vegetation_heights=VEGETATION_HEIGHTS,
    )


def learn(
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
    loop.fit(lessons, math.ceil(steps * rounds / ROUNDS), steps, checkpoint)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tiles", nargs="+", help="classified files, folders or @list.txt")
    parser.add_argument("--run", type=Path, required=True, help="the folder of the checkpoints")
    parser.add_argument("--output", type=Path, required=True, help="the model's file")
    parser.add_argument("--steps", type=int, nargs=2, default=(COARSE_STEPS, FINE_STEPS))
    arguments = parser.parse_args()
    folder, paths = arguments.run, _native.find_inputs(arguments.tiles)[0]
    folder.mkdir(parents=True, exist_ok=True)
    terrain, points = folder / "coarse.pt", folder / "fine.pt"
    coarse_steps, fine_steps = arguments.steps
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for number in range(ROUNDS + 1):
            jobs = []
            if number < ROUNDS:
                jobs.append(pool.submit(learn, paths, None, number + 1, coarse_steps, terrain))
            if number > 0:
                jobs.append(pool.submit(learn, paths, terrain, number, fine_steps, points))
            for job in jobs:
                job.result()
    networks = loop.trained(coarse.untrained(), terrain), loop.trained(fine.untrained(), points)
    save(*networks, folder, arguments.output)


if __name__ == "__main__":
    main()
