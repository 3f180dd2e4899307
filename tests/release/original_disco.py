"""Layers that run on torch-harmonics 0.9.3 and on `strewn.disco`."""

import itertools

from release.arrays import normal
from release.tensors import filled, leaf, with_gradients

BASES = [
    *(("piecewise linear", shape) for shape in (3, 4, (5, 4))),
    ("harmonic", (3, 2)),
    ("morlet", 2),
    ("zernike", 3),
    ("fourier-bessel", (2, 2)),
]
GRIDS = ["equiangular", "legendre-gauss", "lobatto", "equiangular-trapezoidal"]
MODES = ["modal", "support", "nodal", "mean", "geometric", "none"]


def _cases():
    """Every basis, mode and grid in both directions, but not the documented rounding cases."""
    for kind in ("", "Transpose"):
        settings = zip(BASES, itertools.cycle(MODES), itertools.cycle(GRIDS[:: -1 if kind else 1]))
        for (basis, shape), mode, grid in settings:
            name = f"DiscreteContinuousConv{kind}S2"
            yield f"{name} {basis} {shape}", (name, shape, basis, mode, grid)


CASES = dict(_cases())


def results(disco, case):
    name, shape, basis, mode, grid = CASES[case]
    sizes = [(9, 12), (5, 6)][:: -1 if "Transpose" in name else 1]
    layer = filled(getattr(disco, name)(4, 2, *sizes, shape, basis, mode, 2, grid, grid))
    return with_gradients(layer(x := leaf(normal(0, 1, 4, *sizes[0]))), layer, input=x)
