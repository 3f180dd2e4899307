"""Train with `strewn train`, and score each model on a test file as it is and in four harder forms.

Arguments that this script does not know, such as `--steps 500`, go to `strewn train`. The test file
is a LAS or LAZ file in metres, with ground as class 2.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from strewn import io

CLASSES = ["ground=2", "vegetation=5,3,4", "building=6"]
FOOT, GROUND, UNCLASSIFIED = 0.3048, 2, 1


def write_variants(test: Path, folder: Path) -> dict[str, list[str | Path]]:
    """Each form of the test file, as arguments of `strewn evaluate`."""
    cloud, random = io.read(test), np.random.default_rng(0)
    positions, count = cloud["positions"], len(cloud["positions"])
    ground = random.choice(np.flatnonzero(cloud["classification"] == GROUND), 5, replace=False)
    strays = cloud.select(np.concatenate([np.arange(count), ground]))
    strays["positions"][count:, 2] -= np.linspace(5, 30, 5)
    strays["classification"][count:] = UNCLASSIFIED
    rise = np.outer(positions[:, 0] - positions[:, 0].min(), [0, 0, 0.3])
    clouds = {
        "feet": dict(cloud, positions=positions / FOOT),
        "low points": strays,
        "30% slope": cloud | {"positions": positions + rise},
        "quarter density": cloud.select(random.random(count) < 0.25),
    }
    variants: dict[str, list[str | Path]] = {"clean": [test]}
    for number, (name, changed) in enumerate(clouds.items()):
        io.write(path := folder / f"test{number}.laz", changed)
        variants[name] = [path, "--units", "foot"] if name == "feet" else [path]
    return variants


def strewn(*arguments: object) -> str:
    command = [sys.executable, "-m", "strewn", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--train", nargs="+", required=True, metavar="INPUT")
    add("--test", type=Path, required=True, metavar="FILE")
    add("--classes", nargs="+", default=CLASSES, metavar="NAME=CODES", help=" ".join(CLASSES))
    add("--seeds", nargs="+", type=int, default=[0, 1, 2], help="default 0 1 2")
    add("--out", type=Path, default=Path("runs/accuracy"), help="default runs/accuracy")
    arguments, options = parser.parse_known_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    variants = write_variants(arguments.test, arguments.out)

    lines, rows = [f"{'seed':>8} {'seconds':>8}" + "".join(f"{n:>17}" for n in variants)], []
    for seed in arguments.seeds:
        run, start = arguments.out / f"seed{seed}", time.perf_counter()
        settings = "--classes", *arguments.classes, "--seed", seed, "--overwrite", *options
        strewn("train", *arguments.train, "-o", run, *settings)
        seconds, model = time.perf_counter() - start, run / "model.safetensors"
        results = (strewn("evaluate", model, *given, "--json") for given in variants.values())
        rows.append([json.loads(result)["miou"] for result in results])
        lines.append(f"{seed:8} {seconds:8.0f}" + "".join(f"{miou:17.4f}" for miou in rows[-1]))
    means = np.mean(rows, axis=0)
    for name, values in (("mean IoU", means), ("fall", means[0] - means)):
        lines.append(f"{name:>8} {'':8}" + "".join(f"{value:17.4f}" for value in values))
    print("\n".join(lines))


if __name__ == "__main__":
    main()
