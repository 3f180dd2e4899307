"""A kernel's offsets, and functions of the features."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from strewn._native import Region
from strewn._sparse.arguments import PerAxis, per_axis
from strewn.torchsparse.tensor import SparseTensor

__all__ = ["fapply", "get_kernel_offsets"]


def kernel_indices(size: tuple[int, ...]) -> np.ndarray:
    """Each weight's place in the kernel. x is fastest if their count is odd, and else z."""
    is_odd = Region.cube(size, (1, 1, 1)).volume % 2  # It refuses a kernel too large to list.
    return np.indices(size).reshape(3, -1, order="F" if is_odd else "C").T


def get_kernel_offsets(
    size: PerAxis, stride: PerAxis = 1, dilation: PerAxis = 1, device: Any = "cpu"
) -> torch.Tensor:
    """(K, 3) int32 offsets in the weights' order, from -((size - 1) // 2), times both factors."""
    size = per_axis(size, 3, "the kernel size")
    steps = np.multiply(per_axis(stride, 3, "the stride"), per_axis(dilation, 3, "the dilation"))
    offsets = (kernel_indices(size) - np.subtract(size, 1) // 2) * steps
    return torch.tensor(offsets.tolist(), dtype=torch.int32, device=device)


def fapply(input: SparseTensor, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> SparseTensor:
    """`fn` of the features, on the same coordinates."""
    return input._with(fn(input.feats, *args, **kwargs))
