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

from strewn.backends.checks import check_devices, check_matrix
from strewn.backends.plans import Segments
from strewn.backends.portable import convolution as portable
from strewn.backends.portable.kernel_map import KernelMap, Transposed
from strewn.backends.portable.tensors import upload
from strewn.backends.tensors import numbers
from strewn.backends.triton import blocks
from strewn.backends.triton.blocks import Arithmetic, Block
from strewn.backends.triton.epilogue import Epilogue, add_parts, finish
from strewn.backends.triton.launch import KERNEL_TYPES, launch
from strewn.backends.triton.precision import arithmetic_for, operand
from strewn.backends.triton.segments import gather_reduce
from strewn.backends.triton.tiles import tiles_of

_PROGRAMS = 1024
"""What a weight gradient is split toward. It is not the GPU's own figure, or the bits would be."""
_LEAST_PIECE = 512


@triton.jit(do_not_specialize=["span", "volume", "is_mirrored"])
def _gather_gemm(
    features,
    weights,
    out,
    targets,
    counts,
    offsets,
    sources,
    span,
    volume,
    is_mirrored,
    bias,
    map,
    residual,
    RELU: tl.constexpr,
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
    offsets += tile * span
    sources += tile * span * ROWS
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
    own = tl.load(targets + tile * ROWS + lanes)
    finish(sums, out, own, own >= 0, columns, is_column, bias, map, residual, RELU, GROUPS * WIDTH)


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


def _settings(arithmetic: Arithmetic, block: Block) -> dict[str, Any]:
    return {
        "INPUTS": block.inputs,
        "OUTPUTS": block.outputs,
        "PRECISION": "tf32" if arithmetic == "tf32" else "ieee",
        "num_warps": block.warps,
        "num_stages": block.stages,
    }


def _has_kernel(features: Tensor, kernel: Tensor, pairs: KernelMap, groups: int) -> bool:
    """With nothing to gather, the vendor's product is the fastest."""
    is_dense = pairs.is_identity and groups == 1
    return features.dtype in KERNEL_TYPES and kernel.numel() > 0 and not is_dense


def convolve(
    features: Tensor,
    kernel: Tensor,
    bias: Tensor | None,
    pairs: KernelMap,
    groups: int,
    transpose: bool,
) -> Tensor:
    if not _has_kernel(features, kernel, pairs, groups):
        return portable.convolve(features, kernel, bias, pairs, groups, transpose)
    portable.product_shape(features, kernel, bias, pairs, groups, transpose)
    matrices = portable.group_matrices(kernel.detach(), groups, transpose)
    return _product(features, matrices, pairs, Epilogue(_contiguous(bias)))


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
    if not _has_kernel(features, kernel, pairs, groups):
        return portable.convolve_fused(features, prepared, pairs, map, residual, relu)
    portable.product_shape(features, kernel, bias, pairs, groups, False)
    check_devices(features.device, map, residual)
    if map is not None:
        check_matrix("the norm", map, 3, kernel.shape[2])
    if residual is not None:
        check_matrix("the residual", residual, pairs.targets, kernel.shape[2])
    epilogue = Epilogue(_contiguous(bias), _contiguous(map), _contiguous(residual), relu)
    return _product(features, portable.group_matrices(kernel, groups, False), pairs, epilogue)


def _contiguous(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()


def _product(features: Tensor, matrices: Tensor, pairs: KernelMap, epilogue: Epilogue) -> Tensor:
    (volume, groups, depth, width), arithmetic = matrices.shape, arithmetic_for(features.dtype)
    block = blocks.for_product(arithmetic, pairs.targets, volume, groups, depth, width)
    forward = pairs.forward if isinstance(pairs, Transposed) and pairs.centre is not None else pairs
    tiles = tiles_of(forward, block.rows, block.parts)
    # Hopper's TF32 instructions need the input channels adjacent, and plain multiplies the output
    # channels, or their reads of shared memory collide. Half types take either.
    is_by_input = matrices.stride(2) == 1 if arithmetic == "half" else arithmetic == "tf32"
    weights = operand((matrices.mT if is_by_input else matrices).to(features.dtype), arithmetic)
    sums = out = features.new_empty(pairs.targets, groups * width)
    if block.parts > 1:
        sums = out.new_empty(block.parts, *out.shape, dtype=torch.float32)
    launch(
        _gather_gemm,
        (len(tiles.counts) * groups * triton.cdiv(width, block.outputs),),
        out.device,
        *(operand(features, arithmetic), weights, sums, *tiles),
        *(tiles.offsets.shape[1], volume, int(forward is not pairs)),
        *(epilogue if sums is out else Epilogue()),
        GROUPS=groups,
        DEPTH=depth,
        WIDTH=width,
        ROWS=block.rows,
        INPUT_STRIDE=1 if is_by_input else width,
        OUTPUT_STRIDE=depth if is_by_input else 1,
        # Left to itself, the assembler spills a few of the plain multiplies' registers.
        maxnreg=255 if arithmetic == "ieee" else None,
        **_settings(arithmetic, block),
    )
    if sums is not out:
        add_parts(sums, epilogue, out)
    return out


def weight_gradient(features: Tensor, gradient: Tensor, pairs: KernelMap, groups: int) -> Tensor:
    """The gradient of `convolve` in its kernel, in float32.

    Each offset's pairs are cut into pieces of one size, whose sums gather-reduce then adds up.
    """
    depth, width = portable.gradient_shape(features, gradient, pairs, groups)
    dtype = features.dtype
    if dtype not in KERNEL_TYPES or gradient.dtype is not dtype or not depth * width:
        return portable.weight_gradient(features, gradient, pairs, groups)
    arithmetic = arithmetic_for(dtype)
    block = blocks.for_gradient(arithmetic, depth, width)
    programs = groups * triton.cdiv(depth, block.inputs) * triton.cdiv(width, block.outputs)
    size = triton.next_power_of_2(max(pairs.pair_count * programs // _PROGRAMS, _LEAST_PIECE))
    bounds, pieces = _pieces(pairs, size)
    partials = features.new_empty(pieces.label_count, depth * groups * width, dtype=torch.float32)
    launch(
        _outer_products,
        (len(partials) * programs,),
        partials.device,
        *(operand(features, arithmetic), operand(gradient, arithmetic), partials),
        *(bounds, pairs.pairs.sources, pairs.pairs.targets),
        GROUPS=groups,
        DEPTH=depth,
        WIDTH=width,
        PAIRS=block.rows,
        **_settings(arithmetic, block),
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
