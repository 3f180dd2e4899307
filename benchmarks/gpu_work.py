"""The data and the layers that the GPU report checks, times and sweeps."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

import scenes
from gpu_jobs import Setup
from strewn import backends
from strewn._native import Region

BACKENDS = ("portable", "triton")
TYPES = {
    "float16": torch.float16,
    "bfloat16": torch.bfloat16,
    "tf32": torch.float32,
    "float32": torch.float32,
}
TOLERANCES = {"float16": 2e-3, "bfloat16": 1.5e-2, "tf32": 2e-3, "float32": 1e-5}
"""Of a result's norm."""


@contextlib.contextmanager
def using(engine: str, precision: str = "float32") -> Iterator[None]:
    """Selects a back end, unless `engine` is a peer, and allows TF32 only if that is asked for."""
    torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
    with backends.forced(engine if engine in backends.NAMES else None):
        yield


@functools.cache
def voxels(setup: Setup, is_small: bool = False) -> Tensor:
    """The scan's voxels on the CPU, or as few as a U-Net's coarse levels have."""
    if setup.scan:
        every = scenes.scanned(setup.scan)
    else:
        every = scenes.sweep(count=max(int(setup.scale * 2 * scenes.VOXELS), 50))
    if not is_small:
        return every
    return torch.cat([every[:, :1], every[:, 1:] // 16], 1).unique(dim=0)


class Layer(NamedTuple):
    """A cubic convolution from a map to itself, or with size 2 to the next coarser one."""

    precision: str
    inputs: int
    outputs: int
    size: int = 3
    is_small: bool = False

    def __str__(self) -> str:
        place = ", small map" if self.is_small else ""
        return f"{self.precision} layer {self.size}^3, {self.inputs} to {self.outputs}{place}"


class Operands:
    """A layer's primitives on the back end in use. Its values are the same on every one."""

    def __init__(self, layer: Layer, setup: Setup, device: torch.device, is_exact: bool) -> None:
        given = voxels(setup, layer.is_small).to(device)
        fine: Any = backends.select("coordinates", device).insert(given, (1, 1, 1)).map
        target = fine.stride((2, 2, 2)).map if layer.size == 2 else fine
        self.pairs = fine.kernel_map(target, Region.cube([layer.size] * 3, [1] * 3))
        self.family, generator = backends.select("convolution", device), torch.Generator()

        def random(*shape: int) -> Tensor:
            values = torch.randn(shape, generator=generator).to(TYPES[layer.precision])
            return (values.double() if is_exact else values).to(device)

        self.features = random(len(fine), layer.inputs)
        self.gradient = random(len(target), layer.outputs)
        self.kernel = random(layer.size**3, layer.inputs, layer.outputs)
        self.norm = random(3, layer.outputs).to(torch.float64 if is_exact else torch.float32)

    def forward(self) -> Tensor:
        return self.family.convolve(self.features, self.kernel, None, self.pairs, 1, False)

    def input_gradient(self) -> Tensor:
        back = self.pairs.transposed()
        return self.family.convolve(self.gradient, self.kernel, None, back, 1, True)

    def weight_gradient(self) -> Tensor:
        return self.family.weight_gradient(self.features, self.gradient, self.pairs, 1)

    def fused(self) -> Tensor:
        weights = self.family.prepare(self.kernel, self.norm[0], 1, self.features.dtype)
        operands = self.features, weights, self.pairs, self.norm, self.gradient
        return self.family.convolve_fused(*operands, True)


@functools.lru_cache(8)
def exact(layer: Layer, setup: Setup, step: str) -> Tensor:
    """One of `Operands`' results from Rust, in float64."""
    with backends.forced("cpu"):
        return getattr(Operands(layer, setup, torch.device("cpu"), True), step)()


def checked_error(ours: Tensor, expected: Tensor, tolerance: float) -> float:
    """The error as a share of the norm, or ValueError if it is too large."""
    if ours.shape != expected.shape:
        raise ValueError(f"the shape is {list(ours.shape)}, but Rust's {list(expected.shape)}")
    ours, expected = ours.detach(), expected.to(ours.device)
    if not expected.is_floating_point():
        if wrong := int((ours != expected).sum()):
            raise ValueError(f"{wrong} of {ours.numel()} integers differ from Rust's")
        return 0
    error = float((ours.double() - expected).norm() / expected.double().norm().clamp(min=1e-30))
    if not error <= tolerance:
        raise ValueError(f"the error is {error:.1e} of the norm, above {tolerance:.1e}")
    return error
