"""Airborne scans of generated landscapes."""

import numpy as np

from strewn import _native


def simulate(
    seed: int = 0,
    *,
    side: float = 100.0,
    density: float = 10.0,
    landscape: str | None = None,
    flaws: bool = True,
) -> dict[str, np.ndarray]:
    """Scan a generated square of land, and return the columns that `strewn.io.write` takes.

    - `side` is in metres, and `density` in pulses on a square metre;
    - `landscape`: "village", "city", "industry", "farmland", "forest", "mountain" or "quarry". By
      default the seed chooses;
    - `flaws`: whether there may be noise, gaps, cut edges, and no returns or intensity. A small,
      dense scan may then be taken from the ground.

    `classification` is the truth: 1 other, 2 ground, 5 vegetation, 6 building, 7 and 18 noise,
    9 water, 14 wire and 17 bridge.
    """
    positions, *columns = _native.simulate_scan(seed, side, density, landscape, flaws)
    names = "classification", "return_number", "number_of_returns", "intensity"
    return {"positions": positions.reshape(-1, 3), **dict(zip(names, columns, strict=True))}
