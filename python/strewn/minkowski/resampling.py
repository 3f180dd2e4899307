"""Layers that move features to other coordinates: pruning, union and interpolation."""

from collections.abc import Sequence
from typing import Any

import torch

from strewn._sparse import functions as core
from strewn._sparse.arguments import differ
from strewn._sparse.trace import traced
from strewn.minkowski.functions import Composite, fill_key, on_key
from strewn.minkowski.keys import CoordinateMapKey
from strewn.minkowski.layer import MinkowskiModuleBase
from strewn.minkowski.manager import CoordinateManager
from strewn.minkowski.sparse_tensor import SparseTensor, require_sparse
from strewn.minkowski.store import PRUNED

__all__ = [
    "MinkowskiInterpolation",
    "MinkowskiInterpolationFunction",
    "MinkowskiPruning",
    "MinkowskiPruningFunction",
    "MinkowskiUnion",
    "MinkowskiUnionFunction",
]


@torch.compiler.disable
def prune(input: SparseTensor, mask: torch.Tensor) -> SparseTensor:
    """The rows where `mask` is true, on a new map."""
    store = require_sparse(input).coordinate_manager.store
    if not isinstance(mask, torch.Tensor) or mask.dtype not in (torch.bool, torch.uint8):
        kind = getattr(mask, "dtype", type(mask).__name__)
        raise TypeError(f"the mask must be a boolean tensor, not {kind}: compare it to a threshold")
    if (
        differ(mask.numel(), input.shape[0])
        or sum(not (type(side) is int and side == 1) for side in mask.shape) > 1
    ):
        raise ValueError(
            f"the mask has shape {tuple(mask.shape)}, but needs one value for each of the input's "
            f"{len(input)} rows: compute it from a tensor with the same coordinates"
        )
    features, remaining = core.prune(*input._parts(), mask)
    return SparseTensor._on(input, store.add(remaining, PRUNED), features)


@torch.compiler.disable
def union(*inputs: SparseTensor) -> SparseTensor:
    """Every voxel of every input, with the features summed where they overlap."""
    if not inputs:
        raise ValueError("a union needs at least one input")
    for each in inputs:
        require_sparse(each)._check_same_manager(inputs[0])
    widths = [each.shape[1] for each in inputs]
    if len(set(widths)) > 1:
        raise ValueError(f"the inputs of a union need the same channels, but have {widths}")
    store = inputs[0].coordinate_manager.store
    name = store.merged([each._name for each in inputs])
    features = core.overlay([each._parts() for each in inputs], store.sites(name))
    return SparseTensor._on(inputs[0], name, features)


@torch.compiler.disable
def interpolate(input: SparseTensor, points: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """The features at `points`, and copies of each term's voxel row, point row and weight."""
    terms = core.interpolation(require_sparse(input)._sites, points)
    return core.interpolate(*input._parts(), points, terms), *traced(terms.terms)


class MinkowskiPruningFunction(Composite):
    """`MinkowskiPruning`."""

    @staticmethod
    def forward(
        ctx: Any,
        in_feat: torch.Tensor,
        mask: torch.Tensor,
        in_coords_key: CoordinateMapKey,
        out_coords_key: CoordinateMapKey | None = None,
        coords_manager: CoordinateManager | None = None,
    ) -> torch.Tensor:
        out = prune(on_key(in_feat, in_coords_key, coords_manager), mask)
        fill_key(out_coords_key, out._name)
        return out.F


class MinkowskiUnionFunction(Composite):
    """`MinkowskiUnion`."""

    @staticmethod
    def forward(
        ctx: Any,
        in_coords_keys: Sequence[CoordinateMapKey],
        out_coords_key: CoordinateMapKey,
        coordinate_manager: CoordinateManager,
        *in_feats: torch.Tensor,
    ) -> torch.Tensor:
        pairs = zip(in_feats, in_coords_keys, strict=True)
        out = union(*(on_key(rows, key, coordinate_manager) for rows, key in pairs))
        fill_key(out_coords_key, out._name)
        return out.F


class MinkowskiInterpolationFunction(Composite):
    """The features at `tfield`, and each term's voxel row, point row and weight."""

    @staticmethod
    def forward(
        ctx: Any,
        input_features: torch.Tensor,
        tfield: torch.Tensor,
        in_coordinate_map_key: CoordinateMapKey,
        coordinate_manager: CoordinateManager | None = None,
    ) -> tuple[torch.Tensor, ...]:
        input = on_key(input_features, in_coordinate_map_key, coordinate_manager)
        return interpolate(input, tfield)


class MinkowskiPruning(MinkowskiModuleBase):
    """Drops voxels."""

    def __init__(self) -> None:
        super().__init__()
        self.pruning = MinkowskiPruningFunction

    def forward(self, input: SparseTensor, mask: torch.Tensor) -> SparseTensor:
        """Keep the rows where `mask` is true, in order. None need remain."""
        return prune(input, mask)


class MinkowskiUnion(MinkowskiModuleBase):
    """Merges tensors of one manager."""

    def __init__(self) -> None:
        super().__init__()
        self.union = MinkowskiUnionFunction

    def forward(self, *inputs: SparseTensor) -> SparseTensor:
        """Every voxel of every input, with the features summed where they overlap."""
        return union(*inputs)


class MinkowskiInterpolation(MinkowskiModuleBase):
    """Multilinear interpolation. A corner that has no voxel counts as zero."""

    def __init__(self, return_kernel_map: bool = False, return_weights: bool = False) -> None:
        super().__init__()
        self.return_kernel_map, self.return_weights = return_kernel_map, return_weights
        self.interp = MinkowskiInterpolationFunction

    def forward(self, input: SparseTensor, tfield: torch.Tensor) -> Any:
        """The features at `tfield`, then if asked the (voxel rows, point rows) and the weights."""
        if not (self.return_kernel_map or self.return_weights):
            return require_sparse(input).features_at_coordinates(tfield)
        features, voxels, points, weights = interpolate(input, tfield)
        extras = [(voxels, points)] * self.return_kernel_map + [weights] * self.return_weights
        return features, *extras
