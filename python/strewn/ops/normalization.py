"""Batch normalisation, in one process or across several, and sums over all rows."""

from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from strewn.backends import select
from strewn.ops.precision import require_float


class _ColumnSums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor) -> Tensor:
        ctx.shape, ctx.dtype = features.shape, features.dtype
        return select("normalization", features.device).column_sums(features)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient.to(ctx.dtype).expand(ctx.shape)


def column_sums(features: Tensor) -> Tensor:
    """Each channel's sum in float64, with the same bits at any thread count."""
    return _ColumnSums.apply(features)


class Statistics(NamedTuple):
    """Each channel's mean and biased variance in float64, and where they were measured."""

    mean: Tensor
    variance: Tensor
    rows: int | None = None
    """The number of rows measured; None if these are stored values, which have no gradient."""
    group: "dist.ProcessGroup | None" = None


def measure(features: Tensor, group: "dist.ProcessGroup | None" = None) -> Statistics:
    """The statistics of these rows, together with those of every process in `group`."""
    require_float(features, "batch normalisation")
    moments, rows = select("normalization", features.device).moments(features), len(features)
    if group is None:
        return Statistics(moments[0], moments[1] / max(rows, 1), rows)
    local = torch.cat([moments, moments.new_full((1, moments.shape[1]), rows)])
    parts = [torch.empty_like(local) for _ in range(dist.get_world_size(group))]
    dist.all_gather(parts, local, group)
    means, squares, counts = torch.stack(parts, 1)
    rows = int(counts[:, 0].sum())
    mean = (counts * means).sum(0) / max(rows, 1)
    variance = (squares + counts * (means - mean).square()).sum(0) / max(rows, 1)
    return Statistics(mean, variance, rows, group)


class Norm(NamedTuple):
    """`(features - mean) / sqrt(variance + eps) * weight + bias`, and its `map` for the kernels."""

    statistics: Statistics
    weight: Tensor | None
    bias: Tensor | None
    eps: float
    map: Tensor

    @staticmethod
    def of(
        like: Any, statistics: Statistics, weight: Tensor | None, bias: Tensor | None, eps: float
    ) -> "Norm":
        """One for features with the type and device of `like`."""
        require_float(like, "batch normalisation")
        backend = select("normalization", like.device)
        return Norm(
            statistics,
            weight,
            bias,
            eps,
            backend.channel_map(*statistics[:2], weight, bias, eps, like.dtype),
        )

    def snapshot(self) -> "Norm":
        """A norm to apply later, whose gradients ignore any later update or freezing."""
        return self._replace(
            weight=None if self.weight is None else self.weight.clone(),
            bias=None if self.bias is None else self.bias.clone(),
        )

    def apply(self, features: Tensor, residual: Tensor | None, relu: bool) -> Tensor:
        """The norm of the features, plus the residual, and then with `relu` no less than zero."""
        if not torch.is_grad_enabled():
            return select("normalization", features.device).normalize(
                features, self.map, residual, relu
            )
        return _Normalize.apply(features, self.weight, self.bias, residual, self, relu)


class _Normalize(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        residual: Tensor | None,
        norm: Norm,
        relu: bool,
    ) -> Tensor:
        out = select("normalization", features.device).normalize(features, norm.map, residual, relu)
        # Without a residual, the features alone tell where the ReLU cut.
        ctx.save_for_backward(features, weight, out if relu and residual is not None else None)
        ctx.state = norm.statistics, norm.eps, norm.map, relu
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, out = ctx.saved_tensors
        statistics, eps, map, relu = ctx.state
        backend, gradient = select("normalization", features.device), gradient.contiguous()
        if torch.is_grad_enabled():
            if relu:
                out = backend.normalize(features, map, None, False) if out is None else out
                gradient = gradient.masked_fill(out <= 0, 0)
            results = _differentiable_gradients(features, weight, gradient, statistics, eps)
        else:
            sums, gradient = backend.gradient_sums(features, gradient, map, relu, out)
            inverse = (statistics.variance + eps).rsqrt()
            of_features, of_weight, of_bias = None, sums[1] * inverse, sums[0].clone()
            if statistics.group is not None:
                dist.all_reduce(sums, group=statistics.group)
            if ctx.needs_input_grad[0]:
                slopes = _slopes(sums, inverse, weight, statistics, map)
                of_features = backend.input_gradient(
                    features, gradient, map, slopes, relu and out is None
                )
            results = of_features, of_weight, of_bias
        wanted = zip((*results, gradient), ctx.needs_input_grad, strict=False)
        return *(result if is_needed else None for result, is_needed in wanted), None, None


def _slopes(
    sums: Tensor, inverse: Tensor, weight: Tensor | None, statistics: Statistics, map: Tensor
) -> Tensor:
    """The map of the features that their gradient gains through the statistics."""
    if not statistics.rows:
        return torch.zeros_like(map)
    shift, scale = sums * (inverse if weight is None else inverse * weight) * (-1 / statistics.rows)
    return torch.stack([statistics.mean, scale * inverse.square(), shift]).to(map.dtype)


def _differentiable_gradients(
    features: Tensor, weight: Tensor | None, gradient: Tensor, statistics: Statistics, eps: float
) -> tuple[Tensor | None, Tensor, Tensor]:
    """The same gradients from recorded operations, for second derivatives."""
    mean, variance, rows, group = statistics
    if group is not None:
        raise NotImplementedError("synchronised batch norm has no second derivative")
    if rows:
        mean = column_sums(features) / rows
        variance = column_sums((features - mean).square()) / rows
    inverse = (variance + eps).rsqrt()
    standard = (features - mean) * inverse
    of_weight, of_bias = column_sums(gradient * standard), column_sums(gradient)
    if rows:
        gradient = gradient - (of_bias + standard * of_weight) / rows
    return gradient * (inverse if weight is None else inverse * weight), of_weight, of_bias


def normalize(
    features: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    statistics: Statistics,
    eps: float,
) -> Tensor:
    """`(features - mean) / sqrt(variance + eps) * weight + bias`."""
    return Norm.of(features, statistics, weight, bias, eps).apply(features, None, False)


def scale_channels(features: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    """`features * weight + bias`, whose gradients have the same bits at any thread count."""
    zeros = features.new_zeros(features.shape[1], dtype=torch.float64)
    weight, bias = (None if each is None else each.reshape(-1) for each in (weight, bias))
    return normalize(features, weight, bias, Statistics(zeros, zeros), 1.0)
