"""Scatter and segment reductions on a generated graph with a few very popular nodes."""

import functools
import importlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from case import Builder, Case

NODES, EDGES = 40_000, 600_000
Work = Callable[[Any, Tensor], object]
"""Takes a library's module, or None for plain PyTorch, and the values."""


@functools.cache
def _edges() -> tuple[Tensor, Tensor, Tensor]:
    """Sources, targets, and the pointers of the targets once they are sorted."""
    ends = torch.rand(2, EDGES, generator=torch.Generator().manual_seed(0))
    sources, targets = (ends**3 * NODES).long()
    return sources, targets, torch.searchsorted(targets.sort().values, torch.arange(NODES + 1))


def _case(name: str, shape: tuple[int, int], passes: float, work: Work, in_torch: bool) -> Case:
    """`passes` is how many times the size of the values must cross the memory bus."""

    def builder(module: str | None) -> Builder:
        def build() -> Callable[[], object]:
            library = None if module is None else importlib.import_module(module)
            return functools.partial(work, library, torch.randn(shape))

        return build

    engines = {"strewn": builder("strewn.scatter"), "torch_scatter": builder("torch_scatter")}
    if in_torch:
        engines["torch"] = builder(None)
    return Case(name, engines, traffic=4 * passes * shape[0] * shape[1])


def _sum(library: Any, src: Tensor) -> Tensor:
    targets = _edges()[1]
    if library is None:
        return src.new_zeros(NODES, src.shape[1]).scatter_add_(
            0, targets[:, None].expand_as(src), src
        )
    return library.scatter_sum(src, targets, 0, dim_size=NODES)


def _max_step(library: Any, src: Tensor) -> object:
    peaks = library.scatter_max(src.requires_grad_(), _edges()[1], 0, dim_size=NODES)[0]
    return torch.autograd.grad(peaks, src, peaks.detach())


def _softmax(library: Any, src: Tensor) -> Tensor:
    return library.scatter_softmax(src, _edges()[1], 0, dim_size=NODES)


def _segment_sum(library: Any, src: Tensor) -> Tensor:
    pointers = _edges()[2]
    if library is None:
        return torch.nn.functional.embedding_bag(
            torch.arange(EDGES), src, pointers[:-1], mode="sum"
        )
    return library.segment_csr(src, pointers)


def _messages(library: Any, src: Tensor) -> Tensor:
    sources, targets, _ = _edges()
    if hasattr(library, "gather_scatter"):
        return library.gather_scatter(src, sources, targets, dim_size=NODES)
    return _sum(library, src.index_select(0, sources))


def _molecules(library: Any, src: Tensor) -> Tensor:
    return library.scatter_mean(src, _edges()[1][: len(src)] % 100, 0, dim_size=100)


_ATOMS = torch.arange(20) * 7 % 6


def _atoms(library: Any, src: Tensor) -> Tensor:
    return library.scatter_sum(src, _ATOMS, 0, dim_size=6)


def cases(scan: Path | None) -> Iterator[Case]:
    """The workloads. None of them reads a scan."""
    yield _case("sum-64", (EDGES, 64), 1, _sum, in_torch=True)
    yield _case("sum-1", (EDGES, 1), 3, _sum, in_torch=True)
    yield _case("max-32-train", (EDGES, 32), 2, _max_step, in_torch=False)
    yield _case("softmax-8", (EDGES, 8), 2, _softmax, in_torch=False)
    yield _case("csr-sum-64", (EDGES, 64), 1, _segment_sum, in_torch=True)
    yield _case("messages-64", (NODES, 64), 3, _messages, in_torch=True)
    yield _case("small-mean", (500, 16), 0, _molecules, in_torch=False)
    yield _case("tiny-sum", (20, 16), 0, _atoms, in_torch=False)
