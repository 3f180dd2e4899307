"""Initialisers that know the layout of a sparse kernel."""

import math
from typing import Any

import torch
from torch import Tensor


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.dim() < 2:
        raise ValueError(f"a tensor of shape {tuple(tensor.shape)} has no fan-in and fan-out")
    if tensor.dim() == 2:
        # As for `torch.nn.Linear`, which is how MinkowskiEngine also reads a 1x1 kernel.
        return tensor.shape[1], tensor.shape[0]
    return tensor.shape[0] * tensor.shape[1], tensor.shape[0] * tensor.shape[2]


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"the mode is {mode!r}, but must be 'fan_in' or 'fan_out'")
    return _calculate_fan_in_and_fan_out(tensor)[mode.lower() == "fan_out"]


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: Any = "leaky_relu"
) -> Tensor:
    """He initialisation of a kernel of shape (offsets, in_channels, out_channels), in place."""
    gain = torch.nn.init.calculate_gain(nonlinearity, a)
    return torch.nn.init.normal_(tensor, 0, gain / math.sqrt(_calculate_correct_fan(tensor, mode)))
