"""Layers that hand each batch's row to all of its voxels."""

from typing import Any

import torch

from strewn._sparse import functions as core
from strewn.minkowski.enums import BroadcastMode
from strewn.minkowski.functions import Composite, on_key
from strewn.minkowski.keys import CoordinateMapKey
from strewn.minkowski.layer import MinkowskiModuleBase
from strewn.minkowski.manager import CoordinateManager
from strewn.minkowski.sparse_tensor import SparseTensor, require_sparse
from strewn.minkowski.tensor import Self, Tensor

__all__ = [
    "MinkowskiBroadcast",
    "MinkowskiBroadcastAddition",
    "MinkowskiBroadcastBase",
    "MinkowskiBroadcastConcatenation",
    "MinkowskiBroadcastFunction",
    "MinkowskiBroadcastMultiplication",
]


def broadcast(input: Tensor, pooled: SparseTensor, mode: BroadcastMode) -> torch.Tensor:
    """Each row of `input` plus or times the row of `pooled` for its batch."""
    batches = require_sparse(pooled)._sites_beside(input)
    if input.shape[1] != pooled.shape[1]:
        raise ValueError(
            f"the input has {input.shape[1]} channels, but the pooled tensor {pooled.shape[1]}"
        )
    if BroadcastMode(mode) == BroadcastMode.ELEMENTWISE_MULTIPLICATION:
        return core.broadcast(pooled._keep(), batches, input._sites, times=input._keep())
    return input.F + core.broadcast(pooled.F, batches, input._sites)


class MinkowskiBroadcastFunction(Composite):
    """Broadcast addition or multiplication."""

    @staticmethod
    def forward(
        ctx: Any,
        input_features: torch.Tensor,
        input_features_global: torch.Tensor,
        operation_type: BroadcastMode,
        in_coords_key: CoordinateMapKey,
        glob_coords_key: CoordinateMapKey,
        coords_manager: CoordinateManager,
    ) -> torch.Tensor:
        input = on_key(input_features, in_coords_key, coords_manager)
        pooled = on_key(input_features_global, glob_coords_key, coords_manager)
        return broadcast(input, pooled, operation_type)


class MinkowskiBroadcastBase(MinkowskiModuleBase):
    """Combines each voxel with the row that a global pooling gave its batch."""

    def __init__(self, operation_type: BroadcastMode) -> None:
        super().__init__()
        self.operation_type = BroadcastMode(operation_type)
        self.broadcast = MinkowskiBroadcastFunction

    @torch.compiler.disable
    def forward(self, input: Self, input_glob: SparseTensor) -> Self:
        """The result has the coordinates of `input`."""
        features = broadcast(input, input_glob, self.operation_type)
        return input._with_features(features)


class MinkowskiBroadcastAddition(MinkowskiBroadcastBase):
    """Adds its batch's row to each voxel."""

    def __init__(self) -> None:
        super().__init__(BroadcastMode.ELEMENTWISE_ADDITON)


class MinkowskiBroadcastMultiplication(MinkowskiBroadcastBase):
    """Multiplies each voxel by its batch's row."""

    def __init__(self) -> None:
        super().__init__(BroadcastMode.ELEMENTWISE_MULTIPLICATION)


class MinkowskiBroadcast(MinkowskiModuleBase):
    """Replaces each voxel's features by its batch's row."""

    @torch.compiler.disable
    def forward(self, input: Self, input_glob: SparseTensor) -> Self:
        """The result has the coordinates of `input`."""
        batches = require_sparse(input_glob)._sites_beside(input)
        return input._with_features(core.broadcast(input_glob.F, batches, input._sites))


class MinkowskiBroadcastConcatenation(MinkowskiBroadcast):
    """Appends its batch's row to each voxel's features."""

    def forward(self, input: Self, input_glob: SparseTensor) -> Self:
        """The result has the coordinates of `input`."""
        copies = super().forward(input, input_glob)
        return input._with_features(torch.cat([input.F, copies.F], 1))
