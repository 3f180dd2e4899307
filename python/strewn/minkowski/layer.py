"""The bases of layers and networks."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import nn

from strewn._sparse.plans import Window
from strewn.minkowski.functions import place_window
from strewn.minkowski.kernels import KernelGenerator
from strewn.minkowski.keys import CoordinateMapKey, Name
from strewn.minkowski.sparse_tensor import SparseTensor, require_sparse
from strewn.minkowski.tensor import Tensor
from strewn.minkowski.windows import output_stride

__all__ = ["MinkowskiModuleBase", "MinkowskiNetwork"]

OutputSites = CoordinateMapKey | SparseTensor | torch.Tensor | None
"""Explicit output coordinates, or None for a layer's own."""


class MinkowskiModuleBase(nn.Module):
    """A layer that takes sparse tensors."""


class KernelLayer(MinkowskiModuleBase):
    """A layer that slides a kernel over its input."""

    def __init__(self, kernel: KernelGenerator, is_transpose: bool) -> None:
        super().__init__()
        self.kernel_generator, self.dimension = kernel, kernel.dimension
        self.is_transpose, self.expand_coordinates = is_transpose, kernel.expand_coordinates

    def _window(self, input: SparseTensor, sites: OutputSites) -> tuple[Name, Window]:
        key = self._key_of(require_sparse(input), sites)
        return place_window(input, self.kernel_generator, key, self.is_transpose)

    def _key_of(self, input: SparseTensor, sites: OutputSites) -> CoordinateMapKey | None:
        """The key that the output coordinates have, or get, in the input's manager."""
        manager = input.coordinate_manager
        if sites is None or isinstance(sites, CoordinateMapKey):
            return sites
        if isinstance(sites, torch.Tensor):
            stride = output_stride(self.kernel_generator, input._name, self.is_transpose)
            return manager.insert_and_map(sites.to(input.device), stride)[0]
        return CoordinateMapKey(*require_sparse(sites)._name_beside(input))

    def extra_repr(self) -> str:
        return self.kernel_generator._describe()


def check_width(layer: nn.Module, input: Tensor, width: int) -> None:
    """Refuse an input that is not a sparse tensor or field with `width` channels."""
    name = type(layer).__name__
    if not isinstance(input, Tensor):
        raise TypeError(f"{name} needs a SparseTensor or TensorField, not {type(input).__name__}")
    if input.shape[1] != width:
        raise ValueError(f"{name} takes {width} channels, but the input has {input.shape[1]}")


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
