"""Simulated airborne scans of villages, so that the examples run without any download."""

import argparse
from pathlib import Path

import numpy as np

from strewn import io, survey


def generate_town(seed: int, side: float = 80.0, density: float = 8.0) -> dict[str, np.ndarray]:
    """A village with houses and trees in it, as the columns that `strewn.io.read` returns."""
    for attempt in range(1000 * seed, 1000 * (seed + 1)):
        town = survey.simulate(
            attempt, side=side, density=density, landscape="village", flaws=False
        )
        if all(0.12 < np.mean(town["classification"] == code) < 0.7 for code in (2, 5, 6)):
            return town
    raise ValueError(f"a side of {side} m has no room for houses and trees")


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a different town to each file.")
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--raw", type=Path, help="also write the last one here, unclassified")
    arguments = parser.parse_args()
    for seed, path in enumerate(arguments.files):
        town = generate_town(seed)
        town["positions"][:, 0] += 1000 * seed
        path.parent.mkdir(parents=True, exist_ok=True)
        io.write(path, town)
        print(f"{path} is generated: a made-up town, not a real scan")
    if arguments.raw:
        io.write(arguments.raw, town | {"classification": np.ones_like(town["classification"])})


if __name__ == "__main__":
    main()
