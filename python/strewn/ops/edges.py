"""Reductions along edges from source rows to target rows."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from strewn.backends import select
from strewn.backends.interface import Segmented
from strewn.backends.plans import Column, Segments
from strewn.backends.tensors import numbers
from strewn.ops.rows import divide_by_counts

__all__ = ["Column", "Edges", "every_row", "scale_rows"]

_SOURCE, _TARGET, _LABEL = _AS_GIVEN = (0, 1, 2)


def _backend(like: Tensor) -> Segmented:
    return select("segments", like.device)


class Edges:
    """Edges that each read a source row into a target row, optionally times a row of weights.

    The row of weights is the edge's label, or else its number. The grouping for each direction is
    built on first use and kept, so the index tensors must not change.
    """

    def __init__(self, sources: Column, targets: Column, labels: Column | None = None) -> None:
        self._columns: list[Column | None] = [sources, targets, labels]
        self._roles = _AS_GIVEN
        self._groupings: dict[tuple[int, int, int], Segments] = {}

    @staticmethod
    def into(targets: Column) -> "Edges":
        """One edge from each source row, in order."""
        return Edges(every_row(targets.values), targets)

    @staticmethod
    def grouped(offsets: Tensor, sources: Column) -> "Edges":
        """Edges that are already in order of target: target `i` has `offsets[i]:offsets[i + 1]`.

        The offsets run from zero to the number of edges.
        """
        labels = every_row(sources.values)
        edges = object.__new__(Edges)
        edges._columns, edges._roles = [sources, None, None], _AS_GIVEN
        edges._groupings = {_AS_GIVEN: Segments(offsets.int(), sources.values.int(), *labels)}
        return edges

    def _recast(self, source: int, target: int, label: int) -> "Edges":
        edges = object.__new__(type(self))
        edges._columns, edges._groupings = self._columns, self._groupings
        edges._roles = (self._roles[source], self._roles[target], self._roles[label])
        return edges

    def _column(self, role: int) -> Any:
        given = self._roles[role]
        if given == _TARGET and self._columns[given] is None:
            offsets, _, _, count = self._groupings[_AS_GIVEN]
            targets = torch.repeat_interleave(offsets.diff(), output_size=count)
            self._columns[given] = Column(targets, len(offsets) - 1)
        return self._columns[given]

    @property
    def sources(self) -> Column:
        """Each edge's source row."""
        return self._column(_SOURCE)

    @property
    def targets(self) -> Column:
        """Each edge's target row."""
        return self._column(_TARGET)

    @property
    def labels(self) -> Column | None:
        """Each edge's label, if that is not its number."""
        return self._column(_LABEL)

    @property
    def segments(self) -> Segments:
        """The edges, grouped by target."""
        if self._roles not in self._groupings:
            columns = self.sources, self.targets, self.labels
            self._groupings[self._roles] = _backend(self.sources.values).group_edges(*columns)
        return self._groupings[self._roles]

    def reversed(self) -> "Edges":
        """The same edges, from target to source."""
        return self._recast(_TARGET, _SOURCE, _LABEL)

    def by_source(self) -> "Edges":
        """The same edges without labels, in order of source, so that the lowest wins a tie."""
        order = _backend(self.sources.values).group_edges(self.targets, self.sources, None).labels
        ends = (self.sources, self.targets)
        return Edges(*(Column(end.values.index_select(0, order), end.size) for end in ends))

    def firsts(self) -> "Edges":
        """Only the first edge of each target that has one."""
        starts = self.segments.offsets
        targets = starts.diff().nonzero()[:, 0]
        sources = self.segments.sources[starts[targets]]
        return Edges(Column(sources, self.sources.size), Column(targets, len(starts) - 1))

    def reduce(
        self, features: Tensor, reduce: str, weights: Tensor | None = None, lowest: bool = False
    ) -> Tensor:
        """The "sum", "mean", "min" or "max" of each target's edges.

        With labels, `weights` has one column for each of the features'; without, one for each equal
        run of them. A minimum or maximum takes no labels; where it does not exist it is zero, or
        with `lowest` the lowest finite value.
        """
        if len(features) != self.sources.size:
            raise ValueError(
                f"the features have {len(features)} rows, but need {self.sources.size}"
            )
        if reduce in ("min", "max"):
            return _Extreme.apply(features, weights, self, reduce, lowest)
        return _Sum.apply(features, weights, self, reduce)

    def sum_gradients(
        self,
        gradient: Tensor,
        features: Tensor,
        weights: Tensor,
        mean: bool,
        needed: Sequence[bool],
    ) -> tuple[Tensor | None, Tensor | None]:
        """The gradients of a sum or mean in its features and its weights, where they are needed."""
        if mean:
            gradient = divide_by_counts(gradient, self._counts())
        of_features = self.reversed()._sum(gradient, weights) if needed[0] else None
        if not needed[1]:
            return of_features, None
        if self.labels is None:
            return of_features, self._products(features, gradient, weights.shape[1])
        exact = features.to(torch.promote_types(features.dtype, weights.dtype))
        return of_features, self._recast(_SOURCE, _LABEL, _TARGET)._sum(exact, gradient)

    def product_gradients(
        self, gradient: Tensor, left: Tensor, right: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The gradients of each edge's dot products in the source rows and the target rows."""
        return self.reversed()._sum(right, gradient), self._sum(left, gradient)

    # The two formulas are written in these steps, which the registered operators replace.

    def _counts(self) -> Tensor:
        return self.segments.offsets.diff()

    def _sum(self, features: Tensor, weights: Tensor | None) -> Tensor:
        return _Sum.apply(features, weights, self, "sum")

    def _products(self, left: Tensor, right: Tensor, runs: int) -> Tensor:
        return _Products.apply(left, right, self, runs)


def every_row(like: Tensor) -> Column:
    """The numbers of the rows of `like`."""
    return Column(numbers(len(like), like.device), len(like))


def scale_rows(features: Tensor, factors: Tensor, index: Tensor) -> Tensor:
    """`features * factors[index]`, without the gathered copy."""
    dtype, rows = torch.promote_types(features.dtype, factors.dtype), every_row(features)
    edges = Edges(rows, rows, Column(index, len(factors)))
    return edges.reduce(features.to(dtype), "sum", factors.to(dtype))


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weights: Tensor | None, edges: Edges, reduce: str
    ) -> Tensor:
        ctx.save_for_backward(features if ctx.needs_input_grad[1] else None, weights)
        ctx.plan = edges, reduce
        return _backend(features).gather_reduce(features, weights, edges.segments, reduce)[0]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        edges, reduce = ctx.plan
        needed = ctx.needs_input_grad
        found = edges.sum_gradients(gradient, *ctx.saved_tensors, reduce == "mean", needed)
        return *found, None, None


