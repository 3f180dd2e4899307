"""Hashes of coordinates, and matching them."""

import torch
from torch import Tensor

from strewn._eager import exportable
from strewn._sparse.arguments import as_int32
from strewn._sparse.trace import unsaved

__all__ = ["sphash", "sphashquery"]

# SplitMix64's finaliser: each shift with its factor, as int64.
_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64), (31, 1))


def _mixed(bits: Tensor) -> Tensor:
    for shift, factor in _ROUNDS:
        bits = (bits ^ (bits >> shift) & (2 ** (64 - shift) - 1)) * factor
    return bits


@unsaved
def sphash(coords: Tensor, offsets: Tensor | None = None) -> Tensor:
    """An int64 hash of each (batch, x, y, z), or as (K, N) of each moved by each offset."""
    rows = as_int32(coords).long()
    if rows.shape[1] != 4:
        raise ValueError(f"the coordinates have shape {tuple(rows.shape)}, but need 4 columns")
    if offsets is not None:
        rows = rows + torch.nn.functional.pad(as_int32(offsets), (1, 0))[:, None]
    batch, x, y, z = rows.unbind(-1)
    return _mixed(_mixed(batch * 2**32 + x + 1) + y * 2**32 + z)


@unsaved
@exportable
def sphashquery(queries: Tensor, references: Tensor) -> Tensor:
    """For each query, the first row of `references` that equals it, or -1."""
    if not len(references):
        return torch.full_like(queries, -1, dtype=torch.int64)
    ascending, rows = references.sort(stable=True)
    places = torch.searchsorted(ascending, queries.contiguous()).clamp_(max=len(rows) - 1)
    return rows[places].masked_fill_(ascending[places] != queries, -1)
