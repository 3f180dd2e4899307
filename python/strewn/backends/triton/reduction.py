"""The gather-reduce kernels, in which no group holds a program up for long, however large it is.

A program takes a block of groups, several entries of each at a time, and some columns. A group of
more than `PIECE` entries keeps only its *head*, the entries before the next multiple of `PIECE`.
Every later piece has been reduced to one row, a *carry*, by a program of its own. A group with
more than `PIECE` carries treats them in the same way, one level up. Where a group is cut depends
on its offsets alone, so results repeat bit for bit.

A minimum is the maximum of the negated values. A maximum holds the *place* of the entry it took.
"""

# mypy: disable-error-code="no-untyped-def, import-untyped, import-not-found"

import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from strewn.backends.plans import Segments
from strewn.backends.triton.launch import launch

_PIECE = 256
_BLOCK_VALUES = 2048
"""Sixteen values in flight for each thread of four warps."""
_SIGNS = {"sum": 0, "mean": 0, "max": 1, "min": -1}
_NOWHERE = tl.constexpr(2**31 - 1)


@triton.jit
def _nothing(GROUPS: tl.constexpr, LANES: tl.constexpr, COLUMNS: tl.constexpr, SIGN: tl.constexpr):
    held = tl.full((GROUPS, LANES, COLUMNS), 0.0 if SIGN == 0 else float("-inf"), tl.float32)
    return held, tl.full((GROUPS, LANES, COLUMNS), _NOWHERE, tl.int32)


@triton.jit
def _take(held, places, values, at, is_value, SIGN: tl.constexpr):
    """Takes in later values. The first of equal ones stays, and so does the first NaN."""
    if SIGN == 0:
        held += values
    else:
        is_better = is_value & (held == held) & ((values > held) | (values != values))
        held, places = tl.where(is_better, values, held), tl.where(is_better, at, places)
    return held, places


@triton.jit
def _join_lanes(held, places, SIGN: tl.constexpr):
    if SIGN == 0:
        result, place = tl.sum(held, 1), tl.min(places, 1)
    else:
        is_nan = held != held
        has_nan = tl.max(is_nan.to(tl.int32), 1) > 0
        best = tl.max(tl.where(is_nan, float("-inf"), held), 1)
        wins = tl.where(has_nan[:, None, :], is_nan, held == best[:, None, :])
        result = tl.where(has_nan, float("nan"), best)
        place = tl.min(tl.where(wins, places, _NOWHERE), 1)
    return result, place


