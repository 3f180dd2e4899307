"""Sparse convolution, a whole U-Net, and the other sparse layers."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

import scenes
import strewn.minkowski as me
from case import Call, Case
from sparse_engines import Minkowski, engine, u_net

Model = Callable[[Minkowski], nn.Module]

MINKOWSKI = ("strewn", "MinkowskiEngine")
TRAINING = (*MINKOWSKI, "plain torch")
INFERENCE = (*TRAINING, "spconv")


def forward_pass(model: Model, width: int, voxels: torch.Tensor, is_cold: bool, name: str) -> Call:
    parts, features = engine(name), torch.randn(len(voxels), width)
    network = model(parts).eval().requires_grad_(False)
    if is_cold:
        return lambda: network(parts.tensor(features, voxels))
    x = parts.tensor(features, voxels)
    # spconv hands its maps to the output, and the others keep them in the input's manager.
    x = network(x).replace_feature(features) if name == "spconv" else x
    return lambda: network(x)


def training_step(
    model: Model, width: int, voxels: torch.Tensor, name: str, is_narrow: bool = False
) -> Call:
    """Maps, forward and backward. With `is_narrow`, under autocast to bfloat16."""
    parts, features = engine(name), torch.randn(len(voxels), width)
    network = model(parts)

    def step() -> object:
        with torch.autocast("cpu", torch.bfloat16, enabled=is_narrow):
            scores = parts.features(network(parts.tensor(features, voxels)))
        return torch.autograd.grad(scores.float().square().mean(), list(network.parameters()))

    return step


def useful_flops(model: Model, width: int, voxels: torch.Tensor) -> float:
    """Twice the multiply-adds of the pairs that exist."""
    network, counts = model(engine("strewn")).eval(), []

    def count(layer: Any, inputs: tuple[me.SparseTensor], output: me.SparseTensor) -> None:
        kernel, keys = layer.kernel_generator, (inputs[0].coordinate_key, output.coordinate_key)
        shape = kernel.kernel_stride, kernel.kernel_size
        found = output.coordinate_manager.kernel_map(*keys, *shape, is_transpose=layer.is_transpose)
        pairs = sum(each.shape[1] for each in found.values())
        counts.append(2 * pairs * layer.in_channels * layer.out_channels)

    for layer in network.modules():
        if isinstance(layer, me.MinkowskiConvolutionBase):
            layer.register_forward_hook(count)
    with torch.no_grad():
        network(me.SparseTensor(torch.zeros(len(voxels), width), voxels))
    return sum(counts)


def _layer(width: int) -> Model:
    return lambda parts: parts.convolution(width, width, 3, 0, 0)


U_NET: Model = partial(u_net, inputs=4, outputs=20)


def _inference(name: str, model: Model, width: int, voxels: torch.Tensor, is_cold: bool) -> Case:
    engines = {
        each: partial(forward_pass, model, width, voxels, is_cold, each) for each in INFERENCE
    }
    return Case(name, {**engines}, useful_flops(model, width, voxels))


def _in_int16(case: Case) -> Case:
    """The same work where TF32 is allowed, beside strewn's exact float32."""

    def build() -> Call:
        call = case.engines["strewn"]()

        def at_high_precision() -> object:
            torch.set_float32_matmul_precision("high")
            try:
                return call()
            finally:
                torch.set_float32_matmul_precision("highest")

        return at_high_precision

    return Case(
        f"{case.name}, in int16", {"strewn": build, "strewn in float32": case.engines["strewn"]}
    )


def _in_bfloat16(case: Case, width: int, voxels: torch.Tensor) -> Case:
    """A layer whose features and weights are both bfloat16, beside its `case` in float32."""

    def build() -> Call:
        layer = _layer(width)(engine("strewn")).bfloat16().requires_grad_(False)
        return partial(layer, me.SparseTensor(torch.randn(len(voxels), width).bfloat16(), voxels))

    engines = {"strewn": build, "strewn in float32": case.engines["strewn"]}
    return Case(f"{case.name}, in bfloat16", engines)


def _other_layer(name: str, voxels: torch.Tensor, make: Callable[[Any], Any], *extra: Any) -> Case:
    def build(each: str) -> Call:
        parts = engine(each)
        layer = make(parts.library).requires_grad_(False)
        x = parts.tensor(torch.randn(len(voxels), 64), voxels)
        return lambda: layer(x, *extra)

    return Case(name, {each: partial(build, each) for each in MINKOWSKI})


def cases(scan: Path | None) -> Iterator[Case]:
    """Layers are 3x3x3 with cached maps; networks build their maps in every call."""
    sparse, dense = [scenes.scanned(scan)] * 2 if scan else (scenes.sweep(), scenes.surface())
    first, second = ("scan", "scan") if scan else ("sweep", "surface")
    forward = _inference(f"U-Net forward, {first}", U_NET, 4, sparse, True)
    yield forward
    yield _in_int16(forward)
    steps = {each: partial(training_step, U_NET, 4, sparse, each) for each in TRAINING}
    flops = 3 * useful_flops(U_NET, 4, sparse)
    training = Case(f"U-Net training step, {first}", {**steps}, flops)
    yield training
    narrow = {"strewn": partial(steps["strewn"], True), "strewn in float32": steps["strewn"]}
    yield Case(f"the same in bfloat16, {first}", {**narrow}, flops)
    yield _in_int16(training)
    for width in (3, 32, 128):
        yield (
            case := _inference(f"{width} channels, {first}", _layer(width), width, sparse, False)
        )
        if width > 3:
            yield _in_int16(case)
            yield _in_bfloat16(case, width, sparse)
    yield _inference(f"64 channels, {second}", _layer(64), 64, dense, False)
    yield _inference(f"32 channels with maps, {first}", _layer(32), 32, sparse, True)
    yield _other_layer(
        f"depthwise, 64 channels, {second}",
        dense,
        lambda library: library.MinkowskiChannelwiseConvolution(64, 3, dimension=3),
    )
    yield _other_layer(
        f"max pooling, 64 channels, {second}",
        dense,
        lambda library: library.MinkowskiMaxPooling(3, 2, dimension=3),
    )
    yield _other_layer(
        f"interpolation, 64 channels, {second}",
        dense,
        lambda library: library.MinkowskiInterpolation(),
        dense + torch.nn.functional.pad(torch.rand(len(dense), 3), (1, 0)),
    )
