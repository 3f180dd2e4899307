"""Writes to a caller's tensor as a CUDA kernel does: unseen by autograd, in its own type."""

from strewn._torch import torch


def fill(out: torch.Tensor, values: torch.Tensor) -> None:
    out.data.copy_(values.detach().reshape(out.shape))


def add(out: torch.Tensor, values: torch.Tensor) -> None:
    out.data.add_(values.detach().reshape(out.shape))
