"""What MinkowskiEngine's autograd `Function` classes share. Each stands beside its layer.

They are for code that calls `apply` directly: it runs the differentiable operation that the layer
uses, and fills an unset output key.
"""

from typing import Any

import torch

from strewn._sparse.plans import Window
from strewn.backends.checks import check_devices
from strewn.minkowski.kernels import KernelGenerator
from strewn.minkowski.keys import CoordinateMapKey, Name
from strewn.minkowski.manager import CoordinateManager
from strewn.minkowski.sparse_tensor import SparseTensor
from strewn.minkowski.windows import output_name, window_between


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
) -> tuple[Name, Window]:
    """The map of `key`, or if that is unset the kernel's own choice, and the window onto it."""
    store, source = input._manager.store, input._name
    check_devices(store.sites(source).device, input)
    target = (
        key.name if key and key.is_key_set() else output_name(store, kernel, source, transposed)
    )
    fill_key(key, target)
    return target, window_between(store, kernel, source, target, transposed)
