"""Other inputs like the example, and whether the file gives what the network does."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import numpy as np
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


def others(tensors: Sequence[Tensor], frozen: Collection[int]) -> Iterator[list[Tensor]]:
    """Inputs of other sizes, the most different first. The network may not take them all."""
    generator, lengths = torch.Generator().manual_seed(0), _lengths(tensors, frozen)
    fewer = {
        length: torch.randperm(length, generator=generator)[: length * 5 // 8].sort().values
        for length in lengths
    }
    if not frozen and any(_is_bounds(each, lengths) for each in tensors):
        yield _resized(tensors, fewer, True)
    yield _resized(tensors, fewer, False)
    for length in lengths:
        yield _resized(tensors, {length: fewer[length]}, False)
    # Rows that other tensors name stay valid if the last one is repeated.
    more = {each: torch.arange(each + 3).clamp(max=each - 1) for each in lengths}
    yield _resized(tensors, more, False)


def empty(tensors: Sequence[Tensor], frozen: Collection[int]) -> list[Tensor]:
    """The input with no points."""
    return _resized(tensors, dict.fromkeys(_lengths(tensors, frozen), torch.arange(0)), False)


def difference(expected: Tensor, found: np.ndarray, tolerance: float) -> str | None:
    """How a result differs by more than a share of its norm, or of its integers."""
    if tuple(expected.shape) != found.shape:
        return f"has shape {found.shape} in the file, but {tuple(expected.shape)} in PyTorch"
    if not expected.is_floating_point():
        wrong = np.count_nonzero(expected.numpy() != found)
        return (
            f"differs in {wrong} of {found.size} values" if wrong > tolerance * found.size else None
        )
    wanted, given = expected.double().numpy(), found.astype(np.float64)
    # A pool marks an empty window with a value that would drown the others.
    is_plain = np.abs(wanted) < 1e30
    if not np.allclose(wanted[~is_plain], given[~is_plain], tolerance, equal_nan=True):
        return "differs in its values that are not finite"
    error, size = (
        np.linalg.norm(wanted[is_plain] - given[is_plain]),
        np.linalg.norm(wanted[is_plain]),
    )
    if error <= tolerance * size + 1e-7:
        return None
    return f"differs by {error / max(size, 1e-30):.2g} of its norm"
