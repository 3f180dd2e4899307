"""Coordinates packed into int64 words that sort as they do, and searches among them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from strewn.backends.portable.tensors import upload

_INT32 = range(-(2**31), 2**31)
_WORD_VALUES = 2**63 - 1
_QUERIES_AT_ONCE = 1 << 24
"""Bounds a search's temporaries, which take about 30 bytes for each query."""


class Box(NamedTuple):
    """Inclusive bounds on each column of some coordinates. It lives on the host.

    The box of a derived map follows from its parent's, so only new coordinates are measured.
    """

    low: tuple[int, ...]
    high: tuple[int, ...]

    @staticmethod
    def around(coordinates: Tensor) -> "Box":
        """The smallest box. Waits for the device."""
        if not len(coordinates):
            return Box((0,) * coordinates.shape[1], (0,) * coordinates.shape[1])
        return Box(*map(tuple, torch.stack(torch.aminmax(coordinates, dim=0)).tolist()))

    def union(self, other: "Box") -> "Box":
        """The box around both."""
        return Box(tuple(map(min, self.low, other.low)), tuple(map(max, self.high, other.high)))

    def moved(self, offsets: np.ndarray) -> "Box":
        """The box around its coordinates moved by each row of `offsets`."""
        low, high = offsets.min(0) + self.low, offsets.max(0) + self.high
        return Box(tuple(low.tolist()), tuple(high.tolist()))

    def floored(self, sizes: Sequence[int]) -> "Box":
        """The box around its coordinates rounded down to multiples; a size of zero gives zero."""

        def floor(corner: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(a - a % b if b else 0 for a, b in zip(corner, sizes, strict=True))

        return Box(floor(self.low), floor(self.high))

    @property
    def fits_int32(self) -> bool:
        """Whether every coordinate in it does."""
        return min(self.low) in _INT32 and max(self.high) in _INT32


class Packing:
    """Writes the coordinates of a box as mixed-radix numbers, the batch number highest.

    Inside the box, the key of a moved coordinate is the coordinate's key plus the offset's. Nearly
    always a key is one word. Each further word leaves room for a rank among `rows` rows above it.
    """

    def __init__(self, box: Box, rows: int, device: torch.device) -> None:
        self._columns: list[slice] = []
        self.radices: list[int] = []
        """How many values each word can take."""
        weights, room = np.ones(len(box.low), np.int64), _WORD_VALUES
        for column, span in enumerate(b - a + 1 for a, b in zip(*box, strict=True)):
            if self.radices and self.radices[-1] * span <= room:
                weights[self._columns[-1]] *= span
                self._columns[-1] = slice(self._columns[-1].start, column + 1)
                self.radices[-1] *= span
                continue
            room = _WORD_VALUES // (rows + 1) if self.radices else room
            if span > room:
                raise OverflowError(f"{rows} rows are too many for a column that spans {span}")
            self._columns.append(slice(column, column + 1))
            self.radices.append(span)
        self._weights = weights
        self._low, self._device_weights = upload([box.low, weights.tolist()], device)

    def words(self, coordinates: Tensor) -> list[Tensor]:
        """The rows' keys, most significant word first."""
        digits = (coordinates - self._low).mul_(self._device_weights)
        return [digits[:, columns].sum(1) for columns in self._columns]

    def steps(self, offsets: np.ndarray) -> np.ndarray:
        """What each offset adds to each word, as (words, offsets)."""
        return np.stack([offsets[:, part] @ self._weights[part] for part in self._columns])


def sort_rows(coordinates: Tensor, box: Box) -> tuple[Tensor, Tensor]:
    """The rows in order of coordinate and then of row, and which of them begin a new coordinate."""
    *higher, lowest = Packing(box, len(coordinates), coordinates.device).words(coordinates)
    keys, order = lowest.sort(stable=True)
    for word in reversed(higher):
        order = order[word[order].argsort(stable=True)]
    rows = coordinates[order] if higher else keys[:, None]
    begins = torch.ones_like(keys, dtype=torch.bool)
    begins[1:] = (rows[1:] != rows[:-1]).any(1)
    return order, begins


class SortedKeys(NamedTuple):
    """The keys of a map with at least one row, in ascending order."""

    words: list[Tensor]
    radices: list[int]
    rows: Tensor
    """The row of each key."""
    has_repeats: bool


Search = Callable[[SortedKeys, list[Tensor], np.ndarray], Tensor]


def search(keys: SortedKeys, queries: list[Tensor], steps: np.ndarray) -> Tensor:
    """For each offset and query, the first row whose key is the query's plus the step, or -1.

    A wide key is matched a word at a time: the rank of what has matched goes above the next word.
    """
    levels = keys.words[:1]
    for word, radix in zip(keys.words[1:], keys.radices[1:], strict=True):
        levels.append(torch.searchsorted(levels[-1], levels[-1]) * radix + word)
    table = keys.rows.new_empty(steps.shape[1], len(queries[0]))
    at_once = max(_QUERIES_AT_ONCE // len(queries[0]), 1)
    parts = upload(steps, table.device)[..., None].split(at_once, 1)
    for rows, moves in zip(table.split(at_once), parts, strict=True):
        places, missing = _locate(levels[0], queries[0] + moves[0])
        for at in range(1, len(levels)):
            wanted = places * keys.radices[at] + (queries[at] + moves[at])
            places, differs = _locate(levels[at], wanted)
            missing |= differs
        rows.copy_(keys.rows[places]).masked_fill_(missing, -1)
    return table


def _locate(keys: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    places = torch.searchsorted(keys, wanted).clamp_(max=len(keys) - 1)
    return places, keys[places] != wanted
