"""The layers and methods that look at coordinates, in the format's operations.

A rule runs after the real call, with its result and arguments. So the coordinate manager has
already chosen the output's map, and a rule only has to describe a map that it has not met before.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import strewn.minkowski as me
from strewn._deploy.graph import Sites, Unrecordable, Value, common_row, floats
from strewn._deploy.recorder import Recorder, Refused, as_array
from strewn.minkowski.broadcast import MinkowskiBroadcastBase
from strewn.minkowski.convolution import MinkowskiConvolutionBase
from strewn.minkowski.layer import KernelLayer
from strewn.minkowski.pooling import MinkowskiPoolingBase
from strewn.minkowski.tensor import Tensor
from strewn.ops import elementwise

Mode = me.SparseTensorQuantizationMode
MERGES = {Mode.UNWEIGHTED_AVERAGE: "mean", Mode.UNWEIGHTED_SUM: "sum"}
LOWEST = float(np.finfo(np.float32).min)

RULES: dict[tuple[type, str], Callable[..., Any]] = {}


def _rule(*methods: tuple[type, str]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(methods, function))
        return function

    return register


class Maps:
    """The sites behind each map and field that the recording has met."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._sites: dict[tuple, Sites] = {}
        self._refusals: dict[tuple, Any] = {}
        self.sources: dict[Any, Sites] = {}
        """For a sparse tensor that was made from coordinates, the rows that it was made from."""

    @staticmethod
    def key(tensor: Tensor) -> tuple:
        """What stands for a tensor's coordinates."""
        return tensor.coordinate_manager, tensor.is_field, tensor.coordinate_key.name

    def find(self, key: tuple, describe: Callable[[], Sites] | None = None) -> Sites:
        """The sites with a key. `describe` gives them if they are new."""
        if key in self._refusals:
            raise Refused(self._refusals[key])
        if key not in self._sites:
            if describe is None:
                raise Unrecordable(
                    "it uses coordinates of unknown origin, not made from the input's"
                )
            self._sites[key] = describe()
        return self._sites[key]

    def refuse(self, key: tuple, refusal: Any) -> None:
        """Note why a map that is new cannot be described."""
        if key not in self._sites:
            self._refusals.setdefault(key, refusal)

    def of(self, tensor: Tensor, describe: Callable[[], Sites] | None = None) -> Sites:
        """The sites of a sparse tensor or field."""
        return self.find(self.key(tensor), describe)

    def of_coordinates(self, coordinates: Any) -> Sites:
        """The sites whose coordinates a plain tensor holds."""
        is_tensor = isinstance(coordinates, torch.Tensor)
        origin = self.recorder.origin(coordinates) if is_tensor else None
        if not isinstance(origin, Sites):
            raise Unrecordable("it uses coordinates of unknown origin, not a tensor's own `.C`")
        return origin

    def on(self, sites: Sites, features: torch.Tensor) -> Value:
        """Features whose rows must be these sites."""
        value = self.recorder.operand(features)
        if not isinstance(value, Value):
            return sites.constant(common_row(value, features.dim() == 1))
        if value.sites != sites:
            raise Unrecordable("it is given features that were computed on other coordinates")
        return value

    def features(self, tensor: Tensor) -> Value:
        """The features of a sparse tensor or field."""
        self.recorder.operand(tensor.F)  # Their refusal says more than that of their coordinates.
        return self.on(self.of(tensor), tensor.F)

    def weights(self, tensor: torch.Tensor) -> np.ndarray:
        """A layer's own weights."""
        if isinstance(self.recorder.origin(tensor), Value):
            raise Unrecordable("weights that are computed from the input cannot be saved")
        return floats(as_array(tensor))


def _window(maps: Maps, layer: KernelLayer, input: Any, out: Any, given: Any) -> tuple[Sites, Any]:
    """A layer's output sites, and the offsets at which each reads its inputs."""
    kernel, source, stride = layer.kernel_generator, maps.of(input), out.tensor_stride
    region = kernel.region(stride if layer.is_transpose else input.tensor_stride)
    offsets = region.offsets().reshape(region.volume, -1) * (-1 if layer.is_transpose else 1)

    def describe() -> Sites:
        if isinstance(given, torch.Tensor):
            return _regridded(maps.of_coordinates(given), stride)
        if given is not None and (not isinstance(given, me.CoordinateMapKey) or given.is_key_set()):
            return maps.of(out)
        if layer.is_transpose or layer.expand_coordinates or kernel.expand_coordinates:
            return source.derive("expand", stride, offsets=offsets, stride_=stride)
        return source.voxels(stride)

    return maps.of(out, describe), offsets


def _regridded(sites: Sites, stride: list[int]) -> Sites:
    """The sites of a map that is inserted from coordinates, which are not rounded to its stride."""
    if sites.stride and sites.stride != tuple(stride):
        raise Unrecordable(
            f"coordinates of tensor stride {list(sites.stride)} are given the stride {stride}"
        )
    return sites.voxels(stride)


