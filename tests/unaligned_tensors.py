"""Tensors whose values lie at odd addresses, as when they follow a file's text header."""

import torch


def unaligned(tensor):
    """The same values, one byte into a buffer."""
    memory = bytearray(1 + tensor.nbytes)
    moved = torch.frombuffer(memory, dtype=tensor.dtype, offset=1).view(tensor.shape)
    return moved.copy_(tensor.detach())
