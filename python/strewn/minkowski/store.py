"""The sites of one coordinate manager, by name."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from strewn._eager import exportable
from strewn._native import Region
from strewn._sparse import sites
from strewn._sparse.arguments import per_axis
from strewn._sparse.sites import Sites
from strewn._sparse.trace import traced
from strewn.backends.checks import check_devices
from strewn.backends.interface import CoordinateMap, Stride
from strewn.minkowski.keys import Name

PRUNED = "pruned"
"""The string of the first pruned map at each stride. Programs write it into keys."""


class MapStore:
    """Names sites by MinkowskiEngine's rules, and remembers which were made from which.

    Nothing here refers back to a tensor or a manager: it is freed with the last that uses it.
    """

    def __init__(self) -> None:
        self.maps: dict[Name, Sites] = {}
        self.fields: dict[Name, Sites] = {}
        self.quantized: dict[tuple[Name, Name], None] = {}
        """The pairs of a field and a map whose rows have been matched, in that order."""
        self._labels_made = 0
        self._made: dict[tuple, Name] = {}
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            maps = {tuple(name): each.coordinates() for name, each in self.maps.items()}
            fields = {tuple(name): each.points for name, each in self.fields.items()}
            return {"maps": maps, "fields": fields, "labels_made": self._labels_made}

    def __setstate__(self, state: dict[str, Any]) -> None:
        MapStore.__init__(self)
        for (stride, label), coordinates in state["maps"].items():
            self.maps[Name(stride, label)] = sites.insert(coordinates, stride, True).sites
        self.fields = {Name(*name): Sites(points) for name, points in state["fields"].items()}
        self._labels_made = state["labels_made"]

    def __getitem__(self, name: Name) -> CoordinateMap:
        return self.sites(name).map

    def sites(self, name: Name, is_field: bool = False) -> Sites:
        """The sites of a map or field."""
        found = (self.fields if is_field else self.maps).get(name)
        if found is None:
            raise ValueError(
                f"this coordinate manager has no {'field' if is_field else 'map'} with the key "
                f"{tuple(name)}: use a key together with the manager that made it"
            )
        return found

    def _once(self, recipe: tuple, make: Callable[[], Name]) -> Name:
        with self._lock:
            if recipe not in self._made:
                self._made[recipe] = make()
            return self._made[recipe]

    def fresh_name(self, stride: Stride, stem: str = "") -> Name:
        """A name whose string no other map has at any stride, so its strided maps are its own."""
        with self._lock:
            self._labels_made += 1
            return Name(stride, f"{stem or 'map'}#{self._labels_made}")

    def add(self, new: Sites, label: str = "", fresh: bool = False) -> Name:
        """Name a map by `label` if that is free at its stride, and by a fresh string otherwise."""
        with self._lock:
            check_devices(next(iter(self.maps.values()), new).device, new)
            name = Name(new.stride, label)
            if fresh or name in self.maps:
                name = self.fresh_name(*name)
            self.maps[name] = new
            return name

    def add_field(self, new: Sites, stride: Stride, label: str = "") -> Name:
        """`add` for points."""
        with self._lock:
            name = Name(stride, label)
            name = self.fresh_name(*name) if name in self.fields else name
            self.fields[name] = new
            return name

    def adopt(self, foreign: Sites, name: Name) -> Name:
        """Name another store's map: as it is named there, if that map here has the same rows."""

        def make() -> Name:
            check_devices(next(iter(self.maps.values()), foreign).device, foreign)
            is_same = name in self.maps and _are_same(self.maps[name], foreign)
            return name if is_same else self.add(foreign, "adopted", fresh=True)

        return self._once(("adopted", foreign.serial), make)

    def strided(self, name: Name, stride: Sequence[int], label: str = "") -> Name:
        """The map `stride` times as coarse with the same string, made if it is missing."""
        steps = [a * b for a, b in zip(name.stride, stride, strict=True)]
        coarse = Name(per_axis(steps, len(steps), "the tensor stride", 0), label or name.label)
        if not label and name.label == PRUNED and coarse != name:
            # The pruned map at the coarser stride would be another tensor's.
            coarse = Name(coarse.stride, f"{PRUNED}@{','.join(map(str, name.stride))}")
        with self._lock:
            if coarse not in self.maps:
                self.maps[coarse] = sites.voxels(self.sites(name), tuple(stride))
        return coarse

    def expanded(self, name: Name, region: Region, stride: Stride, transposed: bool) -> Name:
        """The map of every site that a kernel connects with a row of `name`."""
        return self._once(
            ("expanded", name, region, stride, transposed),
            lambda: self.add(sites.expand(self.sites(name), region, stride, transposed)),
        )

    def refined(self, name: Name, region: Region, stride: Stride) -> Name:
        """Where a transposed layer lands: the first map at `stride`, generated if there is none."""
        with self._lock:
            first = Name(stride, "")
            return first if first in self.maps else self.expanded(name, region, stride, True)

    def merged(self, names: Sequence[Name]) -> Name:
        """The union of some maps."""
        parts = [self.sites(name) for name in names]
        return self._once(("merged", *names), lambda: self.add(sites.union(parts), "merged", True))

    def origin(self, name: Name, is_field: bool = False) -> Name:
        """The map with one row for each batch of a map or field."""

        def make() -> Name:
            batches = sites.batches(self.sites(name, is_field))
            # Tensors with the same batches share the map, so their pooled rows can be joined.
            for other, known in self.maps.items():
                if not any(other.stride) and _are_same(known, batches):
                    return other
            return self.add(batches)

        return self._once(("origin", name, is_field), make)

    def quantize(self, field: Name, stride: Stride, label: str = "") -> Name:
        """The map of the cells that hold a field's points."""
        return self._once(
            ("voxels", field, stride, label),
            lambda: self.add(sites.voxels(self.sites(field, True), stride), label),
        )

    def corners(self, field: Name) -> Name:
        """The map of every corner of each point's cell."""
        points = self.sites(field, True)
        return self._once(("corners", field), lambda: self.add(sites.corners(points)))

    def matched(self, field: Name, voxels: Name) -> tuple[Sites, Sites]:
        """The sites of a field and of a map, which from now on count as matched."""
        pair = self.sites(field, True), self.sites(voxels)
        self.quantized[field, voxels] = None
        return pair


@exportable
def _are_same(first: Sites, second: Sites) -> bool:
    return traced(lambda: first.coordinates().equal(second.coordinates()))
