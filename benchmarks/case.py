"""One workload, in the spelling of each library that can do it."""

from collections.abc import Callable
from dataclasses import dataclass

Call = Callable[[], object]
Builder = Callable[[], Call]
"""Does the untimed set-up, and returns the call to time. ImportError means no such library."""


@dataclass(frozen=True)
class Case:
    """A workload. The first engine is strewn, and the others are its peers."""

    name: str
    engines: dict[str, Builder]
    flops: float = 0
    """Useful floating-point operations in one call, if arithmetic bounds it."""
    traffic: float = 0
    """Bytes that one call must read and write, if memory bounds it."""
