"""Convolution on the sphere. Each gradient is a convolution again, or its weight's gradient.

A *plan* is seven tensors: psi's values, the taps in the direction of the call, and the taps back.
They end each operator's arguments one by one, since `torch.func` does not look into lists.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from strewn.backends import select
from strewn.backends.plans import Stencil
from strewn.backends.tensors import wide_type
from strewn.ops.precision import match_weights
from strewn.ops.registration import Definition, Tensors, is_transformed, register

Plan = Sequence[Tensor]

_PLAN = (
    "Tensor values, Tensor starts, Tensor sources, Tensor entries,"
    " Tensor back_starts, Tensor back_sources, Tensor back_entries"
)


def _reversed(plan: Plan) -> list[Tensor]:
    return [plan[0], *plan[4:], *plan[1:4]]


def _stencil(plan: Plan) -> Stencil:
    return Stencil(*plan[:4])


def _transposed(weight: Tensor, groups: int) -> Tensor:
    outputs, inputs, size = weight.shape
    by_group = weight.reshape(groups, outputs // groups, inputs, size)
    return by_group.transpose(1, 2).reshape(groups * inputs, outputs // groups, size)


def _convolve_back(gradient: Tensor, weight: Tensor, groups: int, shape: Any, plan: Plan) -> Tensor:
    """The adjoint of the convolution, onto a grid of `shape`."""
    return _convolve(gradient, _transposed(weight, groups), None, *shape, *_reversed(plan))


def _costs(contracted: Tensor, other: Tensor, plan: Plan, groups: int) -> tuple[int, int]:
    """Multiply-adds for each basis function, to apply psi to one field and to meet the other."""
    channels, period = contracted.shape[1], min(contracted.shape[3], other.shape[3])
    return channels * len(plan[2]) * period, channels * other.shape[1:].numel() // groups


def _batch_in_turn(operator: Any, info: Any, dims: tuple, *inputs: Any) -> tuple[Tensor, int]:
    """The `vmap` rule where members have their own weights: a loop, without torch's warning."""
    results = [
        operator(
            *(x if at is None else x.select(at, n) for x, at in zip(inputs, dims, strict=True))
        )
        for n in range(info.batch_size)
    ]
    return torch.stack(results), 0


class _Convolve(Definition):
    schema = (
        "sphere_convolve(Tensor fields, Tensor weight, Tensor? bias, SymInt latitudes,"
        f" SymInt longitudes, {_PLAN}) -> Tensor"
    )

    @staticmethod
    def kernel(
        fields: Tensor, weight: Tensor, bias: Tensor | None, nlat: int, nlon: int, *plan: Tensor
    ) -> Tensor:
        backend = select("sphere", fields.device)
        # Autograd would refuse an in-place layer after an output that it knows to be a view.
        return backend.convolve(fields, weight, bias, _stencil(plan), (nlat, nlon)).detach()

    @staticmethod
    def fake(
        fields: Tensor, weight: Tensor, bias: Tensor | None, nlat: int, nlon: int, *plan: Tensor
    ) -> Tensor:
        return fields.new_empty((fields.shape[0], weight.shape[0], nlat, nlon))

    @staticmethod
    def batch(operator: Any, info: Any, dims: tuple, fields: Tensor, *rest: Any) -> tuple:
        if any(at is not None for at in dims[1:]):
            return _batch_in_turn(operator, info, dims, fields, *rest)
        fields = fields.movedim(dims[0], 0)
        return operator(fields.flatten(0, 1), *rest).unflatten(0, fields.shape[:2]), 0

    @staticmethod
    def keep(ctx: Any, inputs: tuple, output: Any) -> Tensors:
        fields, weight, _, _, _, *plan = inputs
        ctx.shapes = fields.shape[2:], output.shape[2:]
        ctx.groups = fields.shape[1] // weight.shape[1]
        return fields if weight.requires_grad or is_transformed() else None, weight, *plan

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensors:
        fields, weight, *plan = ctx.saved_tensors
        gradient = gradient.contiguous()
        of_fields = of_weight = of_bias = None
        for_fields, for_weight, for_bias = ctx.needs_input_grad[:3]
        if for_fields and for_weight and not (torch.is_grad_enabled() or is_transformed()):
            of_fields, of_weight = _gradients(fields, weight, gradient, *plan)
        else:
            if for_fields:
                of_fields = _convolve_back(gradient, weight, ctx.groups, ctx.shapes[0], plan)
            if for_weight:
                of_weight = _weight_gradient(fields, gradient, ctx.groups, *plan)
        if for_bias:
            # Torch splits one long sum by its thread count, but not many short ones.
            of_bias = gradient.sum(3, dtype=wide_type(gradient.dtype)).sum(2).sum(0)
        return of_fields, of_weight, of_bias, None, None, *[None] * len(plan)

    @staticmethod
    def tangent(
        ctx: Any, of_fields: Tensor, of_weight: Tensor, of_bias: Tensor | None, *_: Any
    ) -> Tensor:
        fields, weight, *plan = ctx.saved_tensors
        return torch.add(
            _convolve(of_fields, weight, of_bias, *ctx.shapes[1], *plan),
            _convolve(fields, of_weight, None, *ctx.shapes[1], *plan),
        )


