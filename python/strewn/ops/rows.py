"""Gathering rows by an index, and its transpose."""

from typing import Any

import torch
from torch import Tensor

from strewn._eager import exportable
from strewn.backends import select


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, index: Tensor) -> Tensor:
        ctx.plan = index, len(features)
        return select("segments", features.device).gather_rows(features, index)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return scatter_rows(gradient, *ctx.plan), None


class _Scatter(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, index: Tensor, size: int, mean: bool) -> Tensor:
        ctx.plan = index, mean
        return select("segments", features.device).scatter_rows(features, index, size, mean)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        index, mean = ctx.plan
        if mean:
            gradient = divide_by_counts(gradient, torch.bincount(index, minlength=len(gradient)))
        return gather_rows(gradient, index), None, None, None


def divide_by_counts(rows: Tensor, counts: Tensor) -> Tensor:
    """Each row over its count, or over one. A count may be too large for the rows' own type."""
    divisors = counts.clamp(min=1).to(torch.promote_types(rows.dtype, torch.float32))
    return (rows / divisors[:, None]).to(rows.dtype)


@exportable
def gather_rows(features: Tensor, index: Tensor) -> Tensor:
    """`features[index]`."""
    return _Gather.apply(features, index)


@exportable
def scatter_rows(features: Tensor, index: Tensor, size: int, mean: bool = False) -> Tensor:
    """The sum or mean of the rows that share an index, as `size` rows."""
    return _Scatter.apply(features, index, size, mean)
