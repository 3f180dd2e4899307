"""The torch operations that a residual network runs between its layers, into recycled memory.

The kernels are torch's own. Left to allocate, they would spend most of their time in page faults.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from strewn.backends.tensors import empty, is_recycled


def _gains(*tensors: Tensor) -> bool:
    """Whether these are large CPU matrices of one type, and nothing is tracing the call."""
    first = tensors[0]
    return (
        not torch.compiler.is_compiling()
        and not torch.overrides.has_torch_function(tensors)
        and is_recycled(first.shape, first.dtype)
        and all(t.is_cpu and t.dtype is first.dtype and t.dim() == 2 for t in tensors)
    )


class _Add(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        return torch.add(left, right, out=empty(left.shape, left.dtype))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        return gradient, gradient


class _Concatenate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *parts: Tensor) -> Tensor:
        ctx.widths = [part.shape[1] for part in parts]
        return torch.cat(parts, 1, out=empty((len(parts[0]), sum(ctx.widths)), parts[0].dtype))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        return tuple(map(copy, gradient.split(ctx.widths, 1)))


class _Relu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, inplace: bool) -> Tensor:
        out = features if inplace else empty(features.shape, features.dtype)
        if inplace:
            ctx.mark_dirty(features)
        ctx.save_for_backward(torch.clamp_min(features, 0, out=out))
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (out,) = ctx.saved_tensors
        masked = torch.ops.aten.threshold_backward
        if torch.is_grad_enabled():
            return masked(gradient, out, 0), None
        return masked.grad_input(gradient, out, 0, grad_input=empty(out.shape, out.dtype)), None


def add(left: Tensor, right: Tensor) -> Tensor:
    """`left + right`."""
    is_plain = not _gains(left, right) or left.shape != right.shape
    return left + right if is_plain else _Add.apply(left, right)


def concatenate(parts: Sequence[Tensor]) -> Tensor:
    """The matrices side by side."""
    return _Concatenate.apply(*parts) if _gains(*parts) else torch.cat(list(parts), 1)


def copy(features: Tensor) -> Tensor:
    """A contiguous copy."""
    if _gains(features):
        return empty(features.shape, features.dtype).copy_(features)
    return features.clone(memory_format=torch.contiguous_format)


def relu(features: Tensor, inplace: bool = False) -> Tensor:
    """`torch.nn.functional.relu`."""
    # Torch refuses to overwrite a leaf before it does so, and a function only afterwards.
    if _gains(features) and not (inplace and features.is_leaf):
        return _Relu.apply(features, inplace)
    return torch.nn.functional.relu(features, inplace)
