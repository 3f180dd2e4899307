"""The one class of the original's compiled module that programs use."""

from typing import Any

import torch
from torch import Tensor

from strewn._sparse import sites
from strewn._sparse.arguments import as_int32, per_axis
from strewn._sparse.trace import unsaved
from strewn.torchsparse.nn.utils import get_kernel_offsets

__all__ = ["GPUHashTable"]


class GPUHashTable:
    """Finds the rows of coordinates whose batch comes last. It needs none of the given storage."""

    def __init__(self, *storage: Any) -> None:
        self._inserted: list[sites.Sites] = []

    @unsaved
    def insert_coords(self, coords: Tensor) -> None:
        """Add coordinates, numbered by their rows. Of repeated ones the first is found."""
        self._inserted.append(sites.insert(coords.roll(1, 1), (1, 1, 1), keep_rows=True).sites)

    @unsaved
    def lookup_coords(self, coords: Tensor, sizes: Any, strides: Any, volume: Any) -> Tensor:
        """(N, volume) int32: one more than the row at `coords * strides + offset`, or 0."""
        offsets = get_kernel_offsets(sizes, device=coords.device)
        if len(offsets) != int(volume):
            raise ValueError(f"the kernel has {len(offsets)} offsets, not {int(volume)}")
        factors = torch.tensor([1, *per_axis(strides, 3, "the strides")], device=coords.device)
        centres = as_int32(coords).roll(1, 1) * factors
        places = centres[:, None] + torch.nn.functional.pad(offsets, (1, 0))
        queries = as_int32(places.flatten(0, 1))
        found = queries.new_zeros(len(queries))
        for each in self._inserted:
            found = found.where(found > 0, each.map.find(queries) + 1)
        return found.view(places.shape[:2])
