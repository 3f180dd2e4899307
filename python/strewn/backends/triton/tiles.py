"""A kernel map cut into tiles of targets that have the same offsets, as far as sorting gets them.

A tile multiplies only for the offsets that one of its targets has.
"""

# mypy: disable-error-code="no-untyped-def, import-untyped, import-not-found"

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from strewn.backends.portable.kernel_map import KernelMap
from strewn.backends.triton.launch import launch

_MASKS = 512
_LARGE_MAP = 1 << 15
"""Below this many targets, tiles of 128 would leave multiprocessors idle."""


class Tiles(NamedTuple):
    """Each tile's targets, and the offsets that it has, which come first in its lists."""

    targets: Tensor
    """(tiles, rows): the target rows, or -1 past the last."""
    counts: Tensor
    """(tiles): how many offsets it has."""
    offsets: Tensor
    """(tiles, volume): their numbers."""
    sources: Tensor
    """(tiles, volume, rows): for each of them and each target, the source row or -1."""


@triton.jit(do_not_specialize=["count", "volume"])
def _neighbour_masks(neighbours, masks, count, volume, ROWS: tl.constexpr):
    columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    mask = tl.zeros((ROWS,), tl.int32)
    sources = neighbours + columns
    for offset in range(volume):
        # In a kernel of more than 31 offsets, adjacent ones share a bit.
        is_present = tl.load(sources, columns < count, -1) >= 0
        mask |= is_present.to(tl.int32) << (offset * 31 // volume)
        sources += count
    # Read as a Gray code, masks that follow each other differ in few offsets.
    for shift in tl.static_range(5):
        mask ^= mask >> (1 << shift)
    tl.store(masks + columns, mask, columns < count)


@triton.jit(do_not_specialize=["count", "volume"])
def _fill_tiles(
    neighbours, rows, order, targets, counts, offsets, sources, count, volume, ROWS: tl.constexpr
):
    tile, lanes = tl.program_id(0), tl.arange(0, ROWS)
    places = tile * ROWS + lanes
    is_target = places < count
    columns = tl.load(order + places, is_target, 0)
    tl.store(targets + places, tl.load(rows + columns, is_target, -1))
    first, used = tile.to(tl.int64) * volume, 0
    candidates = neighbours + columns
    for offset in range(volume):
        found = tl.load(candidates, is_target, -1)
        candidates += count
        if tl.max(found) >= 0:
            tl.store(offsets + first + used, offset)
            tl.store(sources + (first + used) * ROWS + lanes, found)
            used += 1
    tl.store(counts + tile, used)


def tiles_of(pairs: KernelMap) -> Tiles:
    """The map's tiles, which it keeps. Building them waits for nothing."""
    if Tiles not in pairs.derived:
        pairs.derived[Tiles] = _cut(*pairs.table)
    return pairs.derived[Tiles]


def _cut(neighbours: Tensor, rows: Tensor) -> Tiles:
    (volume, count), device = neighbours.shape, rows.device
    masks, grid = torch.empty_like(rows), (triton.cdiv(count, _MASKS),)
    launch(_neighbour_masks, grid, device, neighbours, masks, count, volume, ROWS=_MASKS)
    order = masks.argsort(stable=True)
    size = 64 if count < _LARGE_MAP else 128
    number = triton.cdiv(count, size)
    shapes = (number, size), (number,), (number, volume), (number, volume, size)
    tiles = Tiles(*map(rows.new_empty, shapes))
    operands = neighbours, rows, order, *tiles, count, volume
    launch(_fill_tiles, (number,), device, *operands, ROWS=size, num_warps=1)
    return tiles
