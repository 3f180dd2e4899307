"""Kernels with a stride and a padding, as in dense convolution, made into windows."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from strewn._native import Region
from strewn._sparse import sites as core
from strewn._sparse.arguments import INT32
from strewn._sparse.plans import Window
from strewn._sparse.sites import Sites
from strewn.backends.interface import Stride


class Kernel(NamedTuple):
    """Pairs each coarse cell `u` with the fine cells `u * stride - padding + j * dilation`."""

    size: Stride
    stride: Stride
    padding: Stride
    dilation: Stride

    @staticmethod
    def centred(size: Sequence[int], dilation: Sequence[int]) -> "Kernel":
        """That of a submanifold layer."""
        padding = tuple(side // 2 * step for side, step in zip(size, dilation, strict=True))
        return Kernel(tuple(size), (1,) * len(size), padding, tuple(dilation))

    def region(self, fine: Stride) -> Region:
        """Its offsets on a grid of this stride, last axis fastest."""
        return _region(self, fine)

    def coarsen(
        self,
        fine: Sites,
        extent: Sequence[int] | None,
        /,
        signed: bool = False,
        overhang: Stride | None = None,
    ) -> Window:
        """From these sites to the cells whose windows hold one, limited as in `expand_within`."""
        if any(size not in INT32 for size in self._coarser(fine.stride)):
            fine = core.rescale(fine, (1,) * len(self.size))
        region = self.region(fine.stride)
        stride = self._coarser(fine.stride)
        coarse = core.expand_within(fine, region, stride, extent, signed, overhang)
        return Window(fine, coarse, region)

    def refine(self, coarse: Sites, extent: Sequence[int] | None, /) -> Window:
        """From these sites to every cell within `extent` that is in the window of one."""
        if any(size % factor for size, factor in zip(coarse.stride, self.stride, strict=True)):
            coarse = core.rescale(coarse, self.stride)
        stride = tuple(
            size // factor for size, factor in zip(coarse.stride, self.stride, strict=True)
        )
        region = self.region(stride).mirrored()
        return Window(coarse, core.expand_within(coarse, region, stride, extent), region)

    def between(self, fine: Sites, coarse: Sites) -> Window:
        """From some fine sites to some coarse ones."""
        coarse = core.rescale(coarse, self._coarser(fine.stride))
        return Window(fine, coarse, self.region(fine.stride))

    def _coarser(self, fine: Stride) -> Stride:
        return tuple(size * factor for size, factor in zip(fine, self.stride, strict=True))


@functools.lru_cache(256)
def _region(kernel: Kernel, fine: Stride) -> Region:
    Region.cube(kernel.size, kernel.dilation)  # refuses one that is too large to list
    steps = np.indices(kernel.size).reshape(len(fine), -1).T * kernel.dilation - kernel.padding
    return Region.explicit(np.ascontiguousarray(steps, np.int32), fine)


def undone(window: Window) -> Window:
    """The same pairs the other way, in which every repeat of a site gets what its first does."""
    source, target, region, _ = window
    if source.map.has_repeats:
        return Window(target, source, region.mirrored())
    return Window(target, source, region, transposed=True)
