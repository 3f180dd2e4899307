"""The container of sparse layers, and dense layers applied to features."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from strewn._sparse.modules import batch_norm, is_plain
from strewn._sparse.trace import running
from strewn.spconv.conv import SparseConvolution
from strewn.spconv.core import SparseConvTensor, SparseModule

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
        is_borrowed = False
        for module in self:
            is_sparse = isinstance(input, SparseConvTensor)
            if is_sparse and (stepped := _stepped(module, input)) is not None:
                input, is_borrowed = stepped, is_borrowed or not input._lazy().is_private
                continue
            input, is_borrowed = _settled(input) if is_borrowed else input, False
            if is_spconv_module(module) or not is_sparse:
                input = module(input)
            else:
                input = input.replace_feature(module(input.features))
        return _settled(input) if is_borrowed else input


@torch.compiler.disable
def _stepped(module: Any, x: SparseConvTensor) -> SparseConvTensor | None:
    """The output of a layer that runs none of the program's code, and so may wait for the next."""
    if is_plain(module, nn.BatchNorm1d) and len(x._outline().shape) == 2:
        return x.replace_feature(batch_norm(x._lazy(), module))
    if is_plain(module, nn.ReLU):
        return x.replace_feature(x._lazy().relu(module.inplace))
    is_ours = type(module).__module__ == f"{__package__}.conv" and is_plain(module, type(module))
    # An export names its layers through hooks, which only a call runs.
    return module._convolve(x, is_guarded=True) if is_ours and not running() else None


@torch.compiler.disable
def _settled(x: SparseConvTensor) -> SparseConvTensor:
    """Computes what may be waiting on a matrix that the program holds."""
    x._lazy().read()
    return x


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
