"""The steps of batch normalisation. Per-channel arguments and results are float64."""

import numpy as np
import torch
from torch import Tensor

from strewn import _native
from strewn.backends.tensors import empty, view, wide, wide_type


def _like(rows: np.ndarray, *vectors: Tensor) -> list[np.ndarray]:
    return [wide(vector).astype(rows.dtype) for vector in vectors]


def moments(features: Tensor) -> Tensor:
    return torch.from_numpy(_native.moments(wide(features)).reshape(2, features.shape[1]))


def column_sums(features: Tensor) -> Tensor:
    return torch.from_numpy(_native.column_sums(wide(features)))


def normalize(features: Tensor, mean: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    rows, out = wide(features), empty(features.shape, wide_type(features.dtype))
    _native.normalize(rows, _like(rows, mean, scale, shift), view(out))
    return out.to(features.dtype)


def gradient_sums(features: Tensor, gradient: Tensor, mean: Tensor) -> Tensor:
    rows = wide(features)
    sums = _native.gradient_sums(rows, wide(gradient), *_like(rows, mean))
    return torch.from_numpy(sums.reshape(2, features.shape[1]))


def input_gradient(
    features: Tensor, gradient: Tensor, gain: Tensor, mean: Tensor, scale: Tensor, shift: Tensor
) -> Tensor:
    rows, out = wide(features), empty(features.shape, wide_type(features.dtype))
    gains, *affine = _like(rows, gain, mean, scale, shift)
    _native.input_gradient(rows, wide(gradient), gains, affine, view(out))
    return out.to(features.dtype)