@triton.jit
def _take_entries(
    held,
    places,
    starts,
    lengths,
    columns,
    width,
    source,
    weights,
    arguments,
    sources,
    labels,
    span,
    SHARED_WEIGHT: tl.constexpr,
    LANES: tl.constexpr,
    SIGN: tl.constexpr,
):
    for step in range(0, tl.max(lengths), LANES):
        lanes = step + tl.arange(0, LANES)[None, :, None]
        at, is_entry = starts[:, None, None] + lanes, lanes < lengths[:, None, None]
        is_value = is_entry & (columns < width)
        cells = tl.load(sources + at, is_entry, 0).to(tl.int64) * width + columns
        values = tl.load(source + cells, is_value, 0.0).to(tl.float32)
        label = tl.load(labels + at, is_entry, 0).to(tl.int64)
        if SHARED_WEIGHT:
            values *= tl.load(weights + label, is_entry, 0.0).to(tl.float32)
        elif weights is not None:
            runs = label * (width // span) + columns // span
            values *= tl.load(weights + runs, is_value, 0.0).to(tl.float32)
        if arguments is not None:
            values = tl.where(tl.load(arguments + cells, is_value, -1) == label, values, 0.0)
        if SIGN < 0:
            values *= -1.0
        held, places = _take(held, places, values, at, is_value, SIGN)
    return held, places


@triton.jit
def _take_carries(
    held,
    places,
    starts,
    lengths,
    columns,
    width,
    carries,
    carry_places,
    LANES: tl.constexpr,
    SIGN: tl.constexpr,
):
    for step in range(0, tl.max(lengths), LANES):
        lanes = step + tl.arange(0, LANES)[None, :, None]
        is_value = (lanes < lengths[:, None, None]) & (columns < width)
        cells = (starts[:, None, None] + lanes).to(tl.int64) * width + columns
        at = places if SIGN == 0 else tl.load(carry_places + cells, is_value, 0)
        values = tl.load(carries + cells, is_value, 0.0)
        held, places = _take(held, places, values, at, is_value, SIGN)
    return held, places


@triton.jit
def _block(width, GROUPS: tl.constexpr, COLUMNS: tl.constexpr):
    """A program's rows and columns. Programs that share rows are adjacent."""
    panels = tl.cdiv(width, COLUMNS)
    rows = tl.program_id(0) // panels * GROUPS + tl.arange(0, GROUPS)
    return rows, tl.program_id(0) % panels * COLUMNS + tl.arange(0, COLUMNS)


@triton.jit(do_not_specialize=["count", "unit", "below", "base"])
def _reduce_pieces(
    source,
    weights,
    arguments,
    sources,
    labels,
    span,
    offsets,
    carries,
    carry_places,
    width,
    owners,
    count,
    unit,
    below,
    base,
    OF_ENTRIES: tl.constexpr,
    SHARED_WEIGHT: tl.constexpr,
    SIGN: tl.constexpr,
    PIECE: tl.constexpr,
    ALIGNMENT: tl.constexpr,
    GROUPS: tl.constexpr,
    LANES: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """Writes `count` carries from row `base`, of entries or of the carries from row `below`.

    Each of those stands for `unit` entries. `owners` has the group of every `PIECE`-th entry.
    """
    width = width // ALIGNMENT * ALIGNMENT
    pieces, columns = _block(width, GROUPS, COLUMNS)
    is_piece = pieces < count
    groups = tl.load(owners + pieces * unit, is_piece, 0)
    start, end = tl.load(offsets + groups), tl.load(offsets + groups + 1)
    is_needed = is_piece & (end - start > unit * PIECE)
    starts = pieces * PIECE
    lengths = tl.where(is_needed, tl.minimum((end - 1) // unit + 1 - starts, PIECE), 0)
    held, places = _nothing(GROUPS, LANES, COLUMNS, SIGN)
    # fmt: off
    if OF_ENTRIES:
        held, places = _take_entries(
            held, places, starts, lengths, columns[None, None, :], width,
            source, weights, arguments, sources, labels, span, SHARED_WEIGHT, LANES, SIGN,
        )
    else:
        held, places = _take_carries(
            held, places, below + starts, lengths, columns[None, None, :], width,
            carries, carry_places, LANES, SIGN,
        )
    # fmt: on
    result, place = _join_lanes(held, places, SIGN)
    cells = (base + pieces).to(tl.int64)[:, None] * width + columns[None, :]
    is_cell = is_needed[:, None] & (columns < width)[None, :]
    tl.store(carries + cells, result, is_cell)
    if SIGN != 0:
        tl.store(carry_places + cells, place, is_cell)


@triton.jit(do_not_specialize=["count", "entries", "label_count", "is_mean"])
def _reduce_groups(
    source,
    weights,
    arguments,
    sources,
    labels,
    span,
    offsets,
    carries,
    carry_places,
    width,
    out,
    taken,
    count,
    entries,
    label_count,
    is_mean,
    missing,
    SHARED_WEIGHT: tl.constexpr,
    SIGN: tl.constexpr,
    PIECE: tl.constexpr,
    ALIGNMENT: tl.constexpr,
    GROUPS: tl.constexpr,
    LANES: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """Finishes `count` groups, each from its head at every level."""
    width = width // ALIGNMENT * ALIGNMENT
    groups, columns = _block(width, GROUPS, COLUMNS)
    is_group = groups < count
    start, end = tl.load(offsets + groups, is_group, 0), tl.load(offsets + groups + 1, is_group, 0)
    sizes = end - start
    is_long = sizes > PIECE
    heads = tl.where(is_long, PIECE - start % PIECE, sizes)
    held, places = _nothing(GROUPS, LANES, COLUMNS, SIGN)
    # fmt: off
    held, places = _take_entries(
        held, places, start, heads, columns[None, None, :], width,
        source, weights, arguments, sources, labels, span, SHARED_WEIGHT, LANES, SIGN,
    )
    base, level_size = 0, entries
    while tl.max(is_long.to(tl.int32)) > 0:
        start = tl.where(is_long, start // PIECE + 1, 0)
        end = tl.where(is_long, (end - 1) // PIECE + 1, 0)
        is_long = end - start > PIECE
        heads = tl.where(is_long, PIECE - start % PIECE, end - start)
        held, places = _take_carries(
            held, places, base + start, heads, columns[None, None, :], width,
            carries, carry_places, LANES, SIGN,
        )
        level_size = (level_size - 1) // PIECE + 1
        base += level_size
    # fmt: on
    result, place = _join_lanes(held, places, SIGN)
    cells = groups.to(tl.int64)[:, None] * width + columns[None, :]
    is_cell = is_group[:, None] & (columns < width)[None, :]
    if SIGN != 0:
        exists = place != _NOWHERE
        result = tl.where(exists, result * SIGN, missing)
        tl.store(taken + cells, tl.load(labels + place, exists, label_count), is_cell)
    elif is_mean != 0:
        result = tl.math.div_rn(result, tl.maximum(sizes, 1).to(tl.float32)[:, None])
    tl.store(out + cells, result.to(out.dtype.element_ty), is_cell)


def _blocks(groups: int, length: int, width: int) -> tuple[tuple[int], dict[str, Any]]:
    """The grid and block for groups of about this length, from few enough shapes to compile."""
    columns = min(triton.next_power_of_2(width), 128)
    lanes = max(each for each in (2, 8, 32, 128) if each <= max(length, 2))
    lanes = min(lanes, _BLOCK_VALUES // columns)
    rows = _BLOCK_VALUES // (lanes * columns)
    grid = (triton.cdiv(groups, rows) * triton.cdiv(width, columns),)
    return grid, {"GROUPS": rows, "LANES": lanes, "COLUMNS": columns}


def reduce_terms(
    source: Tensor,
    weights: Tensor | None,
    arguments: Tensor | None,
    segments: Segments,
    reduce: str,
    missing: float = 0.0,
) -> tuple[Tensor, Tensor | None]:
    """Reduce the entries' source rows: times their weights, or where an argument is their label.

    The operands have been checked, and the source has columns. Nothing here waits for the device.
    """
    (offsets, sources, labels, label_count), device = segments, source.device
    count, entries, width, sign = len(offsets) - 1, len(sources), source.shape[1], _SIGNS[reduce]
    out = source.new_empty(count, width)
    taken = torch.empty_like(out, dtype=torch.int64) if sign else None
    levels = [entries]
    while levels[-1] > _PIECE:
        levels.append(triton.cdiv(levels[-1], _PIECE))
    carries = out.new_empty(sum(levels[1:]), width, dtype=torch.float32)
    carry_places = torch.empty_like(carries, dtype=torch.int32) if sign else None
    runs = width if weights is None else weights.shape[1]
    tensors = source, weights, arguments, sources, labels
    terms = [None if each is None else each.contiguous() for each in tensors]
    shared = *terms, width // runs, offsets.contiguous(), carries, carry_places, width
    settings = {
        "SHARED_WEIGHT": weights is not None and runs == 1,
        "SIGN": sign,
        "PIECE": _PIECE,
        # Tells the compiler how wide its loads may be, without a kernel for each width.
        "ALIGNMENT": math.gcd(width, 8),
        # An extreme also holds its place, which takes as many registers again.
        "num_warps": 8 if sign else 4,
    }
    if len(levels) > 1:
        cuts = torch.arange(0, entries, _PIECE, dtype=offsets.dtype, device=device)
        owners = torch.searchsorted(offsets[1:], cuts, right=True, out_int32=True)
    below = base = 0
    for level, pieces in enumerate(levels[1:]):
        grid, block = _blocks(pieces, _PIECE, width)
        operands = *shared, owners, pieces, _PIECE**level, below, base
        launch(_reduce_pieces, grid, device, *operands, OF_ENTRIES=not level, **settings, **block)
        below, base = base, base + pieces
    grid, block = _blocks(count, entries // max(count, 1), width)
    ending = out, taken, count, entries, label_count, int(reduce == "mean"), missing
    launch(_reduce_groups, grid, device, *shared, *ending, **settings, **block)
    return out, taken
