"""Distributed training over gloo, on modules that have no device numbers."""

import inspect
from typing import Any

import torch.distributed as dist
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from strewn.cpu._patching import Function, answer, replace, wrap

_OF_CUDA = ("device_id", "device_ids", "output_device")


def _without_cuda(original: Function) -> Function:
    signature = inspect.signature(original)

    def call(*arguments: Any, **keywords: Any) -> Any:
        bound = signature.bind(*arguments, **keywords)
        given = bound.arguments
        given.update({name: None for name in _OF_CUDA if name in given})
        if "nccl" in str(given.get("backend")).lower():
            given.update(backend="gloo", pg_options=None)
        return original(*bound.args, **bound.kwargs)

    return call


def patch() -> None:
    replace(nn.SyncBatchNorm, "forward", _BatchNorm.forward)
    if dist.is_available():
        wrap(dist, "barrier init_process_group new_group", _without_cuda)
        wrap(nn.parallel.DistributedDataParallel, "__init__", _without_cuda)
        # It refuses synchronised norms on a CPU.
        answer(nn.parallel.DistributedDataParallel, "_passing_sync_batchnorm_handle")
