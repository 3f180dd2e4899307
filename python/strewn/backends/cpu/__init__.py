"""The CPU back end, which allocates outputs and calls Rust."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from strewn._native import KernelMap
    from strewn.backends.cpu import (
        convolution,
        coordinates,
        normalization,
        scatter,
        segments,
        sphere,
    )
    from strewn.backends.cpu.coordinates import CoordinateMap
    from strewn.backends.interface import Backend

    Backend[CoordinateMap, KernelMap](
        convolution, coordinates, normalization, scatter, segments, sphere
    )
