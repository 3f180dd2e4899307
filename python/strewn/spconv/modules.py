"""The base of sparse layers, their container, and dense layers applied to features."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from strewn._sparse.modules import batch_norm, is_plain
from strewn.ops.elementwise import relu
from strewn.spconv.core import SparseConvTensor

__all__ = [
    "RemoveGrid",
    "SparseBatchNorm",
    "SparseIdentity",
    "SparseModule",
    "SparseReLU",
    "SparseSequential",
    "SparseSyncBatchNorm",
    "ToDense",
    "assign_name_for_sparse_modules",
    "is_sparse_conv",
    "is_spconv_module",
]


class SparseModule(nn.Module):
    """A layer to which a container hands the sparse tensor whole."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name, self._sparse_unique_name = name, ""


class _OnFeatures(nn.Module):
    """A dense layer that also takes a sparse tensor."""

    def forward(self, input: Any) -> Any:
        """Apply the layer to a tensor, or to a sparse tensor's features."""
        if isinstance(input, SparseConvTensor):
            return input.replace_feature(super().forward(input.features))
        return super().forward(input)


class SparseBatchNorm(_OnFeatures, nn.BatchNorm1d):
    """`torch.nn.BatchNorm1d` on the features."""


class SparseSyncBatchNorm(_OnFeatures, nn.SyncBatchNorm):
    """`torch.nn.SyncBatchNorm` on the features."""


class SparseReLU(_OnFeatures, nn.ReLU):
    """`torch.nn.ReLU` on the features."""


class SparseIdentity(_OnFeatures, nn.Identity):
    """Changes nothing."""


def is_spconv_module(module: nn.Module) -> bool:
    """Whether a layer takes a sparse tensor whole."""
    return isinstance(module, SparseModule | SparseBatchNorm | SparseReLU)


def is_sparse_conv(module: nn.Module) -> bool:
    """Whether a layer is a sparse convolution of any kind."""
    from strewn.spconv.conv import SparseConvolution

    return isinstance(module, SparseConvolution)


def assign_name_for_sparse_modules(module: nn.Module) -> None:
    """Let each sparse layer's errors name its place in `module`."""
    for name, each in module.named_modules():
        if isinstance(each, SparseModule):
            each._sparse_unique_name = name


class SparseSequential(SparseModule):
    """Layers in turn, given in order, as one `OrderedDict`, or by keyword.

    A dense layer is applied to the features.
    """

    def __init__(self, *args: Any, **kwargs: nn.Module) -> None:
        super().__init__()
        is_named = len(args) == 1 and isinstance(args[0], OrderedDict)
        for name, module in args[0].items() if is_named else enumerate(args):
            self.add_module(str(name), module)
        for name, module in kwargs.items():
            if name in self._modules:
                raise ValueError(f"two layers are named {name!r}")
            self.add_module(name, module)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def __getitem__(self, idx: int) -> Any:
        return list(self._modules.values())[idx]

    def add(self, module: nn.Module, name: str | None = None) -> None:
        """Append a layer, by default under its number."""
        if name is None and str(len(self)) in self._modules:
            raise KeyError(f"two layers are named '{len(self)}'")
        self.add_module(str(len(self)) if name is None else name, module)

    def forward(self, input: Any) -> Any:
        """Run the layers."""
        for module in self:
            if is_spconv_module(module) or not isinstance(input, SparseConvTensor):
                input = module(input)
            else:
                input = input.replace_feature(_applied(module, input.features))
        return input


def _applied(module: Any, features: Tensor) -> Tensor:
    if is_plain(module, nn.BatchNorm1d) and features.dim() == 2:
        return batch_norm(features, module)
    return relu(features, module.inplace) if is_plain(module, nn.ReLU) else module(features)


class ToDense(SparseModule):
    """`SparseConvTensor.dense`, as a layer."""

    def forward(self, x: SparseConvTensor) -> Tensor:
        """A (batch, channels, ...) tensor."""
        return x.dense()


class RemoveGrid(SparseModule):
    """Drops the tensor's `grid`, which strewn never reads."""

    def forward(self, x: Any) -> SparseConvTensor:
        """The same tensor."""
        x.grid = None
        return x
