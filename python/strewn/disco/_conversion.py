"""Swaps strewn's layers into a model that was built with torch-harmonics."""

import contextlib
import warnings
from typing import Any, TypeVar

import torch
from torch import nn

from strewn.backends.tensors import CPU
from strewn.disco._psi import Psi
from strewn.disco.convolution import DiscreteContinuousConvS2, DiscreteContinuousConvTransposeS2
from strewn.disco.filter_basis import BASES

Model = TypeVar("Model", bound=nn.Module)

_LAYERS = {
    kind.__name__: kind for kind in (DiscreteContinuousConvS2, DiscreteContinuousConvTransposeS2)
}


def _original_name(kind: type) -> str:
    return kind.__name__ if kind.__module__.partition(".")[0] == "torch_harmonics" else ""


def _obstacle(module: nn.Module) -> str | None:
    """Why a DISCO layer of torch-harmonics must stay as it is."""
    if any(_original_name(kind).startswith("Distributed") for kind in type(module).__mro__):
        return "it is split across ranks"
    if _original_name(type(module)) not in _LAYERS:
        return f"its class, {type(module).__name__}, may behave differently"
    if "forward" in vars(module):
        return "its forward method was replaced"
    if module.get_buffer("psi_vals").is_meta:
        return "its psi is on the meta device, so it has no values"
    return None


def _equivalent_basis(other: Any) -> Any:
    """The basis here that has the values of another library's, or else that one itself.

    Names do not tell: one class serves two bases, and some were scaled differently in the past.
    """
    r = torch.linspace(0.03, 0.97, 9, dtype=torch.float64, device=CPU).view(3, 3)
    indices, values = other.compute_support_vals(r, 6.1 * r.T, 1.0)
    for make in BASES.values():
        with contextlib.suppress(OverflowError, ValueError):
            basis = make(other.kernel_shape)
            own_indices, own_values = basis.compute_support_vals(r, 6.1 * r.T, 1.0)
            if torch.equal(own_indices, indices) and torch.allclose(own_values, values.double()):
                return basis
    return other


def _replacement(module: nn.Module) -> nn.Module:
    """A layer of strewn with the module's own parameters, hooks and attributes."""
    kind = _LAYERS[type(module).__name__]
    layer = kind.__new__(kind)
    # The original keeps psi in further layouts, which would only hold memory.
    state = {name: value for name, value in vars(module).items() if not name.startswith("psi")}
    state["_buffers"] = {n: b for n, b in module._buffers.items() if not n.startswith("psi")}
    kept = state["_buffers"].keys()
    state["_non_persistent_buffers_set"] = module._non_persistent_buffers_set & set(kept)
    vars(layer).update(state)
    layer.out_per_group = len(layer.weight) // layer.groups
    layer.kernel_size = layer.weight.shape[2]
    layer.filter_basis = _equivalent_basis(layer.filter_basis)
    parts = (module.get_buffer(f"psi_{name}").to(CPU, copy=True) for name in Psi._fields)
    layer._adopt(Psi(*parts))
    return layer


def convert(model: Model) -> Model:
    """Make the DISCO layers of a torch-harmonics model strewn's, in place, and return the model.

    Each layer keeps its identity, psi, parameters and hooks, so optimisers and checkpoints still
    fit. Layers that are split across ranks, or of a subclass, stay as they are, with a warning.
    """
    replacements, left = [], []
    for name, module in model.named_modules():
        if not any("DiscreteContinuousConv" in _original_name(k) for k in type(module).__mro__):
            continue
        if obstacle := _obstacle(module):
            left.append(f"{name or 'the model'} ({obstacle})")
        else:
            replacements.append((module, _replacement(module)))
    if left:
        warnings.warn(f"left to torch-harmonics: {'; '.join(left)}", stacklevel=2)
    # Only now that nothing can fail. Changing the class reaches every reference to a layer.
    for module, layer in replacements:
        module.__class__, module.__dict__ = type(layer), vars(layer)
    return model
