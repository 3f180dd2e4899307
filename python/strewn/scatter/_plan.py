"""A graph's edges, checked and grouped once."""

import copy

import torch
from torch import Tensor

from strewn import _axes
from strewn.ops.edges import Column, Edges
from strewn.ops.registration import is_eager
from strewn.scatter import _tensors
from strewn.scatter._engine import check_reduction


class EdgePlan:
    """The edges of a fixed graph, for use across layers and epochs.

    Edge `e` carries row `gather_index[e]` of `src_size` rows to row `scatter_index[e]` of
    `dim_size`, which by default is as many. The plan keeps its own copy of the indices. It groups
    them by target now, and by source when a gradient first needs that.
    """

    def __init__(
        self,
        gather_index: Tensor,
        scatter_index: Tensor,
        src_size: int,
        dim_size: int | None = None,
    ) -> None:
        sources, targets = (
            index if isinstance(index, Tensor) else torch.as_tensor(index)
            for index in (gather_index, scatter_index)
        )
        _axes.check_edges([src_size], list(sources.shape), list(targets.shape))
        sizes = int(src_size), int(src_size if dim_size is None else dim_size)
        if min(sizes) < 0:
            raise ValueError(f"src_size and dim_size are {sizes}, but must not be negative")
        self._edges = Edges(Column(sources.clone(), sizes[0]), Column(targets.clone(), sizes[1]))
        self._into_targets = Edges.into(self._edges.targets)
        _ = self._edges.segments

    @property
    def src_size(self) -> int:
        """The number of rows that the edges read from."""
        return self._edges.sources.size

    @property
    def dim_size(self) -> int:
        """The number of rows that the edges write to."""
        return self._edges.targets.size

    @property
    def num_edges(self) -> int:
        """The number of edges."""
        return len(self._edges.sources.values)

    def __repr__(self) -> str:
        return f"EdgePlan({self.num_edges} edges, {self.src_size} to {self.dim_size} rows)"

    def gather_scatter(
        self, src: Tensor, weight: Tensor | None = None, reduce: str = "sum"
    ) -> Tensor:
        """`strewn.scatter.gather_scatter` along these edges."""
        reduction = check_reduction(reduce, False)
        _check_rows(src, self.src_size)
        if not is_eager(src, weight):
            ends = self._edges.sources.values, self._edges.targets.values
            return _tensors.gather_scatter(src, *ends, weight, self.dim_size, reduction)
        rows, weights = _tensors.as_matrices(src, weight, self.num_edges)
        return _tensors.from_matrix(self._edges.reduce(rows, reduction, weights), src)

    def scatter(self, src: Tensor, reduce: str = "sum") -> Tensor:
        """The "sum", "mean", "min" or "max" at each target of `src`'s row for each of its edges."""
        reduction = check_reduction(reduce, False)
        _check_rows(src, self.num_edges)
        if not is_eager(src):
            targets = self._edges.targets.values
            return _tensors.reduce(src, targets, 0, self.dim_size, "index", reduction, None)
        rows = _tensors.as_matrices(src, None, self.num_edges)[0]
        return _tensors.from_matrix(self._into_targets.reduce(rows, reduction), src)

    def reversed(self) -> "EdgePlan":
        """The same edges, from target to source. The two plans share their groupings."""
        plan = copy.copy(self)
        plan._edges = self._edges.reversed()
        plan._into_targets = Edges.into(plan._edges.targets)
        return plan

    def to(self, device: torch.device | str) -> "EdgePlan":
        """The plan on `device`: itself if it is there already."""
        sources, targets = self._edges.sources.values, self._edges.targets.values
        if (moved := sources.to(device)) is sources:
            return self
        return EdgePlan(moved, targets.to(device), self.src_size, self.dim_size)


def _check_rows(src: Tensor, rows: int) -> None:
    if not isinstance(src, Tensor):
        raise TypeError(f"a plan takes tensors, but src is a {type(src).__name__}")
    if src.dim() == 0 or src.shape[0] != rows:
        raise ValueError(f"src has shape {tuple(src.shape)}, but the plan needs {rows} rows")
