"""Back ends: the primitives on tensors, with no autograd.

Each back end is a package with one module for each family of primitives, and the modules of a
family have the same functions. `cpu` calls Rust, `portable` is plain PyTorch for any device, and
`triton` replaces the hot functions of `portable`.
"""

import functools
import importlib
import os
from types import ModuleType

from strewn._torch import torch

NAMES = ("cpu", "portable", "triton")

_forced = os.environ.get("STREWN_BACKEND", "").strip().lower() or None
if _forced not in (None, *NAMES):
    raise ValueError(f"STREWN_BACKEND is {_forced!r}, but must be one of: {', '.join(NAMES)}")


def name_for(device: torch.device) -> str:
    """The back end that serves tensors on `device`."""
    return _forced or ("cpu" if device.type == "cpu" else "portable")


def select(family: str, device: torch.device) -> ModuleType:
    """One family of primitives, from the back end that serves `device`."""
    return _load(name_for(device), family)


@functools.cache
def _load(name: str, family: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}.{family}")
