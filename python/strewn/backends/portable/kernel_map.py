"""The plan of a convolution: which source row feeds which target row through which offset."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from strewn.backends.tensors import numbers


class Table(NamedTuple):
    """A column for each target, in any order."""

    neighbours: Tensor
    """For each offset and column, the source row or -1."""
    rows: Tensor
    """Each column's target row."""


class Pairs(NamedTuple):
    """The pairs, offset after offset. Within an offset no target occurs twice."""

    counts: list[int]
    sources: Tensor
    targets: Tensor


class KernelMap(ABC):
    """The pairs between two maps. The table's size is known, so building it waits for nothing."""

    centre: int | None = None
    """The offset, if one is known, that pairs each row with itself."""

    def __init__(self, sources: int, targets: int, volume: int, device: torch.device) -> None:
        self.sources, self.targets, self.volume, self.device = sources, targets, volume, device
        self.derived: dict[Any, Any] = {}
        """What other back ends have made of this map, which lives as long as it does."""

    @property
    def is_identity(self) -> bool:
        """Whether a convolution along it is a plain matrix product."""
        return self.volume == 1 and self.centre == 0

    @property
    @abstractmethod
    def table(self) -> Table:
        """The pairs by target."""

    @cached_property
    def by_target(self) -> Tensor:
        """For each target in turn and each offset, one more than the source row, or zero."""
        neighbours, rows = self.table
        places = neighbours.new_empty(self.targets, self.volume)
        return places.index_put_((rows,), neighbours.T).add_(1).view(-1)

    @cached_property
    def pairs(self) -> Pairs:
        """The pairs by offset. The first use waits for their numbers."""
        neighbours, rows = self.table
        present = neighbours >= 0
        offsets, columns = present.nonzero().unbind(1)
        return Pairs(present.sum(1).tolist(), neighbours[offsets, columns], rows[columns])

    @property
    def pair_count(self) -> int:
        """The number of pairs."""
        return len(self.pairs.sources)

    def transposed(self) -> "KernelMap":
        """The same pairs with sources and targets swapped."""
        return Transposed(self)


class Searched(KernelMap):
    """A map from a neighbour search.

    It is symmetric if it joins a map to itself, and reversing its offsets negates them.
    """

    def __init__(self, table: Table, sources: int, is_symmetric: bool, has_repeats: bool) -> None:
        super().__init__(sources, len(table.rows), len(table.neighbours), table.rows.device)
        self._table, self._has_repeats = table, has_repeats
        if is_symmetric and self.volume % 2 and not has_repeats:
            self.centre = self.volume // 2

    @property
    def table(self) -> Table:
        """The pairs by target."""
        return self._table

    def transposed(self) -> KernelMap:
        """The same pairs with sources and targets swapped, unless repeated targets forbid it."""
        swapped = Transposed(self)
        if self._has_repeats:
            kept = (swapped.table.neighbours >= 0).sum(1).tolist()
            for offset, count in enumerate(self.pairs.counts):
                if kept[offset] < count:
                    raise ValueError(f"a target has two pairs with offset {offset}")
        return swapped


class Transposed(KernelMap):
    """Another map, read the other way. With a centre, it is also that map with offsets reversed."""

    def __init__(self, forward: KernelMap) -> None:
        super().__init__(forward.targets, forward.sources, forward.volume, forward.device)
        self.forward, self.centre = forward, forward.centre

    @cached_property
    def table(self) -> Table:
        """The pairs by target."""
        neighbours, rows = self.forward.table
        # Column zero takes the absent pairs.
        swapped = neighbours.new_full((self.volume, self.targets + 1), -1)
        swapped.scatter_(1, neighbours.long() + 1, rows.expand_as(neighbours))
        return Table(swapped[:, 1:].contiguous(), numbers(self.targets, self.device))

    @cached_property
    def by_target(self) -> Tensor:
        """For each target in turn and each offset, one more than the source row, or zero."""
        if self.centre is None:
            return super().by_target
        return self.forward.by_target.view(self.targets, self.volume).flip(1).view(-1)

    @cached_property
    def pairs(self) -> Pairs:
        """The pairs by offset."""
        counts, sources, targets = self.forward.pairs
        return Pairs(counts, targets, sources)


class Identity(KernelMap):
    """Pairs each row with itself."""

    centre = 0

    def __init__(self, rows: int, device: torch.device) -> None:
        super().__init__(rows, rows, 1, device)

    @cached_property
    def table(self) -> Table:
        """The pairs by target."""
        return Table(self.pairs.sources[None], self.pairs.targets)

    @cached_property
    def pairs(self) -> Pairs:
        """The pairs by offset."""
        rows = numbers(self.targets, self.device)
        return Pairs([self.targets], rows, rows)
