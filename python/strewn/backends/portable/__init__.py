"""The portable back end: plain PyTorch operations, for any device."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from strewn.backends.interface import Backend
    from strewn.backends.portable import (
        attention,
        convolution,
        coordinates,
        normalization,
        points,
        scatter,
        segments,
        sphere,
    )
    from strewn.backends.portable.coordinates import CoordinateMap
    from strewn.backends.portable.kernel_map import KernelMap

    Backend[CoordinateMap, KernelMap](
        attention, convolution, coordinates, normalization, points, scatter, segments, sphere
    )
