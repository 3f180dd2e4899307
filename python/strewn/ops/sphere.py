"""Convolution on the sphere. Each gradient is a convolution again, or its weight's gradient.

A *plan* is seven tensors: psi's values, the taps in the direction of the call, and the taps back.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from strewn.backends import select
from strewn.backends.cpu.tensors import wide_type
from strewn.backends.plans import Stencil
from strewn.ops.precision import match_weights

Plan = Sequence[Tensor]


def _reversed(plan: Plan) -> list[Tensor]:
    return [plan[0], *plan[4:], *plan[1:4]]


def _transposed(weight: Tensor, groups: int) -> Tensor:
    return weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)


def _convolve(
    fields: Tensor, weight: Tensor, bias: Tensor | None, plan: Plan, shape: Sequence[int]
) -> Tensor:
    return select("sphere", fields.device).convolve(fields, weight, bias, Stencil(*plan[:4]), shape)


def _convolve_like(
    fields: Tensor, weight: Tensor, bias: Tensor | None, plan: Plan, shape: Sequence[int]
) -> Tensor:
    return fields.new_empty((fields.shape[0], weight.shape[0], *shape))


def _keep_convolve(ctx: Any, inputs: tuple, output: Tensor) -> None:
    fields, weight, _, plan, _ = inputs
    ctx.save_for_backward(fields if weight.requires_grad else None, weight, *plan)
    ctx.shape, ctx.groups = fields.shape[2:], fields.shape[1] // weight.shape[1]


def _convolve_backward(ctx: Any, gradient: Tensor) -> tuple:
    (fields, weight, *plan), gradient = ctx.saved_tensors, gradient.contiguous()
    of_fields = of_weight = of_bias = None
    for_fields, for_weight = ctx.needs_input_grad[:2]
    if for_fields and for_weight and not torch.is_grad_enabled():
        of_fields, of_weight = _GRADIENTS(fields, weight, gradient, plan)
    else:
        if for_fields:
            back = _transposed(weight, ctx.groups)
            of_fields = _CONVOLVE(gradient, back, None, _reversed(plan), ctx.shape)
        if for_weight:
            of_weight = _WEIGHT_GRADIENT(fields, gradient, plan, ctx.groups)
    if ctx.needs_input_grad[2]:
        # Torch splits one long sum by its thread count, but not many short ones.
        of_bias = gradient.sum(3, dtype=wide_type(gradient.dtype)).sum(2).sum(0)
    return of_fields, of_weight, of_bias, [None] * len(plan), None


def _costs(contracted: Tensor, other: Tensor, plan: Plan, groups: int) -> tuple[int, int]:
    """Multiply-adds for each basis function, to apply psi to one field and to meet the other."""
    channels, period = contracted.shape[1], min(contracted.shape[3], other.shape[3])
    return channels * len(plan[2]) * period, channels * other.shape[1:].numel() // groups


def _weight_gradient(fields: Tensor, gradient: Tensor, plan: Plan, groups: int) -> Tensor:
    backend = select("sphere", fields.device)
    if sum(_costs(fields, gradient, plan, groups)) <= sum(_costs(gradient, fields, plan, groups)):
        return backend.weight_gradient(fields, gradient, Stencil(*plan[:4]), groups)
    swapped = backend.weight_gradient(gradient, fields, Stencil(*_reversed(plan)[:4]), groups)
    return _transposed(swapped, groups).contiguous()


def _weight_gradient_like(fields: Tensor, gradient: Tensor, plan: Plan, groups: int) -> Tensor:
    shape = (gradient.shape[1], fields.shape[1] // groups, plan[3].shape[0])
    return fields.new_empty(shape, dtype=wide_type(fields.dtype))


def _keep_weight_gradient(ctx: Any, inputs: tuple, output: Tensor) -> None:
    fields, gradient, plan, ctx.groups = inputs
    ctx.save_for_backward(fields, gradient, *plan)


def _weight_gradient_backward(ctx: Any, weight: Tensor) -> tuple:
    fields, gradient, *plan = ctx.saved_tensors
    of_fields = of_gradient = None
    if ctx.needs_input_grad[0]:
        back = _transposed(weight, ctx.groups)
        of_fields = _CONVOLVE(gradient, back, None, _reversed(plan), fields.shape[2:])
    if ctx.needs_input_grad[1]:
        of_gradient = _CONVOLVE(fields, weight, None, plan, gradient.shape[2:])
    return of_fields, of_gradient, [None] * len(plan), None


def _gradients(
    fields: Tensor, weight: Tensor, gradient: Tensor, plan: Plan
) -> tuple[Tensor, Tensor]:
    """Both first derivatives, which can share a contraction. It has no derivative itself."""
    groups = fields.shape[1] // weight.shape[1]
    back, opposite = _transposed(weight, groups), _reversed(plan)
    if _costs(gradient, fields, plan, groups)[1] > sum(_costs(fields, gradient, plan, groups)):
        of_fields = _convolve(gradient, back, None, opposite, fields.shape[2:])
        return of_fields, _weight_gradient(fields, gradient, plan, groups)
    both = select("sphere", fields.device).convolve_and_weight_gradient
    of_fields, swapped = both(gradient, back, fields, Stencil(*opposite[:4]))
    return of_fields, _transposed(swapped, groups).contiguous()


def _gradients_like(
    fields: Tensor, weight: Tensor, gradient: Tensor, plan: Plan
) -> tuple[Tensor, Tensor]:
    return fields.new_empty(fields.shape), fields.new_empty(
        weight.shape, dtype=wide_type(fields.dtype)
    )


def _register(name: str, schema: str, run: Any, like: Any) -> Any:
    # `torch.library.custom_op` would import the compiler on the first call, which takes seconds.
    torch.library.define(f"strewn::{name}", schema)
    torch.library.impl(f"strewn::{name}", "CompositeExplicitAutograd", run)
    torch.library.register_fake(f"strewn::{name}", like)
    return getattr(torch.ops.strewn, name).default


_CONVOLVE = _register(
    "sphere_convolve",
    "(Tensor fields, Tensor weight, Tensor? bias, Tensor[] plan, SymInt[] shape) -> Tensor",
    _convolve,
    _convolve_like,
)
_WEIGHT_GRADIENT = _register(
    "sphere_weight_gradient",
    "(Tensor fields, Tensor gradient, Tensor[] plan, SymInt groups) -> Tensor",
    _weight_gradient,
    _weight_gradient_like,
)
_GRADIENTS = _register(
    "sphere_gradients",
    "(Tensor fields, Tensor weight, Tensor gradient, Tensor[] plan) -> (Tensor, Tensor)",
    _gradients,
    _gradients_like,
)
torch.library.register_autograd(_CONVOLVE, _convolve_backward, setup_context=_keep_convolve)
torch.library.register_autograd(
    _WEIGHT_GRADIENT, _weight_gradient_backward, setup_context=_keep_weight_gradient
)


def convolve(
    fields: Tensor, weight: Tensor, bias: Tensor | None, plan: Plan, shape: Sequence[int]
) -> Tensor:
    """Filter (batch, channels, latitudes, longitudes) with psi and mix, onto a grid of `shape`.

    `weight` is (output channels, input channels / groups, basis functions).
    """
    if not fields.is_meta:  # which has no autocast to ask about
        fields = match_weights(fields, weight, bias)
    return _CONVOLVE(fields, weight, bias, plan, shape)
