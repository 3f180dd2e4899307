"""Coordinate maps and kernel maps, by sorting packed keys. Row numbers are int32 tensors.

The rules for arguments are the CPU back end's, which applies them here to maps with no rows.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import ClassVar, cast

import numpy as np
import torch
from torch import Tensor

from strewn._native import Region
from strewn.backends import interface
from strewn.backends.checks import check_devices, check_row_count
from strewn.backends.cpu import coordinates as cpu
from strewn.backends.interface import Insertion, Stride
from strewn.backends.portable import keys
from strewn.backends.portable.cells import floor_to, no_rows, quantize, voxel_indices
from strewn.backends.portable.kernel_map import Identity, KernelMap, Searched, Table
from strewn.backends.portable.keys import Box, Packing, SortedKeys
from strewn.backends.portable.tensors import running_count, set_places, upload
from strewn.backends.tensors import numbers, wide_type

__all__ = [
    "identity_map",
    "insert",
    "merge",
    "origin",
    "pair_lists",
    "quantize",
    "splat_sites",
    "voxel_indices",
]


class CoordinateMap:
    """Numbered int32 coordinates on a grid. It never changes."""

    search: ClassVar[keys.Search] = keys.search

    def __init__(
        self, rows: Tensor, tensor_stride: Stride, order: Tensor, box: Box, has_repeats: bool
    ) -> None:
        self._rows, self.tensor_stride, self.device = rows, tuple(tensor_stride), rows.device
        self._order = order
        """Every row once, in ascending order of coordinate and then of row."""
        self._box, self.has_repeats = box, has_repeats
        self._rules = cast(cpu.CoordinateMap, cpu.insert(no_rows(rows), tensor_stride).map)

    @classmethod
    def insert(
        cls, coordinates: Tensor, tensor_stride: Stride, keep_rows: bool = False
    ) -> Insertion:
        cpu.insert(no_rows(coordinates), tensor_stride)
        rows = coordinates.clone(memory_format=torch.contiguous_format)
        return cls._number(rows, tensor_stride, Box.around(rows), keep_rows)

    @classmethod
    def _number(cls, rows: Tensor, stride: Stride, box: Box, keep_rows: bool = False) -> Insertion:
        """`insert`, taking over `rows`. Waits once, for the number of distinct ones."""
        check_row_count("coordinates", len(rows))
        order, begins = keys.sort_rows(rows, box)
        is_first = torch.empty_like(begins).scatter_(0, order, begins)
        unique = is_first.nonzero()[:, 0].int()
        if len(unique) == len(rows):
            return Insertion(cls(rows, stride, order.int(), box, False), unique, unique.clone())
        runs = running_count(begins)
        firsts = order[set_places(runs, len(unique))].int()
        if keep_rows:
            new = cls(rows, stride, order.int(), box, True)
        else:
            firsts = running_count(is_first)[firsts] - 1
            new = cls(rows[unique], stride, firsts, box, False)
        return Insertion(new, unique, torch.empty_like(runs).scatter_(0, order, firsts[runs - 1]))

    @classmethod
    def origin(cls, coordinates: Tensor) -> Insertion:
        zeros = cpu.origin(no_rows(coordinates)).map.tensor_stride
        found, unique, inverse = cls.insert(floor_to(coordinates, (1, *zeros)), zeros)
        seen = cast(CoordinateMap, found)
        order = seen._order
        batches = cls(seen._rows[order], zeros, numbers(len(seen), seen.device), seen._box, False)
        return Insertion(batches, unique[order], order.argsort().int()[inverse])

    @classmethod
    def merge(cls, maps: Sequence["CoordinateMap"]) -> Insertion:
        stride = cpu.merge([each._rules for each in maps]).map.tensor_stride
        parts, box = [each._rows for each in maps], maps[0]._box
        check_devices(maps[0].device, *parts)
        for each in maps:
            box = box.union(each._box)
        return cls._number(torch.cat(parts), stride, box)

    @classmethod
    def splat_sites(cls, points: Tensor) -> interface.CoordinateMap:
        ones = (1,) * (points.shape[1] - 1)
        return cls.insert(quantize(points, ones), ones).map.expand(_corners(ones), ones, True)

    def __len__(self) -> int:
        return len(self._rows)

    def coordinates(self) -> Tensor:
        return self._rows.clone()

    def _on_cpu(self) -> interface.CoordinateMap:
        """A copy that can tell whether a row overflows when the box does, and name that row."""
        return cpu.insert(self._rows.cpu(), self.tensor_stride, True).map

    def find(self, queries: Tensor) -> Tensor:
        self._rules.find(no_rows(queries))
        return self._find(queries, Box.around(queries))

    def _find(self, queries: Tensor, box: Box) -> Tensor:
        return self._find_around(queries, box, np.zeros((1, queries.shape[1]), np.int64))[0]

    def _find_around(self, queries: Tensor, box: Box, offsets: np.ndarray) -> Tensor:
        """For each offset and each query in `box`, the row at their sum, or -1."""
        check_devices(self.device, queries)
        if not len(self) or not len(queries):
            return self._order.new_full((len(offsets), len(queries)), -1)
        packing = Packing(self._box.union(box).union(box.moved(offsets)), len(self), self.device)
        words = packing.words(self._rows[self._order])
        own = SortedKeys(words, packing.radices, self._order, self.has_repeats)
        return type(self).search(own, packing.words(queries), packing.steps(offsets))

    def stride(self, stride: Stride) -> Insertion:
        coarse = self._rules.stride(stride).map.tensor_stride
        box = self._box.floored((1, *coarse))
        if not box.fits_int32:
            self._on_cpu().stride(stride)
        return self._number(floor_to(self._rows, (1, *coarse)), coarse, box)

    def stride_map(self, coarse: "CoordinateMap") -> Tensor:
        self._rules.stride_map(coarse._rules)
        sizes = (1, *coarse.tensor_stride)
        box = self._box.floored(sizes)
        if not box.fits_int32:
            self._on_cpu().stride_map(coarse._rules)
        return coarse._find(floor_to(self._rows, sizes), box)

    def expand(
        self, region: Region, tensor_stride: Stride, transposed: bool
    ) -> interface.CoordinateMap:
        self._rules.expand(region, tensor_stride, transposed)
        check_row_count("generated sites", len(self) * region.volume)
        offsets = _offsets(region) if transposed else -_offsets(region)
        box = self._box.moved(offsets)
        if not box.fits_int32:
            self._on_cpu().expand(region, tensor_stride, transposed)
        sites = (self._rows[:, None] + upload(offsets, self.device, torch.int32)).flatten(0, 1)
        if not transposed and max(tensor_stride) > 1:
            sites = sites[(floor_to(sites, (1, *tensor_stride)) == sites).all(1)]
        return self._number(sites, tensor_stride, box).map

    def expand_within(
        self, region: Region, tensor_stride: Stride, bounds: Stride
    ) -> "CoordinateMap":
        self._rules.expand_within(region, tensor_stride, bounds)
        check_row_count("generated sites", len(self) * region.volume)
        ends = [min(end, 2**31) for end in bounds]
        offsets = upload(_offsets(region), self.device)
        sizes, limits = upload([tensor_stride, ends], self.device)
        sites = (self._rows[:, None] - offsets).flatten(0, 1)
        axes = sites[:, 1:]
        sites = sites[((axes % sizes == 0) & (axes >= 0) & (axes < limits)).all(1)].int()
        box = Box(
            (self._box.low[0], *(0 for _ in ends)),
            (self._box.high[0], *(max(end - 1, 0) for end in ends)),
        )
        order, begins = keys.sort_rows(sites, box)
        rows = sites[order[begins]]
        return type(self)(rows, tensor_stride, numbers(len(rows), self.device), box, False)

    def prune(self, keep: Tensor) -> tuple["CoordinateMap", Tensor]:
        if keep.numel() != len(self):
            raise ValueError(
                f"the mask has {keep.numel()} values, but needs one for each of {len(self)} rows"
            )
        check_devices(self.device, keep)
        keep = keep.reshape(-1).bool()
        kept = keep.nonzero()[:, 0].int()
        staying = self._order[set_places(running_count(keep[self._order]), len(kept))]
        order = running_count(keep)[staying] - 1
        rest = type(self)(self._rows[kept], self.tensor_stride, order, self._box, self.has_repeats)
        return rest, kept

    def kernel_map(self, target: "CoordinateMap", region: Region) -> KernelMap:
        self._rules.kernel_map(target._rules, region)
        offsets = _offsets(region)
        # In sorted order, neighbouring searches and gathers read neighbouring memory.
        neighbours = self._find_around(target._rows[target._order], target._box, offsets)
        is_symmetric = target is self and np.array_equal(offsets[::-1], -offsets)
        table = Table(neighbours, target._order)
        return Searched(table, len(self), is_symmetric, target.has_repeats)

    def interpolation(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        self._rules.interpolation(no_rows(points))
        cells, steps = quantize(points, self.tensor_stride), _offsets(_corners(self.tensor_stride))
        found = self._find_around(cells, Box.around(cells), steps).T
        queries, corners = (found >= 0).nonzero().unbind(1)
        check_row_count("terms", len(queries))
        every_point = torch.arange(len(points) + 1, device=self.device)
        offsets = torch.searchsorted(queries.contiguous(), every_point, out_int32=True)
        inverses = upload([1 / size for size in self.tensor_stride], self.device, torch.float64)
        along = ((points.detach()[:, 1:].double() - cells[:, 1:]) * inverses)[queries]
        is_far = upload(steps[:, 1:] > 0, self.device, torch.bool)[corners]
        # `prod` would be compiled at run time on CUDA.
        weights = functools.reduce(torch.mul, along.where(is_far, 1 - along).unbind(1))
        return offsets, found[queries, corners], weights.to(wide_type(points.dtype))


insert, origin = CoordinateMap.insert, CoordinateMap.origin
merge, splat_sites = CoordinateMap.merge, CoordinateMap.splat_sites


def _offsets(region: Region) -> np.ndarray:
    """One row for each offset, behind a zero for the batch."""
    steps = region.offsets().reshape(region.volume, -1)
    return np.concatenate([np.zeros((region.volume, 1), np.int64), steps], 1)


def _corners(stride: Stride) -> Region:
    """The corners of a cell, last axis fastest."""
    steps = np.array(list(itertools.product((0, 1), repeat=len(stride))), np.int32)
    return Region.explicit(steps, stride)


def identity_map(rows: int, device: torch.device) -> KernelMap:
    check_row_count("rows", rows)
    return Identity(rows, device)


def pair_lists(pairs: KernelMap) -> list[Tensor]:
    counts, sources, targets = pairs.pairs
    repeats = upload(counts, pairs.device, torch.int32)
    return [torch.repeat_interleave(repeats, output_size=len(sources)), sources, targets]
