"""The CPU back end, which allocates outputs and calls Rust."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from strewn._native import KernelMap
    from strewn.backends.cpu import (
        attention,
        convolution,
        coordinates,
        normalization,
        points,
        scatter,
        segments,
        sphere,
    )
    from strewn.backends.cpu.coordinates import CoordinateMap
    from strewn.backends.interface import Backend

    Backend[CoordinateMap, KernelMap](
        attention, convolution, coordinates, normalization, points, scatter, segments, sphere
    )
