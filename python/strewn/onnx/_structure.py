"""Between a network's nested arguments and results, and a file's lists of tensors."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import is_dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from strewn import minkowski, spconv, torchsparse
from strewn._deploy.errors import ExportError

ARGUMENTS = "args"
"""The root of the inputs' places."""

_RECORDS = (SimpleNamespace, torchsparse.tensor.PointTensor)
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


def _holds_tensors(data: Any, depth: int = 4) -> bool:
    if isinstance(data, Tensor) or not depth or isinstance(data, torch.nn.Module | type):
        return isinstance(data, Tensor)
    fields = data if isinstance(data, Mapping) else getattr(data, "__dict__", {})
    parts = data if isinstance(data, tuple | list) else fields.values()
    return any(_holds_tensors(each, depth - 1) for each in parts)


def _mapped(data: Any, visit: Callable[[Any, str], Any], path: str) -> Any:
    """A copy of nested containers, with each tensor or sparse tensor replaced."""
    if isinstance(data, (Tensor, *_SPARSE)):
        return visit(data, path)
    if isinstance(data, Mapping):
        rebuilt: Any = copy.copy(data) if isinstance(data, dict) else {}
        for key, each in data.items():
            rebuilt[key] = _mapped(each, visit, f"{path}[{key!r}]")
        return rebuilt
    if isinstance(data, _RECORDS) or (is_dataclass(data) and hasattr(data, "__dict__")):
        rebuilt = copy.copy(data)
        for name, each in vars(data).items():
            vars(rebuilt)[name] = _mapped(each, visit, f"{path}.{name}")
        return rebuilt
    if not isinstance(data, tuple | list):
        if path.startswith(ARGUMENTS) and _holds_tensors(data):
            raise ExportError(
                f"{path} is a {type(data).__name__}, whose tensors the file would take for "
                "constants: pass them in a tuple, a list, a dict or a dataclass"
            )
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


class Flat:
    """A network that takes and gives plain tensors. Its other arguments are the example's."""

    def __init__(self, network: torch.nn.Module, example: tuple[Any, ...]) -> None:
        self.network = network
        self._example = example

    def named_results(self, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
        """The results, by their places. The network may overwrite its arguments."""
        remaining = (each.clone() for each in tensors)

        def take(leaf: Any, _: str) -> Any:
            first = next(remaining)
            return first if isinstance(leaf, Tensor) else _remade(leaf, first, next(remaining))

        return flatten(self.network(*_mapped(self._example, take, "")), "result")
