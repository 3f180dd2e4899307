import importlib.util

import numpy as np
import pytest

if not importlib.util.find_spec("torch"):
    collect_ignore = ["export"]


@pytest.fixture
def survey():
    """Points at survey coordinates, on LAS's millimetre grid."""
    random, count = np.random.default_rng(0), 3000
    positions = random.uniform(0, 1, (count, 3)) * [30, 20, 1.5] + [770_500, 6_277_500, 20]
    return {
        "positions": positions.round(3),
        "intensity": random.integers(0, 100, count, np.uint16),
        "classification": random.choice(np.array([0, 1, 2], np.uint8), count),
    }
