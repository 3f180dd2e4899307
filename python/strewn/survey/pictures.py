"""Points drawn into a PNG."""

import colorsys
import struct
import zlib
from collections.abc import Sequence

import numpy as np

_SIDE = 720
_PAPER = "#ffffff"
_COLOURS = ["#c8b68e", "#3f8f4a", "#d1495b", "#3d7ea6", "#8e6bb3", "#edae49", "#5bc0be", "#774936"]


def class_colours(count: int) -> list[str]:
    """A colour for each class, as CSS writes it."""
    hues = (colorsys.hls_to_rgb(number * 0.618 % 1, 0.45, 0.6) for number in range(count))
    more = ["#" + bytes(round(255 * part) for part in colour).hex() for colour in hues]
    return (_COLOURS + more)[:count]


class View:
    """Points seen obliquely from the south, lighter where they are higher."""

    def __init__(self, positions: np.ndarray) -> None:
        x, y, z = (positions - positions.min(0)).T
        # A stray point far above or below must not shrink the rest.
        z = np.clip(z, *np.percentile(z, [0.1, 99.9]))
        z -= z.min()
        across, down = x, -(0.8 * y + 0.6 * z)
        down -= down.min()
        pixels = _SIDE / (max(across.max(), down.max()) or 1.0)
        dot = int(np.clip(1.3 * pixels * np.sqrt(x.max() * y.max() / len(x)), 1, 8))
        columns, rows = (across * pixels).astype(int), (down * pixels).astype(int)
        order = np.argsort(0.8 * z - 0.6 * y)
        nearest = np.full((rows.max() + dot, columns.max() + dot), -1)
        for row, column in np.ndindex(dot, dot):
            np.maximum.at(nearest, (rows[order] + row, columns[order] + column), np.arange(len(x)))
        self._is_blank, self._points = nearest < 0, order[nearest]
        self._light = (0.8 + 0.3 * z / (z.max() or 1.0))[self._points, None]

    def png(self, numbers: np.ndarray, colours: Sequence[str]) -> bytes:
        """Each point in the colour of its number."""
        palette = np.array([list(bytes.fromhex(colour[1:])) for colour in (*colours, _PAPER)])
        image = np.minimum(palette[:-1][numbers[self._points]] * self._light, 255) // 8 * 8
        image[self._is_blank] = palette[-1]
        return _encode(image.astype(np.uint8))


def _encode(image: np.ndarray) -> bytes:
    height, width, _ = image.shape
    lines = np.insert(image.reshape(height, -1), 0, 0, axis=1)
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(lines.tobytes()),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
