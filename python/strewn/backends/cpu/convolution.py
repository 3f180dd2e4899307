"""Gather-GEMM."""

import numpy as np
from torch import Tensor

from strewn import _native
from strewn._native import KernelMap
from strewn.backends.tensors import empty, view, wide, wide_type


def _as_stored(kernel: Tensor) -> np.ndarray | tuple[np.ndarray]:
    """Packing also reads a kernel that is kept with its outputs first, which spares a copy."""
    if kernel.is_contiguous() or kernel.dim() != 3:
        return wide(kernel)
    turned = kernel.permute(2, 0, 1)
    return (wide(turned),) if turned.is_contiguous() else wide(kernel)


def convolve(
    features: Tensor,
    kernel: Tensor,
    bias: Tensor | None,
    pairs: KernelMap,
    groups: int,
    transpose: bool,
) -> Tensor:
    width = kernel.shape[1] * groups if transpose else kernel.shape[2]
    out = empty((pairs.targets, width), wide_type(features.dtype))
    shift = None if bias is None else wide(bias)
    _native.convolve(wide(features), _as_stored(kernel), shift, pairs, groups, transpose, view(out))
    return out.to(features.dtype)


def weight_gradient(features: Tensor, gradient: Tensor, pairs: KernelMap, groups: int) -> Tensor:
    shape = (pairs.volume, features.shape[1] // groups, gradient.shape[1])
    out = empty(shape, wide_type(features.dtype))
    _native.weight_gradient(wide(features), wide(gradient), pairs, groups, view(out))
    return out
