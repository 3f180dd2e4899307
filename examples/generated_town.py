"""A made-up airborne scan, so that the examples run without any download."""

import argparse
from pathlib import Path

import numpy as np

from strewn import io

GROUND, VEGETATION, BUILDING = 2, 5, 6


def generate_town(seed: int, side: float = 50.0, density: float = 16.0) -> dict[str, np.ndarray]:
    """Rolling ground, gabled houses and trees, as the columns that `strewn.io.read` returns."""
    random = np.random.default_rng(seed)
    count = int(side * side * density)
    xy = random.uniform(0, side, (count, 2))
    phases = random.uniform(0, 2 * np.pi, 2)

    def terrain(at: np.ndarray) -> np.ndarray:
        return 1.5 * np.sin(at / 17 + phases).sum(-1)

    z, classes = terrain(xy), np.full(count, GROUND, np.uint8)
    for centre in random.uniform(0, side, (round(side * side / 420), 2)):
        angle, half = random.uniform(0, np.pi), random.uniform((4, 3), (9, 5))
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        local = np.abs((xy - centre) @ turn)
        roof = terrain(centre) + random.uniform(5, 10) - random.uniform(0, 0.6) * local[:, 1]
        covered = (local < half).all(1) & (roof > z)
        z[covered], classes[covered] = roof[covered], BUILDING

    returns = np.ones(count, np.uint8)
    for centre in random.uniform(0, side, (round(side * side / 110), 2)):
        radius = random.uniform(1.5, 4)
        depth = np.sqrt(np.maximum(radius**2 - np.square(xy - centre).sum(1), 0))
        crown = terrain(centre) + 2.2 * radius + depth * (1 - 2 * random.beta(1, 3, count))
        under = (depth > 0) & (crown > z)
        hit = under & (random.random(count) < 0.7)
        returns[under] = random.integers(1, 4, under.sum())
        z[hit], classes[hit] = crown[hit], VEGETATION

    return {
        "positions": np.column_stack([xy, z + random.normal(0, 0.03, count)]),
        "classification": classes,
        "number_of_returns": returns,
        "return_number": np.where(classes == VEGETATION, 1, returns).astype(np.uint8),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a different town to each file.")
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    for seed, path in enumerate(parser.parse_args().files):
        town = generate_town(seed)
        town["positions"][:, 0] += 100 * seed
        path.parent.mkdir(parents=True, exist_ok=True)
        io.write(path, town)
        print(f"{path} is generated: a made-up town, not a real scan")


if __name__ == "__main__":
    main()
