"""The functions on a disc that a layer's filters are weighted sums of."""

import functools
import numbers
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from strewn._native import SphereBasis
from strewn.backends.tensors import packed
from strewn.disco._arguments import count

__all__ = [
    "FilterBasis",
    "FourierBesselFilterBasis",
    "HarmonicFilterBasis",
    "PiecewiseLinearFilterBasis",
    "ZernikeFilterBasis",
    "get_filter_basis",
]

KernelShape = int | Sequence[int]


def _numbers(kernel_shape: Any) -> tuple[int, ...]:
    is_single = isinstance(kernel_shape, numbers.Number) or not hasattr(kernel_shape, "__len__")
    shape = tuple(
        count("kernel_shape", n, 0) for n in ([kernel_shape] if is_single else kernel_shape)
    )
    if len(shape) not in (1, 2):
        raise ValueError(f"kernel_shape is {kernel_shape!r}, but must be one or two integers")
    return shape


class FilterBasis:
    """A list of functions of the distance `r` from a disc's centre and the bearing `phi`.

    This is the base of the classes that `get_filter_basis` gives, and has no functions itself.
    """

    _functions: SphereBasis

    def __init__(self, kernel_shape: KernelShape) -> None:
        if type(self) is FilterBasis:
            raise TypeError("FilterBasis is only a base class: call get_filter_basis")
        self.kernel_shape = kernel_shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}(kernel_shape={self.kernel_shape})"

    @property
    def kernel_size(self) -> int:
        """The number of functions."""
        return len(self.isotropic_mask)

    @property
    def isotropic_mask(self) -> list[bool]:
        """Whether each function is the same in every direction."""
        return self._functions.isotropic

    def compute_support_vals(
        self, r: Tensor, phi: Tensor, r_cutoff: float
    ) -> tuple[Tensor, Tensor]:
        """Sample each function, on a disc of radius `r_cutoff`, at the points in its support.

        Returns a row of indices for each sample (the function, then the point's place in `r`), in
        ascending order, and the values.
        """
        if not r_cutoff > 0:
            raise ValueError(f"r_cutoff is {r_cutoff}, but must be positive")
        radii, angles = torch.broadcast_tensors(r.cpu().double() / r_cutoff, phi.cpu().double())
        values, support = (
            torch.from_numpy(each).view(self.kernel_size, *radii.shape)
            for each in self._functions.evaluate(packed(radii), packed(angles))
        )
        dtype = r.dtype if r.is_floating_point() else torch.get_default_dtype()
        return support.nonzero().to(r.device), values[support.bool()].to(r.device, dtype)

    def compute_l2_norms(self, r_cutoff: float = 1.0, nr: int = 50, nphi: int = 200) -> Tensor:
        """Each function's norm on the disc, by the midpoint rule on `nr` rings of `nphi` points."""
        norms = self._functions.norms(count("nr", nr), count("nphi", nphi))
        return r_cutoff * torch.from_numpy(norms)

    def get_init_factors(self, device: torch.device | None = None) -> Tensor:
        """The deviation of each function's initial weights, for one input channel."""
        return torch.full((self.kernel_size,), self.kernel_size**-0.5, device=device)


class PiecewiseLinearFilterBasis(FilterBasis):
    """Hat functions: `kernel_shape[0]` along a diameter, and `kernel_shape[1]` (or 1) on a ring."""

    def __init__(self, kernel_shape: KernelShape) -> None:
        across, around, *_ = *_numbers(kernel_shape), 1
        super().__init__((across, around))
        self._functions = SphereBasis("piecewise linear", across, around)


class HarmonicFilterBasis(FilterBasis):
    """Products of sines and cosines along two axes under a Hann window, by default of norm 1."""

    def __init__(self, kernel_shape: KernelShape, normalize: bool = True) -> None:
        shape = _numbers(kernel_shape)
        super().__init__((shape[0], shape[-1]))
        self._functions = SphereBasis("harmonic" if normalize else "morlet", shape[0], shape[-1])


class ZernikeFilterBasis(FilterBasis):
    """The orthonormal Zernike polynomials of degree below `kernel_shape`, or its first entry."""

    def __init__(self, kernel_shape: KernelShape) -> None:
        degrees = _numbers(kernel_shape)[0]
        super().__init__(degrees)
        self._functions = SphereBasis("zernike", degrees, 0)


class FourierBesselFilterBasis(FilterBasis):
    """The orthonormal modes of a drum, up to so many radial and angular waves."""

    def __init__(self, kernel_shape: KernelShape) -> None:
        shape = _numbers(kernel_shape)
        super().__init__((shape[0], shape[-1]))
        self._functions = SphereBasis("fourier-bessel", shape[0], shape[-1])

    def compute_l2_norms(self, r_cutoff: float = 1.0, nr: int = 50, nphi: int = 200) -> Tensor:
        """The exact norms that the modes had before they were normalised."""
        return r_cutoff * torch.from_numpy(self._functions.divisors)


BASES: dict[str, Callable[[KernelShape], FilterBasis]] = {
    "piecewise linear": PiecewiseLinearFilterBasis,
    "harmonic": HarmonicFilterBasis,
    "morlet": functools.partial(HarmonicFilterBasis, normalize=False),
    "zernike": ZernikeFilterBasis,
    "fourier-bessel": FourierBesselFilterBasis,
}


def get_filter_basis(kernel_shape: KernelShape, basis_type: str) -> FilterBasis:
    """The basis of this name and shape."""
    if basis_type not in BASES:
        known = ", ".join(map(repr, BASES))
        raise ValueError(f"unknown basis_type {basis_type!r}: use one of {known}")
    if basis_type == "morlet":
        message = (
            "the basis 'morlet' is 'harmonic' with no normalisation; prefer that in new models"
        )
        warnings.warn(message, DeprecationWarning, stacklevel=2)
    return BASES[basis_type](kernel_shape)
