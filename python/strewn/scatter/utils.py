"""The broadcasting rule of an index, under the name that torch_scatter gives it."""

from strewn._torch import torch

__all__ = ["broadcast"]


def broadcast(src: torch.Tensor, other: torch.Tensor, dim: int) -> torch.Tensor:
    """`src` expanded to `other`'s shape: a vector along `dim`, any other from the first axis."""
    leading = (dim + other.dim() if dim < 0 else dim) if src.dim() == 1 else 0
    shape = [1] * leading + list(src.shape)
    return src.view(shape + [1] * (other.dim() - len(shape))).expand_as(other)
