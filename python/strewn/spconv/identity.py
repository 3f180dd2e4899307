"""A placeholder among layers."""

from typing import Any

from torch import nn

__all__ = ["Identity"]


class Identity(nn.Module):
    """Returns its input."""

    def forward(self, input: Any) -> Any:
        """The input itself."""
        return input

    def input_spatial_size(self, out_size: Any) -> Any:
        """The extent that gives this one."""
        return out_size
