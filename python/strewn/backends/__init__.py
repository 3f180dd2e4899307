"""Back ends: the primitives on tensors, with no autograd.

Each back end is a package with one module for each family of primitives, which `interface`
describes. `cpu` calls Rust, `portable` is plain PyTorch for any device, and `triton` replaces the
hot functions of `portable`.
"""

import contextlib
import functools
import importlib
import importlib.util
import os
from collections.abc import Iterator
from types import ModuleType
from typing import Any, Literal, overload

from strewn._eager import refuse_tracing
from strewn._torch import torch
from strewn.backends.interface import (
    Attention,
    Convolution,
    CoordinateMap,
    Coordinates,
    KernelMap,
    Normalization,
    Points,
    Scatter,
    Segmented,
    Sphere,
)

NAMES = ("cpu", "portable", "triton")


def _checked(name: str | None, setting: str) -> str | None:
    if name not in (None, *NAMES):
        raise ValueError(f"{setting} is {name!r}, but must be one of: {', '.join(NAMES)}")
    return name


_forced = _checked(os.environ.get("STREWN_BACKEND", "").strip().lower() or None, "STREWN_BACKEND")


@contextlib.contextmanager
def forced(name: str | None) -> Iterator[None]:
    """Act, on all threads, as if `STREWN_BACKEND` were `name`.

    A tensor's coordinates stay with the back end that took them, so make it inside the block.
    """
    global _forced
    before, _forced = _forced, _checked(name, "the back end")
    try:
        yield
    finally:
        _forced = before


def choose(kind: str) -> tuple[str, str]:
    """The back end for a type of device, and why. RuntimeError if a forced one cannot run."""
    if _forced is None and kind == "cpu":
        return "cpu", "the default"
    if _forced is None:
        return "portable", "the default; STREWN_BACKEND=triton opts in to Triton on CUDA"
    if _forced == "cpu" and kind != "cpu":
        raise RuntimeError(f"STREWN_BACKEND is cpu, but the data is on {kind}: unset it")
    if _forced != "triton":
        return _forced, "set by STREWN_BACKEND"
    if not _has_triton():
        raise RuntimeError("STREWN_BACKEND is triton, but the package triton is not installed")
    if kind == "cuda":
        return "triton", "set by STREWN_BACKEND"
    if kind != "cpu":
        return "portable", "STREWN_BACKEND is triton, which serves only CUDA"
    if os.environ.get("TRITON_INTERPRET") == "1":
        return "triton", "set by STREWN_BACKEND, in Triton's interpreter"
    if not _has_gpu():
        raise RuntimeError(
            "STREWN_BACKEND is triton, but there is no GPU: unset it, or set TRITON_INTERPRET=1 "
            "to run the kernels in Triton's interpreter"
        )
    # The data loaders of a GPU job still work on CPU tensors.
    return "cpu", "STREWN_BACKEND is triton, which takes CPU tensors only with TRITON_INTERPRET=1"


def name_for(device: torch.device) -> str:
    """The back end that serves tensors on `device`."""
    return choose(device.type)[0]


def has_kernels(device: torch.device) -> bool:
    """Whether tensors on `device` get compiled kernels, and not plain PyTorch operations."""
    return name_for(device) != "portable"


@overload
def select(family: Literal["attention"], device: torch.device) -> Attention: ...
@overload
def select(family: Literal["convolution"], device: torch.device) -> Convolution[KernelMap]: ...
@overload
def select(
    family: Literal["coordinates"], device: torch.device
) -> Coordinates[CoordinateMap, KernelMap]: ...
@overload
def select(family: Literal["normalization"], device: torch.device) -> Normalization: ...
@overload
def select(family: Literal["points"], device: torch.device) -> Points[Any]: ...
@overload
def select(family: Literal["scatter"], device: torch.device) -> Scatter: ...
@overload
def select(family: Literal["segments"], device: torch.device) -> Segmented: ...
@overload
def select(family: Literal["sphere"], device: torch.device) -> Sphere: ...
def select(family: str, device: torch.device) -> object:
    """One family of primitives, from the back end that serves `device`."""
    refuse_tracing()
    return _load(choose(device.type)[0], family)


@functools.cache
def _load(name: str, family: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}.{family}")


@functools.cache
def _has_triton() -> bool:
    return importlib.util.find_spec("triton") is not None


@functools.cache
def _has_gpu() -> bool:
    # Unlike `is_available`, counting does not start CUDA, which a forked worker could not use.
    return torch.cuda.device_count() > 0
