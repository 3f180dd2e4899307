"""Gather-GEMM."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from strewn import _native
from strewn._native import KernelMap
from strewn.backends.tensors import empty, packed, stored, stored_type, view, wide, wide_type

# With fewer pairs for each offset, converting the weights costs more than int16 saves.
_INT16_PAIRS = 128


def _allows_int16(dtype: torch.dtype, pairs: KernelMap | None) -> bool:
    """Whether the products may be as rough as TF32, and are enough to gain from that."""
    if dtype is torch.float64 or (pairs and pairs.pair_count < _INT16_PAIRS * pairs.volume):
        return False
    try:
        return dtype is not torch.float32 or torch.get_float32_matmul_precision() != "highest"
    except RuntimeError:  # The setting was made for each back end, as it can be from torch 2.9.
        return torch.backends.mkldnn.matmul.fp32_precision in ("tf32", "bf16")  # type: ignore[attr-defined]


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
    int16 = _allows_int16(features.dtype, pairs)
    _native.convolve(
        stored(features), _as_stored(kernel), shift, pairs, groups, transpose, view(out), int16
    )
    return out if out.dtype is features.dtype else out.to(features.dtype)


def prepare(
    kernel: Tensor,
    bias: Tensor | None,
    groups: int,
    dtype: torch.dtype,
    pairs: KernelMap | None = None,
) -> Any:
    weights = _native.pack_weights(_as_stored(kernel), groups, False, _allows_int16(dtype, pairs))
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
    int16 = _allows_int16(features.dtype, pairs)
    _native.weight_gradient(stored(features), stored(gradient), pairs, groups, view(out), int16)
    return out