@_rule((MinkowskiConvolutionBase, "forward"))
def _convolution(maps: Maps, out: Any, layer: Any, input: Any, coordinates: Any = None) -> Value:
    x, weight, groups = maps.features(input), maps.weights(layer.kernel), layer.groups
    weight = weight.reshape(-1, *weight.shape[-2:])
    bias = None if layer.bias is None else maps.weights(layer.bias).reshape(-1)
    sites, offsets = _window(maps, layer, input, out, coordinates)
    if sites == x.sites and len(offsets) == 1 and not offsets.any():
        return x.linear(weight[0], bias, groups)
    fields = {"offsets": offsets, "weight": weight, "bias": bias, "groups": groups}
    return x.move("convolution", sites, weight.shape[2], **fields)


@_rule((me.MinkowskiChannelwiseConvolution, "forward"))
def _channelwise(maps: Maps, out: Any, layer: Any, input: Any, coords: Any = None) -> Value:
    x, (sites, offsets) = maps.features(input), _window(maps, layer, input, out, coords)
    sums = x.move("channelwise", sites, offsets=offsets, weight=maps.weights(layer.kernel))
    return sums if layer.bias is None else sums + maps.weights(layer.bias)


def _reduction(mode: int) -> dict[str, Any]:
    reduction = ("sum", "mean", "max")[mode % 3]
    return {"reduction": reduction, "empty": LOWEST if reduction == "max" else None}


@_rule((MinkowskiPoolingBase, "forward"))
def _pooling(maps: Maps, out: Any, layer: Any, input: Any, coordinates: Any = None) -> Value:
    x, (sites, offsets) = maps.features(input), _window(maps, layer, input, out, coordinates)
    kernel, fields = (
        layer.kernel_generator,
        _reduction(0 if layer.is_transpose else layer.pooling_mode),
    )
    if kernel.region_type != me.RegionType.HYPER_CUBE or kernel.kernel_size != kernel.kernel_stride:
        return x.move("pool", sites, offsets=offsets, **fields)
    return x.move("gather", sites) if layer.is_transpose else x.move("reduce", sites, **fields)


def _batches(sites: Sites) -> Sites:
    return sites.derive("batches", [0] * sites.node.graph.dimension)


@_rule((me.MinkowskiGlobalPooling, "forward"))
def _global_pooling(maps: Maps, out: Any, layer: Any, input: Any, coordinates: Any = None) -> Value:
    x = maps.features(input)
    return x.move(
        "reduce", maps.of(out, lambda: _batches(x.sites)), **_reduction(layer.pooling_mode)
    )


@_rule((me.MinkowskiBroadcast, "forward"), (MinkowskiBroadcastBase, "forward"))
def _broadcast(maps: Maps, out: Any, layer: Any, input: Any, input_glob: Any) -> Value:
    pooled = maps.features(input_glob)
    if any(pooled.sites.stride):
        raise Unrecordable("what is broadcast must come from a global pooling")
    copies = pooled.move("gather", maps.of(input))
    if isinstance(layer, me.MinkowskiBroadcast):
        return copies
    is_product = layer.operation_type == me.BroadcastMode.ELEMENTWISE_MULTIPLICATION
    return maps.features(input) * copies if is_product else maps.features(input) + copies


@_rule((me.MinkowskiInstanceNorm, "forward"))
def _instance_norm(maps: Maps, out: Any, layer: Any, input: Any) -> Value:
    x = maps.features(input)
    batches = _batches(x.sites)
    centred = x - x.move("reduce", batches, reduction="mean").move("gather", x.sites)
    variance = centred.unary("power", exponent=2).move("reduce", batches, reduction="mean")
    scale = (variance + layer.eps).unary("power", exponent=-0.5).move("gather", x.sites)
    return (centred * scale).affine(maps.weights(layer.weight), maps.weights(layer.bias))


@_rule((me.MinkowskiPruning, "forward"))
def _pruning(maps: Maps, out: Any, layer: Any, input: Any, mask: torch.Tensor) -> Value:
    x = maps.features(input)
    node = x.node.graph.add("prune", [maps.on(x.sites, mask).node])
    return x.move("gather", maps.of(out, lambda: Sites(node, x.sites.stride)))


def _on_union(maps: Maps, out: Any, parts: list[Value], last: float = 0) -> list[Value]:
    """Each part on the sites of `out`. The last is `last` where it has no row, the others zero."""
    first, *others = (part.sites for part in parts)
    sites = maps.of(out, lambda: first.derive("union", out.tensor_stride, *others))
    here = np.zeros((1, out.D), np.int32)
    moved = [part.move("pool", sites, offsets=here, reduction="sum") for part in parts]
    if last:
        moved[-1] = parts[-1].move("pool", sites, offsets=here, reduction="max", empty=last)
    return moved


