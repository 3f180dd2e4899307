"""Joins several clouds into one batch."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from strewn._sparse.arguments import as_int32, as_matrix, as_tensor

Device = torch.device | str | None


def batched_coordinates(
    coords: Sequence[Any], dtype: torch.dtype = torch.int32, device: Device = None
) -> Tensor:
    """The clouds' coordinates one after another, behind a column of batch numbers.

    int32 floors them; float32 and float64 are for fields.
    """
    if dtype not in (torch.int32, torch.float32, torch.float64):
        raise TypeError(f"the dtype is {dtype}, but must be int32, float32 or float64")
    clouds = [as_matrix(cloud, "coordinates of each cloud") for cloud in coords]
    dimensions = sorted({cloud.shape[1] for cloud in clouds})
    if len(dimensions) != 1:
        raise ValueError(f"a batch needs clouds of one dimension, but has dimensions {dimensions}")
    rows = (as_int32(cloud) if dtype is torch.int32 else cloud.to(dtype) for cloud in clouds)
    numbered = [torch.nn.functional.pad(each, (1, 0), value=b) for b, each in enumerate(rows)]
    return torch.cat(numbered).to(device)


def sparse_collate(
    coords: Sequence[Any],
    feats: Sequence[Any],
    labels: Sequence[Any] | None = None,
    dtype: torch.dtype = torch.int32,
    device: Device = None,
) -> tuple[Any, ...]:
    """`batched_coordinates`, the features joined, and the labels if there are any.

    Labels that are arrays with rows are joined; others come back as a list.
    """
    rows, feature_rows = [len(each) for each in coords], [len(each) for each in feats]
    if rows != feature_rows:
        raise ValueError(f"the clouds have {rows} coordinates, but {feature_rows} features")
    batch = batched_coordinates(coords, dtype, device), torch.cat([as_tensor(f) for f in feats])
    if labels is None:
        return batch
    if all(isinstance(each, Tensor | np.ndarray) and each.ndim for each in labels):
        return *batch, torch.cat([as_tensor(each) for each in labels])
    return *batch, list(labels)


def batch_sparse_collate(
    data: Sequence[Sequence[Any]], dtype: torch.dtype = torch.int32, device: Device = None
) -> tuple[Any, ...]:
    """`sparse_collate` as a data loader's `collate_fn`, for (coordinates, features, labels)."""
    coords, feats, *labels = zip(*data, strict=True)
    return sparse_collate(coords, feats, labels[0] if labels else None, dtype, device)


class SparseCollation:
    """A `collate_fn` that drops a batch's last clouds to stay within `limit_numpoints`."""

    def __init__(
        self, limit_numpoints: int = -1, dtype: torch.dtype = torch.int32, device: Device = None
    ) -> None:
        self.limit_numpoints, self.dtype, self.device = limit_numpoints, dtype, device

    def __call__(self, list_data: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
        totals, limit = np.cumsum([len(sample[0]) for sample in list_data]), self.limit_numpoints
        kept = int((totals <= limit).sum()) if limit > 0 else len(totals)
        if not kept and len(totals):
            raise ValueError(f"the first cloud has {totals[0]} points, above the limit of {limit}")
        if kept < len(totals):
            message = "keeping %d of %d clouds: their %d points are above the limit of %d"
            logging.getLogger(__name__).warning(message, kept, len(totals), totals[-1], limit)
        return batch_sparse_collate(list_data[:kept], self.dtype, self.device)
