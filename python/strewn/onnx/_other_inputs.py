"""Inputs like the example, but of other sizes."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import torch
from torch import Tensor

_FEWEST = 8
"""A tensor with fewer rows is taken for settings, and keeps them."""


def _is_bounds(values: Tensor, lengths: Collection[int]) -> bool:
    """Whether it may hold the ends of the clouds, among rows of one of these lengths."""
    if values.dim() != 1 or values.is_floating_point() or not len(values):
        return False
    return int(values[-1]) in set(lengths) - {len(values)} and bool((values.diff() >= 0).all())


def _resized(tensors: Sequence[Tensor], rows: dict[int, Tensor], adds_cloud: bool) -> list[Tensor]:
    """The tensors with these ascending rows in place of each length, and their bounds to match."""
    resized = []
    for each in tensors:
        if _is_bounds(each, rows):
            ends = torch.searchsorted(rows[int(each[-1])], each.long()).to(each.dtype)
            if adds_cloud:
                start = ends[-2] if len(ends) > 1 else 0
                ends = torch.cat([ends[:-1], ((start + ends[-1]) // 2)[None], ends[-1:]])
            resized.append(ends)
        else:
            resized.append(each[rows[len(each)]] if each.dim() and len(each) in rows else each)
    return resized


def _lengths(tensors: Sequence[Tensor], frozen: Collection[int]) -> list[int]:
    """Those of the clouds' rows, longest first."""
    lengths = Counter(
        len(each) for at, each in enumerate(tensors) if each.dim() and at not in frozen
    )
    is_bounds = {len(each) for each in tensors if _is_bounds(each, lengths)}
    longest = max(lengths, default=0)
    kept = (
        each for each in lengths if each == longest or (each >= _FEWEST and each not in is_bounds)
    )
    return sorted(kept, reverse=True)


def others(
    tensors: Sequence[Tensor], frozen: Collection[int], adds_cloud: bool
) -> Iterator[list[Tensor]]:
    """Inputs of other sizes, the most different first. The network may not take them all."""
    generator = torch.Generator().manual_seed(0)
    lengths = _lengths(tensors, frozen)
    fewer = {
        length: torch.randperm(length, generator=generator)[: length * 5 // 8].sort().values
        for length in lengths
        if length > 1
    }
    if adds_cloud and any(_is_bounds(each, fewer) for each in tensors):
        yield _resized(tensors, fewer, True)
    if fewer:
        yield _resized(tensors, fewer, False)
    for length in fewer:
        yield _resized(tensors, {length: fewer[length]}, False)
    # Rows that other tensors name stay valid if the last one is repeated.
    more = {each: torch.arange(each + 3).clamp(max=each - 1) for each in lengths}
    yield _resized(tensors, more, False)


def empty(tensors: Sequence[Tensor], frozen: Collection[int]) -> list[Tensor]:
    """The input with no points."""
    return _resized(tensors, dict.fromkeys(_lengths(tensors, frozen), torch.arange(0)), False)
