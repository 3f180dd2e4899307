"""The bases of layers and networks."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import nn

from strewn.backends import select
from strewn.backends.portable.checks import check_devices
from strewn.minkowski.arguments import as_int32
from strewn.minkowski.kernels import KernelGenerator
from strewn.minkowski.keys import CoordinateMapKey
from strewn.minkowski.sparse_tensor import SparseTensor, require_sparse
from strewn.minkowski.tensor import Tensor
from strewn.minkowski.windows import Window, output_stride

Sites = CoordinateMapKey | SparseTensor | torch.Tensor | None
"""Explicit output coordinates, or None for a layer's own."""


class MinkowskiModuleBase(nn.Module):
    """A layer that takes sparse tensors."""


class KernelLayer(MinkowskiModuleBase):
    """A layer that slides a kernel over its input."""

    def __init__(self, kernel: KernelGenerator, is_transpose: bool, expand: bool = False) -> None:
        super().__init__()
        self.kernel_generator, self.dimension = kernel, kernel.dimension
        self.is_transpose, self.expand_coordinates = is_transpose, expand

    def _window(self, input: SparseTensor, sites: Sites) -> Window:
        kernel, manager = self.kernel_generator, require_sparse(input).coordinate_manager
        check_devices(manager.store[input._name].device, input)
        if sites is None:
            target = None
        elif isinstance(sites, CoordinateMapKey):
            target = sites.name if sites.is_key_set() else None
        elif isinstance(sites, torch.Tensor):
            stride = output_stride(kernel, input._name, self.is_transpose)
            voxels = as_int32(sites).to(input.device)
            rows = (
                select("coordinates", input.device)
                .insert(voxels, manager.grid_for(sites, stride))
                .map
            )
            target = manager.store.add(rows)
        else:
            input._check_same_manager(require_sparse(sites))
            target = sites._name
        expand = self.expand_coordinates or kernel.expand_coordinates
        return Window.place(manager.store, kernel, input._name, target, self.is_transpose, expand)

    def extra_repr(self) -> str:
        return self.kernel_generator.describe()


def check_width(layer: nn.Module, input: Tensor, width: int) -> None:
    """Refuse an input that is not a sparse tensor or field with `width` channels."""
    name = type(layer).__name__
    if not isinstance(input, Tensor):
        raise TypeError(f"{name} needs a SparseTensor or TensorField, not {type(input).__name__}")
    if input.shape[1] != width:
        raise ValueError(f"{name} takes {width} channels, but the input has {input.shape[1]}")


def is_plain(module: nn.Module, kind: type[nn.Module]) -> bool:
    """Whether `module` is exactly torch's, with no hooks, so that a kernel can stand in for it."""
    hooks = (module._forward_hooks, module._forward_pre_hooks, module._backward_hooks)
    return type(module) is kind and not any(hooks)


class MinkowskiNetwork(nn.Module, ABC):
    """A network over `D` spatial axes."""

    def __init__(self, D: int) -> None:
        super().__init__()
        self.D = D

    @abstractmethod
    def forward(self, x: Any) -> Any:
        """Run the network."""

    def init(self, x: Any) -> None:
        """Does nothing: maps are built when a layer first needs them."""
