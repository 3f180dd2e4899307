"""Discrete-continuous (DISCO) convolutions on the sphere, with torch-harmonics' interface."""

from strewn import backends
from strewn._torch import torch
from strewn.disco import filter_basis, quadrature
from strewn.disco._conversion import convert
from strewn.disco._psi import preprocess_psi
from strewn.disco.convolution import (
    DiscreteContinuousConv,
    DiscreteContinuousConvS2,
    DiscreteContinuousConvTransposeS2,
)
from strewn.disco.filter_basis import (
    FilterBasis,
    FourierBesselFilterBasis,
    HarmonicFilterBasis,
    PiecewiseLinearFilterBasis,
    ZernikeFilterBasis,
    get_filter_basis,
)
from strewn.disco.quadrature import precompute_latitudes, precompute_longitudes

__all__ = [
    "DiscreteContinuousConv",
    "DiscreteContinuousConvS2",
    "DiscreteContinuousConvTransposeS2",
    "FilterBasis",
    "FourierBesselFilterBasis",
    "HarmonicFilterBasis",
    "PiecewiseLinearFilterBasis",
    "ZernikeFilterBasis",
    "convert",
    "cuda_kernels_is_available",
    "filter_basis",
    "get_filter_basis",
    "optimized_kernels_is_available",
    "precompute_latitudes",
    "precompute_longitudes",
    "preprocess_psi",
    "quadrature",
]


def optimized_kernels_is_available() -> bool:
    """True: the CPU kernels are part of every installation."""
    return True


def cuda_kernels_is_available() -> bool:
    """Whether CUDA tensors get Triton kernels. If not, they get plain PyTorch operations."""
    try:
        return torch.cuda.is_available() and backends.has_kernels(torch.device("cuda"))
    except RuntimeError:
        return False
