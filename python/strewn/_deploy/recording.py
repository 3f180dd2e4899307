"""Runs a network once with every rule in place."""

import contextlib
import contextvars
import functools
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from strewn._deploy.errors import ExportError
from strewn._deploy.graph import Graph, Value
from strewn._deploy.model import SINGLE_OUTPUT
from strewn._deploy.recorder import Recorder, Refusal, tensors_in
from strewn._deploy.samples import Sample
from strewn._deploy.sparse_rules import RULES, STAND_INS, Maps
from strewn.minkowski.tensor import Tensor

# The wrappers are on classes, which all threads share. They act only in the thread that records.
_ACTIVE: contextvars.ContextVar[Maps | None] = contextvars.ContextVar("recording", default=None)
_ONE_AT_A_TIME = threading.RLock()


def _recording() -> Maps | None:
    maps = _ACTIVE.get()
    return None if maps is None or maps.recorder.is_paused else maps


def _with_rule(method: Callable[..., Any], rule: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (maps := _recording()) is None:
            return method(*args, **kwargs)
        with maps.recorder.paused():
            result = method(*args, **kwargs)
            out = args[0] if result is None else result
            origin = maps.recorder.attempt(lambda: rule(maps, out, *args, **kwargs))
            if isinstance(out, Tensor) and isinstance(origin, Refusal):
                maps.refuse(maps.key(out), origin)
            for tensor in tensors_in(out.F if isinstance(out, Tensor) else out)[:1]:
                maps.recorder.bind(tensor, origin)
        return result

    return wrapper


def _with_stand_in(method: Callable[..., Any], stand_in: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return (method if _recording() is None else stand_in)(*args, **kwargs)

    return wrapper


@contextlib.contextmanager
def _intercepted(maps: Maps) -> Iterator[None]:
    recorder = maps.recorder

    def enter(module: nn.Module, *_: Any) -> None:
        if _ACTIVE.get() is maps:
            recorder.enter_layer(module)

    def leave(*_: Any) -> None:
        if _ACTIVE.get() is maps:
            recorder.leave_layer()

    with _ONE_AT_A_TIME, contextlib.ExitStack() as undo:
        for table, wrap in ((RULES, _with_rule), (STAND_INS, _with_stand_in)):
            for (owner, name), rule in table.items():
                method = vars(owner)[name]
                undo.callback(setattr, owner, name, method)
                setattr(owner, name, wrap(method, rule))
        undo.callback(register_module_forward_pre_hook(enter).remove)
        undo.callback(register_module_forward_hook(leave, always_call=True).remove)
        undo.callback(_ACTIVE.reset, _ACTIVE.set(maps))
        with recorder:
            yield


def named_outputs(result: Any, name: str = "") -> dict[str, Tensor | torch.Tensor]:
    """The tensors that a model returned. Their names are their places in its tuples and dicts."""
    if isinstance(result, Tensor | torch.Tensor):
        return {name or SINGLE_OUTPUT: result}
    parts: Any
    if isinstance(result, Mapping):
        parts = result.items()
    elif isinstance(result, tuple | list):
        parts = enumerate(result)
    elif is_dataclass(result):
        parts = [(field.name, getattr(result, field.name)) for field in fields(result)]
    elif result is None:
        parts = []
    else:
        raise ExportError(f"the model returns a {type(result).__name__}, which is not a tensor")
    named: dict[str, Tensor | torch.Tensor] = {}
    for key, part in parts:
        inner = named_outputs(part, f"{name}.{key}" if name else str(key))
        if repeated := named.keys() & inner.keys():
            raise ExportError(f"the model returns two outputs that are named '{min(repeated)}'")
        named |= inner
    return named


def record(model: nn.Module, sample: Sample) -> tuple[str, dict[str, np.ndarray]]:
    """The graph of one call, as JSON, and its tensors."""
    graph = Graph(sample.coordinates.shape[1] - 1, sample.features.shape[1])
    maps = Maps(Recorder(model, graph))
    features, coordinates = sample.features.clone(), sample.coordinates.clone()
    maps.recorder.bind(features, graph.input)
    maps.recorder.bind(coordinates, graph.points)
    with _intercepted(maps):
        results = named_outputs(model(sample.build(features, coordinates)))
        plain = {name: out.F if isinstance(out, Tensor) else out for name, out in results.items()}
    outputs = {}
    for name, tensor in plain.items():
        origin = maps.recorder.origin(tensor)
        if isinstance(origin, Refusal):
            raise ExportError(origin.message)
        if not isinstance(origin, Value):
            raise ExportError(f"the output '{name}' is not computed from the input's features")
        outputs[name] = origin
    if not outputs:
        raise ExportError("the model returns no tensor")
    return graph.serialize(outputs)
