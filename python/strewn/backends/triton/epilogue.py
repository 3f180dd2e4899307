"""The last steps of a convolution: its parts' sum, bias, norm, residual and ReLU."""

# mypy: disable-error-code="no-untyped-def, import-untyped, import-not-found"

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from strewn.backends.triton.launch import launch

_VALUES = 2048


class Epilogue(NamedTuple):
    """The operands of `finish`, which are contiguous."""

    bias: Tensor | None = None
    map: Tensor | None = None
    residual: Tensor | None = None
    relu: bool = False


@triton.jit
def finish(
    sums, out, rows, is_row, columns, is_column, bias, map, residual,
    RELU: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    """Stores a block of sums. Each step rounds, as it would on its own."""
    places = rows.to(tl.int64)[:, None] * WIDTH + columns[None, :]
    exists = is_row[:, None] & is_column[None, :]
    if bias is not None:
        sums += tl.load(bias + columns, is_column, 0.0).to(tl.float32)[None, :]
    values = sums.to(out.dtype.element_ty)
    if map is not None:
        centred = values.to(tl.float32) - tl.load(map + columns, is_column, 0.0)[None, :]
        scale = tl.load(map + WIDTH + columns, is_column, 0.0)[None, :]
        shift = tl.load(map + 2 * WIDTH + columns, is_column, 0.0)[None, :]
        values = (centred * scale + shift).to(out.dtype.element_ty)
    if residual is not None:
        values += tl.load(residual + places, exists, 0.0)
    if RELU:
        values = tl.where(values < 0, tl.zeros_like(values), values)
    tl.store(out + places, values, exists)


@triton.jit(do_not_specialize=["count", "parts"])
def _add_parts(
    partials, out, count, parts, bias, map, residual,
    RELU: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    is_row, is_column = rows < count, columns < WIDTH
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for part in range(parts):
        places = (rows + part * count)[:, None] * WIDTH + columns[None, :]
        sums += tl.load(partials + places, is_row[:, None] & is_column[None, :], 0.0)
    finish(sums, out, rows, is_row, columns, is_column, bias, map, residual, RELU, WIDTH)


def add_parts(partials: Tensor, epilogue: Epilogue, out: Tensor) -> None:
    """Adds a stack of float32 matrices in order, and finishes their sum into `out`."""
    parts, count, width = partials.shape
    columns = min(triton.next_power_of_2(width), 64)
    rows = _VALUES // columns
    launch(
        _add_parts,
        (triton.cdiv(count, rows), triton.cdiv(width, columns)),
        out.device,
        *(partials, out, count, parts, *epilogue),
        WIDTH=width,
        ROWS=rows,
        COLUMNS=columns,
    )
