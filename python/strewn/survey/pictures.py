"""The command's palette and pictures, for a report."""

from collections.abc import Iterable, Sequence

import numpy as np

from strewn import _native

# Turns the view from above into an oblique one from the south.
_TILT = np.array([[1, 0, 0], [0, 0.8, -0.6], [0, 0.6, 0.8]])


def class_colours(names: Iterable[str]) -> list[str]:
    """A colour for each class, as CSS writes it."""
    return ["#" + _native.class_colour(place, name).hex() for place, name in enumerate(names)]


def png(positions: np.ndarray, numbers: np.ndarray, colours: Sequence[str]) -> bytes:
    """Each point in the colour of its number, which counts from the end if it is negative."""
    palette = [bytes.fromhex(colour[1:]) for colour in colours]
    places = (numbers.astype(int) % len(palette)).astype(np.uint16)
    return _native.draw_points((positions @ _TILT).ravel(), places, palette)
