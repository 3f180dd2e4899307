"""Sends to the CPU whatever is made on, moved to or loaded onto a CUDA device."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import _device

from strewn.cpu._patching import Function, answer, replace, wrap

_FACTORIES = """arange as_tensor asarray bartlett_window blackman_window empty empty_like
empty_permuted empty_quantized empty_strided eye from_file full full_like hamming_window
hann_window kaiser_window linspace logspace normal ones ones_like rand rand_like randint
randint_like randn randn_like randperm range scalar_tensor sparse_bsc_tensor sparse_bsr_tensor
sparse_compressed_tensor sparse_coo_tensor sparse_csc_tensor sparse_csr_tensor tensor tril_indices
triu_indices zeros zeros_like"""
_METHODS = "new new_empty new_empty_strided new_full new_ones new_tensor new_zeros"
_TYPES = "BFloat16 Bool Byte Char Double Float Half Int Long Short"
_CPU = torch.device("cpu")
_BEFORE_CUDA = 19
"""A priority among torch's ways to restore a storage."""


def _on_cpu(value: Any) -> Any:
    """The CPU in place of a CUDA device or a device's number. Any other value stays."""
    if isinstance(value, str):
        is_cuda = value.partition(":")[0] == "cuda"
    elif isinstance(value, torch.device):
        is_cuda = value.type == "cuda"
    else:
        is_cuda = type(value) is int or isinstance(value, np.integer)
    return _CPU if is_cuda else value


def _redirect(keywords: dict[str, Any]) -> dict[str, Any]:
    if keywords.get("device") is not None:
        keywords["device"] = _on_cpu(keywords["device"])
    if "pin_memory" in keywords:
        keywords["pin_memory"] = False
    return keywords


def _by_keyword(original: Function) -> Function:
    def call(*arguments: Any, **keywords: Any) -> Any:
        return original(*arguments, **_redirect(keywords)) if keywords else original(*arguments)

    return call


def _also_at(place: int) -> Function:
    """For a function whose device may also be the argument at this place."""

    def wrapper_of(original: Function) -> Function:
        def call(*given: Any, **keywords: Any) -> Any:
            if len(given) > place and _on_cpu(given[place]) is _CPU:
                given = (*given[:place], _CPU, *given[place + 1 :])
            return original(*given, **_redirect(keywords))

        return call

    return wrapper_of


class _Alias(type):
    """A class that makes and recognises the instances of `_real`, which cannot be patched."""

    _real: Any
    _make: Function

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        return cls._make(*arguments, **keywords)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls._real)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls._real, name)


def _alias(owner: Any, real: type, make: Function) -> None:
    members = {"_real": real, "_make": staticmethod(make), "__module__": owner.__name__}
    setattr(owner, real.__name__, _Alias(real.__name__, (), members))


def _with_cpu_type(original: Function) -> Function:
    def on_cpu(value: Any) -> Any:
        if isinstance(value, str):
            return value.replace("torch.cuda.", "torch.")
        return value._real if isinstance(value, _Alias) else value

    def call(*arguments: Any, **keywords: Any) -> Any:
        named = {name: on_cpu(value) for name, value in keywords.items()}
        return original(*map(on_cpu, arguments), **named)

    return call


def _itself(self: Any, *arguments: Any, memory_format: Any = None, **keywords: Any) -> Any:
    return self if memory_format is None else self.to(memory_format=memory_format)


def _restore(storage: Any, location: str) -> Any:
    return storage if _on_cpu(location) is _CPU else None


def _script_loader(original: Function) -> Function:
    def load(f: Any, map_location: Any = None, *arguments: Any, **keywords: Any) -> Any:
        return original(f, _on_cpu(map_location or _CPU), *arguments, **keywords)

    return load


def patch() -> None:
    # `with torch.device(...)` is handed the original factories, so it must list them first.
    _device._device_constructors()
    wrap(_device.DeviceContext, "__init__", _also_at(1))
    wrap(torch, "set_default_device", _also_at(0))
    wrap(torch, _FACTORIES, _by_keyword)
    wrap(torch.fft, "fftfreq rfftfreq", _by_keyword)
    wrap(torch.nested, "nested_tensor as_nested_tensor", _by_keyword)
    wrap(Tensor, _METHODS, _by_keyword)
    _alias(torch, torch.Generator, _also_at(0)(torch.Generator))

    for owner in (Tensor, torch.nn.Module, torch.UntypedStorage, torch.storage.TypedStorage):
        wrap(owner, "to", _also_at(1))
    for owner in (Tensor, torch.UntypedStorage, torch.storage.TypedStorage):
        replace(owner, "cuda pin_memory", _itself)
    answer(Tensor, "record_stream")
    # A lazy parameter allows only the methods that it knows by identity.
    torch.nn.parameter.UninitializedTensorMixin._allowed_methods.append(Tensor.to)  # type: ignore

    for name in _TYPES.split():
        real = getattr(torch, f"{name}Tensor")
        _alias(torch.cuda, real, _by_keyword(real))
    wrap(Tensor, "type", _with_cpu_type)
    wrap(torch, "set_default_tensor_type", _with_cpu_type)

    torch.serialization.register_package(_BEFORE_CUDA, lambda _: None, _restore)
    wrap(torch.jit, "load", _script_loader)
