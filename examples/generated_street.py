"""A made-up street, as a car's scanner would store it: rows of x, y, z and intensity."""

from typing import NamedTuple

import numpy as np

CLASSES = ("ground", "car", "pole")
GROUND = -1.7


class Street(NamedTuple):
    """float32 points (N, 4), each one's class, and the cars as boxes (M, 7)."""

    points: np.ndarray
    labels: np.ndarray
    cars: np.ndarray


def generate_street(seed: int, count: int = 20_000) -> Street:
    """About `count` points, up to 70 m ahead and 40 m to each side."""
    random = np.random.default_rng(seed)
    places = random.choice(8 * 8, 20, replace=False)
    centres = np.c_[places // 8, places % 8] * 8.0 + [6, -28] + random.uniform(-1.2, 1.2, (20, 2))
    sizes = random.uniform([3.6, 1.5, 1.4], [4.8, 1.9, 1.7], (12, 3))
    cars = np.c_[centres[:12], GROUND + sizes[:, 2] / 2, sizes, random.uniform(-1.57, 1.57, 12)]

    distances = 3 * 23 ** random.random(count * 7 // 10)
    bearings = random.uniform(-1, 1, count * 7 // 10)
    ground = np.c_[distances * np.cos(bearings), distances * np.sin(bearings) * 0.68]
    ground = np.c_[ground, random.normal(GROUND, 0.02, len(ground))]

    # A point inside a car moves out to its nearest face.
    owners = cars[random.integers(12, size=count // 4)]
    inside = random.uniform(-1, 1, (len(owners), 3))
    local = inside / np.abs(inside).max(1, keepdims=True) * owners[:, 3:6] / 2
    turned = (local[:, 0] + 1j * local[:, 1]) * np.exp(1j * owners[:, 6])
    bodies = owners[:, :3] + np.c_[turned.real, turned.imag, local[:, 2]]

    feet = centres[12:][random.integers(8, size=count // 20)]
    poles = np.c_[random.normal(feet, 0.05), random.uniform(GROUND, 2, len(feet))]

    parts = ground, bodies, poles
    labels = np.repeat(np.arange(3), [len(each) for each in parts])
    points = np.c_[np.concatenate(parts), random.random(len(labels))]
    return Street(points.astype(np.float32), labels, cars.astype(np.float32))
