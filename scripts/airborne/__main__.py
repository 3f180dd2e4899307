"""`make model`: trains both networks of the ready model, and saves them in one file."""

import argparse
from pathlib import Path

import numpy as np

import strewn
from airborne import coarse, fine, loop, rounds, scenes, sources
from strewn import _native
from strewn.models import PointUNet

COARSE_STEPS, FINE_STEPS = 68_000, 120_000
VEGETATION_HEIGHTS = (0.5, 1.5)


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tiles", nargs="+", help="classified files, folders or @list.txt")
    parser.add_argument("--run", type=Path, required=True, help="the folder of the checkpoints")
    parser.add_argument("--output", type=Path, required=True, help="the model's file")
    parser.add_argument("--steps", type=int, nargs=2, default=(COARSE_STEPS, FINE_STEPS))
    arguments = parser.parse_args()
    folder, paths = arguments.run, _native.find_inputs(arguments.tiles)[0]
    folder.mkdir(parents=True, exist_ok=True)
    coarse_steps, fine_steps = arguments.steps
    save(*rounds.train(paths, coarse_steps, fine_steps, folder), folder, arguments.output)


if __name__ == "__main__":
    main()
