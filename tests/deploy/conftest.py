import importlib.util
from pathlib import Path

import numpy as np
import pytest

if not importlib.util.find_spec("torch"):
    collect_ignore = ["export"]


@pytest.fixture
def model_path():
    """A small model that labels clouds with an intensity as 2, 5 or 6."""
    return Path(__file__).parents[2] / "crates/strewn-model/tests/fixtures/version-1.safetensors"


@pytest.fixture
def survey():
    """Points at survey coordinates, on LAS's millimetre grid."""
    random, count = np.random.default_rng(0), 3000
    positions = random.uniform(0, 1, (count, 3)) * [30, 20, 1.5] + [770_500, 6_277_500, 20]
    return {
        "positions": positions.round(3),
        "intensity": random.integers(0, 100, count, np.uint16),
        "classification": random.choice(np.array([1, 9, 17], np.uint8), count),
    }
