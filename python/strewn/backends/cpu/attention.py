"""Attention within windows."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from strewn import _native
from strewn._clouds import Bounds, heads
from strewn.backends.tensors import empty, packed, view, wide_type


def _borrowed(operands: Sequence[Tensor], windows: Sequence[Bounds], scale: float) -> Any:
    return [heads(view(each)) for each in operands], [each.checked for each in windows], scale


def attend(
    operands: Sequence[Tensor], windows: Sequence[Bounds], scale: float
) -> tuple[Tensor, Tensor | None]:
    queries, _, values = operands
    out = empty((*queries.shape[:2], values.shape[2]), queries.dtype)
    totals = empty(queries.shape[:2], wide_type(queries.dtype))
    _native.attend(_borrowed(operands, windows, scale), view(out), view(totals))
    return out, totals


def gradients(
    operands: Sequence[Tensor],
    windows: Sequence[Bounds],
    scale: float,
    output: Tensor,
    totals: Any,
    gradient: Tensor,
) -> list[Tensor]:
    out = [empty(each.shape, each.dtype) for each in operands]
    given = heads(view(output)), packed(totals), heads(view(gradient))
    _native.attention_gradients(_borrowed(operands, windows, scale), *given, list(map(view, out)))
    return out
