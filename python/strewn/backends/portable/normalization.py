"""The steps of batch normalisation. Per-channel arguments and results are float64.

The rows themselves are never widened past float32: most GPUs are very slow in float64.
"""

import torch
from torch import Tensor

from strewn.backends.checks import check_devices, check_floats, check_matrix
from strewn.backends.portable.tensors import wide


def _rows(features: Tensor, gradient: Tensor | None = None) -> Tensor:
    check_floats(features, gradient)
    check_matrix("the input", features, None)
    if gradient is not None:
        check_matrix("the gradient", gradient, *features.shape)
    return wide(features)


def _like(rows: Tensor, **vectors: Tensor) -> list[Tensor]:
    check_devices(rows.device, *vectors.values())
    for name, vector in vectors.items():
        check_matrix(f"the {name}", vector.reshape(1, vector.numel()), 1, rows.shape[1])
    return [vector.detach().reshape(-1).to(rows.dtype) for vector in vectors.values()]


def moments(features: Tensor) -> Tensor:
    rows = _rows(features)
    if not rows.numel():
        return rows.new_zeros(2, rows.shape[1], dtype=torch.float64)
    variance, mean = torch.var_mean(rows, 0, correction=0)
    return torch.stack([mean.double(), variance.double() * len(rows)])


def column_sums(features: Tensor) -> Tensor:
    return _rows(features).sum(0).double()


def normalize(features: Tensor, mean: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return _affine(_rows(features), mean, scale, shift).to(features.dtype)


def gradient_sums(features: Tensor, gradient: Tensor, mean: Tensor) -> Tensor:
    rows, slopes = _rows(features, gradient), wide(gradient)
    products = rows.sub(*_like(rows, mean=mean)).mul_(slopes)
    return torch.stack([slopes.sum(0), products.sum(0)]).double()


def input_gradient(
    features: Tensor, gradient: Tensor, gain: Tensor, mean: Tensor, scale: Tensor, shift: Tensor
) -> Tensor:
    out = _affine(_rows(features, gradient), mean, scale, shift)
    return out.addcmul_(gradient.detach(), *_like(out, gain=gain)).to(features.dtype)


def _affine(rows: Tensor, mean: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    mean, scale, shift = _like(rows, mean=mean, scale=scale, shift=shift)
    return torch.addcmul(shift, rows - mean, scale)
