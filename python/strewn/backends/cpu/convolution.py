"""Gather-GEMM."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from strewn import _native
from strewn._native import KernelMap
from strewn.backends.tensors import empty, packed, stored, stored_type, view, wide, wide_type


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
    out = empty((pairs.targets, width), stored_type(features.dtype))
    shift = None if bias is None else wide(bias)
    _native.convolve(
        stored(features), _as_stored(kernel), shift, pairs, groups, transpose, view(out)
    )
    return out if out.dtype is features.dtype else out.to(features.dtype)


def prepare(kernel: Tensor, bias: Tensor | None, groups: int, dtype: torch.dtype) -> Any:
    weights = _native.pack_weights(_as_stored(kernel), groups, False)
    return weights, None if bias is None else wide(bias).copy(), kernel.shape[2]


def convolve_fused(
    features: Tensor,
    prepared: Any,
    pairs: KernelMap,
    map: Tensor | None,
    residual: Tensor | None,
    relu: bool,
) -> Tensor:
    weights, bias, width = prepared
    out = empty((pairs.targets, width), stored_type(features.dtype))
    norm = None if map is None else packed(map)
    added = None if residual is None else stored(residual)
    _native.convolve_packed(stored(features), weights, pairs, bias, added, relu, view(out), norm)
    return out if out.dtype is features.dtype else out.to(features.dtype)


def weight_gradient(features: Tensor, gradient: Tensor, pairs: KernelMap, groups: int) -> Tensor:
    shape = (pairs.volume, features.shape[1] // groups, gradient.shape[1])
    out = empty(shape, wide_type(features.dtype))
    _native.weight_gradient(stored(features), stored(gradient), pairs, groups, view(out))
    return out
