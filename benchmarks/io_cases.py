"""Reading and writing point-cloud files, beside laspy and NumPy."""

import importlib
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from case import Case
from strewn import io

POINTS = 500_000
Call = Callable[[Path], Callable[[], object]]


def _cloud(scan: Path | None) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    if scan is None:
        steps = rng.normal(0, [0.3, 0.3, 0.05], (POINTS, 3))
        positions = (steps.cumsum(0) + np.array([770_500, 6_277_500, 20])).round(2)
    else:
        positions = io.read(scan)["positions"]
        positions = positions[np.isfinite(positions).all(1)][:POINTS]
    return {"positions": positions, "intensity": rng.integers(0, 4096, len(positions), np.uint16)}


def _case(name: str, suffix: str, scan: Path | None, **engines: Call) -> Case:
    def build(call: Call) -> Callable[[], object]:
        folder = tempfile.TemporaryDirectory()
        path = Path(folder.name) / f"cloud.{suffix}"
        io.write(path, _cloud(scan))
        timed = call(path)
        # The folder is removed when the last reference to it goes.
        return lambda: (timed(), folder)[0]

    return Case(name, {engine: partial(build, call) for engine, call in engines.items()})


def _read(path: Path) -> Callable[[], object]:
    return partial(io.read, path)


def _write(path: Path) -> Callable[[], object]:
    return partial(io.write, path, io.read(path))


def _laspy_read(path: Path) -> Callable[[], object]:
    laspy = importlib.import_module("laspy")
    return lambda: laspy.read(path).xyz


def _laspy_write(path: Path) -> Callable[[], object]:
    cloud = importlib.import_module("laspy").read(path)

    def write() -> None:
        cloud.write(draft := path.with_stem("draft"))
        with draft.open("r+b") as file:
            os.fsync(file)
        draft.replace(path)

    return write


def _numpy_read(path: Path) -> Callable[[], object]:
    return lambda: np.loadtxt(path, delimiter=",", skiprows=1)


def cases(scan: Path | None) -> Iterator[Case]:
    """A write waits until the new file is on disk, and then renames it over the old."""
    for suffix in ("las", "laz"):
        yield _case(f"read {suffix.upper()}", suffix, scan, strewn=_read, laspy=_laspy_read)
        yield _case(f"write {suffix.upper()}", suffix, scan, strewn=_write, laspy=_laspy_write)
    yield _case("read CSV", "csv", scan, strewn=_read, NumPy=_numpy_read)
