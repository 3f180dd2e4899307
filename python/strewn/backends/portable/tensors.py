"""Small helpers that keep data on its device and the host from waiting for it."""

import contextlib
from typing import Any

import torch
from torch import Tensor

from strewn.backends.tensors import CPU, numbers, wide_type


def summable(tensor: Tensor) -> Tensor:
    """Floats or integers in the type that their sums are held in."""
    return tensor.to(wide_type(tensor.dtype) if tensor.is_floating_point() else torch.int64)


def wide(tensor: Tensor) -> Tensor:
    """The `summable` values, outside autograd."""
    return summable(tensor.detach())


def upload(values: Any, device: torch.device, dtype: torch.dtype = torch.int64) -> Tensor:
    """Host values on `device`. A blocking copy would wait for all the work queued there."""
    return torch.tensor(values, dtype=dtype, device=CPU).to(device, non_blocking=True)


def running_count(flags: Tensor) -> Tensor:
    """How many flags are set up to each one, itself included."""
    return flags.cumsum(0, dtype=torch.int32)


def set_places(counts: Tensor, total: int) -> Tensor:
    """Where the flags of a `running_count` are set: `nonzero` without its wait for the total."""
    return torch.searchsorted(counts, numbers(total, counts.device), right=True, out_int32=True)


def without_autocast(device: torch.device) -> contextlib.AbstractContextManager:
    """Keeps products in the type of their operands."""
    if torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type):
        return torch.autocast(device.type, enabled=False)
    return contextlib.nullcontext()
