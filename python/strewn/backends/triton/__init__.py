"""The Triton back end: the portable one, with kernels for its hot functions."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from strewn.backends.interface import Backend
    from strewn.backends.portable.coordinates import CoordinateMap
    from strewn.backends.portable.kernel_map import KernelMap
    from strewn.backends.triton import (
        convolution,
        coordinates,
        normalization,
        scatter,
        segments,
        sphere,
    )

    Backend[CoordinateMap, KernelMap](
        convolution, coordinates, normalization, scatter, segments, sphere
    )
