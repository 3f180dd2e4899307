"""Checks of the sizes that users pass."""

import operator
from collections.abc import Sequence
from typing import Any


def count(name: str, value: Any, least: int = 1) -> int:
    """`value` as an integer of at least `least`."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} is {value!r}, but must be an integer") from None
    if number < least:
        raise ValueError(f"{name} is {number}, but must be at least {least}")
    if number >= 1 << 31:
        raise OverflowError(f"{name} is {number}, but must be below 2**31")
    return number


def grid_shape(name: str, shape: Sequence[int]) -> tuple[int, int]:
    """The numbers of latitudes and longitudes."""
    try:
        latitudes, longitudes = shape
    except (TypeError, ValueError):
        raise ValueError(f"{name} is {shape!r}, but must be (latitudes, longitudes)") from None
    return count(f"{name}[0]", latitudes), count(f"{name}[1]", longitudes)
