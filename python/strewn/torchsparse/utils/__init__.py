"""Sizes as tuples and tensors. The submodules make and batch sparse tensors."""

from typing import Any

import torch

__all__ = ["make_ntuple", "make_tensor"]


def make_ntuple(x: Any, ndim: int) -> tuple[Any, ...]:
    """One value for each of `ndim` axes."""
    plain = x.reshape(-1).tolist() if getattr(x, "ndim", 0) else x
    values = tuple(plain) if isinstance(plain, list | tuple) else (int(plain),) * ndim
    if len(values) != ndim:
        raise ValueError(f"{values} has {len(values)} axes, but needs {ndim}")
    return values


def make_tensor(x: Any, dtype: torch.dtype, device: Any) -> torch.Tensor:
    """A new tensor."""
    return torch.tensor(x, dtype=dtype, device=device)
