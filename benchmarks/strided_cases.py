"""The strided engine beside NumPy and PyTorch, on layouts that are awkward and on plain ones."""

import importlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from case import Case
from strewn import strided

Shape = tuple[int, ...]
Operation = Callable[..., object]


def _case(
    name: str, shapes: list[Shape], traffic: float, operation: Operation, **others: Operation
) -> Case:
    """`operation(library, *arrays)` on random float32 arrays, unless a library has its own form."""

    def build(engine: str) -> Callable[[], object]:
        library: Any = strided if engine == "strewn" else importlib.import_module(engine.lower())
        rng = np.random.default_rng(0)
        arrays = [rng.standard_normal(shape, np.float32) for shape in shapes]
        operands = map(library.from_numpy, arrays) if engine == "torch" else arrays
        return partial(others.get(engine.lower(), operation), library, *operands)

    engines = ("strewn", "NumPy", "torch")
    return Case(name, {it: partial(build, it) for it in engines}, traffic=traffic)


def cases(scan: Path | None) -> Iterator[Case]:
    """The data is always generated, since its values do not affect the time."""
    points = (3_000_000, 3)
    yield _case("scale Nx3 points", [points, (3,)], 72e6, lambda m, a, b: m.multiply(a, b))
    yield _case(
        "bounds of Nx3 points",
        [points],
        36e6,
        lambda m, a: m.min(a, 0),
        torch=lambda m, a: a.amin(0),
    )
    yield _case("argmax of Nx13 scores", [(1_000_000, 13)], 60e6, lambda m, a: m.argmax(a, 1))
    yield _case(
        "transpose 3500x3500",
        [(3500, 3500)],
        98e6,
        lambda m, a: m.copy(a.T),
        numpy=lambda m, a: a.T.copy(),
        torch=lambda m, a: a.T.contiguous(),
    )
    yield _case("mean of 16 neighbours", [(200_000, 16, 3)], 40.8e6, lambda m, a: m.mean(a, 1))
    yield _case("contiguous sum", [(16_000_000,)], 64e6, lambda m, a: m.sum(a))
    yield _case("add 100 values", [(100,), (100,)], 0, lambda m, a, b: m.add(a, b))
