"""Sets of sites, and every way to make one. Each call makes a new set, for its caller to keep."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np
import torch
from torch import Tensor

from strewn._eager import exportable
from strewn._native import Region
from strewn._sparse.arguments import as_int32, as_points, as_tensor
from strewn._sparse.graph import Place
from strewn._sparse.trace import Trace, traced
from strewn.backends import select
from strewn.backends.interface import CoordinateMap, Stride

T = TypeVar("T")

_SERIALS = itertools.count()
_NO_END = 2**31


class Sites:
    """Numbered points, voxels or batches. They never change, so neither do their plans.

    Sites hold no other `Sites`, so no cycle keeps their memory alive. A plan between two is kept by
    the younger, so that a tensor which outlives many steps collects none of theirs.
    """

    map: CoordinateMap
    points: Tensor

    def __init__(self, rows: CoordinateMap | Tensor) -> None:
        self.stride: Stride = ()
        """Empty for points, and zeros for batches."""
        if isinstance(rows, Tensor):
            self.points = rows
        else:
            self.map, self.stride = rows, rows.tensor_stride
        self.device = rows.device
        self.serial = next(_SERIALS)
        self.count = rows.shape[0] if isinstance(rows, Tensor) else len(rows)
        """The rows. Under `torch.export` it is a symbol, which `len` cannot return."""
        self._plans: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return self.count

    def coordinates(self) -> Tensor:
        """A copy of the coordinates, batch first."""
        return traced(self.map.coordinates if self.stride else self.points.clone, self._place)

    def _place(self, trace: Trace) -> Place:
        return trace.place(self)

    def plan(self, kind: Hashable, other: "Sites", build: Callable[[], T]) -> T:
        """The plan of this kind from these sites to `other`, built on first use."""
        plans = self._plans if self.serial > other.serial else other._plans
        key = kind, self.serial, other.serial
        return plans[key] if key in plans else plans.setdefault(key, build())

    def batching(self) -> tuple[CoordinateMap, Tensor]:
        """One row for each batch, ascending, and each site's row among them."""

        def build() -> tuple[CoordinateMap, Tensor]:
            backend = select("coordinates", self.device)
            if self.stride:
                found = backend.origin(self.map.coordinates())
            else:
                axes = self.points.shape[1] - 1
                numbers = torch.nn.functional.pad(self.points[:, :1], (0, axes))
                found = backend.origin(backend.quantize(numbers, (1,) * axes))
            return found.map, found.inverse

        return self.plan("batching", self, build)


@runtime_checkable
class Carrier(Protocol):
    """A front end's tensor, as export sees it. One on a grid with bounds also has `_extent`."""

    def _parts(self) -> tuple[Tensor, Sites]:
        """The features, and where they lie."""

    def _remade(self, features: Tensor, coordinates: Tensor, mode: Any) -> "Carrier":
        """A tensor of this kind on new sites. `mode` is the `quantization_mode` of `export`."""


class Insertion(NamedTuple):
    """New voxels, the given row where each first occurs, and each given row's voxel."""

    sites: Sites
    unique: Tensor
    inverse: Tensor


@exportable
def insert(coordinates: Tensor, stride: Stride, keep_rows: bool = False) -> Insertion:
    """The distinct coordinates, floored, in order of first occurrence; or else every row."""

    def compute() -> Insertion:
        rows = as_int32(coordinates)
        new, unique, inverse = select("coordinates", rows.device).insert(rows, stride, keep_rows)
        return Insertion(Sites(new), unique, inverse)

    def describe(trace: Trace) -> list[Place]:
        given = trace.place_of(coordinates)
        return [given.regridded(stride)] * 2 + [given]

    return traced(compute, describe)


@exportable
def points(coordinates: Tensor) -> Sites:
    """Continuous coordinates, which must be finite."""

    def compute() -> Sites:
        rows = as_points(coordinates)
        # Programs join a field's coordinates to float32 features, also when they began as integers.
        if not as_tensor(coordinates).is_floating_point() and bool((rows.abs() <= 2**24).all()):
            rows = rows.float()
        if rows.numel() and not torch.stack(torch.aminmax(rows)).isfinite().all():
            row, column = (~rows.isfinite()).nonzero()[0].tolist()
            value = float(rows[row, column])
            raise ValueError(f"coordinates[{row}, {column}] is {value}, but must be finite")
        return Sites(rows.clone(memory_format=torch.contiguous_format))

    return traced(compute, lambda trace: trace.place_of(coordinates))


@exportable
def voxels(fine: Sites, factors: Stride) -> Sites:
    """The occupied cells of a grid `factors` times as coarse. Points count as the finest grid."""

    def compute() -> Sites:
        backend = select("coordinates", fine.device)
        if fine.stride:
            cells = fine.map.stride(factors)
        else:
            cells = backend.insert(backend.quantize(fine.points, factors), factors)
        coarse = Sites(cells.map)
        fine.plan("cell rows", coarse, lambda: cells.inverse)
        return coarse

    def describe(trace: Trace) -> Place:
        return trace.place(fine).voxels(np.multiply(fine.stride or 1, factors).tolist())

    return traced(compute, describe)


