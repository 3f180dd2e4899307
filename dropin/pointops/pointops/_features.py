"""The features of neighbours. A row of -1 has zeros."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from strewn import points, scatter

from ._queries import ball_query, clouds, knn_query

__all__ = [
    "aggregation",
    "attention_fusion_step",
    "attention_relation_step",
    "ball_query_and_group",
    "grouping",
    "grouping2",
    "interpolation",
    "interpolation2",
    "knn_query_and_group",
    "query_and_group",
    "subtraction",
]


def grouping(
    idx: Tensor, feat: Tensor, xyz: Tensor, new_xyz: Tensor | None = None, with_xyz: bool = False
) -> Tensor:
    """`feat[idx]`, with `with_xyz` behind each neighbour's position relative to its query."""
    features = points.group(feat, idx)
    if not with_xyz:
        return features
    relative = points.group(xyz, idx) - (xyz if new_xyz is None else new_xyz)[:, None]
    return torch.cat([relative.masked_fill((idx < 0)[..., None], 0), features], -1)


def grouping2(input: Tensor, idx: Tensor) -> Tensor:
    """`input[idx]`."""
    return points.group(input, idx)


def subtraction(input1: Tensor, input2: Tensor, idx: Tensor) -> Tensor:
    """`input1[:, None] - input2[idx]`."""
    return input1[:, None] - points.group(input2, idx)


def interpolation(
    xyz: Tensor, new_xyz: Tensor, feat: Tensor, offset: Tensor, new_offset: Tensor, k: int = 3
) -> Tensor:
    """The mean of the `k` nearest features, weighted by inverse distance."""
    queries, own, other = clouds(xyz, offset, new_xyz, new_offset)
    return points.interpolate(xyz, queries, feat, k, own, other)


interpolation2 = interpolation


def aggregation(input: Tensor, position: Tensor, weight: Tensor, idx: Tensor) -> Tensor:
    """The sum over neighbours of `(input[idx] + position) * weight`, whose channels repeat."""
    terms, channels, shared = points.group(input, idx) + position, input.shape[1], weight.shape[2]
    if channels % shared:
        return (terms * weight.repeat(1, 1, channels // shared + 1)[..., :channels]).sum(1)
    return (terms.unflatten(2, (-1, shared)) * weight[:, :, None]).sum(1).flatten(1)


def attention_relation_step(
    query: Tensor, key: Tensor, weight: Tensor, index_target: Tensor, index_refer: Tensor
) -> Tensor:
    """For each edge and group, the sum over channels of `query[target] * key[refer] * weight`."""
    return (points.group(query * weight, index_target) * points.group(key, index_refer)).sum(-1)


def attention_fusion_step(
    weight: Tensor, value: Tensor, index_target: Tensor, index_refer: Tensor
) -> Tensor:
    """For each target, the sum over its edges of `weight * value[refer]`."""
    padded = torch.cat([value.new_zeros(1, *value.shape[1:]), value])
    sums = scatter.gather_scatter(padded, index_refer + 1, index_target + 1, weight, len(padded))
    return sums[1:]


def knn_query_and_group(
    feat: Tensor,
    xyz: Tensor,
    offset: Any = None,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
    idx: Tensor | None = None,
    nsample: Any = None,
    with_xyz: bool = False,
) -> tuple[Tensor, Tensor]:
    """`grouping` of `idx`, or else of the nearest rows, and those rows."""
    if idx is None:
        idx = knn_query(nsample, xyz, offset, new_xyz, new_offset)[0]
    return grouping(idx, feat, xyz, new_xyz, with_xyz), idx


def ball_query_and_group(
    feat: Tensor,
    xyz: Tensor,
    offset: Any = None,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
    idx: Tensor | None = None,
    max_radio: Any = None,
    min_radio: float = 0,
    nsample: Any = None,
    with_xyz: bool = False,
) -> tuple[Tensor, Tensor]:
    """`grouping` of `idx`, or else of `ball_query`'s rows, and those rows."""
    if idx is None:
        idx = ball_query(nsample, max_radio, min_radio, xyz, offset, new_xyz, new_offset)[0]
    return grouping(idx, feat, xyz, new_xyz, with_xyz), idx


def query_and_group(
    nsample: int,
    xyz: Tensor,
    new_xyz: Tensor | None,
    feat: Tensor,
    idx: Tensor | None,
    offset: Tensor,
    new_offset: Tensor,
    dilation: int = 0,
    with_feat: bool = True,
    with_xyz: bool = True,
) -> Any:
    """The same with `dilation` neighbours skipped between two, or the rows alone."""
    if idx is None:
        reach = (nsample - 1) * (dilation + 1)
        _, own, other = clouds(xyz, offset, new_xyz, new_offset)
        lasts = np.clip(np.diff(own) - 1, 0, reach).repeat(np.diff(other))
        ranks = torch.from_numpy(np.outer(lasts, np.arange(nsample)) // max(nsample - 1, 1))
        nearest, _ = knn_query(reach + 1, xyz, offset, new_xyz, new_offset)
        idx = nearest.gather(1, ranks.to(xyz.device))
    return (grouping(idx, feat, xyz, new_xyz, with_xyz), idx) if with_feat else idx
