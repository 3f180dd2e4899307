"""Searches that keep their candidates in registers, and sampling with one program a cloud.

Multiply-adds are not fused, so distances are the CPU's. float64 stays with the portable back end.
"""

# mypy: disable-error-code="no-untyped-def, import-untyped, import-not-found"

from collections.abc import Sequence

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

from strewn.backends.portable import points as portable
from strewn.backends.portable.points import Index, curve_codes, grid_clusters, index
from strewn.backends.portable.tensors import upload
from strewn.backends.triton.launch import launch

__all__ = ["curve_codes", "farthest", "grid_clusters", "index", "nearest", "within"]

_QUERIES, _POINTS = 16, 128
_MOST_KEPT = 128
_MOST_SAMPLED = 8192
"""A larger cloud does not fit one program's registers, and goes to the CPU, which prunes."""

# A key is a distance's bits above a row. These two are above all others, and below.
_NO_KEY, _NO_SLOT = tl.constexpr(0x7FFF << 48), tl.constexpr(-1)


@triton.jit(do_not_specialize=["point_count", "query_count", "axes", "kept"])
def _least_keys(
    points,
    queries,
    tasks,
    out,
    point_count,
    query_count,
    axes,
    kept,
    reach,
    BY_ROW: tl.constexpr,
    SLOTS: tl.constexpr,
    QUERIES: tl.constexpr,
    POINTS: tl.constexpr,
):
    task = tasks + 4 * tl.program_id(0).to(tl.int64)
    own, slots = tl.load(task) + tl.arange(0, QUERIES), tl.arange(0, SLOTS)[None, :]
    is_query, end = own < tl.load(task + 1), tl.load(task + 3)
    # Free slots differ, so that the worst is always one slot.
    best = tl.where(is_query[:, None] & (slots < kept), slots.to(tl.int64) + _NO_KEY, _NO_SLOT)
    worst = tl.max(best, 1)
    for first in range(tl.load(task + 2), end, POINTS):
        rows = first + tl.arange(0, POINTS)
        sums = tl.zeros((QUERIES, POINTS), tl.float32)
        theirs, ours = points + rows, queries + own
        for _ in range(axes):
            gaps = tl.load(theirs, rows < end, 0.0)[None, :] - tl.load(ours, is_query, 0.0)[:, None]
            sums += gaps * gaps
            theirs += point_count
            ours += query_count
        if BY_ROW:
            keys = tl.where(sums < reach, rows[None, :].to(tl.int64), _NO_KEY + SLOTS)
        else:
            bits = tl.where(sums == sums, sums, float("inf")).to(tl.int32, bitcast=True)
            keys = bits.to(tl.int64) << 32 | rows[None, :]
        keys = tl.where((rows < end)[None, :], keys, _NO_KEY + SLOTS)
        for _ in range(tl.minimum(tl.max(tl.sum((keys < worst[:, None]).to(tl.int32), 1)), kept)):
            least = tl.min(keys, 1)[:, None]
            best = tl.where((best == worst[:, None]) & (least < best), least, best)
            keys = tl.where(keys == least, _NO_KEY + SLOTS, keys)
            worst = tl.max(best, 1)
    tl.store(
        out + own[:, None].to(tl.int64) * kept + slots, best, is_query[:, None] & (slots < kept)
    )


def _has_kernel(points: Index, kept: int | None) -> bool:
    return points.axes.dtype is torch.float32 and 0 < (kept or 0) <= _MOST_KEPT


