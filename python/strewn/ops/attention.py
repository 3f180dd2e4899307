"""Attention within windows. Its gradient computes the weights again, and so saves no scores."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from strewn._clouds import Bounds
from strewn.backends import select
from strewn.backends.checks import check_devices
from strewn.ops.precision import require_float


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, windows: Sequence[Bounds], scale: float, *operands: Tensor) -> Tensor:
        out, totals = select("attention", operands[0].device).attend(operands, windows, scale)
        ctx.save_for_backward(*operands, out, totals)
        ctx.plan = windows, scale
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        *operands, out, totals = ctx.saved_tensors
        windows, scale = ctx.plan
        backend = select("attention", gradient.device)
        return None, None, *backend.gradients(operands, windows, scale, out, totals, gradient)


def attend(operands: Sequence[Tensor], windows: Sequence[Bounds], scale: float) -> Tensor:
    """Attention on queries, keys and values whose shapes fit. Autocast narrows them."""
    device, types = operands[0].device, {each.dtype for each in operands}
    check_devices(device, *operands)
    for each in operands:
        require_float(each, "attention")
    if torch.is_autocast_enabled(device.type) and torch.float64 not in types:
        operands = [each.to(torch.get_autocast_dtype(device.type)) for each in operands]
    elif len(types) > 1:
        found = ", ".join(str(each.dtype) for each in operands)
        raise TypeError(f"q, k and v must have one dtype, but have {found}")
    return _Attend.apply(windows, scale, *operands)
