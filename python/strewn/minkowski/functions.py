"""What MinkowskiEngine's autograd `Function` classes share. Each stands beside its layer.

They are for code that calls `apply` directly: it runs the differentiable operation that the layer
uses, and fills an unset output key.
"""

from typing import Any

import torch

from strewn.backends.checks import check_devices
from strewn.minkowski.kernels import KernelGenerator
from strewn.minkowski.keys import CoordinateMapKey, Name
from strewn.minkowski.manager import CoordinateManager
from strewn.minkowski.sparse_tensor import SparseTensor
from strewn.minkowski.windows import Window


class Composite(torch.autograd.Function):
    """A function made of differentiable operations, so `forward` needs no context or `backward`."""

    def __init__(self) -> None:
        """Instances are allowed, unlike torch's: programs write `Function().apply(...)`."""

    @classmethod
    @torch.compiler.disable
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Call `forward` with these arguments."""
        return cls.forward(None, *args, **kwargs)


def on_key(
    features: torch.Tensor, key: CoordinateMapKey, manager: CoordinateManager | None
) -> SparseTensor:
    """The sparse tensor that a function's arguments stand for."""
    return SparseTensor(features, coordinate_map_key=key, coordinate_manager=manager)


def fill_key(key: CoordinateMapKey | None, name: Name) -> None:
    """Tell the caller where the output lies, if it gave an unset key for that."""
    if key is not None and not key.is_key_set():
        key.set_key(*name)


def place_window(
    input: SparseTensor, kernel: KernelGenerator, key: CoordinateMapKey | None, transposed: bool
) -> Window:
    """The window onto the map of `key`, or if that is unset onto the kernel's own choice."""
    target = key.name if key is not None and key.is_key_set() else None
    store = input.coordinate_manager.store
    check_devices(store[input._name].device, input)
    window = Window.place(store, kernel, input._name, target, transposed)
    fill_key(key, window.target)
    return window
