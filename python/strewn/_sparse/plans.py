"""Which rows of some sites feed which rows of others. Each plan is built once, and kept by them."""

import functools
import itertools
from typing import NamedTuple

import torch
from torch import Tensor

from strewn._eager import exportable
from strewn._native import Region
from strewn._sparse.sites import Sites
from strewn.backends import select
from strewn.backends.interface import CoordinateMap, KernelMap
from strewn.ops.convolution import Neighbours
from strewn.ops.edges import Column, Edges, every_row


class Window(NamedTuple):
    """Pairs each voxel `u` of `target` with the voxels `u + offset` of `source`.

    Of repeated sources the first is read, and repeated targets all get the same. A transposed
    window has the pairs of the one that it undoes, from `target` to `source`.
    """

    source: Sites
    target: Sites
    region: Region
    transposed: bool = False

    def _undone(self) -> "Window":
        return Window(self.target, self.source, self.region)

    def neighbours(self) -> Neighbours:
        """The pairs, for a convolution."""
        if self.transposed:
            return self._undone().neighbours().reversed()
        source, target, region, _ = self
        return source.plan(region, target, lambda: _neighbours(source.map, target.map, region))

    def edges(self, for_max: bool = False) -> Edges:
        """The pairs as edges: labelled by offset, or for a maximum in order of source."""
        if self.transposed:
            return self._undone().edges(for_max).reversed()

        def build() -> Edges:
            pairs = self.neighbours().pairs
            offsets, sources, targets = select("coordinates", self.source.device).pair_lists(pairs)
            ends = Column(sources, pairs.sources), Column(targets, pairs.targets)
            edges = Edges(*ends, Column(offsets, pairs.volume))
            return edges.by_source() if for_max else edges

        return self.source.plan((self.region, for_max), self.target, build)


def _neighbours(source: CoordinateMap, target: CoordinateMap, region: Region) -> Neighbours:
    def merged() -> tuple[KernelMap, Tensor]:
        backend = select("coordinates", target.device)
        distinct, _, rows = backend.insert(target.coordinates(), target.tensor_stride)
        return source.kernel_map(distinct, region), rows

    lazily = functools.cache(merged) if target.has_repeats else None
    return Neighbours([source.kernel_map(target, region)], merged=lazily)


def same_rows(part: Sites, whole: Sites) -> Tensor:
    """For each voxel of `part`, the row of `whole` with its coordinate, or -1."""
    return part.plan("same rows", whole, lambda: whole.map.find(part.map.coordinates()))


@exportable
def cell_rows(fine: Sites, coarse: Sites) -> Tensor:
    """For each of the fine sites, the row of `coarse` whose cell holds it, or -1."""

    def build() -> Tensor:
        if fine.stride:
            return fine.map.stride_map(coarse.map)
        if not any(coarse.stride):
            return batch_rows(fine, coarse)
        backend = select("coordinates", fine.device)
        return coarse.map.find(backend.quantize(fine.points, coarse.stride))

    return fine.plan("cell rows", coarse, build)


def cell_edges(fine: Sites, coarse: Sites) -> Edges:
    """An edge from each of the fine sites to the row of `coarse` whose cell holds it, if any."""

    def build() -> Edges:
        rows = cell_rows(fine, coarse)
        if not len(rows) or int(rows.min()) >= 0:
            return Edges(every_row(rows), Column(rows, len(coarse)))
        present = (rows >= 0).nonzero()[:, 0]
        return Edges(Column(present, len(rows)), Column(rows[present], len(coarse)))

    return fine.plan("cell edges", coarse, build)


def batch_rows(sites: Sites, pooled: Sites) -> Tensor:
    """For each site, the one row of `pooled` that has its batch."""
    origin, rows = sites.batching()

    def build() -> Tensor:
        own, given = (each.coordinates()[:, 0].contiguous() for each in (origin, pooled.map))
        if own.equal(given):
            return rows
        batches, order = given.sort()
        places = torch.searchsorted(batches, own)
        counts = torch.searchsorted(batches, own, right=True) - places
        if len(wrong := (counts != 1).nonzero()[:, 0]):
            raise ValueError(
                f"a broadcast needs one row for each batch, but got {int(counts[wrong[0]])} for "
                f"batch {int(own[wrong[0]])}: pool it from a tensor that has them all"
            )
        return order[places].index_select(0, rows)

    return rows if pooled.map is origin else sites.plan("batch rows", pooled, build)


def by_batch(sites: Sites) -> tuple[Tensor, list[int]]:
    """The rows in order of batch, and where those of each batch number start, from zero on."""

    def build() -> tuple[Tensor, list[int]]:
        origin, rows = sites.batching()
        batches = origin.coordinates()[:, 0].tolist()
        if batches and not 0 <= batches[0] <= batches[-1] < 2**24:
            raise ValueError(
                f"batches are listed by number, so the numbers {batches[0]} to {batches[-1]} must "
                f"be in 0..{2**24}: is the batch the first column of the coordinates?"
            )
        segments = Edges.into(Column(rows, len(batches))).segments
        counts = [0] * (batches[-1] + 1 if batches else 0)
        for batch, count in zip(batches, segments.offsets.diff().tolist(), strict=True):
            counts[batch] = count
        return segments.sources, [0, *itertools.accumulate(counts)]

    return sites.plan("by batch", sites, build)
