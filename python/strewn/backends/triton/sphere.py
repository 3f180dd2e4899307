"""Convolution on the sphere: the contraction with psi and its transpose, each by output.

A program owns one line of outputs (see Rust's `sphere::Taps`) for a block of columns, which run
through the planes and along the line. Channels are mixed by PyTorch's matrix product.
"""

# mypy: disable-error-code="no-untyped-def, import-untyped, import-not-found"

import math
from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from strewn.backends.plans import Stencil
from strewn.backends.portable import sphere as portable
from strewn.backends.portable.tensors import wide, without_autocast
from strewn.backends.triton.launch import dot_precision, launch
from strewn.backends.triton.precision import nearest_tf32

_COLUMNS = 64
_FUNCTIONS = 16  # the smallest matrix that `tl.dot` takes
_TAPS = 16


@triton.jit
def _own_columns(lines, columns, period, phases, COLUMNS: tl.constexpr):
    """This program's line, and for each column its plane, step, output point and existence."""
    line = tl.program_id(0) % lines
    column = (tl.program_id(0) // lines).to(tl.int64) * COLUMNS + tl.arange(0, COLUMNS)
    along = (column % period).to(tl.int32)
    point = (line // phases * period + along) * phases + line % phases
    return line, column // period, along, point, column < columns


@triton.jit
def _shifted(source, shift, longitudes):
    """The points so far east of each source, as (taps, columns)."""
    to_seam = longitudes - source % longitudes
    wraps = shift[None, :] >= to_seam[:, None]
    return source[:, None] + tl.where(wraps, shift[None, :] - longitudes, shift[None, :])


@triton.jit
def _contract(
    fields, out, values, starts, sources, entries,
    size, taps, lines, columns, period, step, phases, source_points,
    COLUMNS: tl.constexpr, TAPS: tl.constexpr, FUNCTIONS: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """`out[plane, function, point] = sum(psi[function, tap] * fields[plane, tap, shifted])`."""
    line, plane, along, point, exists = _own_columns(lines, columns, period, phases, COLUMNS)
    function = tl.program_id(1) * FUNCTIONS + tl.arange(0, FUNCTIONS)
    planes, rows = fields + plane * source_points, entries + function.to(tl.int64) * taps
    end = tl.load(starts + line + 1)
    sums = tl.zeros((FUNCTIONS, COLUMNS), tl.float32)
    for first in range(tl.load(starts + line), end, TAPS):
        tap = first + tl.arange(0, TAPS)
        is_stored = (function < size)[:, None] & (tap < end)[None, :]
        entry = tl.load(rows[:, None] + tap[None, :], is_stored, -1)
        psi = tl.load(values + entry, entry >= 0, 0.0).to(tl.float32)
        read = _shifted(tl.load(sources + tap, tap < end, 0), along * step, period * step)
        samples = tl.load(planes[None, :] + read, (tap < end)[:, None] & exists[None, :], 0.0)
        samples = samples.to(tl.float32)
        if PRECISION == "tf32":
            psi, samples = nearest_tf32(psi), nearest_tf32(samples)
        sums = tl.dot(psi, samples, sums, input_precision=PRECISION)
    places = (plane[None, :] * size + function[:, None]) * lines * period + point[None, :]
    tl.store(out + places, sums, (function < size)[:, None] & exists[None, :])


@triton.jit
def _contract_transposed(
    mixtures, out, values, starts, sources, entries,
    size, taps, lines, columns, period, step, phases, source_points,
    COLUMNS: tl.constexpr, TAPS: tl.constexpr,
):  # fmt: skip
    """`out[plane, point] = sum(psi[function, tap] * mixtures[plane, function, tap, shifted])`."""
    line, plane, along, point, exists = _own_columns(lines, columns, period, phases, COLUMNS)
    planes = mixtures + plane * size * source_points
    start = tl.load(starts + line)
    count = tl.load(starts + line + 1) - start
    sums = tl.zeros((TAPS, COLUMNS), tl.float32)
    # A line of an upsampling layer has few taps, so blocks are filled from all functions.
    for first in range(0, count * size, TAPS):
        pair = first + tl.arange(0, TAPS)
        function, tap = (pair // count).to(tl.int64), start + pair % count
        entry = tl.load(entries + function * taps + tap, function < size, -1)
        psi = tl.load(values + entry, entry >= 0, 0.0).to(tl.float32)
        read = _shifted(tl.load(sources + tap), along * step, period * step)
        places = planes[None, :] + (function * source_points)[:, None] + read
        sums += psi[:, None] * tl.load(places, (entry >= 0)[:, None] & exists[None, :], 0.0)
    tl.store(out + plane * lines * period + point, tl.sum(sums, 0), exists)


def _start(
    kernel: Any,
    operand: Tensor,
    out: Tensor,
    stencil: Stencil,
    source: Sequence[int],
    target: Sequence[int],
    depth: int,
    **settings: Any,
) -> Tensor:
    """Run either kernel, with `depth` programs for each block of outputs."""
    period, lines = min(source[1], target[1]), len(stencil.starts) - 1
    columns = len(operand) * period
    tensors = (operand.contiguous(), out, *(each.contiguous() for each in stencil))
    geometry = (lines, columns, period, source[1] // period, target[1] // period, math.prod(source))
    grid = (lines * triton.cdiv(columns, _COLUMNS), depth)
    arguments = (*tensors, *stencil.entries.shape, *geometry)
    launch(kernel, grid, out.device, *arguments, COLUMNS=_COLUMNS, TAPS=_TAPS, **settings)
    return out


def _contraction(
    stencil: Stencil, source: Sequence[int], target: Sequence[int], dtype: torch.dtype
) -> portable.Contract:
    if dtype is torch.float64:
        return portable.gathering(stencil, source, target, dtype)
    size = len(stencil.entries)

    def contract(planes: Tensor) -> Tensor:
        out = planes.new_empty((len(planes), size, math.prod(target)), dtype=dtype)
        depth = triton.cdiv(size, _FUNCTIONS)
        # With fewer registers allowed, the assembler spills a few to fit one more program.
        settings = {"FUNCTIONS": _FUNCTIONS, "PRECISION": dot_precision(), "maxnreg": 255}
        return _start(_contract, planes, out, stencil, source, target, depth, **settings)

    return contract


def convolve(
    fields: Tensor, weight: Tensor, bias: Tensor | None, stencil: Stencil, shape: Sequence[int]
) -> Tensor:
    (batch, channels, *source), (outputs, inputs, size) = fields.shape, weight.shape
    # The side with an axis for the basis functions should be the smaller one.
    if fields.dtype is torch.float64 or channels * math.prod(shape) <= outputs * math.prod(source):
        return portable.convolve(fields, weight, bias, stencil, shape, _contraction)
    groups, width = channels // inputs, outputs * inputs // channels
    matrices = wide(weight).mT.unflatten(0, (groups, width))
    grouped = wide(fields).flatten(2).unflatten(1, (groups, inputs))
    sums = grouped.new_empty((batch, groups, width, *shape))
    for some, block in portable.channel_blocks(groups, width, batch * size * math.prod(source)):
        with without_autocast(fields.device):
            mixtures = matrices[None, some, block].flatten(2, 3) @ grouped[:, some]
        mixtures = mixtures.unflatten(2, (-1, size)).flatten(0, 2)
        part = sums[:, some, block]
        out = part.contiguous()
        part.copy_(_start(_contract_transposed, mixtures, out, stencil, source, shape, 1))
    return portable.finished(sums.flatten(1, 2), bias, fields.dtype)


def weight_gradient(fields: Tensor, gradient: Tensor, stencil: Stencil, groups: int) -> Tensor:
    return portable.weight_gradient(fields, gradient, stencil, groups, _contraction)


def convolve_and_weight_gradient(
    fields: Tensor, weight: Tensor, gradient: Tensor, stencil: Stencil
) -> tuple[Tensor, Tensor]:
    return portable.convolve_and_weight_gradient(fields, weight, gradient, stencil, _contraction)
