"""The integer structures that every back end reads and builds."""

from typing import NamedTuple

from torch import Tensor


class Column(NamedTuple):
    """One number for each edge, and how many values it can take."""

    values: Tensor
    size: int


class Segments(NamedTuple):
    """Edges grouped by target: where each group starts, and each entry's source and label."""

    offsets: Tensor
    sources: Tensor
    labels: Tensor
    label_count: int


class Stencil(NamedTuple):
    """A filter on the sphere in one direction: psi's values, and Rust's `sphere::Taps`."""

    values: Tensor
    starts: Tensor
    sources: Tensor
    entries: Tensor
    """For each basis function and tap, an index into the values, or -1 for none."""
