"""What torch computes well only on CUDA: products of float16, and histograms of integers."""

from typing import Any

import torch
from torch import Tensor

from strewn.cpu._patching import Function, wrap

_PRODUCTS = "addmm baddbmm bmm matmul mm mv"
_CONVOLUTIONS = "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d"
_HALF = torch.float16


def _widened(value: Any) -> Any:
    return value.float() if getattr(value, "dtype", None) is _HALF else value


def _in_float32(original: Function) -> Function:
    def call(*arguments: Any, **keywords: Any) -> Any:
        # One of the first two is a factor, also in `addmm` and `einsum`.
        for factor in arguments[:2]:
            if getattr(factor, "dtype", None) is _HALF and "out" not in keywords:
                named = {name: _widened(value) for name, value in keywords.items()}
                out = original(*[_widened(each) for each in arguments], **named)
                return out.half() if getattr(out, "dtype", None) is torch.float32 else out
        return original(*arguments, **keywords)

    return call


def _also_of_integers(original: Function) -> Function:
    def histc(input: Tensor, *arguments: Any, out: Tensor | None = None, **keywords: Any) -> Tensor:
        values = input if input.is_floating_point() else input.double()
        counts = original(values, *arguments, **keywords).to(input.dtype)
        return counts if out is None else out.resize_(counts.shape).copy_(counts)

    return histc


def patch() -> None:
    wrap(torch, f"{_PRODUCTS} {_CONVOLUTIONS} einsum", _in_float32)
    wrap(Tensor, f"{_PRODUCTS} __matmul__", _in_float32)
    wrap(torch.nn.functional, "linear scaled_dot_product_attention", _in_float32)
    # The compiler knows these only as the objects that `torch` holds.
    vars(torch.nn.functional).update({name: getattr(torch, name) for name in _CONVOLUTIONS.split()})
    for owner in (torch, Tensor):
        wrap(owner, "histc", _also_of_integers)
