"""Torch's fused attention, on batches of windows of about one length."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from strewn._clouds import Bounds
from strewn.backends.portable.tensors import upload, without_autocast
from strewn.backends.tensors import wide_type

SCORES_AT_ONCE = 1 << 27
"""Bounds the memory where torch has no fused kernel, and holds all the scores of a call."""

_MOST_WINDOWS = 65_535
"""Torch's CUDA kernels put the batch on an axis of the launch grid that ends there."""


class _Side(NamedTuple):
    """The rows of some windows, (windows, length). A short window repeats its last row."""

    rows: Tensor
    is_real: Tensor | None
    """None if no window is short."""
    places: Tensor
    """Where the real rows are among all."""

    @staticmethod
    def of(starts: np.ndarray, sizes: np.ndarray, device: torch.device) -> "_Side":
        along = np.arange(sizes.max())
        rows = starts[:, None] + np.minimum(along, sizes[:, None] - 1)
        is_real = along < sizes[:, None]
        mask = None if is_real.all() else upload(is_real, device, torch.bool)
        return _Side(upload(rows, device), mask, upload(np.flatnonzero(is_real), device))

    def take(self, source: Tensor) -> Tensor:
        """As (windows, heads, length, channels)."""
        return source.detach()[self.rows].transpose(1, 2)

    def add(self, batch: Tensor, out: Tensor) -> None:
        """Adds the real rows of such a batch to theirs in `out`."""
        real = batch.transpose(1, 2).flatten(0, 1)[self.places]
        out.index_add_(0, self.rows.flatten()[self.places], real.to(out.dtype))


def _batches(windows: Sequence[Bounds], like: Tensor) -> Iterator[tuple[_Side, _Side]]:
    """Queries and keys. No window is padded to twice its length, and a long one is cut by query."""
    (starts, sizes), (key_starts, key_sizes) = ((each.pointers, each.sizes) for each in windows)
    # With no heads, some of torch's kernels divide by zero.
    used = np.flatnonzero((sizes > 0) & (key_sizes > 0) & (like.numel() > 0))
    kinds = np.frexp(sizes[used] - 1)[1] * 64 + np.frexp(key_sizes[used] - 1)[1]
    for kind in np.unique(kinds):
        alike = used[kinds == kind]
        length = sizes[alike].max()
        queries = max(SCORES_AT_ONCE // max(key_sizes[alike].max() * like.shape[1], 1), 1)
        together = np.clip(queries // length, 1, _MOST_WINDOWS)
        for some in np.array_split(alike, -(-len(alike) // together)):
            keys = _Side.of(key_starts[some], key_sizes[some], like.device)
            for first in range(0, sizes[some].max(), queries):
                counts = np.minimum(sizes[some] - first, queries)
                yield _Side.of(starts[some] + first, counts, like.device), keys


def _attend(batches: Sequence[Tensor], keys: _Side, scale: float) -> Tensor:
    mask = None if keys.is_real is None else keys.is_real[:, None, None]
    queries, own, values = batches
    with without_autocast(queries.device):
        return scaled_dot_product_attention(queries, own, values, mask, scale=scale)


def attend(
    operands: Sequence[Tensor], windows: Sequence[Bounds], scale: float
) -> tuple[Tensor, Tensor | None]:
    out = operands[0].new_zeros(*operands[0].shape[:2], operands[2].shape[2])
    for queries, keys in _batches(windows, out):
        batches = list(map(_Side.take, (queries, keys, keys), operands))
        queries.add(_attend(batches, keys, scale), out)
    return out, None


def gradients(
    operands: Sequence[Tensor],
    windows: Sequence[Bounds],
    scale: float,
    output: Tensor,
    totals: Any,
    gradient: Tensor,
) -> list[Tensor]:
    sums = [each.new_zeros(each.shape, dtype=wide_type(each.dtype)) for each in operands]
    for queries, keys in _batches(windows, gradient):
        sides, slopes = (queries, keys, keys), queries.take(gradient)
        batches = [each.requires_grad_() for each in map(_Side.take, sides, operands)]
        if queries.is_real is not None:
            slopes = slopes.where(queries.is_real[:, None, :, None], 0)
        with torch.enable_grad():
            found = torch.autograd.grad(_attend(batches, keys, scale), batches, slopes)
        for side, batch, out in zip(sides, found, sums, strict=True):
            side.add(batch, out)
    return [each.to(gradient.dtype) for each in sums]
