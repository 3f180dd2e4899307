"""Which arithmetic a product uses, and its operands made ready for that."""

# mypy: disable-error-code="no-untyped-def, import-untyped, import-not-found"

import torch
import triton
import triton.language as tl
from torch import Tensor

from strewn.backends.triton.blocks import Arithmetic
from strewn.backends.triton.launch import dot_precision, launch

_VALUES = 1024


def arithmetic_for(dtype: torch.dtype) -> Arithmetic:
    """How products of this type are computed."""
    return dot_precision() if dtype is torch.float32 else "half"


@triton.jit
def nearest_tf32(values):
    """A tensor core ignores an operand's low 13 bits, which would shrink every product."""
    rounded = (values.to(tl.int32, bitcast=True) + 0x1000) & -0x2000
    return tl.where(values == values, rounded.to(tl.float32, bitcast=True), values)


@triton.jit(do_not_specialize=["count"])
def _round(values, out, count, VALUES: tl.constexpr):
    places = tl.program_id(0).to(tl.int64) * VALUES + tl.arange(0, VALUES)
    tl.store(out + places, nearest_tf32(tl.load(values + places, places < count)), places < count)


def operand(values: Tensor, arithmetic: Arithmetic) -> Tensor:
    """Contiguous values, rounded here so that a product can copy them without looking at them."""
    values = values.contiguous()
    if arithmetic != "tf32":
        return values
    out, count = torch.empty_like(values), values.numel()
    launch(_round, (triton.cdiv(count, _VALUES),), out.device, values, out, count, VALUES=_VALUES)
    return out
