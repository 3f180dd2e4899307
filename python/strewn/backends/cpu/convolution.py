"""Gather-GEMM."""

from torch import Tensor

from strewn import _native
from strewn._native import KernelMap
from strewn.backends.tensors import empty, view, wide, wide_type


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
    _native.convolve(wide(features), wide(kernel), shift, pairs, groups, transpose, view(out))
    return out.to(features.dtype)


def weight_gradient(features: Tensor, gradient: Tensor, pairs: KernelMap, groups: int) -> Tensor:
    shape = (pairs.volume, features.shape[1] // groups, gradient.shape[1])
    out = empty(shape, wide_type(features.dtype))
    _native.weight_gradient(wide(features), wide(gradient), pairs, groups, view(out))
    return out
