"""Joins samples into a batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from strewn._sparse.arguments import as_tensor
from strewn.torchsparse.tensor import SparseTensor

__all__ = ["sparse_collate", "sparse_collate_fn"]


def sparse_collate(inputs: Sequence[SparseTensor]) -> SparseTensor:
    """One tensor, whose coordinates have each input's number as a new first column."""
    if len(strides := {each.stride for each in inputs}) != 1:
        raise ValueError(f"a batch needs tensors of one stride, but has {sorted(strides)}")
    coords = []
    for number, each in enumerate(inputs):
        own = as_tensor(each.coords)
        batch = torch.full((len(own), 1), number, dtype=torch.int32, device=own.device)
        coords.append(torch.cat([batch, own], 1))
    feats = torch.cat([as_tensor(each.feats) for each in inputs])
    return SparseTensor(feats, torch.cat(coords), inputs[0].stride)


def sparse_collate_fn(inputs: Sequence[Any]) -> Any:
    """Dicts as one dict, with sparse tensors joined, arrays stacked and the rest listed."""
    if not isinstance(inputs[0], dict):
        return inputs
    return {name: _collated([each[name] for each in inputs]) for name in inputs[0]}


def _collated(values: list[Any]) -> Any:
    if isinstance(values[0], SparseTensor):
        return sparse_collate(values)
    if isinstance(values[0], np.ndarray | torch.Tensor):
        return torch.stack([as_tensor(each) for each in values])
    return sparse_collate_fn(values)
