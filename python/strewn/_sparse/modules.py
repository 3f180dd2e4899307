"""Torch's own layers on features, with strewn's kernels standing in where nothing can tell."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from strewn._sparse import trace
from strewn.ops.normalization import Statistics, measure, normalize


def is_plain(module: nn.Module, kind: type[nn.Module]) -> bool:
    """Whether `module` is torch's, unhooked and unpatched, so a kernel can stand in for it."""
    hooks = (module._forward_hooks, module._forward_pre_hooks, module._backward_hooks)
    return type(module) is kind and not any(hooks) and "forward" not in vars(module)


@torch.compiler.disable
def batch_norm(x: Tensor, bn: Any, group: "dist.ProcessGroup | None" = None) -> Tensor:
    """What the `BatchNorm1d` gives, on the rows of all processes if there is a `group`."""
    # An export follows torch's own layer, and on a GPU its kernels replace a dozen small launches.
    if group is None and (trace.running() or (not x.is_cpu and len(x) > 1)):
        return bn(x)
    if x.shape[1] != (width := bn.num_features if bn.weight is None else len(bn.weight)):
        raise ValueError(f"batch norm takes {width} channels, but the input has {x.shape[1]}")
    # Test-time adaptation deletes the running statistics, with or without clearing the flag.
    has_history = bn.running_mean is not None and bn.running_var is not None
    if bn.training or not has_history:
        statistics = measure(x, group)
        if statistics.rows == 1:
            raise ValueError("batch norm needs more than 1 value per channel when training")
        if statistics.rows and has_history and bn.track_running_stats:
            _track(bn, statistics, statistics.rows)
    else:
        statistics = _tracked(bn)
    return normalize(x, bn.weight, bn.bias, statistics, bn.eps)


@torch.no_grad()
def _track(bn: Any, statistics: Statistics, rows: int) -> None:
    """Move the running statistics as torch does. An empty batch leaves them alone."""
    bn.num_batches_tracked += 1
    momentum = 1 / int(bn.num_batches_tracked) if bn.momentum is None else bn.momentum
    unbiased = statistics.variance * (rows / (rows - 1))
    for running, measured in ((bn.running_mean, statistics.mean), (bn.running_var, unbiased)):
        running.lerp_(measured.to(running.dtype), momentum)


def _tracked(bn: Any) -> Statistics:
    mean, variance = (
        each.to(torch.float64, copy=True) for each in (bn.running_mean, bn.running_var)
    )
    return Statistics(mean, variance)
