"""An offset holds the end of each cloud."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from strewn._clouds import Bounds, whole_numbers
from strewn._eager import is_exporting
from strewn.points.edges import integral

__all__ = ["batch2offset", "offset2batch"]


def pointers(name: str, offset: Tensor | None, rows: int | None = None) -> Any:
    """The offset behind a zero. It must end at `rows`, if that is given.

    It is an array, but in an export a tensor, which the operators check.
    """
    if offset is None:
        raise ValueError(f"{name} is missing")
    if is_exporting():
        return torch.nn.functional.pad(offset.long(), (1, 0))
    ends = np.append(0, whole_numbers(name, integral(offset)))
    return Bounds.of(name, ends, max(ends[-1], 0) if rows is None else rows).pointers


def offset2batch(offset: Tensor) -> Tensor:
    """Each point's cloud."""
    sizes = torch.as_tensor(pointers("offset", offset), device=offset.device).diff()
    return torch.repeat_interleave(sizes)


def batch2offset(batch: Tensor) -> Tensor:
    """Each cloud's end."""
    return integral(batch).bincount().cumsum(0).int()
