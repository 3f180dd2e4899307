"""What the tensors of one forward pass share."""

from typing import Any, NamedTuple

from strewn._sparse.plans import Window
from strewn._sparse.rows import Rows

__all__ = ["TensorCache"]

Extent = tuple[int, ...] | None


class Pairs(NamedTuple):
    """A layer's pairs, for the layers that repeat it or undo it."""

    geometry: Any
    source: Rows
    source_range: Extent
    target: Rows
    target_range: Extent
    window: Window | None
    """None in a copy, since sites are not pickled."""

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Pairs, self._replace(window=None)[:]


class TensorCache:
    """`kmaps` lists the recent `Pairs` of each tensor stride, kernel size and stride.

    Programs fill or clear the other two, which strewn never reads, and add attributes of their own.
    """

    def __init__(self) -> None:
        self.kmaps: dict[Any, list[Pairs]] = {}
        self.cmaps: dict[Any, Any] = {}
        self.hashmaps: dict[Any, Any] = {}

    def _rows_of(self, coords: Any) -> Rows | None:
        """The rows that a layer has used with this very tensor of coordinates."""
        layers = (pairs for recent in self.kmaps.values() for pairs in recent)
        ends = (rows for pairs in layers for rows in (pairs.target, pairs.source))
        return next((rows for rows in ends if rows._indices is coords), None)
