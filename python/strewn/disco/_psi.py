"""Psi, the sparse tensor of a basis sampled on a grid, and the plans made from it."""

import contextlib
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from strewn import _native
from strewn.backends.tensors import CPU, packed, view
from strewn.disco._arguments import count
from strewn.disco.filter_basis import FilterBasis

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Psi(NamedTuple):
    """Each entry's basis function, latitude, point and value."""

    ker_idx: Tensor
    row_idx: Tensor
    col_idx: Tensor
    vals: Tensor


def _memory_size() -> float:
    """The bytes that this process could have, as far as the system tells."""
    sizes = [math.inf]
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            sizes.append(int(Path(path).read_text()))
    return min(size for size in sizes if size > 0)


def sample(
    basis: FilterBasis,
    cutoff: float,
    mode: str,
    transposed: bool,
    grids: Sequence[_native.SphereGrid],
) -> Psi:
    """The psi of a layer between two grids, unless it would not fit in memory."""
    arguments = (basis._functions, cutoff, mode, transposed, grids[0], grids[1])
    needed, present = _native.psi_footprint(arguments), _memory_size()
    if needed > present:
        raise MemoryError(
            f"psi would take about {needed / 1e9:,.1f} GB with theta_cutoff={cutoff:g} on these "
            f"grids, but there are {present / 1e9:,.1f} GB of memory: use a smaller cutoff (it is "
            f"in radians), fewer basis functions or a coarser grid"
        )
    indices, values = _native.sample_psi(arguments)
    return Psi(*map(torch.from_numpy, (*indices, values)))


def taps(
    psi: Psi, size: int, source: tuple[int, int], target: tuple[int, int], transposed: bool
) -> list[Tensor]:
    """The starts, sources and entries that apply psi from one grid to another."""
    arrays = _native.psi_taps([packed(each) for each in psi[:3]], size, source, target, transposed)
    starts, sources, entries = map(torch.from_numpy, arrays)
    return [starts, sources, entries.view(size, len(sources))]


def preprocess_psi(
    K: int, Ho: int, ker_idx: Tensor, row_idx: Tensor, col_idx: Tensor, val: Tensor
) -> Tensor:
    """Sort the entries of a psi with `K` basis functions and `Ho` rows by function, in place.

    The sort is stable. Returns where each run of equal function and row starts, and then the number
    of entries. An index out of range or more than `K * Ho` runs is an error, which changes nothing.
    """
    given = {"ker_idx": ker_idx, "row_idx": row_idx, "col_idx": col_idx, "val": val}
    working: list[Tensor] = []
    for name, tensor in given.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} is a {type(tensor).__name__}, but must be a tensor")
        if tensor.dim() != 1:
            raise ValueError(f"{name} has shape {tuple(tensor.shape)}, but must be a vector")
        if name != "val" and tensor.dtype not in (torch.int32, torch.int64):
            raise TypeError(f"{name} has dtype {tensor.dtype}, but must be int64 or int32")
        usable = tensor.to(CPU, tensor.dtype if name == "val" else torch.int64).contiguous()
        working.append(usable.clone() if any(_overlap(usable, o) for o in working) else usable)
    *indices, values = map(view, working)
    runs = _native.preprocess_psi(count("K", K, 0), count("Ho", Ho, 0), indices, values)
    for tensor, result in zip(given.values(), working, strict=True):
        tensor.detach().copy_(result.detach())
    return torch.from_numpy(runs).to(ker_idx.device)


def _overlap(a: Tensor, b: Tensor) -> bool:
    return a.data_ptr() < b.data_ptr() + b.nbytes and b.data_ptr() < a.data_ptr() + a.nbytes
