"""Small classified surveys, for the tests of rasters, heights and reports."""

from pathlib import Path

import laspy
import numpy as np
import pyproj
from scipy.interpolate import LinearNDInterpolator

CORNER = np.array([770_000.0, 6_277_000.0, 0.0])


def village(side=120, points=30_000, seed=0):
    """Positions and classes: rolling ground around a hall 50 m wide, under scattered crowns."""
    rng = np.random.default_rng(seed)
    positions = rng.uniform(0, side, (points, 3))
    x, y, _ = positions.T
    positions[:, 2] = 20 + 0.1 * x + np.sin(y / 5) + rng.normal(0, 0.02, points)
    classes = np.where(rng.random(points) < 0.2, 5, 2)
    classes[(abs(positions[:, :2] - side / 2) < 25).all(1)] = 6
    positions[:, 2] += np.select([classes == 6, classes == 5], [9, rng.uniform(1, 15, points)])
    return (positions + CORNER).round(3), classes


def linear(positions, places):
    return LinearNDInterpolator(positions[:, :2] - CORNER[:2], positions[:, 2])(places - CORNER[:2])


def write(path, positions, classes, system="EPSG:2154", **columns):
    header = laspy.LasHeader(point_format=6)
    header.scales, header.offsets = [0.001] * 3, np.floor(positions.min(0))
    if system:
        wkt = pyproj.CRS(system).to_wkt("WKT1_GDAL") if system.startswith("EPSG") else system
        header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(wkt))
    data = laspy.LasData(header)
    data.xyz, data.classification = positions, classes
    for name, values in columns.items():
        data[name] = values
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    data.write(path)
    return Path(path)


def write_quarters(folder, positions, classes):
    """Four tiles that meet under the hall. Gives the rows of each."""
    quarters = (positions[:, :2] > CORNER[:2] + 60) @ [1, 2]
    rows = [np.flatnonzero(quarters == number) for number in range(4)]
    for number, own in enumerate(rows):
        write(Path(folder, f"{number}.laz"), positions[own], classes[own])
    return rows
