"""Convolution on the sphere."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from strewn import _native
from strewn.backends.plans import Stencil
from strewn.backends.tensors import empty, packed, view, wide, wide_type


def _plan(stencil: Stencil) -> tuple[np.ndarray, ...]:
    return packed(stencil.values.double()), *map(packed, stencil[1:])


def convolve(
    fields: Tensor, weight: Tensor, bias: Tensor | None, stencil: Stencil, shape: Sequence[int]
) -> Tensor:
    out = empty((len(fields), len(weight), *shape), fields.dtype)
    groups, shift = fields.shape[1] // weight.shape[1], None if bias is None else wide(bias)
    _native.sphere_convolve(packed(fields), wide(weight), shift, groups, _plan(stencil), view(out))
    return out


def weight_gradient(fields: Tensor, gradient: Tensor, stencil: Stencil, groups: int) -> Tensor:
    shape = (gradient.shape[1], fields.shape[1] // groups, len(stencil.entries))
    out = empty(shape, wide_type(fields.dtype))
    operands = packed(fields), packed(gradient)
    _native.sphere_weight_gradient(*operands, groups, _plan(stencil), view(out))
    return out


def convolve_and_weight_gradient(
    fields: Tensor, weight: Tensor, gradient: Tensor, stencil: Stencil
) -> tuple[Tensor, Tensor]:
    outs = empty(gradient.shape, fields.dtype), empty(weight.shape, wide_type(fields.dtype))
    operands = packed(fields), wide(weight), packed(gradient), fields.shape[1] // weight.shape[1]
    _native.sphere_convolve_and_weight_gradient(*operands, _plan(stencil), *map(view, outs))
    return outs
