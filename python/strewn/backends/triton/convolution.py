"""Gather-GEMM on tensor cores, summed in float32. Each output has one program, so none is atomic.

Weights are rounded to the features' type, as autocast does for dense layers. float64 stays with the
portable back end.
"""

# mypy: disable-error-code="no-untyped-def, import-untyped, import-not-found"

import itertools
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from strewn.backends.plans import Segments
from strewn.backends.portable import convolution as portable
from strewn.backends.portable.kernel_map import KernelMap, Transposed
from strewn.backends.portable.tensors import upload, without_autocast
from strewn.backends.tensors import numbers
from strewn.backends.triton.launch import KERNEL_TYPES, dot_precision, launch
from strewn.backends.triton.segments import gather_reduce
from strewn.backends.triton.tiles import tiles_of

_STAGES = 5
"""Triton shares these between the loads of indices and of the rows they name: two for each."""
_PROGRAMS = 1024
"""What a weight gradient is split toward. It is not the GPU's own figure, or the bits would be."""
_LEAST_PIECE = 512


@triton.jit(do_not_specialize=["volume", "is_mirrored"])
def _gather_gemm(
    features,
    weights,
    bias,
    out,
    targets,
    counts,
    offsets,
    sources,
    volume,
    is_mirrored,
    GROUPS: tl.constexpr,
    DEPTH: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    INPUT_STRIDE: tl.constexpr,
    OUTPUT_STRIDE: tl.constexpr,
    PRECISION: tl.constexpr,
):
    PANELS: tl.constexpr = (WIDTH + OUTPUTS - 1) // OUTPUTS
    SLICES: tl.constexpr = (DEPTH + INPUTS - 1) // INPUTS
    # A tile's programs are adjacent, so they find each other's gathers in the cache. Tiles with
    # high masks have more offsets, and start first.
    program = tl.num_programs(0) - 1 - tl.program_id(0)
    tile, group = (program // (GROUPS * PANELS)).to(tl.int64), program // PANELS % GROUPS
    lanes, columns = tl.arange(0, ROWS), program % PANELS * OUTPUTS + tl.arange(0, OUTPUTS)
    is_column = columns < WIDTH
    offsets += tile * volume
    sources += tile * volume * ROWS
    sums = tl.zeros((ROWS, OUTPUTS), tl.float32)
    # One loop over offsets and slices of the input channels, since only an inner one is pipelined.
    for step in range(tl.load(counts + tile) * SLICES):
        channels = step % SLICES * INPUTS + tl.arange(0, INPUTS)
        is_channel = channels < DEPTH
        rows = tl.load(sources + step // SLICES * ROWS + lanes)
        starts = features + rows.to(tl.int64) * (GROUPS * DEPTH) + group * DEPTH
        left = tl.load(
            starts[:, None] + channels[None, :], (rows >= 0)[:, None] & is_channel[None, :], 0.0
        )
        offset = tl.load(offsets + step // SLICES)
        offset = tl.where(is_mirrored != 0, volume - 1 - offset, offset)
        matrix = weights + (offset.to(tl.int64) * GROUPS + group) * (WIDTH * DEPTH)
        right = tl.load(
            matrix + channels[:, None] * INPUT_STRIDE + columns[None, :] * OUTPUT_STRIDE,
            is_channel[:, None] & is_column[None, :],
            0.0,
        )
        sums = tl.dot(left, right, sums, input_precision=PRECISION)
    columns += group * WIDTH
    if bias is not None:
        sums += tl.load(bias + columns, is_column, 0.0).to(tl.float32)[None, :]
    own = tl.load(targets + tile * ROWS + lanes)
    tl.store(
        out + own.to(tl.int64)[:, None] * (GROUPS * WIDTH) + columns[None, :],
        sums.to(out.dtype.element_ty),
        (own >= 0)[:, None] & is_column[None, :],
    )


@triton.jit
def _outer_products(
    features,
    gradient,
    partials,
    bounds,
    sources,
    targets,
    GROUPS: tl.constexpr,
    DEPTH: tl.constexpr,
    WIDTH: tl.constexpr,
    PAIRS: tl.constexpr,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    PRECISION: tl.constexpr,
):
    PANELS: tl.constexpr = (WIDTH + OUTPUTS - 1) // OUTPUTS
    SLICES: tl.constexpr = (DEPTH + INPUTS - 1) // INPUTS
    program = tl.program_id(0)
    piece, group = program // (GROUPS * SLICES * PANELS), program // (SLICES * PANELS) % GROUPS
    channels = program // PANELS % SLICES * INPUTS + tl.arange(0, INPUTS)
    columns = program % PANELS * OUTPUTS + tl.arange(0, OUTPUTS)
    is_channel, is_column = channels < DEPTH, columns < WIDTH
    columns += group * WIDTH
    first = tl.load(bounds + piece)
    count = (tl.load(bounds + piece + 1) - first).to(tl.int32)
    sums = tl.zeros((INPUTS, OUTPUTS), tl.float32)
    for start in range(0, count, PAIRS):
        pairs = start + tl.arange(0, PAIRS)
        is_pair = pairs < count
        rows = tl.load(sources + first + pairs, is_pair, 0).to(tl.int64)
        left = tl.load(
            features + rows[None, :] * (GROUPS * DEPTH) + (group * DEPTH + channels)[:, None],
            is_channel[:, None] & is_pair[None, :],
            0.0,
        )
        rows = tl.load(targets + first + pairs, is_pair, 0).to(tl.int64)
        right = tl.load(
            gradient + rows[:, None] * (GROUPS * WIDTH) + columns[None, :],
            is_pair[:, None] & is_column[None, :],
            0.0,
        )
        sums = tl.dot(left, right, sums, input_precision=PRECISION)
    starts = partials + (piece.to(tl.int64) * DEPTH + channels) * (GROUPS * WIDTH)
    tl.store(starts[:, None] + columns[None, :], sums, is_channel[:, None] & is_column[None, :])


def _side(channels: int, most: int) -> int:
    """A block's extent along some channels. Tensor cores take no fewer than 16."""
    return min(max(triton.next_power_of_2(channels), 16), most)


def _settings(dtype: torch.dtype, rows: int, columns: int) -> dict[str, Any]:
    """How a block of sums is computed. Above 64 of them to a thread, registers run short."""
    return {
        "PRECISION": dot_precision() if dtype is torch.float32 else "ieee",
        "num_warps": 8 if rows * columns > 8192 else 4,
        "num_stages": _STAGES,
    }


def convolve(
    features: Tensor,
    kernel: Tensor,
    bias: Tensor | None,
    pairs: KernelMap,
    groups: int,
    transpose: bool,
) -> Tensor:
    matrices = portable.group_matrices(features, kernel, bias, pairs, groups, transpose)
    (volume, _, depth, width), dtype = matrices.shape, features.dtype
    if pairs.is_identity and groups == 1:
        return _dense(features.detach(), matrices[0, 0].to(dtype), bias)
    if dtype not in KERNEL_TYPES or not depth * width:
        return portable.convolve(features, kernel, bias, pairs, groups, transpose)
    forward = pairs.forward if isinstance(pairs, Transposed) and pairs.centre is not None else pairs
    tiles = tiles_of(forward)
    number, rows = tiles.targets.shape
    is_half = dtype.itemsize == 2
    # Slices of 64 channels only where they pad no more than slices of 32.
    inputs = _side(depth, 64 if is_half and not 0 < depth % 64 <= 32 else 32)
    outputs = _side(width, rows if is_half else 64)
    settings = _settings(dtype, rows, outputs)
    # Hopper's TF32 instructions need the input channels adjacent, and plain multiplies the output
    # channels, or their reads of shared memory collide. Half types take either.
    is_by_input = matrices.stride(2) == 1 if is_half else settings["PRECISION"] == "tf32"
    weights = (matrices.mT if is_by_input else matrices).to(dtype).contiguous()
    out = features.new_empty(pairs.targets, groups * width)
    launch(
        _gather_gemm,
        (number * groups * triton.cdiv(width, outputs),),
        out.device,
        *(features.contiguous(), weights, None if bias is None else bias.contiguous(), out),
        *(*tiles, volume, int(forward is not pairs)),
        GROUPS=groups,
        DEPTH=depth,
        WIDTH=width,
        ROWS=rows,
        INPUTS=inputs,
        OUTPUTS=outputs,
        INPUT_STRIDE=1 if is_by_input else width,
        OUTPUT_STRIDE=depth if is_by_input else 1,
        **settings,
    )
    return out


prepare = portable.prepare


def convolve_fused(
    features: Tensor,
    prepared: Any,
    pairs: KernelMap,
    map: Tensor | None,
    residual: Tensor | None,
    relu: bool,
) -> Tensor:
    kernel, bias, groups = prepared
    return portable.finish(
        convolve(features, kernel, bias, pairs, groups, False), map, residual, relu
    )


def _dense(rows: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
    """With nothing to gather, the vendor's product is the fastest."""
    with without_autocast(rows.device):
        return rows.mm(matrix) if bias is None else bias.detach().to(rows).addmm(rows, matrix)


def weight_gradient(features: Tensor, gradient: Tensor, pairs: KernelMap, groups: int) -> Tensor:
    """The gradient of `convolve` in its kernel, in float32.

    Each offset's pairs are cut into pieces of one size, whose sums gather-reduce then adds up.
    """
    depth, width = portable.gradient_shape(features, gradient, pairs, groups)
    dtype = features.dtype
    if dtype not in KERNEL_TYPES or gradient.dtype is not dtype or not depth * width:
        return portable.weight_gradient(features, gradient, pairs, groups)
    is_half = dtype.itemsize == 2
    inputs, outputs = (_side(each, 128 if is_half else 64) for each in (depth, width))
    blocks = groups * triton.cdiv(depth, inputs) * triton.cdiv(width, outputs)
    size = triton.next_power_of_2(max(pairs.pair_count * blocks // _PROGRAMS, _LEAST_PIECE))
    bounds, pieces = _pieces(pairs, size)
    partials = features.new_empty(pieces.label_count, depth * groups * width, dtype=torch.float32)
    launch(
        _outer_products,
        (len(partials) * blocks,),
        partials.device,
        *(features.contiguous(), gradient.contiguous(), partials),
        *(bounds, pairs.pairs.sources, pairs.pairs.targets),
        GROUPS=groups,
        DEPTH=depth,
        WIDTH=width,
        PAIRS=64 if is_half else 32,
        INPUTS=inputs,
        OUTPUTS=outputs,
        **_settings(dtype, inputs, outputs),
    )
    return gather_reduce(partials, None, pieces, "sum")[0].view(pairs.volume, depth, groups * width)


def _pieces(pairs: KernelMap, size: int) -> tuple[Tensor, Segments]:
    """Where each piece starts in the pair lists, and the pieces of each offset."""
    if (_pieces, size) not in pairs.derived:
        ends = [0, *itertools.accumulate(pairs.pairs.counts)]
        starts = [range(*span, size) for span in itertools.pairwise(ends)]
        bounds = upload([*itertools.chain(*starts), ends[-1]], pairs.device)
        offsets = upload([0, *itertools.accumulate(map(len, starts))], pairs.device, torch.int32)
        each = numbers(len(bounds) - 1, pairs.device)
        pairs.derived[_pieces, size] = bounds, Segments(offsets, each, each, len(each))
    return pairs.derived[_pieces, size]
