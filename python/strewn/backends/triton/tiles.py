"""A kernel map cut into tiles of targets that have the same offsets, as far as sorting gets them.

A tile multiplies only for the offsets that one of its targets has. The offsets may be split into
parts, each with its own order and sums: short masks sort better, and a small map gets more tiles.
"""

# mypy: disable-error-code="no-untyped-def, import-untyped, import-not-found"

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from strewn.backends.portable.kernel_map import KernelMap
from strewn.backends.triton.launch import launch

_MASKS = 512


class Tiles(NamedTuple):
    """Each tile's targets, and the offsets that it has, which come first in its lists."""

    targets: Tensor
    """(tiles, rows): the rows of the parts' stacked sums, or -1 past a part's last."""
    counts: Tensor
    """(tiles): how many offsets it has."""
    offsets: Tensor
    """(tiles, span): their numbers."""
    sources: Tensor
    """(tiles, span, rows): for each of them and each target, the source row or -1."""


@triton.jit
def _own_offsets(volume):
    """Where this program's part starts and ends."""
    part, parts = tl.program_id(1), tl.num_programs(1)
    return part * volume // parts, (part + 1) * volume // parts


@triton.jit(do_not_specialize=["count", "volume"])
def _neighbour_masks(neighbours, masks, count, volume, ROWS: tl.constexpr):
    columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    mask = tl.zeros((ROWS,), tl.int32)
    first, end = _own_offsets(volume)
    sources = neighbours + first.to(tl.int64) * count + columns
    for offset in range(end - first):
        # In a part of more than 31 offsets, adjacent ones share a bit.
        is_present = tl.load(sources, columns < count, -1) >= 0
        mask |= is_present.to(tl.int32) << (offset * 31 // (end - first))
        sources += count
    # Read as a Gray code, masks that follow each other differ in few offsets.
    for shift in tl.static_range(5):
        mask ^= mask >> (1 << shift)
    tl.store(masks + tl.program_id(1) * count + columns, mask, columns < count)


@triton.jit(do_not_specialize=["count", "volume", "span"])
def _fill_tiles(
    neighbours, rows, order, targets, counts, offsets, sources, count, volume, span,
    ROWS: tl.constexpr,
):  # fmt: skip
    part, lanes = tl.program_id(1), tl.arange(0, ROWS)
    places = tl.program_id(0) * ROWS + lanes
    tile = part.to(tl.int64) * tl.num_programs(0) + tl.program_id(0)
    is_target = places < count
    columns = tl.load(order + part * count + places, is_target, 0)
    own = tl.load(rows + columns, is_target, 0) + part * count
    tl.store(targets + tile * ROWS + lanes, tl.where(is_target, own, -1))
    first, end = _own_offsets(volume)
    candidates, used = neighbours + first.to(tl.int64) * count + columns, 0
    for offset in range(first, end):
        found = tl.load(candidates, is_target, -1)
        candidates += count
        if tl.max(found) >= 0:
            tl.store(offsets + tile * span + used, offset)
            tl.store(sources + (tile * span + used) * ROWS + lanes, found)
            used += 1
    tl.store(counts + tile, used)


def tiles_of(pairs: KernelMap, size: int, parts: int) -> Tiles:
    """The map's tiles of `size` targets, which it keeps. Building them waits for nothing."""
    if (key := (Tiles, size, parts)) not in pairs.derived:
        pairs.derived[key] = _cut(*pairs.table, size, parts)
    return pairs.derived[key]


def _cut(neighbours: Tensor, rows: Tensor, size: int, parts: int) -> Tiles:
    (volume, count), device = neighbours.shape, rows.device
    masks, grid = rows.new_empty(parts, count), (triton.cdiv(count, _MASKS), parts)
    launch(_neighbour_masks, grid, device, neighbours, masks, count, volume, ROWS=_MASKS)
    order = masks.argsort(dim=1, stable=True)
    in_part, span = triton.cdiv(count, size), triton.cdiv(volume, parts)
    number = parts * in_part
    shapes = (number, size), (number,), (number, span), (number, span, size)
    tiles = Tiles(*map(rows.new_empty, shapes))
    operands = neighbours, rows, order, *tiles, count, volume, span
    launch(_fill_tiles, (in_part, parts), device, *operands, ROWS=size, num_warps=1)
    return tiles