@exportable
def batches(sites: Sites) -> Sites:
    """One row for each batch that has a site, ascending."""
    return traced(lambda: Sites(sites.batching()[0]), lambda trace: trace.place(sites).batches())


@exportable
def expand(sites: Sites, region: Region, stride: Stride, transposed: bool = False) -> Sites:
    """Every multiple of `stride` that a window of this region connects with a site."""

    def describe(trace: Trace) -> Place:
        offsets = offsets_read(region, transposed)
        return trace.place(sites).derive("expand", stride, offsets=offsets, stride_=list(stride))

    return traced(lambda: Sites(sites.map.expand(region, stride, transposed)), describe)


@exportable
def expand_within(
    sites: Sites,
    region: Region,
    stride: Stride,
    extent: Sequence[int] | None,
    signed: bool = False,
    overhang: Stride | None = None,
) -> Sites:
    """Each multiple of `stride` whose window holds a site, ascending.

    They start at zero unless `signed`. They are the first `extent` multiples on each axis, or
    with an `overhang` end that many of the sites' own cells past the last site, or have no end.
    """
    bounds = [_NO_END] * len(stride) if extent is None else np.multiply(extent, stride).tolist()
    past = None if overhang is None else np.multiply(overhang, sites.stride).tolist()

    def compute() -> Sites:
        if not len(sites) or not (signed or past):
            return Sites(sites.map.expand_within(region, stride, tuple(bounds)))
        rows = sites.map.coordinates()
        first, last = np.array([each[1:].tolist() for each in torch.aminmax(rows, dim=0)])
        ends = np.minimum(bounds, last + past + 1) if past else np.array(bounds)
        # Maps expand only from zero on, so sites that would lie below it are made further up.
        below = (offsets_read(region, False).max(0) - first).clip(0) * signed
        shift = -(-below // stride) * stride
        if not shift.any():
            return Sites(sites.map.expand_within(region, stride, tuple(ends.clip(0).tolist())))
        moves = torch.tensor([0, *shift.tolist()], device=rows.device)
        raised = insert(rows + moves, sites.stride).sites.map
        found = raised.expand_within(region, stride, tuple((ends + shift).clip(0).tolist()))
        return insert(found.coordinates() - moves, stride).sites

    def describe(trace: Trace) -> Place:
        fields = {"offsets": offsets_read(region, False), "bounds": bounds}
        fields |= {"signed": signed or None, "overhang": past}
        given = {name: value for name, value in fields.items() if value is not None}
        return trace.place(sites).derive("expand", stride, stride_=list(stride), **given)

    return traced(compute, describe)


@exportable
def cell_indices(sites: Sites) -> Tensor:
    """The coordinates, counted in the voxels' own stride."""

    def compute() -> Tensor:
        cells = sites.map.coordinates()
        for axis, size in enumerate(sites.stride, 1):
            if size > 1:
                cells[:, axis].div_(size, rounding_mode="floor")
        return cells

    return traced(compute, lambda trace: trace.place(sites).rescaled([1] * len(sites.stride)))


@exportable
def rescale(sites: Sites, stride: Stride) -> Sites:
    """The same voxels in the same order, on a grid of this stride."""

    def compute() -> Sites:
        cells = cell_indices(sites)
        return insert(cells * cells.new_tensor([1, *stride], dtype=torch.int64), stride, True).sites

    if sites.stride == stride:
        return sites
    return traced(compute, lambda trace: trace.place(sites).rescaled(stride))


def offsets_read(region: Region, transposed: bool) -> np.ndarray:
    """Where a window's inputs lie, seen from its output."""
    return region.offsets().reshape(region.volume, -1) * (-1 if transposed else 1)


@exportable
def corners(sites: Sites) -> Sites:
    """Every corner of every point's cell on the finest grid."""

    def describe(trace: Trace) -> Place:
        return trace.place(sites).as_points().derive("corners", [1] * trace.graph.dimension)

    backend = select("coordinates", sites.device)
    return traced(lambda: Sites(backend.splat_sites(sites.points)), describe)


@exportable
def union(parts: Sequence[Sites]) -> Sites:
    """Every voxel of every part, at each axis's least stride."""

    def compute() -> Sites:
        found = select("coordinates", parts[0].device).merge([each.map for each in parts])
        whole, rows = Sites(found.map), found.inverse.split([len(each) for each in parts])
        for part, own in zip(parts, rows, strict=True):
            part.plan("same rows", whole, own.contiguous)
        return whole

    def describe(trace: Trace) -> Place:
        first, *others = map(trace.place, parts)
        return first.derive("union", np.min([each.stride for each in parts], 0).tolist(), *others)

    return traced(compute, describe)
