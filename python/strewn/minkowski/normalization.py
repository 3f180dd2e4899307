"""Batch and instance normalisation."""

from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from strewn._sparse import functions as core
from strewn._sparse import sites
from strewn._sparse.modules import batch_norm, is_hooked, is_plain
from strewn._sparse.pending import Features
from strewn.minkowski.enums import PoolingMode
from strewn.minkowski.functions import Composite, fill_key, on_key
from strewn.minkowski.keys import CoordinateMapKey
from strewn.minkowski.layer import MinkowskiModuleBase, check_width
from strewn.minkowski.manager import CoordinateManager
from strewn.minkowski.tensor import Self, Tensor, require_tensor
from strewn.ops.precision import require_float

__all__ = [
    "MinkowskiBatchNorm",
    "MinkowskiInstanceNorm",
    "MinkowskiInstanceNormFunction",
    "MinkowskiStableInstanceNorm",
    "MinkowskiSyncBatchNorm",
]


class MinkowskiBatchNorm(nn.Module):
    """Batch normalisation over all rows. Its parameters are those of `bn`, a `BatchNorm1d`."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        super().__init__()
        self.bn = nn.BatchNorm1d(num_features, eps, momentum, affine, track_running_stats)

    def _group(self) -> "dist.ProcessGroup | None":
        return None

    @torch.compiler.disable
    def forward(self, input: Self) -> Self:
        """Normalise a sparse tensor or field."""
        bn, group = self.bn, self._group() if self.bn.training else None
        if group is None and not is_plain(bn, nn.BatchNorm1d):
            return input._with_features(bn(input.F))
        check_width(self, input, bn.num_features if bn.weight is None else len(bn.weight))
        if not is_hooked(bn):
            return input._with_features(batch_norm(input._lazy(), bn, group))
        # Torch's layer runs the hooks, around a forward pass that is synchronised.
        bn.forward = lambda rows: batch_norm(Features(rows), bn, group).exposed()  # type: ignore
        try:
            return input._with_features(bn(input.F))
        finally:
            del bn.forward

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.bn.extra_repr()})"


class MinkowskiSyncBatchNorm(MinkowskiBatchNorm):
    """Batch normalisation over the rows of all processes in a group, on any backend, gloo too."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: "dist.ProcessGroup | None" = None,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats)
        self.process_group = process_group

    def _group(self) -> "dist.ProcessGroup | None":
        if not (dist.is_available() and dist.is_initialized()):
            return None
        group = self.process_group or dist.group.WORLD
        return group if dist.get_world_size(group) > 1 else None

    @classmethod
    def convert_sync_batchnorm(
        cls, module: nn.Module, process_group: "dist.ProcessGroup | None" = None
    ) -> nn.Module:
        """Replace each `MinkowskiBatchNorm` in `module`, keeping its parameters and statistics."""
        if isinstance(module, MinkowskiBatchNorm):
            synced = cls(module.bn.num_features, process_group=process_group)
            synced.bn, synced.training = module.bn, module.training
            return synced
        for name, child in list(module.named_children()):
            setattr(module, name, cls.convert_sync_batchnorm(child, process_group))
        return module


def standardize_batches(input: Tensor, eps: float) -> torch.Tensor:
    """The features with zero mean and unit variance in each batch and channel."""
    require_float(input.F, "instance normalisation")
    features, own = input.F.to(torch.promote_types(input.dtype, torch.float32)), input._sites
    batches = sites.batches(own)
    means = core.reduce_batches(features, own, batches, "mean")
    centred = features - core.broadcast(means, batches, own)
    variance = core.reduce_batches(centred.square(), own, batches, "mean")
    return core.broadcast((variance + eps).rsqrt(), batches, own, times=centred).to(input.dtype)


class MinkowskiInstanceNormFunction(Composite):
    """`MinkowskiInstanceNorm` without its weight and bias."""

    @staticmethod
    def forward(
        ctx: Any,
        in_feat: torch.Tensor,
        in_coords_key: CoordinateMapKey,
        glob_coords_key: CoordinateMapKey | None = None,
        coords_manager: CoordinateManager | None = None,
        gpooling_mode: PoolingMode = PoolingMode.GLOBAL_AVG_POOLING_KERNEL,
    ) -> torch.Tensor:
        input = on_key(in_feat, in_coords_key, coords_manager)
        fill_key(glob_coords_key, input.coordinate_manager.store.origin(input._name))
        return standardize_batches(input, MinkowskiInstanceNorm.eps)


class MinkowskiInstanceNorm(MinkowskiModuleBase):
    """Normalises each batch by its own mean and biased variance, then scales and shifts."""

    eps = 1e-8

    def __init__(self, num_features: int) -> None:
        super().__init__()
        self.num_features, self.inst_norm = num_features, MinkowskiInstanceNormFunction
        self.weight = nn.Parameter(torch.ones(1, num_features))
        self.bias = nn.Parameter(torch.zeros(1, num_features))

    def reset_parameters(self) -> None:
        """Set the weight to one and the bias to zero."""
        nn.init.ones_(self.weight)
        nn.init.zeros_(self.bias)

    @torch.compiler.disable
    def forward(self, input: Self) -> Self:
        """Normalise a sparse tensor or field."""
        weight: torch.Tensor = self.weight
        bias: torch.Tensor = self.bias
        if weight.numel() == 1:  # One weight and bias serve any number of channels.
            weight, bias = (
                each.expand(1, require_tensor(input).shape[1]) for each in (weight, bias)
            )
        check_width(self, input, weight.shape[-1])
        standard = standardize_batches(input, self.eps)
        return input._with_features(core.affine(standard, input._sites, weight, bias))

    def extra_repr(self) -> str:
        return f"nchannels={self.num_features}"


class MinkowskiStableInstanceNorm(MinkowskiInstanceNorm):
    """Instance normalisation with a larger epsilon."""

    eps = 1e-6
