"""Convolution on the sphere: a contraction with psi and a matrix product, by blocks of channels."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.weak import WeakIdKeyDictionary

from strewn.backends.plans import Stencil
from strewn.backends.portable.tensors import wide, without_autocast
from strewn.backends.tensors import wide_type

WIDENED_VALUES = 1 << 26
"""About the most values that exist at once with an axis for the basis functions."""
GATHERED_VALUES = 1 << 24
"""About the most values that are gathered for one product."""

_SORTED_LINES = WeakIdKeyDictionary()
"""A stencil's taps never change, so each is sorted, and waited for, only once."""

Contract = Callable[[Tensor], Tensor]
"""Takes (planes, latitudes, longitudes) to (planes, functions, output points)."""
Contraction = Callable[[Stencil, Sequence[int], Sequence[int], torch.dtype], Contract]
"""Prepares a stencil for two grids and the type of the sums."""


def tap_values(stencil: Stencil, dtype: torch.dtype) -> Tensor:
    """The value of each basis function at each tap."""
    return pad(stencil.values.detach().to(dtype), (0, 1))[stencil.entries]


def channel_blocks(groups: int, width: int, size: int) -> Iterator[tuple[slice, slice]]:
    """Slices of the groups and of the channels in them, if one channel widens to `size` values."""
    channels = max(WIDENED_VALUES // max(size, 1), 1)
    step = max(channels // width, 1)
    for group, channel in itertools.product(range(0, groups, step), range(0, width, channels)):
        yield slice(group, group + step), slice(channel, channel + channels)


def _similar_lines(counts: list[int], most_taps: int) -> Iterator[slice]:
    """Cuts descending tap counts into batches that need little padding."""
    first = 0
    for line, count in enumerate(counts):
        is_full = (line + 1 - first) * counts[first] > most_taps
        if line > first and (is_full or 3 * count < 2 * counts[first]):
            yield slice(first, line)
            first = line
    yield slice(first, len(counts))


def _longest_first(starts: Tensor) -> tuple[Tensor, Tensor, list[int]]:
    """The lines' tap counts in descending order, those lines, and the counts on the host."""
    if starts not in _SORTED_LINES:
        counts, order = starts.diff().sort(descending=True, stable=True)
        _SORTED_LINES[starts] = counts, order, counts.tolist()
    return _SORTED_LINES[starts]


def gathering(
    stencil: Stencil, source: Sequence[int], target: Sequence[int], dtype: torch.dtype
) -> Contract:
    """Contracts by gathering each tap's shifted row, with one product for a batch of lines."""
    period = min(source[1], target[1])
    step, phases = source[1] // period, target[1] // period
    # Each input row is dealt into `step` lines, stored twice over so that a shift is a slice.
    # One more tap, which reads a line of zeros, pads short lines without spreading a NaN.
    rows, longitudes = stencil.sources.long() // source[1], stencil.sources % source[1]
    places = (rows * step + longitudes % step) * 2 * period + longitudes // step
    places = pad(places, (0, 1), value=2 * math.prod(source))
    values = pad(tap_values(stencil, dtype), (0, 1))
    counts, order, known_counts = _longest_first(stencil.starts)

    def contract(planes: Tensor) -> Tensor:
        count, width = len(planes), len(planes) * period
        lines = planes.to(dtype).unflatten(2, (period, step)).permute(1, 3, 2, 0)
        table = pad(lines.repeat(1, 1, 2, 1).flatten(), (0, width)).unfold(0, width, count)
        out = table.new_zeros((len(order), len(values), width))
        most_taps = max(GATHERED_VALUES // width, 1)
        for batch in _similar_lines(known_counts, most_taps):
            chosen, longest = order[batch], known_counts[batch.start]
            for first in range(0, longest, most_taps):
                along = torch.arange(first, min(first + most_taps, longest), device=out.device)
                taps = (stencil.starts[chosen, None] + along).where(along < counts[batch, None], -1)
                out[chosen] += values[:, taps].transpose(0, 1) @ table[places[taps]]
        by_phase = out.view(target[0], phases, len(values), period, count)
        return by_phase.permute(4, 2, 0, 3, 1).flatten(2)

    return contract


class _Block(NamedTuple):
    """Some channels of some groups, contracted: (batch, groups, channels * functions, points)."""

    values: Tensor
    groups: int
    some: slice
    channels: slice

    def _of_fields(self, fields: Tensor) -> Tensor:
        return fields.flatten(2).unflatten(1, (self.groups, -1))[:, self.some]

    def _of_weight(self, weight: Tensor) -> Tensor:
        return weight.unflatten(0, (self.groups, -1))[self.some, :, self.channels]

    def mix(self, weight: Tensor, sums: Tensor) -> None:
        """Add its share of the convolution to `sums`."""
        with without_autocast(sums.device):
            self._of_fields(sums).add_(self._of_weight(weight).flatten(2)[None] @ self.values)

    def correlate(self, gradient: Tensor, out: Tensor) -> None:
        """Write its part of the weight's gradient."""
        with without_autocast(out.device):
            products = (self._of_fields(gradient) @ self.values.mT).sum(0)
        self._of_weight(out).copy_(products.unflatten(2, (-1, out.shape[2])))


def _contracted_blocks(
    fields: Tensor, stencil: Stencil, shape: Sequence[int], groups: int, contraction: Contraction
) -> Iterator[_Block]:
    if not len(fields):
        return
    contract = contraction(stencil, fields.shape[2:], shape, wide_type(fields.dtype))
    grouped = fields.detach().unflatten(1, (groups, -1))
    size = len(fields) * len(stencil.entries) * math.prod(shape)
    for some, channels in channel_blocks(groups, grouped.shape[2], size):
        block = grouped[:, some, channels]
        values = contract(block.flatten(0, 2)).reshape(*block.shape[:2], -1, math.prod(shape))
        yield _Block(values, groups, some, channels)


def finished(sums: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Tensor:
    """Fields with their bias, rounded once."""
    return (sums if bias is None else sums.add_(wide(bias)[:, None, None])).to(dtype)


def convolve(
    fields: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stencil: Stencil,
    shape: Sequence[int],
    contraction: Contraction = gathering,
) -> Tensor:
    groups, matrices = fields.shape[1] // weight.shape[1], wide(weight)
    sums = matrices.new_zeros((len(fields), len(weight), *shape))
    for block in _contracted_blocks(fields, stencil, shape, groups, contraction):
        block.mix(matrices, sums)
    return finished(sums, bias, fields.dtype)


def weight_gradient(
    fields: Tensor,
    gradient: Tensor,
    stencil: Stencil,
    groups: int,
    contraction: Contraction = gathering,
) -> Tensor:
    gradient = wide(gradient)
    out = gradient.new_zeros((gradient.shape[1], fields.shape[1] // groups, len(stencil.entries)))
    for block in _contracted_blocks(fields, stencil, gradient.shape[2:], groups, contraction):
        block.correlate(gradient, out)
    return out


def convolve_and_weight_gradient(
    fields: Tensor,
    weight: Tensor,
    gradient: Tensor,
    stencil: Stencil,
    contraction: Contraction = gathering,
) -> tuple[Tensor, Tensor]:
    groups, shape = fields.shape[1] // weight.shape[1], gradient.shape[2:]
    blocks = _contracted_blocks(fields, stencil, shape, groups, contraction)
    matrices, gradient = wide(weight), wide(gradient)
    sums, of_weight = matrices.new_zeros(gradient.shape), matrices.new_zeros(weight.shape)
    for block in blocks:
        block.mix(matrices, sums)
        block.correlate(gradient, of_weight)
    return sums.to(fields.dtype), of_weight
