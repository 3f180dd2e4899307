"""The steps of batch normalisation."""

import numpy as np
import torch
from torch import Tensor

from strewn import _native
from strewn.backends.tensors import empty, packed, stored, stored_type, view


def moments(features: Tensor) -> Tensor:
    return torch.from_numpy(_native.moments(stored(features)).reshape(2, features.shape[1]))


def column_sums(features: Tensor) -> Tensor:
    return torch.from_numpy(_native.column_sums(stored(features)))


def channel_map(
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    dtype: torch.dtype,
) -> Tensor:
    rows = np.empty((3, len(mean)), np.float64 if dtype is torch.float64 else np.float32)
    scale = None if weight is None else packed(weight)
    shift = None if bias is None else packed(bias)
    _native.channel_map(packed(mean), packed(variance), scale, shift, eps, rows)
    return torch.from_numpy(rows)


def normalize(features: Tensor, map: Tensor, residual: Tensor | None, relu: bool) -> Tensor:
    out = empty(features.shape, stored_type(features.dtype))
    added = None if residual is None else stored(residual)
    _native.normalize(stored(features), packed(map), added, relu, view(out))
    return out if out.dtype is features.dtype else out.to(features.dtype)


def gradient_sums(
    features: Tensor, gradient: Tensor, map: Tensor, relu: bool, output: Tensor | None
) -> tuple[Tensor, Tensor]:
    passed, gated = gradient, None
    if output is not None:
        passed = empty(features.shape, stored_type(features.dtype))
        gated = stored(output), view(passed)
    sums = _native.gradient_sums(stored(features), stored(gradient), packed(map), relu, gated)
    return torch.from_numpy(sums.reshape(2, features.shape[1])), passed.to(gradient.dtype)


def input_gradient(
    features: Tensor, gradient: Tensor, map: Tensor, slopes: Tensor, relu: bool
) -> Tensor:
    out = empty(features.shape, stored_type(features.dtype))
    _native.input_gradient(
        stored(features), stored(gradient), packed(map), packed(slopes), relu, view(out)
    )
    return out if out.dtype is features.dtype else out.to(features.dtype)
