"""The maps of one coordinate manager, by name, and the plans between them."""

import functools
import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from strewn._native import Region
from strewn.backends import select
from strewn.backends.checks import check_devices
from strewn.backends.interface import CoordinateMap, Insertion, Stride
from strewn.minkowski.arguments import per_axis
from strewn.minkowski.keys import Name
from strewn.ops.convolution import Neighbours
from strewn.ops.edges import Column, Edges, every_row

T = TypeVar("T")

PRUNED = "pruned"
"""The string of the first pruned map at each stride. Programs write it into keys."""


class MapStore:
    """Names, caches and locks. A map never changes once it has a name, so neither does a plan.

    Nothing here refers back to a tensor or a manager: it is freed with the last that uses it.
    """

    def __init__(self) -> None:
        self.maps: dict[Name, CoordinateMap] = {}
        self.fields: dict[Name, Tensor] = {}
        self.quantized: dict[tuple[Name, Name], Tensor] = {}
        """For a field and a map, each point's row in the map, or -1."""
        self._labels_made = 0
        self._plans: dict[tuple, Any] = {}
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            maps = {tuple(name): each.coordinates() for name, each in self.maps.items()}
            fields = {tuple(name): points for name, points in self.fields.items()}
            return {"maps": maps, "fields": fields, "labels_made": self._labels_made}

    def __setstate__(self, state: dict[str, Any]) -> None:
        MapStore.__init__(self)
        for (stride, label), coordinates in state["maps"].items():
            backend = select("coordinates", coordinates.device)
            self.maps[Name(stride, label)] = backend.insert(coordinates, stride, True).map
        self.fields = {Name(*name): points for name, points in state["fields"].items()}
        self._labels_made = state["labels_made"]

    def __getitem__(self, name: Name) -> CoordinateMap:
        return _look_up(self.maps, name, "map")

    def field(self, name: Name) -> Tensor:
        """A field's coordinates."""
        return _look_up(self.fields, name, "field")

    def _cached(self, key: tuple, build: Callable[[], T]) -> T:
        with self._lock:
            if key not in self._plans:
                self._plans[key] = build()
            return self._plans[key]

    def fresh_name(self, stride: Stride, stem: str = "") -> Name:
        """A name whose string no other map has at any stride, so its strided maps are its own."""
        with self._lock:
            self._labels_made += 1
            return Name(stride, f"{stem or 'map'}#{self._labels_made}")

    def add(self, new: CoordinateMap, label: str = "", fresh: bool = False) -> Name:
        """Name a map by `label` if that is free at its stride, and by a fresh string otherwise."""
        with self._lock:
            check_devices(next(iter(self.maps.values()), new).device, new)
            name = Name(new.tensor_stride, label)
            if fresh or name in self.maps:
                name = self.fresh_name(*name)
            self.maps[name] = new
            return name

    def adopt(self, foreign: CoordinateMap, name: Name) -> Name:
        """Name another store's map: as it is named there, if that map here has the same rows."""

        def build() -> tuple[Name, CoordinateMap]:
            check_devices(next(iter(self.maps.values()), foreign).device, foreign)
            is_same = name in self.maps and self[name].coordinates().equal(foreign.coordinates())
            # Holding the map keeps its `id` from passing to another.
            return name if is_same else self.add(foreign, "adopted", fresh=True), foreign

        return self._cached(("adopted", id(foreign)), build)[0]

    def add_field(self, points: Tensor, stride: Stride, label: str = "") -> Name:
        """Name a copy of some continuous coordinates."""
        with self._lock:
            name = Name(stride, label)
            name = self.fresh_name(*name) if name in self.fields else name
            self.fields[name] = points.clone(memory_format=torch.contiguous_format)
            return name

    def strided(self, name: Name, stride: Sequence[int], label: str = "") -> Name:
        """The map `stride` times as coarse with the same string, made if it is missing."""
        steps = [a * b for a, b in zip(name.stride, stride, strict=True)]
        coarse = Name(per_axis(steps, len(steps), "the tensor stride", 0), label or name.label)
        if not label and name.label == PRUNED and coarse != name:
            # The pruned map at the coarser stride would be another tensor's.
            coarse = Name(coarse.stride, f"{PRUNED}@{','.join(map(str, name.stride))}")
        with self._lock:
            if coarse not in self.maps:
                cells = self[name].stride(tuple(stride))
                self.maps[coarse], self._plans["parents", name, coarse] = cells.map, cells.inverse
        return coarse

    def expanded(self, name: Name, region: Region, stride: Stride, transposed: bool) -> Name:
        """The map of every site that a kernel connects with a row of `name`."""
        return self._cached(
            ("expanded", name, region, stride, transposed),
            lambda: self.add(self[name].expand(region, stride, transposed)),
        )

    def refined(self, name: Name, region: Region, stride: Stride) -> Name:
        """Where a transposed layer lands: the first map at `stride`, generated if there is none."""
        with self._lock:
            first = Name(stride, "")
            return first if first in self.maps else self.expanded(name, region, stride, True)

    def merged(self, names: Sequence[Name]) -> tuple[Name, list[Tensor]]:
        """The union of some maps, and the rows that each one's rows have in it."""

        def build() -> tuple[Name, list[Tensor]]:
            maps = [self[name] for name in names]
            union = select("coordinates", maps[0].device).merge(maps)
            rows = union.inverse.split([len(each) for each in maps])
            return self.add(union.map, "merged", fresh=True), list(rows)

        return self._cached(("merged", *names), build)

    def origin(self, name: Name, is_field: bool = False) -> tuple[Name, Tensor]:
        """The map with one row for each batch of a map or field, and each row's row in it."""

        def build() -> tuple[Name, Tensor]:
            if is_field:
                points = self.field(name)
                batches = torch.nn.functional.pad(points[:, :1], (0, points.shape[1] - 1))
                backend = select("coordinates", points.device)
                found = backend.origin(backend.quantize(batches, (1,) * len(name.stride)))
            else:
                found = select("coordinates", self[name].device).origin(self[name].coordinates())
            # Tensors with the same batches share the map, so their pooled rows can be joined.
            for other, known in self.maps.items():
                if not any(other.stride) and known.coordinates().equal(found.map.coordinates()):
                    return other, found.inverse
            return self.add(found.map), found.inverse

        return self._cached(("origin", name, is_field), build)

    def batch_rows(self, name: Name, is_field: bool, pooled: Name) -> Tensor:
        """For each row of a map or field, the row of `pooled` that stands for its batch."""
        origin, rows = self.origin(name, is_field)
        if origin == pooled:
            return rows
        own = self[origin].coordinates()[:, 0].contiguous()
        batches, order = self[pooled].coordinates()[:, 0].contiguous().sort()
        places = torch.searchsorted(batches, own)
        counts = torch.searchsorted(batches, own, right=True) - places
        if len(wrong := (counts != 1).nonzero()[:, 0]):
            raise ValueError(
                f"a broadcast needs one row for each batch, but got {int(counts[wrong[0]])} "
                f"for batch {int(own[wrong[0]])}: pool it from a tensor that has them all"
            )
        return order[places].index_select(0, rows)

    def by_batch(self, name: Name, is_field: bool) -> tuple[Tensor, list[int]]:
        """The rows in order of batch, and where each batch number's start, from zero on."""

        def build() -> tuple[Tensor, list[int]]:
            origin, rows = self.origin(name, is_field)
            batches = self[origin].coordinates()[:, 0].tolist()
            if batches and not 0 <= batches[0] <= batches[-1] < 2**24:
                raise ValueError(
                    f"batches are listed by number, so the numbers {batches[0]} to {batches[-1]} "
                    f"must be in 0..{2**24}: is the batch the first column of the coordinates?"
                )
            segments = Edges.into(Column(rows, len(batches))).segments
            counts = [0] * (batches[-1] + 1 if batches else 0)
            for batch, count in zip(batches, segments.offsets.diff().tolist(), strict=True):
                counts[batch] = count
            return segments.sources, [0, *itertools.accumulate(counts)]

        return self._cached(("by batch", name, is_field), build)

    def neighbours(self, source: Name, target: Name, region: Region) -> Neighbours:
        """The kernel map that pairs each row `u` of `target` with `source`'s rows `u + offset`."""

        def build() -> Neighbours:
            reads, writes = self[source], self[target]

            def merged() -> tuple[Any, Tensor]:
                backend = select("coordinates", writes.device)
                distinct, _, rows = backend.insert(writes.coordinates(), writes.tensor_stride)
                return reads.kernel_map(distinct, region), rows

            lazily = functools.cache(merged) if writes.has_repeats else None
            return Neighbours([reads.kernel_map(writes, region)], merged=lazily)

        return self._cached(("neighbours", source, target, region), build)

    def window_edges(self, source: Name, target: Name, region: Region, for_max: bool) -> Edges:
        """The same pairs as edges: labelled by offset, or for a maximum in order of source."""

        def build() -> Edges:
            pairs = self.neighbours(source, target, region).pairs
            offsets, sources, targets = select("coordinates", self[source].device).pair_lists(pairs)
            ends = Column(sources, pairs.sources), Column(targets, pairs.targets)
            edges = Edges(*ends, Column(offsets, pairs.volume))
            return edges.by_source() if for_max else edges

        return self._cached(("windows", source, target, region, for_max), build)

    def cell_edges(self, fine: Name, coarse: Name) -> Edges:
        """An edge from each row of `fine` to the row of `coarse` whose cell holds it, if any."""

        def build() -> Edges:
            parents = self._cached(
                ("parents", fine, coarse), lambda: self[fine].stride_map(self[coarse])
            )
            return _edges_where_present(parents, len(self[coarse]))

        return self._cached(("cells", fine, coarse), build)

    def quantize(self, field: Name, stride: Stride, label: str = "") -> tuple[Name, Insertion]:
        """The map of the cells that hold a field's points."""

        def build() -> tuple[Name, Insertion]:
            backend = select("coordinates", self.field(field).device)
            cells = backend.insert(backend.quantize(self.field(field), stride), stride)
            name = self.add(cells.map, label)
            self.quantized[field, name] = cells.inverse
            return name, cells

        return self._cached(("voxels", field, stride, label), build)

    def corners(self, field: Name) -> Name:
        """The map of every corner of each point's cell."""
        points = self.field(field)
        backend = select("coordinates", points.device)
        return self._cached(("corners", field), lambda: self.add(backend.splat_sites(points)))

    def point_edges(self, field: Name, voxels: Name) -> Edges:
        """An edge from each point of a field to the row of `voxels` that holds it, if any."""

        def build() -> Edges:
            if (field, voxels) not in self.quantized and not any(voxels.stride):
                self.quantized[field, voxels] = self.batch_rows(field, True, voxels)
            elif (field, voxels) not in self.quantized:
                backend = select("coordinates", self[voxels].device)
                cells = backend.quantize(self.field(field), voxels.stride)
                self.quantized[field, voxels] = self[voxels].find(cells)
            return _edges_where_present(self.quantized[field, voxels], len(self[voxels]))

        return self._cached(("points", field, voxels), build)


def _edges_where_present(rows: Tensor, size: int) -> Edges:
    if not len(rows) or int(rows.min()) >= 0:
        return Edges(every_row(rows), Column(rows, size))
    present = (rows >= 0).nonzero()[:, 0]
    return Edges(Column(present, len(rows)), Column(rows[present], size))


def _look_up(table: dict[Name, T], name: Name, kind: str) -> T:
    if name not in table:
        raise ValueError(
            f"this coordinate manager has no {kind} with the key {tuple(name)}: "
            "use a key together with the manager that made it"
        )
    return table[name]
