"""Sparse convolution and matrix products. Each gradient is one of the same two operations."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from strewn.backends import select
from strewn.backends.interface import KernelMap
from strewn.ops.normalization import column_sums
from strewn.ops.precision import match_weights
from strewn.ops.rows import scatter_rows


class Neighbours:
    """A kernel map in one of its two directions. The reverse one is built on first use.

    A map whose targets repeat has no transpose, since its repeats read one source through one
    offset. It comes with `merged`, which gives the map onto the distinct targets and each target's
    row among them. The reverse direction sums the repeats, and follows that map back.
    """

    def __init__(
        self,
        maps: list[KernelMap],
        is_reversed: bool = False,
        merged: Callable[[], tuple[KernelMap, Tensor]] | None = None,
    ) -> None:
        self._maps, self._is_reversed, self._merged = maps, is_reversed, merged

    def reversed(self) -> "Neighbours":
        """The same pairs, with sources and targets swapped."""
        return Neighbours(self._maps, not self._is_reversed, self._merged)

    @property
    def pairs(self) -> KernelMap:
        """The kernel map for this direction."""
        if self._is_reversed and len(self._maps) == 1:
            forward = self._merged()[0] if self._merged else self._maps[0]
            self._maps[1:] = [forward.transposed()]
        return self._maps[self._is_reversed]

    def sources(self, features: Tensor) -> Tensor:
        """The rows that `pairs` reads."""
        if not (self._merged and self._is_reversed):
            return features
        distinct, rows = self._merged()
        return scatter_rows(features, rows, distinct.targets)


def unrecorded(
    features: Tensor,
    kernel: Tensor,
    bias: Tensor | None,
    neighbours: Neighbours,
    groups: int,
    transpose: bool = False,
) -> Tensor:
    """`convolve` where no gradient is wanted, on operands whose types match."""
    backend, rows = select("convolution", features.device), neighbours.sources(features)
    shift = None if bias is None else bias.reshape(-1)
    return backend.convolve(rows, kernel, shift, neighbours.pairs, groups, transpose)


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        kernel: Tensor,
        bias: Tensor | None,
        neighbours: Neighbours,
        groups: int,
        transpose: bool,
    ) -> Tensor:
        for_features, for_kernel = ctx.needs_input_grad[:2]
        ctx.save_for_backward(features if for_kernel else None, kernel if for_features else None)
        ctx.plan = neighbours, groups, transpose
        return unrecorded(features, kernel, bias, neighbours, groups, transpose)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, kernel = ctx.saved_tensors
        neighbours, groups, transpose = ctx.plan
        gradient, back = gradient.contiguous(), neighbours.reversed()
        of_features = of_kernel = of_bias = None
        if ctx.needs_input_grad[0]:
            of_features = _Convolve.apply(gradient, kernel, None, back, groups, not transpose)
        if ctx.needs_input_grad[1]:
            operands = (gradient, features, back) if transpose else (features, gradient, neighbours)
            of_kernel = _WeightGradient.apply(*operands, groups)
        if ctx.needs_input_grad[2]:
            of_bias = column_sums(gradient)
        return of_features, of_kernel, of_bias, None, None, None


class _WeightGradient(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, sources: Tensor, targets: Tensor, neighbours: Neighbours, groups: int
    ) -> Tensor:
        ctx.save_for_backward(sources, targets)
        ctx.plan = neighbours, groups
        backend = select("convolution", sources.device)
        return backend.weight_gradient(
            neighbours.sources(sources), targets, neighbours.pairs, groups
        )

    @staticmethod
    def backward(ctx: Any, kernel: Tensor) -> tuple[Tensor | None, ...]:
        sources, targets = ctx.saved_tensors
        neighbours, groups = ctx.plan
        of_sources = _Convolve.apply(targets, kernel, None, neighbours.reversed(), groups, True)
        of_targets = _Convolve.apply(sources, kernel, None, neighbours, groups, False)
        return of_sources, of_targets, None, None


def convolve(
    features: Tensor,
    kernel: Tensor,
    bias: Tensor | None,
    neighbours: Neighbours | None,
    groups: int = 1,
    transpose: bool = False,
) -> Tensor:
    """`out[target] = bias + sum(features[source] @ kernel[offset])`.

    `kernel` is (offsets, input channels / groups, output channels); with `transpose` it maps the
    other way. Without `neighbours`, each row is its own only source.
    """
    features = match_weights(features, kernel, bias)
    shift = None if bias is None else bias.reshape(-1)
    return _Convolve.apply(
        features, kernel, shift, neighbours or _own_rows(features), groups, transpose
    )


def _own_rows(features: Tensor) -> Neighbours:
    return Neighbours(
        [select("coordinates", features.device).identity_map(len(features), features.device)]
    )


class PackedConvolution(NamedTuple):
    """A `convolve` with no gradient, with its own packed copy of the weights."""

    prepared: Any
    neighbours: Neighbours
    shape: torch.Size

    @staticmethod
    def of(
        features: Tensor,
        kernel: Tensor,
        bias: Tensor | None,
        neighbours: Neighbours | None,
        groups: int,
    ) -> "PackedConvolution | None":
        """None unless the operands fit, so that `convolve` can say why not."""
        neighbours = neighbours or _own_rows(features)
        pairs = neighbours.pairs
        volume, *widths = kernel.shape
        if len(widths) != 2 or volume != pairs.volume or features.shape[0] != pairs.sources:
            return None
        inputs, outputs = widths[0] * groups, widths[1]
        if features.shape[1] != inputs or kernel.device != features.device:
            return None
        if bias is not None and bias.numel() != outputs:
            return None
        backend = select("convolution", features.device)
        shift = None if bias is None else bias.reshape(-1)
        prepared = backend.prepare(kernel, shift, groups, features.dtype, pairs)
        return PackedConvolution(prepared, neighbours, torch.Size((pairs.targets, outputs)))

    def apply(
        self, features: Tensor, map: Tensor | None, residual: Tensor | None, relu: bool
    ) -> Tensor:
        """The convolution, then a norm's map, the residual and the ReLU."""
        backend, rows = select("convolution", features.device), self.neighbours.sources(features)
        return backend.convolve_fused(
            rows, self.prepared, self.neighbours.pairs, map, residual, relu
        )


def linear(features: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`features @ weight.T + bias`, with the same bits at any thread count."""
    return convolve(features, weight[None], bias, None, transpose=True)
