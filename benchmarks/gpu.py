"""Time both GPU back ends beside a peer, where it is installed, as a Markdown table."""

import argparse
import contextlib
import importlib
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch

import machine
import scenes
import strewn
from case import Builder, Call, Case
from sparse_engines import Minkowski, Spconv, engine, u_net
from strewn import backends, scatter

BACKENDS = ("portable", "triton")
COLUMNS = ("case", "portable ms", "triton ms", "peer", "its ms", "speed-up", "of copy bandwidth")


class SpconvTriton(Spconv):
    """spconv's interface on Triton kernels."""

    def __init__(self) -> None:
        Minkowski.__init__(self, "spconv_triton.pytorch")


def _engines(ours: Builder, **peer: Builder) -> dict[str, Builder]:
    return dict.fromkeys(BACKENDS, ours) | peer


def _u_net(library: Callable[[], Minkowski], voxels: torch.Tensor, is_training: bool) -> Call:
    parts, features = library(), torch.randn(len(voxels), 4, device=voxels.device).half()
    network = u_net(parts, 4, 20).to(features).train(is_training).requires_grad_(is_training)

    def call() -> object:
        scores = parts.features(network(parts.tensor(features, voxels)))
        weights = list(network.parameters())
        return torch.autograd.grad(scores.float().square().mean(), weights) if is_training else None

    return call


def _layer(voxels: torch.Tensor, width: int, dtype: torch.dtype) -> Call:
    parts, features = engine("strewn"), torch.randn(len(voxels), width, device=voxels.device)
    x = parts.tensor(features.to(dtype), voxels)
    return partial(parts.convolution(width, width, 3, 0, 0).to(x.F).requires_grad_(False), x)


def convolution_cases(voxels: torch.Tensor) -> Iterator[Case]:
    for name, is_training in (("forward", False), ("training step", True)):
        ours = partial(_u_net, partial(engine, "strewn"), voxels, is_training)
        peer = partial(_u_net, SpconvTriton, voxels, is_training)
        yield Case(f"float16 U-Net {name}, with maps", _engines(ours, spconv_triton=peer))
    for name in ("float16", "float32"):
        layer = partial(_layer, voxels, 128, getattr(torch, name))
        yield Case(f"{name} 3x3x3 layer, 128 channels, cached maps", _engines(layer))


def _calling(function: Callable[..., object], *arguments: Any, **keywords: Any) -> Builder:
    return lambda: partial(function, *arguments, **keywords)