@_rule((me.MinkowskiUnion, "forward"))
def _union(maps: Maps, out: Any, layer: Any, *inputs: Any) -> Value:
    first, *others = _on_union(maps, out, [maps.features(each) for each in inputs])
    return sum(others, first)


@_rule((me.SparseTensor, "_across_union"))
def _across_union(maps: Maps, out: Any, left: Any, other: Any, binary_fn: Any) -> Value:
    function = operator.add if binary_fn is elementwise.add else binary_fn
    neutral = {operator.add: 0.0, operator.sub: 0.0, operator.mul: 1.0, operator.truediv: 1.0}
    if function not in neutral:
        raise Unrecordable("only +, -, * and / can join different coordinates")
    parts = [maps.features(left), maps.features(other)]
    return function(*_on_union(maps, out, parts, neutral[function]))


@_rule((me.SparseTensor, "__init__"), (me.TensorField, "__init__"))
def _construction(
    maps: Maps, out: Any, _: Any, features: Any, coordinates: Any = None, *args: Any, **kwargs: Any
) -> Value:
    if coordinates is None:
        maps.recorder.operand(features)
        return maps.on(maps.of(out), features)
    given = maps.of_coordinates(coordinates)
    sites = maps.of(out, lambda: given if out.is_field else _regridded(given, out.tensor_stride))
    maps.sources[out] = given
    x = maps.on(given, features)
    merge = MERGES.get(out.quantization_mode, "first")
    return x if sites == given else x.move("reduce", sites, reduction=merge)


@_rule((me.TensorField, "sparse"))
def _voxelize(
    maps: Maps,
    out: Any,
    field: Any,
    tensor_stride: Any = 1,
    coordinate_map_key: Any = None,
    quantization_mode: Any = None,
) -> Value:
    x, mode = (
        maps.features(field),
        field.quantization_mode if quantization_mode is None else quantization_mode,
    )
    describe = None if coordinate_map_key is not None else lambda: x.sites.voxels(out.tensor_stride)
    reduction = (MERGES | {Mode.MAX_POOL: "max"}).get(mode, "first")
    return x.move("reduce", maps.of(out, describe), reduction=reduction)


def _points(sites: Sites) -> Sites:
    if sites.stride:
        raise Unrecordable("interpolation needs the points of the input, not voxels")
    return sites


@_rule((me.TensorField, "splat"))
def _splat(maps: Maps, out: Any, field: Any) -> Value:
    x = maps.features(field)
    return x.move("splat", maps.of(out, lambda: _points(x.sites).derive("corners", [1] * out.D)))


@_rule((me.SparseTensor, "slice"))
def _slice(maps: Maps, out: Any, voxels: Any, X: Any) -> Value:
    x = maps.features(voxels)
    return x.move("gather", maps.of(out, lambda: maps.sources.get(X, x.sites)))


@_rule((me.SparseTensor, "cat_slice"))
def _cat_slice(maps: Maps, out: Any, voxels: Any, X: Any) -> Value:
    sliced = _slice(maps, out, voxels, X)
    return sliced.concat(maps.features(X).move("gather", sliced.sites))


@_rule((me.SparseTensor, "features_at_coordinates"))
def _features_at(maps: Maps, out: Any, voxels: Any, query_coordinates: Any) -> Value:
    x = maps.features(voxels)
    return x.move("interpolate", _points(maps.of_coordinates(query_coordinates)))


@_rule((me.MinkowskiInterpolation, "forward"))
def _interpolation(maps: Maps, out: Any, layer: Any, input: Any, tfield: Any) -> Value:
    return _features_at(maps, out, input, tfield)


@_rule((me.CoordinateManager, "stride"))
def _stride(
    maps: Maps, out: Any, manager: Any, coordinate_map_key: Any, *_: Any, **__: Any
) -> None:
    fine = maps.find((manager, False, coordinate_map_key.name))
    maps.find((manager, False, out.name), lambda: fine.voxels(out.get_tensor_stride()))


@_rule((Tensor, "_fetch_coordinates"))
def _coordinates(maps: Maps, out: Any, tensor: Any) -> Sites:
    return maps.of(tensor)


# While recording, these layers are spelt with PyTorch's functions, which the recorder follows.
STAND_INS: dict[tuple[type, str], Callable[..., Any]] = {
    (me.MinkowskiBatchNorm, "forward"): lambda self, input: input._with_features(self.bn(input.F)),
    (me.MinkowskiLinear, "forward"): lambda self, input: input._with_features(self.linear(input.F)),
    (me.MinkowskiSinusoidal, "forward"): lambda self, input: input._with_features(
        (input.F @ self.kernel + self.bias).sin() * self.coef
    ),
}
