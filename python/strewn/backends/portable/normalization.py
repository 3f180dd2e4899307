"""The steps of batch normalisation.

The rows themselves are never widened past float32: most GPUs are very slow in float64.
"""

import torch
from torch import Tensor

from strewn.backends.checks import check_devices, check_floats, check_matrix
from strewn.backends.portable.tensors import wide
from strewn.backends.tensors import wide_type


def _rows(features: Tensor, gradient: Tensor | None = None) -> Tensor:
    check_floats(features, gradient)
    check_matrix("the input", features, None)
    if gradient is not None:
        check_matrix("the gradient", gradient, *features.shape)
    return wide(features)


def _split(map: Tensor, rows: Tensor) -> tuple[Tensor, ...]:
    check_devices(rows.device, map)
    check_matrix("the norm", map, 3, rows.shape[1])
    return map.unbind()


def moments(features: Tensor) -> Tensor:
    rows = _rows(features)
    if not rows.numel():
        return rows.new_zeros(2, rows.shape[1], dtype=torch.float64)
    variance, mean = torch.var_mean(rows, 0, correction=0)
    return torch.stack([mean.double(), variance.double() * len(rows)])


def column_sums(features: Tensor) -> Tensor:
    return _rows(features).sum(0).double()


def channel_map(
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    dtype: torch.dtype,
) -> Tensor:
    check_devices(mean.device, variance, weight, bias)
    inverse = (variance.double() + eps).rsqrt()
    gain = inverse if weight is None else inverse * weight.detach()
    shift = torch.zeros_like(gain) if bias is None else bias.detach()
    return torch.stack([each.to(wide_type(dtype)) for each in (mean, gain, shift)])


def normalize(features: Tensor, map: Tensor, residual: Tensor | None, relu: bool) -> Tensor:
    return finish(features, map, residual, relu)


def finish(features: Tensor, map: Tensor | None, residual: Tensor | None, relu: bool) -> Tensor:
    """`normalize`, or with no `map` the other steps in place."""
    out = features if map is None else _affine(_rows(features), map).to(features.dtype)
    if residual is not None:
        out.add_(residual.detach())
    return out.relu_() if relu else out


def gradient_sums(
    features: Tensor, gradient: Tensor, map: Tensor, relu: bool, output: Tensor | None
) -> tuple[Tensor, Tensor]:
    rows = _rows(features, gradient)
    passed = gradient if output is None else gradient.masked_fill(output <= 0, 0)
    slopes = _gated(rows, passed, map, relu and output is None)
    products = rows.sub(_split(map, rows)[0]).mul_(slopes)
    return torch.stack([slopes.sum(0), products.sum(0)]).double(), passed


def input_gradient(
    features: Tensor, gradient: Tensor, map: Tensor, slopes: Tensor, relu: bool
) -> Tensor:
    rows = _rows(features, gradient)
    out = _affine(rows, slopes).addcmul_(_gated(rows, gradient, map, relu), _split(map, rows)[1])
    return out.to(features.dtype)


def _gated(rows: Tensor, gradient: Tensor, map: Tensor, relu: bool) -> Tensor:
    return wide(gradient).masked_fill(_affine(rows, map) <= 0, 0) if relu else wide(gradient)


def _affine(rows: Tensor, map: Tensor) -> Tensor:
    mean, scale, shift = _split(map, rows)
    return torch.addcmul(shift, rows - mean, scale)
