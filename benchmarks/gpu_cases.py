"""What the GPU report times: both back ends, spconv-triton and plain torch."""

import functools
import importlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from case import Call
from gpu_jobs import Job, Setup, Time, timed
from gpu_work import BACKENDS, TYPES, Layer, Operands, using, voxels
from sparse_engines import Minkowski, Spconv, engine, u_net
from strewn import backends, points, scatter

Build = Callable[[Setup, str], Call]
"""Does the untimed set-up for one engine."""

PEER, TUNED_PEER = "spconv-triton", "spconv-triton, fully tuned"
_PEER_BLOCKS = {
    "_gather_gemm_kernel": ("BLOCK_M", "BLOCK_N", [(64, 32), (64, 64), (128, 64), (128, 128)]),
    "_dweight_masked_kernel": ("BLOCK_K", "BLOCK_C", [(32, 32), (64, 64), (128, 128)]),
}
"""The peer's whole autotuning would compile some 1,400 kernels for one U-Net."""


@functools.cache
def _peer_choices(kernel: Any) -> list[Any]:
    return list(kernel.configs)


class SpconvTriton(Spconv):
    """spconv's interface on Triton kernels."""

    def __init__(self, is_fully_tuned: bool) -> None:
        Minkowski.__init__(self, "spconv_triton.pytorch")
        constants: Any = importlib.import_module("spconv_triton.constants")
        constants.SPCONV_ALLOW_TF32 = torch.get_float32_matmul_precision() != "highest"
        kernels = importlib.import_module("spconv_triton.pytorch._impl.gemm")
        for name, (first, second, sizes) in _PEER_BLOCKS.items():
            every = _peer_choices(kernel := getattr(kernels, name))
            by_size = {(each.kwargs[first], each.kwargs[second]): each for each in reversed(every)}
            few = [by_size[size] for size in sizes if size in by_size] or every[:3]
            kernel.configs = every if is_fully_tuned else few
            kernel.cache.clear()


def _parts(name: str) -> Minkowski:
    return engine("strewn") if name in BACKENDS else SpconvTriton(name == TUNED_PEER)


def _u_net(is_training: bool, setup: Setup, name: str) -> Call:
    parts, sites = _parts(name), voxels(setup).to(setup.device)
    features = torch.randn(len(sites), 4).to(setup.device, torch.float16)
    network = u_net(parts, 4, 20, 1 / 16 if setup.is_reduced else 1).to(features).train(is_training)
    for module in network.modules():
        # A reduced scene's coarsest level has one voxel, whose statistics cannot be measured.
        if setup.is_reduced and isinstance(module, torch.nn.BatchNorm1d):
            module.eval()

    @torch.set_grad_enabled(is_training)
    def call() -> object:
        scores = parts.features(network(parts.tensor(features, sites)))
        weights = list(network.parameters())
        return torch.autograd.grad(scores.float().square().mean(), weights) if is_training else None

    return call


def _plain_layer(layer: Layer, setup: Setup) -> Call:
    """A gather, a product and a sum for each offset."""
    with backends.forced("portable"):
        given = Operands(layer, setup, setup.device, False)
    counts, sources, targets = given.pairs.pairs
    offsets = list(zip(given.kernel, sources.split(counts), targets.split(counts), strict=True))

    def call() -> Tensor:
        out = torch.zeros_like(given.gradient)
        for matrix, read, written in offsets:
            out.index_add_(0, written, given.features.index_select(0, read) @ matrix)
        return out

    return call


def _layer(layer: Layer, setup: Setup, name: str) -> Call:
    if name == "torch":
        return _plain_layer(layer, setup)
    parts, sites = _parts(name), voxels(setup, layer.is_small).to(setup.device)
    features = torch.randn(len(sites), layer.inputs).to(setup.device, TYPES[layer.precision])
    first, second = (
        parts.convolution(layer.inputs, width, layer.size, 0, 0).to(features).requires_grad_(False)
        for width in (layer.inputs, layer.outputs)
    )
    x = first(parts.tensor(features, sites))  # spconv keeps a map only in a layer's output.
    return lambda: parts.features(second(x))


