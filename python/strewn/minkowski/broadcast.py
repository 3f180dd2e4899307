"""Layers that hand each batch's row to all of its voxels."""

import torch

from strewn.minkowski.enums import BroadcastMode
from strewn.minkowski.layer import MinkowskiModuleBase
from strewn.minkowski.sparse_tensor import SparseTensor, require_sparse
from strewn.minkowski.tensor import Self, Tensor
from strewn.ops.edges import scale_rows
from strewn.ops.rows import gather_rows


def _batch_rows(input: Tensor, pooled: SparseTensor) -> torch.Tensor:
    require_sparse(pooled)._check_same_manager(input)
    return input.coordinate_manager.store.batch_rows(input._name, input.is_field, pooled._name)


def broadcast(input: Tensor, pooled: SparseTensor, mode: BroadcastMode) -> torch.Tensor:
    """Each row of `input` plus or times the row of `pooled` for its batch."""
    rows = _batch_rows(input, pooled)
    if input.shape[1] != pooled.shape[1]:
        raise ValueError(
            f"the input has {input.shape[1]} channels, but the pooled tensor {pooled.shape[1]}"
        )
    if BroadcastMode(mode) == BroadcastMode.ELEMENTWISE_MULTIPLICATION:
        return scale_rows(input.F, pooled.F, rows)
    return input.F + gather_rows(pooled.F, rows)


class MinkowskiBroadcastBase(MinkowskiModuleBase):
    """Combines each voxel with the row that a global pooling gave its batch."""

    def __init__(self, operation_type: BroadcastMode) -> None:
        super().__init__()
        self.operation_type = BroadcastMode(operation_type)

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
        rows = _batch_rows(input, input_glob)
        return input._with_features(gather_rows(input_glob.F, rows))


class MinkowskiBroadcastConcatenation(MinkowskiBroadcast):
    """Appends its batch's row to each voxel's features."""

    def forward(self, input: Self, input_glob: SparseTensor) -> Self:
        """The result has the coordinates of `input`."""
        copies = super().forward(input, input_glob)
        return input._with_features(torch.cat([input.F, copies.F], 1))
