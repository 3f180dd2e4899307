"""Gather-GEMM."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from strewn import _native
from strewn._native import KernelMap
from strewn.backends.precision import is_lowered
from strewn.backends.tensors import empty, packed, stored, stored_type, view, wide, wide_type

# With fewer pairs for each offset, converting the weights costs more than int16 saves.
_INT16_PAIRS = 128
# So does converting the features, if each of their values is in fewer products.
_INT16_PRODUCTS = 160


def _allows_int16(dtype: torch.dtype, pairs: KernelMap, outputs: int) -> bool:
    """Whether the products may be as rough as TF32, and are enough to gain from that."""
    count = pairs.pair_count
    if count * outputs < _INT16_PRODUCTS * pairs.sources or count < _INT16_PAIRS * pairs.volume:
        return False
    return is_lowered() if dtype is torch.float32 else dtype is not torch.float64


def _as_stored(kernel: Tensor, dtype: torch.dtype) -> np.ndarray | tuple[np.ndarray]:
    """Packing also reads a kernel that is kept with its outputs first, which spares a copy."""
    read = packed if kernel.dtype is dtype is torch.bfloat16 else wide
    if kernel.is_contiguous() or kernel.dim() != 3:
        return read(kernel)
    turned = kernel.permute(2, 0, 1)
    return (read(turned),) if turned.is_contiguous() else read(kernel)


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
    weights = _as_stored(kernel, features.dtype)
    int16 = _allows_int16(features.dtype, pairs, width)
    _native.convolve(stored(features), weights, shift, pairs, groups, transpose, view(out), int16)
    return out if out.dtype is features.dtype else out.to(features.dtype)


def prepare(
    kernel: Tensor,
    bias: Tensor | None,
    groups: int,
    dtype: torch.dtype,
    pairs: KernelMap | None = None,
) -> Any:
    int16 = pairs is not None and _allows_int16(dtype, pairs, kernel.shape[2])
    weights = _native.pack_weights(_as_stored(kernel, dtype), groups, False, int16)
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
    int16 = _allows_int16(features.dtype, pairs, gradient.shape[1])
    _native.weight_gradient(stored(features), stored(gradient), pairs, groups, view(out), int16)
    return out