def _rows(setup: Setup, power: int) -> tuple[Tensor, Tensor, int]:
    """Values, and an index into groups that are the more unequal the higher `power` is."""
    rows = int(setup.scale * 2**22) + 32
    index = (torch.rand(rows, device=setup.device) ** power * (rows // 32)).long()
    return torch.randn(rows, 64, device=setup.device), index.clamp(max=rows // 32 - 1), rows // 32


def _scatter(reduce: str, setup: Setup, name: str) -> Call:
    values, index, groups = _rows(setup, 1)
    if name in BACKENDS:
        return partial(scatter.scatter, values, index, 0, dim_size=groups, reduce=reduce)
    if reduce == "sum":
        return lambda: values.new_zeros(groups, 64).index_add_(0, index, values)
    wide = index[:, None].expand_as(values)
    return partial(values.new_zeros(groups, 64).scatter_reduce, 0, wide, values, "amax")


def _segments(power: int, setup: Setup, name: str) -> Call:
    values, index, groups = _rows(setup, power)
    bounds = torch.searchsorted(index.sort().values, torch.arange(groups + 1, device=index.device))
    if name in BACKENDS:
        return partial(scatter.segment_csr, values, bounds)
    return partial(torch.segment_reduce, values, "sum", offsets=bounds, unsafe=True)


def _messages(is_planned: bool, setup: Setup, name: str) -> Call:
    values, targets, groups = _rows(setup, 1)
    nodes, sources = values[:groups], targets.flip(0)
    if name not in BACKENDS:
        return lambda: torch.zeros_like(nodes).index_add_(
            0, targets, nodes.index_select(0, sources)
        )
    if is_planned:
        return partial(scatter.EdgePlan(sources, targets, groups).gather_scatter, nodes)
    return partial(scatter.gather_scatter, nodes, sources, targets, dim_size=groups)


def _clouds(is_sampled: bool, setup: Setup, name: str) -> Call:
    size = 32 if setup.is_reduced else 4096
    clouds = torch.rand(8, size, 3, device=setup.device)
    rows, bounds = clouds.view(-1, 3), torch.arange(9, device=setup.device) * size
    if is_sampled:
        return partial(points.farthest, rows, size // 4, bounds)
    if name in BACKENDS:
        return partial(points.knn, rows, rows, 16, bounds, bounds)
    return lambda: torch.cdist(clouds, clouds).topk(16, largest=False)


def _disco(is_backward: bool, setup: Setup, name: str) -> Call:
    kind = importlib.import_module("strewn.disco" if name in BACKENDS else "torch_harmonics")
    latitudes, width = max(round(180 * setup.scale**0.5), 4), 2 if setup.is_reduced else 64
    shape, cutoff = (latitudes, 2 * latitudes), 0.017 * 180 / latitudes
    layer = kind.DiscreteContinuousConvS2(width, width, shape, shape, 3, theta_cutoff=cutoff)
    x = torch.randn(1, width, *shape, device=setup.device, requires_grad=is_backward)
    layer = layer.to(setup.device).requires_grad_(is_backward)
    if not is_backward:
        return partial(layer, x)
    y, inputs = layer(x), [x, *layer.parameters()]
    return partial(torch.autograd.grad, y, inputs, torch.randn_like(y), retain_graph=True)


def _time(build: Build, precision: str, setup: Setup, name: str) -> Time:
    with using(name, precision):
        return timed(build(setup, name), setup.device)


def jobs(setup: Setup) -> Iterator[Job]:
    """Each gives a `Time`. The cases that matter most come first."""

    def case(title: str, build: Build, *peers: str, precision: str = "float32") -> list[Job]:
        work = partial(_time, build, precision, setup)
        # That peer refuses CPU tensors.
        able = [each for each in peers if setup.device.type == "cuda" or not each.startswith(PEER)]
        return [Job(title, name, partial(work, name)) for name in (*BACKENDS, *able)]

    yield from case("float16 U-Net training step, with maps", partial(_u_net, True), PEER)
    yield from case("float16 U-Net forward, with maps", partial(_u_net, False), PEER)
    *widths, headline = (4, 8) if setup.is_reduced else (32, 64, 256, 128)
    layers = [Layer("float16", each, each) for each in (*widths, headline)]
    layers += [Layer(each, headline, headline) for each in ("tf32", "float32")]
    for layer in (*layers, Layer("float16", widths[-1], widths[-1], is_small=True)):
        build = partial(_layer, layer)
        yield from case(str(layer), build, PEER, "torch", precision=layer.precision)
    yield from case("scatter sum", partial(_scatter, "sum"), "torch")
    yield from case("scatter max", partial(_scatter, "max"), "torch")
    yield from case("sorted segment sums, even", partial(_segments, 1), "torch")
    yield from case("sorted segment sums, very unequal", partial(_segments, 16), "torch")
    yield from case("gather_scatter", partial(_messages, False), "torch")
    yield from case("gather_scatter with an EdgePlan", partial(_messages, True), "torch")
    yield from case("16 nearest neighbours", partial(_clouds, False), "torch")
    yield from case("farthest-point sampling", partial(_clouds, True))
    yield from case("DISCO forward", partial(_disco, False), "torch-harmonics")
    yield from case("DISCO backward", partial(_disco, True), "torch-harmonics")
    # A shape of its own, since the peer keeps its choice for each shape on the disk.
    uneven = Layer("float16", headline, headline + 64)
    yield from case(str(uneven), partial(_layer, uneven), TUNED_PEER)