class _Products(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, edges: Edges, runs: int) -> Tensor:
        ctx.save_for_backward(left, right)
        ctx.edges = edges
        return _backend(left).edge_products(
            left, edges.sources.values, right, edges.targets.values, runs
        )

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        return *ctx.edges.product_gradients(weights, *ctx.saved_tensors), None, None


class _Extreme(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weights: Tensor | None, edges: Edges, reduce: str, lowest: bool
    ) -> Tensor:
        out, taken = _backend(features).gather_reduce(
            features, weights, edges.segments, reduce, lowest
        )
        ctx.save_for_backward(None if weights is None else features, weights, taken)
        ctx.edges = edges
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, weights, taken = ctx.saved_tensors
        edges = ctx.edges
        of_weights = None
        if weights is not None:
            # For each output value, the place of its weight in the flattened weights.
            runs, width = weights.shape[1], taken.shape[1]
            places = taken * runs + torch.arange(width, device=taken.device) * runs // max(width, 1)
            padded = torch.cat([weights.reshape(-1), weights.new_zeros(runs)])
            if ctx.needs_input_grad[1]:
                terms = gradient * _taken_values(features, taken, edges)
                sums = Edges.into(Column(places.reshape(-1), len(padded)))
                of_weights = sums.reduce(terms.reshape(-1, 1), "sum")[:-runs].view_as(weights)
            gradient = gradient * padded[places]
        return _Route.apply(gradient, taken, edges), of_weights, None, None, None


def _taken_values(features: Tensor, taken: Tensor, edges: Edges) -> Tensor:
    """The source value of each taken edge, and zero where none was taken."""
    sources = edges.sources.values.long()
    rows = torch.cat([sources, sources.new_full((1,), len(features))])[taken]
    return torch.cat([features, features.new_zeros(1, features.shape[1])]).gather(0, rows)


class _Route(torch.autograd.Function):
    """Sends each value back along the edge that was taken for it."""

    @staticmethod
    def forward(ctx: Any, gradient: Tensor, taken: Tensor, edges: Edges) -> Tensor:
        ctx.plan = taken, edges
        return _backend(gradient).sum_selected(gradient, taken, edges.reversed().segments)

    @staticmethod
    def backward(ctx: Any, features: Tensor) -> tuple[Tensor, None, None]:
        return _taken_values(features, *ctx.plan), None, None
