"""Weighted sums along edges that are given as two index vectors."""

from typing import Any

import torch
from torch import Tensor

from strewn import _axes
from strewn.backends import select
from strewn.backends.checks import check_allocation
from strewn.ops.edges import Column, Edges
from strewn.ops.registration import Definition, Tensors, register
from strewn.ops.scatter import axis


def edges_of(src: Tensor, sources: Tensor, targets: Tensor, size: int | None) -> Edges:
    """Edges from the rows of a matrix to `size` rows, or by default to as many as they need."""
    if size is None:
        size = select("scatter", targets.device).groups_needed(targets)
    shape = _axes.with_length(src.shape, 0, size)
    check_allocation(src, shape)
    return Edges(Column(sources, len(src)), Column(targets, shape[0]))


class _Traceable(Edges):
    """Edges whose gradients call the operators below, which compilers and `torch.func` can see."""

    def _counts(self) -> Tensor:
        targets, size = self.targets
        return axis.Groups(targets, 0, size, "index", targets.shape[0]).counts(1)

    def _sum(self, features: Tensor, weights: Tensor | None) -> Tensor:
        return edge_sum(
            features, self.sources.values, self.targets.values, weights, self.targets.size, False
        )

    def _products(self, left: Tensor, right: Tensor, runs: int) -> Tensor:
        return edge_products(left, self.sources.values, right, self.targets.values, runs)


class _EdgeSum(Definition):
    schema = (
        "edge_sum(Tensor src, Tensor sources, Tensor targets, Tensor? weights, SymInt? size,"
        " bool mean) -> Tensor"
    )

    @staticmethod
    def kernel(
        src: Tensor,
        sources: Tensor,
        targets: Tensor,
        weights: Tensor | None,
        size: int | None,
        mean: bool,
    ) -> Tensor:
        segments = edges_of(src, sources, targets, size).segments
        reduction = "mean" if mean else "sum"
        return select("segments", src.device).gather_reduce(src, weights, segments, reduction)[0]

    @staticmethod
    def fake(*inputs: Any) -> Tensor:
        src, _, _, _, size, _ = inputs
        return axis.fake_output(src, 0, size)

    @staticmethod
    def keep(ctx: Any, inputs: tuple, output: Any) -> Tensors:
        src, sources, targets, weights, _, mean = inputs
        ctx.rows, ctx.size, ctx.mean = src.shape[0], output.shape[0], mean
        return None if weights is None else src, sources, targets, weights

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensors:
        src, sources, targets, weights = ctx.saved_tensors
        edges = _Traceable(Column(sources, ctx.rows), Column(targets, ctx.size))
        needed = ctx.needs_input_grad[0], ctx.needs_input_grad[3]
        of_src, of_weights = edges.sum_gradients(gradient, src, weights, ctx.mean, needed)
        return of_src, None, None, of_weights, None, None

    @staticmethod
    def tangent(
        ctx: Any, of_src: Tensor, _sources: None, _targets: None, of_weights: Tensor | None, *_: Any
    ) -> Tensor:
        src, sources, targets, weights = ctx.saved_tensors
        change = edge_sum(of_src, sources, targets, weights, ctx.size, ctx.mean)
        if weights is None:
            return change
        return change + edge_sum(src, sources, targets, of_weights, ctx.size, ctx.mean)


class _EdgeProducts(Definition):
    schema = (
        "edge_products(Tensor left, Tensor sources, Tensor right, Tensor targets, SymInt runs)"
        " -> Tensor"
    )

    @staticmethod
    def kernel(left: Tensor, sources: Tensor, right: Tensor, targets: Tensor, runs: int) -> Tensor:
        backend = select("segments", left.device)
        return backend.edge_products(left, sources, right, targets, runs).to(left.dtype)

    @staticmethod
    def fake(left: Tensor, sources: Tensor, right: Tensor, targets: Tensor, runs: int) -> Tensor:
        return left.new_empty(sources.shape[0], runs)

    @staticmethod
    def keep(ctx: Any, inputs: tuple, output: Any) -> Tensors:
        left, sources, right, targets, ctx.runs = inputs
        return left, sources, right, targets

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> Tensors:
        left, sources, right, targets = ctx.saved_tensors
        edges = _Traceable(Column(sources, left.shape[0]), Column(targets, right.shape[0]))
        of_left, of_right = edges.product_gradients(weights, left, right)
        return of_left, None, of_right, None, None

    @staticmethod
    def tangent(ctx: Any, of_left: Tensor, _sources: None, of_right: Tensor, *_: Any) -> Tensor:
        left, sources, right, targets = ctx.saved_tensors
        return torch.add(
            edge_products(of_left, sources, right, targets, ctx.runs),
            edge_products(left, sources, of_right, targets, ctx.runs),
        )


edge_sum = register(_EdgeSum)
edge_products = register(_EdgeProducts)
