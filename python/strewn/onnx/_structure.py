"""Between a network's nested arguments and results, and a file's lists of tensors."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from strewn import minkowski, spconv, torchsparse

_SPARSE = (
    minkowski.SparseTensor,
    minkowski.TensorField,
    spconv.SparseConvTensor,
    torchsparse.SparseTensor,
)


def _parts(x: Any) -> tuple[Tensor, Tensor]:
    """The features and the coordinates."""
    return (x.features, x.indices) if isinstance(x, spconv.SparseConvTensor) else (x.F, x.C)


def _remade(x: Any, features: Tensor, coordinates: Tensor) -> Any:
    if isinstance(x, spconv.SparseConvTensor):
        return spconv.SparseConvTensor(features, coordinates, x.spatial_shape, x.batch_size)
    if isinstance(x, torchsparse.SparseTensor):
        return torchsparse.SparseTensor(features, coordinates, x.stride, x.spatial_range)
    manager = minkowski.CoordinateManager(x.D)
    return x._KIND(features, coordinates, x.tensor_stride, None, manager, x.quantization_mode)


def _mapped(data: Any, visit: Callable[[Any, str], Any], path: str) -> Any:
    """A copy of nested containers, with each tensor or sparse tensor replaced."""
    if isinstance(data, (Tensor, *_SPARSE)):
        return visit(data, path)
    if isinstance(data, Mapping):
        rebuilt: Any = copy.copy(data) if isinstance(data, dict) else {}
        for key, each in data.items():
            rebuilt[key] = _mapped(each, visit, f"{path}[{key!r}]")
        return rebuilt
    if not isinstance(data, tuple | list):
        return data
    items = [_mapped(each, visit, f"{path}[{at}]") for at, each in enumerate(data)]
    return type(data)(*items) if hasattr(data, "_fields") else type(data)(items)


def flatten(data: Any, root: str) -> dict[str, Tensor]:
    """Every tensor in order, by its place in `root`. A sparse one is features and coordinates."""
    found: dict[str, Tensor] = {}

    def note(leaf: Any, path: str) -> Any:
        if isinstance(leaf, Tensor):
            found[path] = leaf
        else:
            found[f"{path}.features"], found[f"{path}.coordinates"] = _parts(leaf)
        return leaf

    _mapped(data, note, root)
    return found


class Flat(torch.nn.Module):
    """A network that takes and gives plain tensors. Its other arguments are the example's."""

    def __init__(self, network: torch.nn.Module, example: tuple[Any, ...]) -> None:
        super().__init__()
        self.network = network
        self.fill = lambda tensors: _filled(example, tensors)

    def named_results(self, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
        """The results, by their places. The network may overwrite its arguments."""
        return flatten(self.network(*self.fill([each.clone() for each in tensors])), "result")

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        """The results, in order."""
        return tuple(self.named_results(tensors).values())


def _filled(example: Any, tensors: Sequence[Tensor]) -> Any:
    remaining = iter(tensors)

    def take(leaf: Any, _: str) -> Any:
        first = next(remaining)
        return first if isinstance(leaf, Tensor) else _remade(leaf, first, next(remaining))

    return _mapped(example, take, "")