def _search(points: Index, queries: Index, kept: int, reach: float | None) -> Tensor:
    """Each query's least keys in order: of distance and row, or within `reach` of the row alone."""
    blocks, own, other = (
        -(-queries.clouds.sizes // _QUERIES),
        queries.clouds.pointers,
        points.clouds.pointers,
    )
    clouds = np.repeat(np.arange(len(blocks)), blocks)
    firsts = own[clouds] + (np.arange(len(clouds)) - (blocks.cumsum() - blocks)[clouds]) * _QUERIES
    tasks = np.stack([firsts, own[clouds + 1], other[clouds], other[clouds + 1]], 1)
    (axes, count), device = queries.axes.shape, queries.axes.device
    keys = torch.empty(count, kept, dtype=torch.int64, device=device)
    launch(
        _least_keys,
        (len(tasks),),
        device,
        *(points.axes, queries.axes, upload(tasks, device, torch.int32), keys),
        *(points.axes.shape[1], count, axes, kept, reach or 0.0),
        BY_ROW=reach is not None,
        SLOTS=max(triton.next_power_of_2(kept), 16),
        QUERIES=_QUERIES,
        POINTS=_POINTS,
        num_warps=8,
        maxnreg=255,  # Otherwise the assembler spills a few, to fit one more program.
        enable_fp_fusion=False,
    )
    return keys.sort(1).values


def nearest(points: Index, queries: Index, k: int) -> tuple[Tensor, Tensor]:
    if not _has_kernel(points, k):
        return portable.nearest(points, queries, k)
    keys = _search(points, queries, k, None)
    is_missing, distances = keys >= _NO_KEY.value, (keys >> 32).int().view(torch.float32)
    return (keys & 0xFFFF_FFFF).masked_fill_(is_missing, -1), distances.masked_fill_(
        is_missing, torch.inf
    )


def within(
    points: Index, queries: Index, radius: float, limit: int | None
) -> tuple[Tensor, Tensor]:
    if limit is None or not _has_kernel(points, limit) or not 1e-18 < radius < 1e18:
        return portable.within(points, queries, radius, limit)
    rows = _search(points, queries, limit, float(np.float32(radius * radius)))
    is_found = rows < _NO_KEY.value
    return rows[is_found], pad(is_found.sum(1).cumsum(0), (1, 0))


@triton.jit(do_not_specialize=["point_count"])
def _sample(points, tasks, out, point_count, POINTS: tl.constexpr):
    task, places = tasks + 5 * tl.program_id(0), tl.arange(0, POINTS)
    first, is_point = tl.load(task), places < tl.load(task + 1)
    xs = points + first
    ys = xs + point_count
    zs = ys + point_count
    x, y = tl.load(xs + places, is_point, 0.0), tl.load(ys + places, is_point, 0.0)
    z = tl.load(zs + places, is_point, 0.0)
    known, pick = tl.where(is_point, float("inf"), -1.0), tl.load(task + 2).to(tl.int32)
    for number in range(tl.load(task + 3), tl.load(task + 4)):
        tl.store(out + number, first + pick)
        dx, dy, dz = x - tl.load(xs + pick), y - tl.load(ys + pick), z - tl.load(zs + pick)
        new = dx * dx + dy * dy + dz * dz
        known = tl.where(new < known, new, known)
        pick = tl.min(tl.where(known == tl.max(known), places, POINTS))


def farthest(points: Index, counts: Sequence[int], starts: Sequence[int]) -> Tensor:
    axes, sizes = points.axes, points.clouds.sizes
    longest = int(sizes.max(initial=0))
    if axes.dtype is not torch.float32 or len(axes) != 3 or longest > _MOST_SAMPLED:
        return portable.farthest(points, counts, starts)
    ends, size = np.cumsum(counts, dtype=np.int64), max(triton.next_power_of_2(longest), 256)
    tasks = np.stack([points.clouds.pointers[:-1], sizes, starts, ends - counts, ends], 1)
    out = axes.new_empty(sum(counts), dtype=torch.int64)
    launch(
        _sample,
        (len(tasks),),
        out.device,
        *(axes, upload(tasks, out.device), out, axes.shape[1]),
        POINTS=size,
        num_warps=max(size // 512, 4),
        enable_fp_fusion=False,
    )
    return out
