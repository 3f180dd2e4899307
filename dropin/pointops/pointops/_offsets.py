"""An offset holds the end of each cloud."""

import numpy as np
import torch
from torch import Tensor

from strewn._clouds import Bounds, whole_numbers
from strewn.points.edges import integral

__all__ = ["batch2offset", "offset2batch"]


def pointers(name: str, offset: Tensor | None, rows: int | None = None) -> np.ndarray:
    """The offset behind a zero. It must end at `rows`, if that is given."""
    if offset is None:
        raise ValueError(f"{name} is missing")
    ends = np.append(0, whole_numbers(name, integral(offset)))
    return Bounds.of(name, ends, max(ends[-1], 0) if rows is None else rows).pointers


def offset2batch(offset: Tensor) -> Tensor:
    """Each point's cloud."""
    sizes = np.diff(pointers("offset", offset))
    return torch.from_numpy(np.repeat(np.arange(len(sizes)), sizes)).to(offset.device)


def batch2offset(batch: Tensor) -> Tensor:
    """Each cloud's end."""
    return integral(batch).bincount().cumsum(0).int()