class _WeightGradient(Definition):
    schema = (
        f"sphere_weight_gradient(Tensor fields, Tensor gradient, SymInt groups, {_PLAN}) -> Tensor"
    )
    batch = _batch_in_turn

    @staticmethod
    def kernel(fields: Tensor, gradient: Tensor, groups: int, *plan: Tensor) -> Tensor:
        backend = select("sphere", fields.device)
        direct = sum(_costs(fields, gradient, plan, groups))
        if direct <= sum(_costs(gradient, fields, plan, groups)):
            return backend.weight_gradient(fields, gradient, _stencil(plan), groups)
        swapped = backend.weight_gradient(gradient, fields, _stencil(_reversed(plan)), groups)
        return _transposed(swapped, groups).contiguous().detach()

    @staticmethod
    def fake(fields: Tensor, gradient: Tensor, groups: int, *plan: Tensor) -> Tensor:
        shape = (gradient.shape[1], fields.shape[1] // groups, _stencil(plan).entries.shape[0])
        return fields.new_empty(shape, dtype=wide_type(fields.dtype))

    @staticmethod
    def keep(ctx: Any, inputs: tuple, output: Any) -> Tensors:
        fields, gradient, ctx.groups, *plan = inputs
        return fields, gradient, *plan

    @staticmethod
    def backward(ctx: Any, weight: Tensor) -> Tensors:
        fields, gradient, *plan = ctx.saved_tensors
        of_fields = of_gradient = None
        if ctx.needs_input_grad[0]:
            of_fields = _convolve_back(gradient, weight, ctx.groups, fields.shape[2:], plan)
        if ctx.needs_input_grad[1]:
            of_gradient = _convolve(fields, weight, None, *gradient.shape[2:], *plan)
        return of_fields, of_gradient, None, *[None] * len(plan)

    @staticmethod
    def tangent(ctx: Any, of_fields: Tensor, of_gradient: Tensor, *_: Any) -> Tensor:
        fields, gradient, *plan = ctx.saved_tensors
        return torch.add(
            _weight_gradient(of_fields, gradient, ctx.groups, *plan),
            _weight_gradient(fields, of_gradient, ctx.groups, *plan),
        )


class _Gradients(Definition):
    """Both first derivatives, which can share a contraction. It has no derivative itself."""

    schema = (
        f"sphere_gradients(Tensor fields, Tensor weight, Tensor gradient, {_PLAN})"
        " -> (Tensor, Tensor)"
    )

    @staticmethod
    def kernel(fields: Tensor, weight: Tensor, gradient: Tensor, *plan: Tensor) -> Tensors:
        backend, groups = select("sphere", fields.device), fields.shape[1] // weight.shape[1]
        back, opposite = _transposed(weight, groups), _stencil(_reversed(plan))
        if _costs(gradient, fields, plan, groups)[1] > sum(_costs(fields, gradient, plan, groups)):
            of_fields = backend.convolve(gradient, back, None, opposite, fields.shape[2:])
            return of_fields, _WeightGradient.kernel(fields, gradient, groups, *plan)
        of_fields, swapped = backend.convolve_and_weight_gradient(gradient, back, fields, opposite)
        return of_fields, _transposed(swapped, groups).contiguous()

    @staticmethod
    def fake(fields: Tensor, weight: Tensor, gradient: Tensor, *plan: Tensor) -> Tensors:
        of_weight = fields.new_empty(weight.shape, dtype=wide_type(fields.dtype))
        return fields.new_empty(fields.shape), of_weight


_convolve = register(_Convolve)
_weight_gradient = register(_WeightGradient)
_gradients = register(_Gradients)


def convolve(
    fields: Tensor, weight: Tensor, bias: Tensor | None, plan: Plan, shape: Sequence[int]
) -> Tensor:
    """Filter (batch, channels, latitudes, longitudes) with psi and mix, onto a grid of `shape`.

    `weight` is (output channels, input channels / groups, basis functions).
    """
    if not fields.is_meta:  # which has no autocast to ask about
        fields = match_weights(fields, weight, bias)
    return _convolve(fields, weight, bias, *shape, *plan)
