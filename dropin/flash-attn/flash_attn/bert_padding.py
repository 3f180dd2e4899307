"""Between padded batches and the consecutive rows that the `varlen` functions take."""

import torch
from torch import Tensor

__all__ = ["index_first_axis", "pad_input", "unpad_input"]


def index_first_axis(input: Tensor, indices: Tensor) -> Tensor:
    """`input[indices]`."""
    return input.index_select(0, indices)


def unpad_input(
    hidden_states: Tensor, attention_mask: Tensor, unused_mask: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor, int, Tensor]:
    """The rows of (B, S, ...) that either mask keeps, their places among B * S, their bounds, the
    longest length, and each length by `attention_mask` alone."""
    is_used = attention_mask != 0
    is_kept = is_used if unused_mask is None else is_used | (unused_mask != 0)
    places = is_kept.flatten().nonzero()[:, 0]
    lengths = is_kept.sum(1)
    bounds = torch.nn.functional.pad(lengths.cumsum(0), (1, 0)).int()
    rows = index_first_axis(hidden_states.flatten(0, 1), places)
    return rows, places, bounds, max(lengths.tolist(), default=0), is_used.sum(1).int()


def pad_input(hidden_states: Tensor, indices: Tensor, batch: int, seqlen: int) -> Tensor:
    """The rows back at their places in (batch, seqlen, ...), with zeros between them."""
    zeros = hidden_states.new_zeros(batch * seqlen, *hidden_states.shape[1:])
    return zeros.index_copy(0, indices.long(), hidden_states).unflatten(0, (batch, seqlen))
