"""How the core's functions add their own nodes to the graph of an export that is running."""

import contextlib
import contextvars
import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor

from strewn._sparse.graph import Graph, Grid, Place, Unrecordable, Value, common_row, floats

T = TypeVar("T")
P = ParamSpec("P")

NO_OPERATION = "the format has no such operation"


@dataclass(frozen=True)
class Refusal:
    """The origin of what cannot be recorded. That matters only if an output needs it."""

    message: str


class Refused(Exception):
    """Hands the refusal of an operand on to the result."""


class Trace(ABC):
    """Knows where tensors and sites came from. Export's recorder is one."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.is_paused = graph, False
        self.places: dict[Any, Place | Refusal] = {}

    @abstractmethod
    def origin(self, tensor: Tensor) -> Any:
        """Where a tensor's present values came from."""

    @abstractmethod
    def bind(self, tensor: Tensor, origin: Any) -> None:
        """Note where a tensor's present values came from."""

    @abstractmethod
    def refusal(self, reason: str) -> Refusal:
        """A reason, with the layer and the line of the user's code that is running."""

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Receive the nodes of this thread's calls."""
        token = _RUNNING.set(self)
        try:
            yield
        finally:
            _RUNNING.reset(token)

    def attempt(self, rule: Callable[[], Any], what: str = "") -> Any:
        """What a rule returns, or the refusal that it meets."""
        try:
            return rule()
        except Refused as refused:
            return refused.args[0]
        except Unrecordable as reason:
            return self.refusal(f"`{what}` cannot be recorded: {reason}" if what else str(reason))

    def operand(self, given: Any) -> Any:
        """An argument as a rule takes it: a `Value` or an array in place of each tensor."""
        if isinstance(given, tuple | list):
            return (list if isinstance(given, list) else tuple)(map(self.operand, given))
        if not isinstance(given, Tensor):
            return given
        origin = self.origin(given)
        if isinstance(origin, Refusal):
            raise Refused(origin)
        if isinstance(origin, Place):
            raise Unrecordable(
                "it computes with coordinates, which are of unknown origin as features: make them "
                "channels of the input"
            )
        if isinstance(origin, Grid):
            raise Unrecordable("a dense grid can only be returned: run what follows on the output")
        return origin if isinstance(origin, Value) else as_array(given)

    def place(self, sites: Any) -> Place:
        """The node of some sites."""
        if sites not in self.places:
            raise Unrecordable("it uses coordinates of unknown origin, not made from the input's")
        if isinstance(place := self.places[sites], Refusal):
            raise Refused(place)
        return place

    def place_of(self, coordinates: Any) -> Place:
        """The node of the sites whose coordinates a plain tensor holds."""
        origin = self.origin(coordinates) if isinstance(coordinates, Tensor) else None
        if not isinstance(origin, Place):
            raise Unrecordable("it uses coordinates of unknown origin, not a tensor's own `.C`")
        return origin

    def value(self, features: Tensor, sites: Any) -> Value:
        """Features whose rows must be these sites, or those of this node."""
        value = self.operand(features)  # Their refusal says more than that of the sites.
        place = sites if isinstance(sites, Place) else self.place(sites)
        if not isinstance(value, Value):
            return place.constant(common_row(value, features.dim() == 1))
        if (value := value.carried(place)).sites != place:
            raise Unrecordable("it is given features that were computed on other coordinates")
        return value

    def weights(self, tensor: Tensor) -> np.ndarray:
        """A layer's own weights."""
        if isinstance(self.origin(tensor), Value):
            raise Unrecordable("weights that are computed from the input cannot be saved")
        return floats(as_array(tensor))


_RUNNING: contextvars.ContextVar[Trace | None] = contextvars.ContextVar("trace", default=None)
running = _RUNNING.get
"""The trace of the export that this thread runs, if any."""


def traced(compute: Callable[[], T], describe: Callable[[Trace], Any] | None = None) -> T:
    """The result of `compute`, whose steps an export does not follow: it calls `describe` instead.

    That gives a `Value` for features and a `Place` for sites or their coordinates, or a list if the
    result is a tuple. Without it, the format has no operation for the result.
    """
    trace = running()
    if trace is None or trace.is_paused:
        return compute()
    trace.is_paused = True
    try:
        result = compute()
        origin = trace.attempt(lambda: describe(trace)) if describe else trace.refusal(NO_OPERATION)
        origins = origin if isinstance(origin, list) else itertools.repeat(origin)
        for part, each in zip(leaves(result), origins, strict=False):
            if isinstance(part, Tensor):
                trace.bind(part, each)
            elif describe:
                trace.places[part] = each
        return result
    finally:
        trace.is_paused = False


def unsaved(function: Callable[P, T]) -> Callable[P, T]:
    """Marks a front end's function that export refuses at once, and the compiler leaves alone."""

    name = function.__name__
    reason = NO_OPERATION if name[0] == "_" else f"`{name}` cannot be recorded: {NO_OPERATION}"

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        if (trace := running()) and not trace.is_paused:
            raise Refused(trace.refusal(reason))
        return function(*args, **kwargs)

    return torch.compiler.disable(wrapper)


def leaves(data: Any) -> list[Any]:
    """What nested tuples, lists and dicts hold."""
    parts = list(data.values()) if isinstance(data, dict) else data
    if not isinstance(parts, tuple | list):
        return [data]
    return [leaf for part in parts for leaf in leaves(part)]


def as_array(tensor: Tensor) -> np.ndarray:
    """A tensor's values on the CPU, floats in float64."""
    plain = tensor.detach().cpu()
    return (plain.double() if plain.is_floating_point() else plain).numpy()
