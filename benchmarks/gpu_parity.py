"""Each family of primitives on both GPU back ends, against Rust."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

import strewn.minkowski as me
from gpu_jobs import Job, Setup
from gpu_work import BACKENDS, TOLERANCES, Layer, Operands, checked_error, exact, using, voxels
from strewn import disco, points, scatter
from strewn.models import MinkUNet

Work = Callable[[Setup, torch.device], list[Tensor]]


def _layer(layer: Layer, setup: Setup, engine: str) -> float:
    errors = []
    with using(engine, layer.precision):
        operands = Operands(layer, setup, setup.device, False)
        for step in ("forward", "input_gradient", "weight_gradient", "fused"):
            first, second = getattr(operands, step)(), getattr(operands, step)()
            if not first.equal(second):
                raise ValueError(f"two runs of {step} differ")
            expected = exact(layer, setup, step)
            errors.append(checked_error(first, expected, TOLERANCES[layer.precision]))
    return max(errors)


def _random(*shape: int, device: torch.device) -> Tensor:
    return torch.randn(shape).to(device).requires_grad_()


def _with_gradients(result: Tensor, *inputs: Tensor) -> list[Tensor]:
    return [result, *torch.autograd.grad(result, inputs, torch.randn(result.shape).to(result))]


def _u_net(setup: Setup, device: torch.device) -> list[Tensor]:
    """Gradients are left to the layers: one ReLU that falls the other way changes them all."""
    sites = voxels(setup)
    network = MinkUNet(4, 20, depth=14, width=0.03 if setup.is_reduced else 0.125).to(device).eval()
    with torch.no_grad():
        network.get_parameter("head.bias").zero_()  # It would drown an untrained network's signal.
        scores = network(me.SparseTensor(_random(len(sites), 4, device=device), sites.to(device)))
    return [scores.C, scores.F]


def _pooling(setup: Setup, device: torch.device) -> list[Tensor]:
    sites, results = voxels(setup).to(device), []
    x = me.SparseTensor(features := _random(len(sites), 24, device=device), sites)
    for kind in (me.MinkowskiMaxPooling, me.MinkowskiAvgPooling):
        results += _with_gradients(kind(3, 2, dimension=3)(x).F, features)
    return results + _with_gradients(me.MinkowskiGlobalAvgPooling()(x).F, features)


def _scatter(setup: Setup, device: torch.device) -> list[Tensor]:
    rows, results = len(voxels(setup)), []
    values, index = _random(rows, 24, device=device), (torch.rand(rows) ** 4 * rows / 8).long()
    index = index.to(device)
    for reduce in ("sum", "mean", "max"):
        results += _with_gradients(scatter.scatter(values, index, 0, reduce=reduce), values)
        sums = scatter.segment_coo(values, index.sort().values, reduce=reduce)
        results += _with_gradients(sums, values)
    weights = _random(rows, device=device)
    messages = scatter.gather_scatter(values, index.flip(0), index, weights)
    return results + _with_gradients(messages, values, weights)


def _points(setup: Setup, device: torch.device) -> list[Tensor]:
    """Voxels are a lattice, so many distances tie."""
    cloud = voxels(setup)[:8000, 1:].float().to(device)
    return [
        *points.knn(cloud, cloud, 16),
        *points.radius(cloud, cloud, 3.5, limit=16),
        points.farthest(cloud, len(cloud) // 8),
        points.curve_codes(cloud.long(), "hilbert", 16),
    ]


def _attention(setup: Setup, device: torch.device) -> list[Tensor]:
    rows = min(len(voxels(setup)), 5000)
    q, k, v = (_random(rows, 2, 16, device=device) for _ in range(3))
    bounds = torch.tensor([*range(0, rows, 1024), rows], device=device)
    return _with_gradients(points.window_attention(q, k, v, bounds), q, k, v)


def _sphere(setup: Setup, device: torch.device) -> list[Tensor]:
    coarse, fine = ((3, 4), (5, 8)) if setup.is_reduced else ((33, 64), (65, 128))
    down = disco.DiscreteContinuousConvS2(2, 4, fine, coarse, 3)
    up = disco.DiscreteContinuousConvTransposeS2(4, 2, coarse, fine, 3)
    network, x = torch.nn.Sequential(down, up).to(device), _random(2, 2, *fine, device=device)
    return _with_gradients(network(x), x, *network.parameters())


def _whole(work: Work, setup: Setup, engine: str) -> float:
    results = []
    for name, device in ((engine, setup.device), ("cpu", torch.device("cpu"))):
        torch.manual_seed(0)
        with using(name):
            results.append([each.detach() for each in work(setup, device)])
    return max(checked_error(ours, rusts, 1e-4) for ours, rusts in zip(*results, strict=True))


def jobs(setup: Setup) -> Iterator[Job]:
    """Each gives its greatest error."""
    narrow, wide = (4, 20) if setup.is_reduced else (96, 256)
    layers = [Layer(each, narrow, wide) for each in ("float16", "tf32", "float32")]
    layers += [Layer("float16", wide, wide, is_small=True), Layer("float16", 3, narrow, 2)]
    if setup.device.type == "cuda":  # The interpreter has no bfloat16.
        layers += [Layer("bfloat16", wide, narrow), Layer("float16", 4, 32, 5)]
    works = {
        "U-Net": _u_net,
        "pooling": _pooling,
        "scatter": _scatter,
        "point searches": _points,
        "window attention": _attention,
        "DISCO": _sphere,
    }
    checks = {name: partial(_whole, work) for name, work in works.items()}
    for name, check in (checks | {str(each): partial(_layer, each) for each in layers}).items():
        for engine in BACKENDS:
            yield Job(name, engine, partial(check, setup, engine))
