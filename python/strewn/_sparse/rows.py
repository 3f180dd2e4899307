"""For tensors that count cells of their own grid: keeps their indices in step with their sites."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from strewn._eager import is_exporting
from strewn._sparse import functions
from strewn._sparse import sites as core
from strewn._sparse.sites import Sites
from strewn._sparse.trace import traced


class Rows:
    """The indices that some tensors share, or their sites: each is made from the other on demand.

    Sites keep the stride of the layers that made them, which is what lets an export run in tiles.
    """

    def __init__(self, indices: Any = None, sites: Sites | None = None) -> None:
        self._indices, self._sites = indices, sites
        self._snapshot: Tensor | int | None = None

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return Rows, (self.indices,)

    def __len__(self) -> int:
        return self.count

    @property
    def count(self) -> int:
        """`len`, which under `torch.export` may be a symbol."""
        if self._indices is not None:
            return self._indices.shape[0]
        return 0 if self._sites is None else self._sites.count

    @property
    def indices(self) -> Tensor:
        """The batch and the cell of each row."""
        if self._indices is None and self._sites is not None:
            self._fetch(self._sites)
        return self._indices

    @torch.compiler.disable
    def _fetch(self, sites: Sites) -> None:
        self._indices = core.cell_indices(sites)
        traced(self._take_snapshot)

    def sites(self, user: str) -> Sites:
        """The sites at the present indices. `user` is named if those are unfit."""
        if self._sites is None or not (self._indices is None or traced(self._is_unchanged)):
            check_indices(self._indices, user)
            stride = (1,) * (self._indices.shape[1] - 1)
            self._sites = core.insert(self._indices, stride, keep_rows=True).sites
            traced(self._take_snapshot)
        return self._sites

    def _take_snapshot(self) -> None:
        # A version misses a write through NumPy or `.data`, but comparing would wait for a GPU.
        is_compared = (self._indices.is_cpu or self._indices.is_inference()) and not is_exporting()
        self._snapshot = self._indices.clone() if is_compared else self._indices._version

    def _is_unchanged(self) -> bool:
        now, then = self._indices, self._snapshot
        if not isinstance(then, Tensor):
            return now._version == then
        return np.array_equal(now.numpy(), then.numpy()) if now.is_cpu else now.equal(then)


def check_indices(indices: Any, user: str) -> None:
    """Refuse what is not an int32 matrix with a batch column and at least one axis."""
    if not isinstance(indices, Tensor):
        raise TypeError(f"{user}: the indices must be a torch.Tensor, not {type(indices).__name__}")
    if indices.dtype is not torch.int32:
        raise TypeError(f"{user}: the indices are {indices.dtype}, but must be int32: call .int()")
    if indices.dim() != 2 or indices.shape[1] < 2:
        raise ValueError(
            f"{user}: the indices have shape {tuple(indices.shape)}, but need a row for each site, "
            "of its batch and its cell"
        )


def count_batches(sites: Sites) -> int:
    """One more than the highest batch number."""
    return traced(lambda: int(sites.map.coordinates()[:, 0].max()) + 1 if len(sites) else 0)


def merged_example(features: Tensor, coordinates: Tensor, mode: Any) -> tuple[Tensor, Sites]:
    """An export's input with one row for each voxel: their mean, unless `mode` says otherwise."""
    inserted = core.insert(coordinates, (1,) * (coordinates.shape[1] - 1))
    ways = {"RANDOM_SUBSAMPLE": "first", "UNWEIGHTED_SUM": "sum"}
    how = ways.get(getattr(mode, "name", ""), "mean")
    return functions.merge(features, inserted, how), inserted.sites
