"""Stand-ins for the few functions of the front ends that look at the data themselves."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from strewn._sparse import functions
from strewn._sparse.arguments import INT32, per_axis
from strewn._sparse.sites import Sites
from strewn.minkowski import kernels, store
from strewn.minkowski.sparse_tensor import SparseTensor
from strewn.operators import sparse as operators
from strewn.operators._define import require, stands_in
from strewn.operators._sparse import _reduced, _scatter
from strewn.spconv import functional, pool, utils
from strewn.spconv.core import SparseConvTensor
from strewn.torchsparse.nn.functional import hash, voxelize


@stands_in(kernels.KernelGenerator._steps)
def _steps(self: kernels.KernelGenerator) -> np.ndarray:
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        return self.region_offsets.numpy()


@stands_in(store._are_same)
def _are_same(first: Sites, second: Sites) -> bool:
    """Batches are taken to be, so that pooled rows can be joined. The run checks that."""
    if first is second or any(first.stride):
        return first is second
    require(first.count == second.count, "two tensors that are pooled differ in their batches")
    return True


@stands_in(SparseTensor.dense)
def _dense(
    self: SparseTensor,
    shape: torch.Size | None = None,
    min_coordinate: Any = None,
    contract_stride: bool = True,
) -> tuple[Tensor, Tensor, Tensor]:
    cells = self.C
    stride = cells.new_tensor(self.tensor_stride)
    if min_coordinate is None:
        least = cells[:, 1:].amin(0, keepdim=True)
    else:
        if not isinstance(min_coordinate, Tensor):
            min_coordinate = cells.new_tensor(per_axis(min_coordinate, self.D, "it", INT32.start))
        least = min_coordinate.int().reshape(1, -1).expand(1, self.D)
        require(least % stride.clamp(min=1) == 0, "the minimum is not a multiple of the stride")
        cells = cells - torch.nn.functional.pad(least, (1, 0))
    if contract_stride:
        cells = cells.div(
            torch.cat([stride.new_ones(1), stride.clamp(min=1)]), rounding_mode="floor"
        )
    extent = (cells.amax(0) + 1).tolist() if shape is None else [shape[0], *shape[2:]]
    for side in extent:
        torch._check(side >= 0)
    return operators.dense(self.F, cells, extent, True), least, stride


@stands_in(pool.SparseGlobalMaxOrAvgPool.forward)
def _pool_batches(self: pool.SparseGlobalMaxOrAvgPool, input: SparseConvTensor) -> Tensor:
    how = "mean" if self.is_mean else "max"
    return _reduced(input.features, input.indices[:, 0], input._batches, how, False)


@stands_in(functional._summed)
def _summed(tensors: Any, owns: list[Sites], union: Sites, whole: Sites) -> SparseConvTensor:
    require(whole.count == union.count, "sparse_add: a site lies outside the spatial shape")
    parts = [(each.features, own) for each, own in zip(tensors, owns, strict=True)]
    out = tensors[0]._moved(functional.Rows(sites=whole), tensors[0]._extent)
    out.indice_dict = {}
    return out.replace_feature(functions.overlay(parts, whole))


@stands_in(utils.PointToVoxel.generate_voxel_with_id)
def _generate_voxels(
    self: utils.PointToVoxel, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
) -> tuple[Tensor, ...]:
    capacity = self.max_num_points_per_voxel
    limits = *self._box(pc), self.max_num_voxels, capacity
    held, cells, counts, owners = operators.points_to_voxels(pc.detach().float(), *limits)
    if empty_mean:
        means = held.sum(1, keepdim=True) / counts[:, None, None]
        held = held.where((torch.arange(capacity) < counts[:, None])[..., None], means)
    return held, cells.flip(1), counts.int(), owners


@stands_in(hash.sphashquery)
def _sphashquery(queries: Tensor, references: Tensor) -> Tensor:
    count = references.shape[0]
    distinct, _, inverse = operators.distinct_rows(
        torch.cat([references, queries.flatten()])[:, None]
    )
    places = torch.arange(inverse.shape[0], device=inverse.device)
    firsts = _reduced(places, inverse, distinct.shape[0], "min", False)[inverse[count:]]
    return firsts.masked_fill(firsts >= count, -1).view(queries.shape)


@stands_in(voxelize.spcount)
def _spcount(coords: Tensor, num: int) -> Tensor:
    return _scatter(torch.ones_like(coords, dtype=torch.int64), coords + 1, num + 1)[1:].int()


@stands_in(voxelize.spvoxelize)
def _spvoxelize(feats: Tensor, coords: Tensor, counts: Tensor) -> Tensor:
    sums = _scatter(feats, coords + 1, counts.shape[0] + 1)[1:]
    return (sums / counts.clamp(min=1)[:, None]).masked_fill(counts[:, None] == 0, 0)
