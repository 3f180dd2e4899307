"""Each point's nearest in another cloud."""

import torch
from torch import Tensor

from ._operators import pointers


def nearest(
    x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None
) -> Tensor:
    """For each row of `x`, its nearest row of `y`."""
    ptr_x = pointers(x, batch_x, "batch_x", batch_y, None)
    ptr_y = pointers(y, batch_y, "batch_y", batch_x, None)
    if (
        ptr_x is not None
        and ptr_y is not None
        and not torch.equal(ptr_x.diff() > 0, ptr_y.diff() > 0)
    ):
        raise ValueError("batch_x and batch_y must hold the same clouds")
    return torch.ops.torch_cluster.nearest(x, y, ptr_x, ptr_y)
