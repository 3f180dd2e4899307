"""Writes to a caller's tensor as a CUDA kernel does: unseen by autograd, in its own type."""

from strewn._eager import is_exporting
from strewn._torch import torch


def _unwatched(out: torch.Tensor) -> torch.Tensor:
    """An export must still see the write."""
    return out if is_exporting() else out.data


def fill(out: torch.Tensor, values: torch.Tensor) -> None:
    _unwatched(out).copy_(values.detach().reshape(out.shape))


def add(out: torch.Tensor, values: torch.Tensor) -> None:
    _unwatched(out).add_(values.detach().reshape(out.shape))
