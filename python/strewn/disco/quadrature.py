"""Latitude-longitude grids and their quadrature rules, as float64 tensors on the CPU."""

import math
import warnings

import numpy as np
import torch
from torch import Tensor

from strewn._native import SphereGrid
from strewn.disco._arguments import count

__all__ = [
    "clenshaw_curtiss_weights",
    "compute_latitude_spacing",
    "compute_theta_cutoff",
    "legendre_gauss_weights",
    "lobatto_weights",
    "precompute_latitudes",
    "precompute_longitudes",
    "trapezoidal_weights",
]


def _latitudes(nlat: int, grid: str) -> SphereGrid:
    return SphereGrid(grid, (count("the number of latitudes", nlat), 1))


def precompute_latitudes(nlat: int, grid: str = "equiangular") -> tuple[Tensor, Tensor]:
    """The colatitudes from north to south, and their quadrature weights, which sum to 2."""
    latitudes = _latitudes(nlat, grid)
    return torch.from_numpy(latitudes.colatitudes), torch.from_numpy(latitudes.weights)


def precompute_longitudes(nlon: int) -> Tensor:
    """Equally spaced longitudes, from 0 to just below 2 pi."""
    return torch.from_numpy(np.linspace(0, math.tau, count("nlon", nlon), endpoint=False))


def compute_latitude_spacing(nlat: int, grid: str = "equiangular") -> float:
    """The largest angle between adjacent latitudes."""
    spacing = _latitudes(nlat, grid).spacing
    if spacing is None:
        raise ValueError("one latitude has no spacing to take a cutoff from: pass theta_cutoff")
    return spacing


def compute_theta_cutoff(nlat: int, grid: str = "equiangular", scale: float = 1.0) -> float:
    """A layer's default cutoff, the latitude spacing, times `scale`."""
    spacing = compute_latitude_spacing(nlat, grid)
    if not math.isclose(spacing, older := math.pi / (nlat - 1)):
        warnings.warn(
            f"the default theta_cutoff on this {grid} grid is {scale * spacing:.6g}; weights from "
            f"torch-harmonics 0.9.2 or earlier need theta_cutoff={scale * older!r}",
            stacklevel=2,
        )
    return scale * spacing


def _rule(grid: str, n: int, a: float, b: float) -> tuple[Tensor, Tensor]:
    colatitudes, weights = precompute_latitudes(n, grid)
    return a + (b - a) * (colatitudes / 2).sin().square(), weights * ((b - a) / 2)


def clenshaw_curtiss_weights(n: int, a: float = -1.0, b: float = 1.0) -> tuple[Tensor, Tensor]:
    """Ascending nodes and weights on [a, b], exact for polynomials of degree below `n`."""
    return _rule("equiangular", n, a, b)


def legendre_gauss_weights(n: int, a: float = -1.0, b: float = 1.0) -> tuple[Tensor, Tensor]:
    """Ascending nodes and weights on [a, b], exact for polynomials of degree below `2 * n`."""
    return _rule("legendre-gauss", n, a, b)


def lobatto_weights(n: int, a: float = -1.0, b: float = 1.0) -> tuple[Tensor, Tensor]:
    """Ascending nodes and weights on [a, b], exact for polynomials of degree below `2 * n - 2`."""
    return _rule("lobatto", n, a, b)


def trapezoidal_weights(
    n: int, a: float = -1.0, b: float = 1.0, periodic: bool = False
) -> tuple[Tensor, Tensor]:
    """Equally spaced nodes and their weights on [a, b]. A periodic rule leaves out `b`."""
    if not periodic:
        return _rule("equiangular-trapezoidal", n, a, b)
    nodes = a + precompute_longitudes(n) * ((b - a) / math.tau)
    return nodes, torch.full_like(nodes, (b - a) / n)
