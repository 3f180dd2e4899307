"""The Triton back end: the portable one, with kernels for its hot functions."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from strewn.backends.interface import Backend
    from strewn.backends.portable.coordinates import CoordinateMap
    from strewn.backends.portable.kernel_map import KernelMap
    from strewn.backends.triton import (
        attention,
        convolution,
        coordinates,
        normalization,
        points,
        scatter,
        segments,
        sphere,
    )

    Backend[CoordinateMap, KernelMap](
        attention, convolution, coordinates, normalization, points, scatter, segments, sphere
    )
