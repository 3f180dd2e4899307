"""Gather-reduce with no per-edge temporary. Integers, float64 and products stay portable."""

# mypy: disable-error-code="no-untyped-def, import-untyped, import-not-found"

import torch
import triton
import triton.language as tl
from torch import Tensor

from strewn.backends.plans import Segments
from strewn.backends.portable import segments as portable
from strewn.backends.portable.segments import gather_rows, group_edges
from strewn.backends.triton.launch import KERNEL_TYPES, launch
from strewn.backends.triton.reduction import reduce_terms

__all__ = [
    "edge_products",
    "gather_reduce",
    "gather_rows",
    "group_edges",
    "scatter_rows",
    "sum_selected",
]


def _has_kernel(source: Tensor) -> bool:
    return source.dtype in KERNEL_TYPES and source.shape[1] > 0


def gather_reduce(
    source: Tensor, weights: Tensor | None, segments: Segments, reduce: str, lowest: bool = False
) -> tuple[Tensor, Tensor | None]:
    reduce = portable.check_terms(source, weights, segments, reduce)
    if reduce == "mul" or not _has_kernel(source):
        return portable.gather_reduce(source, weights, segments, reduce, lowest)
    missing = torch.finfo(source.dtype).min if lowest else 0.0
    return reduce_terms(source, weights, None, segments, reduce, missing)


def sum_selected(source: Tensor, arguments: Tensor, segments: Segments) -> Tensor:
    portable.check_selection(source, arguments, segments)
    if not _has_kernel(source):
        return portable.sum_selected(source, arguments, segments)
    return reduce_terms(source, None, arguments, segments, "sum")[0]


def scatter_rows(source: Tensor, index: Tensor, size: int, mean: bool) -> Tensor:
    segments = portable.group_rows(source, index, size)
    return gather_reduce(source, None, segments, "mean" if mean else "sum")[0]


@triton.jit(do_not_specialize=["count"])
def _dot_rows(
    left,
    sources,
    right,
    targets,
    out,
    count,
    runs,
    span,
    EDGES: tl.constexpr,
    RUNS: tl.constexpr,
    SPAN: tl.constexpr,
):
    panels = tl.cdiv(runs, RUNS)
    edges = tl.program_id(0) // panels * EDGES + tl.arange(0, EDGES)[:, None]
    run = tl.program_id(0) % panels * RUNS + tl.arange(0, RUNS)[None, :]
    is_result = (edges < count) & (run < runs)
    lefts = left + (tl.load(sources + edges, edges < count, 0).to(tl.int64) * runs + run) * span
    rights = right + (tl.load(targets + edges, edges < count, 0).to(tl.int64) * runs + run) * span
    sums = tl.zeros((EDGES, RUNS, SPAN), tl.float32)
    for start in range(0, span, SPAN):
        columns = start + tl.arange(0, SPAN)[None, None, :]
        is_value = is_result[:, :, None] & (columns < span)
        values = tl.load(lefts[:, :, None] + columns, is_value, 0.0).to(tl.float32)
        sums += values * tl.load(rights[:, :, None] + columns, is_value, 0.0).to(tl.float32)
    tl.store(out + edges.to(tl.int64) * runs + run, tl.sum(sums, 2), is_result)


def edge_products(
    left: Tensor, sources: Tensor, right: Tensor, targets: Tensor, runs: int
) -> Tensor:
    if not _has_kernel(left):
        return portable.edge_products(left, sources, right, targets, runs)
    span = portable.check_ends(left, sources, right, targets, runs)
    out = left.new_empty(len(sources), runs, dtype=torch.float32)
    along = min(triton.next_power_of_2(span), 128)
    across = min(triton.next_power_of_2(runs), 128 // along)
    edges = 2048 // (along * across)
    launch(
        _dot_rows,
        (triton.cdiv(len(out), edges) * triton.cdiv(runs, across),),
        out.device,
        *(each.contiguous() for each in (left, sources, right, targets)),
        *(out, len(out), runs, span),
        EDGES=edges,
        RUNS=across,
        SPAN=along,
    )
    return out
