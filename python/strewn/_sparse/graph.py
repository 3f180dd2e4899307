"""The graph that a recording builds, and arithmetic on its feature matrices."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np


class Unrecordable(Exception):
    """Says what the format has no way to express."""


@dataclass(frozen=True, eq=False)
class Node:
    """One node of the format. Fields that are arrays become tensors of the file."""

    graph: Graph
    number: int
    layer: str
    op: str
    inputs: tuple[Node, ...]
    fields: dict[str, Any]


@dataclass(frozen=True)
class Place:
    """The node of some sites, where the rows of features are."""

    node: Node
    stride: tuple[int, ...]
    """Empty for points, and zeros for batches."""
    original: Place | None = field(default=None, compare=False)
    """The sites that these are, at another stride."""

    def rescaled(self, stride: Sequence[int]) -> Place:
        """The same voxels in the same order, on a grid of this stride."""
        original = self.original or self
        if original.stride == tuple(stride):
            return original
        return replace(original.derive("rescale", stride, stride_=list(stride)), original=original)

    def derive(self, op: str, stride: Sequence[int], *others: Place, **fields: Any) -> Place:
        """Sites that are made from these."""
        inputs = [self.node, *(other.node for other in others)]
        return Place(self.node.graph.shared(op, inputs, **fields), tuple(stride))

    def voxels(self, stride: Sequence[int]) -> Place:
        """The cells of a grid that hold these sites."""
        is_same = tuple(stride) == self.stride
        return self if is_same else self.derive("voxels", stride, stride_=list(stride))

    def regridded(self, stride: Sequence[int]) -> Place:
        """The voxels that inserting these coordinates makes, which does not round them."""
        if self.stride and self.stride != tuple(stride):
            raise Unrecordable(
                f"coordinates of tensor stride {list(self.stride)} are given the stride "
                f"{list(stride)}"
            )
        return self.voxels(stride)

    def batches(self) -> Place:
        """The batches that have one of these sites."""
        return self.derive("batches", [0] * self.node.graph.dimension)

    def as_points(self) -> Place:
        """These sites, which must be points."""
        if self.stride:
            raise Unrecordable("interpolation needs the points of the input, not voxels")
        return self

    def constant(self, row: np.ndarray) -> Value:
        """The same row on every site."""
        return Value(
            self.node.graph.add("constant", [self.node], values=floats(row)), self, len(row)
        )


class Graph:
    """Numbers nodes, and notes the layer that made each."""

    def __init__(self, dimension: int, channels: int) -> None:
        self.dimension, self.channels, self.layer = dimension, channels, ""
        self._numbers = itertools.count()
        self._shared: dict[tuple, Node] = {}
        self.points = Place(self.add("points", []), ())
        self.input = Value(self.add("input", [self.points.node]), self.points, channels)

    def add(self, op: str, inputs: Sequence[Node], **fields: Any) -> Node:
        """A new node. A field that is None is left out, and a trailing underscore is dropped."""
        given = {name.rstrip("_"): value for name, value in fields.items() if value is not None}
        if any(isinstance(value, float) and not math.isfinite(value) for value in given.values()):
            raise Unrecordable(f"`{op}` has an argument that is not finite")
        return Node(self, next(self._numbers), self.layer, op, tuple(inputs), given)

    def shared(self, op: str, inputs: Sequence[Node], **fields: Any) -> Node:
        """The one node with these inputs and fields, so that equal sites are known to be equal."""
        key = (op, *inputs, *(np.asarray(value).tobytes() for value in fields.values()))
        if key not in self._shared:
            self._shared[key] = self.add(op, inputs, **fields)
        return self._shared[key]

    def serialize(
        self, outputs: Mapping[str, Value | Grid], extent: Sequence[int] | None
    ) -> tuple[str, dict[str, np.ndarray]]:
        """The JSON of the nodes that the outputs depend on, and their tensors.

        `extent` is that of the input's grid. It is kept only if the result depends on it.
        """
        needed, pending = set(), [value.node for value in outputs.values()]
        while pending:
            if (node := pending.pop()) not in needed:
                needed.add(node)
                pending += node.inputs
        numbers = {node: at for at, node in enumerate(sorted(needed, key=lambda n: n.number))}
        tensors: dict[str, np.ndarray] = {}
        names: dict[tuple, str] = {}

        def stored(node: Node, key: str, value: Any) -> Any:
            if not isinstance(value, np.ndarray):
                return value
            name = f"{node.layer}.{key}"
            name += f".{numbers[node]}" * (name in tensors)
            name = names.setdefault((value.dtype, value.shape, value.tobytes()), name)
            tensors[name] = value
            return name

        nodes = [
            {"op": node.op, "inputs": [numbers[each] for each in node.inputs], "layer": node.layer}
            | {key: stored(node, key, value) for key, value in node.fields.items()}
            for node in numbers
        ]
        grids = {
            name: {"dense": out.fields} for name, out in outputs.items() if isinstance(out, Grid)
        }
        results = [
            {"name": name, "node": numbers[out.node]} | grids.get(name, {})
            for name, out in outputs.items()
        ]
        graph: dict[str, Any] = {"dimension": self.dimension, "channels": self.channels}
        if extent and (grids or any("bounds" in node.fields for node in numbers)):
            graph["extent"] = list(extent)
        return json.dumps(
            graph | {"nodes": nodes, "outputs": results}, separators=(",", ":")
        ), tensors


@dataclass(frozen=True)
class Grid:
    """Features that are laid out densely, which only an output can be."""

    node: Node
    fields: dict[str, Any]


def floats(values: Any) -> np.ndarray:
    """A copy that can be a tensor of weights."""
    return np.array(values, np.float32, order="C")


def common_row(constant: Any, is_vector: bool = False) -> np.ndarray:
    """What a constant holds for each row of the features that it meets."""
    values = np.asarray(constant, np.float64)
    rows = values.reshape(-1, 1) if is_vector else np.atleast_2d(values)
    if rows.ndim > 2 or not rows.size or not np.allclose(rows, rows[0], 0, 0, equal_nan=True):
        raise Unrecordable(
            f"a constant of shape {values.shape} differs from row to row, so it would suit no "
            "other cloud"
        )
    return rows[0]


@dataclass(frozen=True, eq=False)
class Value:
    """A feature matrix. The other operand of its operators is another, a number or an array."""

    node: Node
    sites: Place
    width: int
    is_vector: bool = False
    """Whether its tensor has only the axis of rows."""

    __array_ufunc__ = None  # so that NumPy leaves `array * value` to the value

    def apply(self, op: str, *others: Value, width: int | None = None, **fields: Any) -> Value:
        """A node that works row by row."""
        if any(other.sites != self.sites for other in others):
            raise Unrecordable(
                "features of different coordinates are combined as plain tensors: use the sparse "
                "tensors' own operators, or a MinkowskiBroadcast layer"
            )
        if any(other.is_vector != self.is_vector for other in others):
            raise Unrecordable("a vector of rows is broadcast against a matrix")
        node = self.node.graph.add(op, [self.node, *(other.node for other in others)], **fields)
        return replace(self, node=node, width=self.width if width is None else width)

    def move(self, op: str, sites: Place, width: int | None = None, **fields: Any) -> Value:
        """A node that writes on other sites."""
        if op == "gather" and sites == self.sites:
            return self
        node = self.node.graph.add(op, [self.node, sites.node], **fields)
        return Value(node, sites, self.width if width is None else width)

    def carried(self, sites: Place) -> Value:
        """This on other sites if they are its own at another stride, and else as it is."""
        is_alike = (sites.original or sites) == (self.sites.original or self.sites)
        return self.move("carry", sites) if is_alike and sites != self.sites else self

    def unary(self, function: str, **parameters: float | None) -> Value:
        """One of the format's functions of a value."""
        given = {name: float(value) for name, value in parameters.items() if value is not None}
        return self.apply("unary", width=None, function=function, **given)

    def lift(self, other: Any) -> Value:
        """A value or a constant, as a value that can meet this one."""
        if isinstance(other, Value):
            return other
        row = common_row(other, self.is_vector)
        return replace(self.sites.constant(row), is_vector=self.is_vector)

    def binary(self, function: str, other: Any) -> Value:
        """One of the format's functions of two values."""
        right = self.lift(other)
        return self.apply("binary", right, width=max(self.width, right.width), function=function)

    def affine(self, scale: Any = 1, shift: Any = 0) -> Value:
        """`self * scale + shift`, for constants."""
        rows = (common_row(each, self.is_vector) for each in (scale, shift))
        scale, shift, ones = np.broadcast_arrays(*rows, np.ones(self.width))
        wide = self if len(ones) == self.width else self.columns([0] * len(ones))
        return wide.apply("affine", scale=floats(scale), shift=floats(shift))

    def linear(self, weight: np.ndarray, bias: np.ndarray | None = None, groups: int = 1) -> Value:
        """`self @ weight + bias`."""
        if self.is_vector or np.ndim(weight) != 2:
            raise Unrecordable("a matrix product needs features and a constant matrix")
        shift = None if bias is None else floats(bias).reshape(-1)
        width = weight.shape[1]
        return self.apply("linear", width=width, weight=floats(weight), bias=shift, groups=groups)

    def columns(self, indices: Any) -> Value:
        """Some of the channels."""
        picked = np.array(indices, np.int32).reshape(-1)
        if not len(picked):
            raise Unrecordable("features with no channels cannot be saved")
        return self.apply("columns", width=len(picked), indices=picked)

    def concat(self, *others: Value) -> Value:
        """These channels, and then the others'."""
        return self.apply("concat", *others, width=sum(each.width for each in (self, *others)))

    def across_columns(self, reduction: str) -> Value:
        """The "sum", "mean" or "max" of each row."""
        return self.apply("reduce_columns", width=1, reduction=reduction)

    def __add__(self, other: Any) -> Value:
        return self.binary("add", other) if isinstance(other, Value) else self.affine(shift=other)

    def __sub__(self, other: Any) -> Value:
        return self.binary("subtract", other) if isinstance(other, Value) else self + -1.0 * other

    def __mul__(self, other: Any) -> Value:
        return self.binary("multiply", other) if isinstance(other, Value) else self.affine(other)

    def __truediv__(self, other: Any) -> Value:
        if isinstance(other, Value):
            return self.binary("divide", other)
        with np.errstate(divide="ignore"):
            return self * (1 / np.asarray(other, np.float64))

    def __rsub__(self, other: Any) -> Value:
        return self.affine(-1, other)

    def __rtruediv__(self, other: Any) -> Value:
        return self.unary("power", exponent=-1) * other

    def __neg__(self) -> Value:
        return self * -1

    __radd__, __rmul__ = __add__, __mul__
