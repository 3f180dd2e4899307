"""The numbers of grid cells, in rows or along a curve.

The CPU back end is shown the extreme values, and so refuses here what it refuses there.
"""

import contextlib
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from strewn._clouds import Curve
from strewn.backends.cpu import points as cpu

_SPREADS = {
    32: 0x001F_0000_0000_FFFF,
    16: 0x001F_0000_FF00_00FF,
    8: 0x100F_00F0_0F00_F00F,
    4: 0x10C3_0C30_C30C_30C3,
    2: 0x1249_2492_4924_9249,
}


def _extremes(rows: Tensor) -> Tensor:
    return (torch.stack(torch.aminmax(rows, dim=0)) if len(rows) else rows).cpu()


@contextlib.contextmanager
def _named_by(whole: Callable[[], object]) -> Iterator[None]:
    """On a refusal, `whole` repeats it on all rows, so that the error names the right one."""
    try:
        yield
    except (ValueError, OverflowError):
        whole()
        raise


def curve_codes(cells: Tensor, curve: Curve, batch: Tensor | None) -> Tensor:
    numbers = cells.new_zeros(len(cells), dtype=torch.int64) if batch is None else batch
    with _named_by(lambda: cpu.curve_codes(cells.cpu(), curve, numbers.cpu())):
        ends = _extremes(torch.cat([cells, numbers[:, None]], 1))
        cpu.curve_codes(ends[:, :-1], curve, ends[:, -1])
    x, y, z = cells.int().unbind(1)
    axes = [y, x, z] if curve.swapped else [x, y, z]
    for bit in range(curve.depth - 1, 0, -1) if curve.is_hilbert else ():
        lower = (1 << bit) - 1
        for axis in range(3):
            reflected = (axes[axis] >> bit & 1) * lower
            exchanged = (axes[0] ^ axes[axis]) & (reflected ^ lower)
            axes[axis] = axes[axis] ^ exchanged
            axes[0] = axes[0] ^ reflected ^ exchanged
    bits = torch.stack(axes).long()
    for shift, mask in _SPREADS.items():
        bits = (bits | bits << shift) & mask
    codes = bits[0] << 2 | bits[1] << 1 | bits[2]
    for shift in (1, 2, 4, 8, 16, 32) if curve.is_hilbert else ():
        codes = codes ^ codes >> shift
    return numbers << 3 * curve.depth | codes


def grid_clusters(points: Tensor, grid: Tensor) -> Tensor:
    with _named_by(lambda: cpu.grid_clusters(points.cpu(), grid.cpu())):
        cpu.grid_clusters(_extremes(points), grid.cpu())
    size, start, end = grid
    cells, counts = ((points - start) / size).long(), ((end - start) / size).long() + 1
    numbers = cells[:, -1].clone()
    for axis in reversed(range(len(size) - 1)):
        numbers = numbers * counts[axis] + cells[:, axis]
    return numbers
