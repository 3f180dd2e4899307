"""What the point functions need of tensors."""

from typing import Any

from strewn._torch import torch
from strewn.backends import select
from strewn.backends.checks import check_devices
from strewn.backends.tensors import numbers
from strewn.ops.attention import attend
from strewn.ops.edges import Column, Edges
from strewn.ops.registration import needs_gradient
from strewn.ops.rows import gather_rows

__all__ = ["attend"]

Tensor = torch.Tensor


def given(values: Tensor) -> Tensor:
    if values.is_complex():
        raise TypeError(f"the dtype {values.dtype} is not supported")
    return values


def kernels(first: Tensor, *others: Tensor | None) -> Any:
    check_devices(first.device, *others)
    return select("points", first.device)


def is_float(values: Tensor) -> bool:
    return values.is_floating_point()


def size_of(values: Tensor) -> int:
    return values.itemsize


def converted(values: Tensor, dtype: str | torch.dtype) -> Tensor:
    return values.detach().to(getattr(torch, dtype) if isinstance(dtype, str) else dtype)


def copied(values: Tensor) -> Tensor:
    return values.clone()


def grid(points: Tensor, size: Any, start: Any, end: Any) -> Tensor:
    """The three as rows in the points' type. The ends default to the points' own."""
    low, high = torch.aminmax(
        points if len(points) else points.new_zeros(1, points.shape[1]), dim=0
    )
    rows = size, low if start is None else start, high if end is None else end
    placed = (torch.as_tensor(each, dtype=points.dtype, device=points.device) for each in rows)
    return torch.stack([each.detach().expand_as(low) for each in placed])


def extremes(rows: Tensor) -> list[int]:
    return torch.stack(torch.aminmax(rows)).tolist()


def padded(features: Tensor) -> Tensor:
    return torch.cat([features.new_zeros(1, features.shape[1]), features])


def zeroed(weights: Tensor, is_padding: Tensor) -> Tensor:
    return weights.masked_fill(is_padding, 0)


def gather(features: Tensor, rows: Tensor) -> Tensor:
    return gather_rows(features, _kept(rows, features))


def _kept(rows: Tensor, *operands: Tensor) -> Tensor:
    """A copy if the backward pass will read the rows, which the caller may overwrite before it."""
    return rows.clone() if needs_gradient(*operands) else rows


def weighted_sum(features: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    check_devices(features.device, rows, weights)
    dtype = torch.promote_types(features.dtype, weights.dtype)
    count, k = rows.shape
    offsets = numbers(count + 1, rows.device) * k
    sources = _kept(rows, features, weights).reshape(-1)
    edges = Edges.grouped(offsets, Column(sources, len(features)))
    return edges.reduce(features.to(dtype), "sum", weights.reshape(-1, 1).to(dtype))
