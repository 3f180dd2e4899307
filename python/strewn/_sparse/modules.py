"""Torch's own layers on features, with strewn's kernels standing in where nothing can tell."""

from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from strewn._eager import exportable
from strewn._sparse import trace
from strewn._sparse.pending import Features, may_wait, records
from strewn.ops.normalization import Norm, Statistics, measure


def is_plain(module: nn.Module, kind: type[nn.Module]) -> bool:
    """Whether `module` is a `kind`, unhooked and unpatched, so a kernel can stand in for it."""
    if type(module) is not kind or "forward" in vars(module):
        return False
    return kind.forward.__module__ == kind.__module__ and not is_hooked(module)


def is_hooked(module: nn.Module) -> bool:
    """Whether calling `module` runs hooks: its own, or those on all modules but an export's."""
    shared = nn.modules.module
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or shared._global_backward_hooks
        or shared._global_backward_pre_hooks
        or (
            (shared._global_forward_hooks or shared._global_forward_pre_hooks)
            and not trace.running()
        )
    )


@torch.compiler.disable
@exportable
def batch_norm(x: Features, bn: Any, group: "dist.ProcessGroup | None" = None) -> Features:
    """What the `BatchNorm1d` gives, on the rows of all processes if there is a `group`."""
    # Test-time adaptation deletes the running statistics, with or without clearing the flag.
    mean, variance, weight, bias = bn.running_mean, bn.running_var, bn.weight, bn.bias
    is_measured = bn.training or mean is None or variance is None
    # An export follows torch's own layer, and on a GPU its kernels replace a dozen small launches.
    is_recorded, is_on_cpu = records(x, weight, bias), x.device.type == "cpu"
    is_fused = is_on_cpu or (may_wait(x.device, False) and not (is_measured or is_recorded))
    if group is None and (trace.running() or (not is_fused and x.shape[0] > 1)):
        return Features(nn.BatchNorm1d.forward(bn, x.read()), True)
    if x.shape[1] != (width := bn.num_features if weight is None else weight.shape[0]):
        raise ValueError(f"batch norm takes {width} channels, but the input has {x.shape[1]}")
    if is_measured:
        statistics = measure(x.read(), group)
        if statistics.rows == 1:
            raise ValueError("batch norm needs more than 1 value per channel when training")
        if statistics.rows and mean is not None and variance is not None and bn.track_running_stats:
            _track(bn, statistics, statistics.rows)
    elif is_recorded:  # The backward pass reads them, perhaps after they have moved.
        statistics = Statistics(*(each.to(torch.float64, copy=True) for each in (mean, variance)))
    else:
        statistics = Statistics(mean, variance)
    return x.normalized(Norm.of(x, statistics, weight, bias, bn.eps))


@torch.no_grad()
def _track(bn: Any, statistics: Statistics, rows: int) -> None:
    """Move the running statistics as torch does. An empty batch leaves them alone."""
    bn.num_batches_tracked += 1
    momentum = 1 / int(bn.num_batches_tracked) if bn.momentum is None else bn.momentum
    unbiased = statistics.variance * (rows / (rows - 1))
    for running, measured in ((bn.running_mean, statistics.mean), (bn.running_var, unbiased)):
        running.lerp_(measured.to(running.dtype), momentum)