def scatter_cases(rows: int, device: torch.device) -> Iterator[Case]:
    values, groups = torch.randn(rows, 64, device=device), max(rows // 32, 1)
    for name, power in (("even", 1), ("very unequal", 16)):
        index = (torch.rand(rows, device=device) ** power * groups).long().clamp(max=groups - 1)
        pointers = torch.searchsorted(index.sort().values, torch.arange(groups + 1, device=device))
        ours = _calling(scatter.segment_csr, values, pointers)
        peer = _calling(torch.segment_reduce, values, "sum", offsets=pointers, unsafe=True)
        traffic = values.nbytes * (1 + groups / rows)
        yield Case(f"sorted segment sums, {name}", _engines(ours, torch=peer), traffic=traffic)

    nodes, (sources, targets) = values[:groups], torch.randint(groups, (2, rows), device=device)

    def plain() -> object:
        return torch.zeros_like(nodes).index_add_(0, targets, nodes.index_select(0, sources))

    def planned() -> Call:
        return partial(scatter.EdgePlan(sources, targets, groups).gather_scatter, nodes)

    unplanned = _calling(scatter.gather_scatter, nodes, sources, targets, dim_size=groups)
    yield Case("gather_scatter", _engines(unplanned, torch=_calling(plain)))
    yield Case("gather_scatter with an EdgePlan", _engines(planned, torch=_calling(plain)))


def _disco(module: str, latitudes: int, is_backward: bool, device: torch.device) -> Call:
    shape, kind = (latitudes, 2 * latitudes), importlib.import_module(module)
    cutoff = 0.017 * 180 / latitudes
    layer = kind.DiscreteContinuousConvS2(64, 64, shape, shape, 3, theta_cutoff=cutoff).to(device)
    x = torch.randn(1, 64, *shape, device=device, requires_grad=is_backward)
    if not is_backward:
        return partial(layer.requires_grad_(False), x)
    y = layer(x)
    inputs = [x, *layer.parameters()]
    return partial(torch.autograd.grad, y, inputs, torch.randn_like(y), retain_graph=True)


def disco_cases(latitudes: int, device: torch.device) -> Iterator[Case]:
    for name, is_backward in (("forward", False), ("backward", True)):
        ours, peer = (
            partial(_disco, module, latitudes, is_backward, device)
            for module in ("strewn.disco", "torch_harmonics")
        )
        title = f"DISCO {name}, 64 channels, {latitudes}x{2 * latitudes}"
        yield Case(title, _engines(ours, torch_harmonics=peer))


def seconds(call: Call, device: torch.device) -> float:
    """The median time until a call's work is done, after a first call has compiled its kernels."""

    def finished() -> None:
        call()
        if device.type == "cuda":
            torch.cuda.synchronize(device)

    finished()
    return machine.seconds(finished)


def row(case: Case, device: torch.device, bandwidth: float) -> list[str]:
    times = {}
    for name, build in case.engines.items():
        is_ours = name in BACKENDS
        missing = () if is_ours else (ImportError,)
        with backends.forced(name if is_ours else None), contextlib.suppress(*missing):
            times[name] = seconds(build(), device)
    best, cells = (
        min(times[name] for name in BACKENDS),
        {n: f"{1e3 * t:.3f}" for n, t in times.items()},
    )
    peer = next((name for name in times if name not in BACKENDS), None)
    compared = [peer, cells[peer], f"{times[peer] / best:.2f}x"] if peer else [""] * 3
    share = f"{case.traffic / best / bandwidth:.0%}" if case.traffic else ""
    return [case.name, *(cells[name] for name in BACKENDS), *compared, share]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scan", type=Path, help="a point-cloud file, in place of generated data")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the generated sizes")
    parser.add_argument("--device", type=torch.device, default="cuda", help="by default cuda")
    arguments = parser.parse_args()
    device, scale = arguments.device, arguments.scale
    if device.type == "cuda" and not torch.cuda.is_available():
        parser.error("this needs a GPU, but PyTorch finds none")
    if arguments.scan and not arguments.scan.is_file():
        parser.error(f"{arguments.scan} is not a file")
    if not scale > 0:
        parser.error(f"the scale is {scale}, but must be positive")
    warnings.simplefilter("ignore")
    torch.manual_seed(0)

    source, target = torch.randn(2, int(scale * 2**28) + 1, device=device)
    bandwidth = 2 * source.nbytes / seconds(partial(target.copy_, source), device)
    del source, target
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    triton = importlib.import_module("triton").__version__
    print(f"{name}; strewn {strewn.__version__}, torch {torch.__version__}, triton {triton}")
    print(f"Copy: {bandwidth / 1e9:.0f} GB/s. The last two columns are for the faster back end.\n")
    print("|", " | ".join(COLUMNS), "|\n|---|--:|--:|---|--:|--:|--:|")
    count = max(int(scale * 4 * scenes.VOXELS), 50)
    voxels = scenes.scanned(arguments.scan) if arguments.scan else scenes.sweep(count=count)
    for cases in (
        convolution_cases(voxels.to(device)),
        scatter_cases(int(scale * 2**23) + 1, device),
        disco_cases(max(round(180 * scale**0.5), 4), device),
    ):
        for case in cases:
            print("|", " | ".join(row(case, device, bandwidth)), "|", flush=True)


if __name__ == "__main__":
    main()
