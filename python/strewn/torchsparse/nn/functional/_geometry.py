"""torchsparse's rules for a layer's sites and pairs, as the core's windows."""

import functools
import math
from typing import NamedTuple

import numpy as np

from strewn._native import Region
from strewn._sparse.kernels import Kernel
from strewn._sparse.plans import Window
from strewn._sparse.sites import Sites
from strewn.backends.interface import Stride
from strewn.torchsparse.nn.utils import kernel_indices
from strewn.torchsparse.utils.tensor_cache import Extent

_ONES, _ZEROS = (1, 1, 1), (0, 0, 0)


class _Kernel(Kernel):
    """A kernel whose offsets are in the order of torchsparse's weights."""

    def region(self, fine: Stride) -> Region:
        return _region(self.size, self.padding, fine)


@functools.lru_cache(256)
def _region(size: Stride, padding: Stride, fine: Stride) -> Region:
    return Region.explicit(np.ascontiguousarray(kernel_indices(size) - padding, np.int32), fine)


class Geometry(NamedTuple):
    """All that decides a layer's sites and pairs, beside its input."""

    size: Stride
    stride: Stride
    padding: Stride
    is_hashmap: bool
    is_minkowski: bool
    allows_negative: bool

    @property
    def _centred(self) -> Kernel:
        return _Kernel(self.size, self.stride, tuple((side - 1) // 2 for side in self.size), _ONES)

    @property
    def kernel(self) -> Kernel:
        """Which fine cells each coarse one reads."""
        if self.is_hashmap or (self.stride == _ONES and math.prod(self.size) % 2):
            return self._centred
        return _Kernel(
            self.size, self.stride, _ZEROS if self.stride == _ONES else self.padding, _ONES
        )

    def forward(self, fine: Sites, extent: Extent) -> tuple[Window, Extent]:
        """The pairs of a layer that is not transposed, and its output's range."""
        if self.stride == _ONES:
            return Window(fine, fine, self.kernel.region(fine.stride)), extent
        is_tiling = all(
            step in (1, side) for side, step in zip(self.size, self.stride, strict=True)
        )
        is_floored = self.is_hashmap and (is_tiling or self.is_minkowski)
        # An axis of n cells gives (n - 1 + overhang) // stride + 1.
        overhang = 2 * np.array(self.padding) - self.size + 1
        if extent is not None:
            beyond = overhang.clip(0) if is_floored else overhang
            extent = (extent[0], *((beyond + extent[1:] - 1) // self.stride + 1).tolist())
        if is_floored:
            cells = Kernel(self.stride, self.stride, _ZEROS, _ONES)
            window = cells.coarsen(fine, None, signed=True)
        else:
            windows = _Kernel(self.size, self.stride, self.padding, _ONES)
            past = None if extent else tuple(overhang.tolist())
            window = windows.coarsen(fine, extent and extent[1:], self.allows_negative, past)
        return window._replace(region=self.kernel.region(window.source.stride)), extent

    def generate(self, coarse: Sites, extent: Extent) -> tuple[Window, Extent]:
        """The pairs of a generative layer, and its output's range."""
        window = self._centred.refine(coarse, None)
        if extent is not None:
            last = np.subtract(extent[1:], 1) * self.stride
            cells = last + np.maximum(self.stride, np.array(self.size) // 2 + 1)
            extent = (extent[0], *cells.tolist())
        # It writes where the kernel reaches from an input, but reads as an ordinary layer does.
        return window._replace(region=window.region.mirrored()), extent
