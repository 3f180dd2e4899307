"""Convolution on the sphere, beside torch-harmonics."""

import functools
import importlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from case import Case

ENGINES = {"strewn": "strewn.disco", "torch-harmonics": "torch_harmonics"}
FINE, COARSE = (181, 360), (91, 180)


@dataclass(frozen=True)
class Workload:
    """A layer with nine harmonic basis functions."""

    channels: int
    in_shape: tuple[int, int]
    out_shape: tuple[int, int]
    cutoff: float
    groups: int = 1
    trains: bool = False

    def layer(self, module: str, stretch: float = 1) -> Any:
        kind = "Transpose" if self.in_shape < self.out_shape else ""
        make = getattr(importlib.import_module(module), f"DiscreteContinuousConv{kind}S2")
        torch.manual_seed(0)
        sizes = self.channels, self.channels, self.in_shape, self.out_shape
        return make(
            *sizes, (3, 3), "harmonic", groups=self.groups, theta_cutoff=self.cutoff * stretch
        )

    def call(self, module: str) -> Callable[[], object]:
        layer = self.layer(module).requires_grad_(self.trains)
        x = torch.randn(1, self.channels, *self.in_shape, requires_grad=self.trains)
        if self.trains:
            return lambda: torch.autograd.grad(layer(x).square().mean(), [x, layer.weight])
        return lambda: layer(x)

    def set_up(self, module: str) -> Callable[[], object]:
        importlib.import_module(module)
        # torch-harmonics remembers psi by its arguments, so no two calls have the same.
        stretches = itertools.count(1, 1e-9)
        return lambda: self.layer(module, next(stretches)).psi_vals

    def flops(self) -> float:
        """Those of contracting and then mixing. With groups, strewn folds the two into fewer."""
        if self.groups > 1:
            return 0
        layer, (latitudes, longitudes) = (
            self.layer("strewn.disco"),
            min(self.in_shape, self.out_shape),
        )
        per_longitude = len(layer.psi_vals) * self.channels + latitudes * layer.weight.numel()
        return 2 * longitudes * per_longitude * (3 if self.trains else 1)


WORKLOADS = {
    "1 degree, 32 channels": Workload(32, FINE, FINE, 0.05),
    "down to 2 degrees, training": Workload(32, FINE, COARSE, 0.07, trains=True),
    "up from 2 degrees": Workload(32, COARSE, FINE, 0.07),
    "depthwise, training": Workload(32, COARSE, COARSE, 0.1, groups=32, trains=True),
    "384 channels, smallest cutoff": Workload(384, (46, 90), (46, 90), 0.07),
}


def cases(scan: Path | None) -> Iterator[Case]:
    """The cases, which have no use for a scan."""

    def engines(build: Callable[[str], Callable[[], object]]) -> dict[str, Any]:
        return {name: functools.partial(build, module) for name, module in ENGINES.items()}

    for name, workload in WORKLOADS.items():
        yield Case(name, engines(workload.call), flops=workload.flops())
    yield Case("set-up at 1 degree", engines(Workload(1, FINE, FINE, 0.05).set_up))
