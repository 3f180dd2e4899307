"""Runs a network once while a recorder follows it."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from strewn._deploy.errors import ExportError
from strewn._deploy.model import SINGLE_OUTPUT
from strewn._deploy.recorder import Origin, Recorder
from strewn._deploy.samples import Sample
from strewn._sparse.graph import Graph, Grid, Place, Value
from strewn._sparse.sites import Carrier
from strewn._sparse.trace import Refusal, Refused, running


@contextlib.contextmanager
def _following(recorder: Recorder) -> Iterator[None]:
    # All threads share the hooks. They act only in the one that records.
    def enter(module: nn.Module, *_: Any) -> None:
        if running() is recorder:
            recorder.enter_layer(module)

    def leave(*_: Any) -> None:
        if running() is recorder:
            recorder.leave_layer()

    try:
        with (
            register_module_forward_pre_hook(enter),
            register_module_forward_hook(leave, always_call=True),
            recorder.running(),
            recorder,
        ):
            yield
    except Refused as refused:
        raise ExportError(refused.args[0].message) from None


def named_outputs(result: Any, name: str = "") -> dict[str, Carrier | torch.Tensor]:
    """The tensors that a model returned. Their names are their places in its tuples and dicts."""
    if isinstance(result, Carrier | torch.Tensor):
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
    named: dict[str, Carrier | torch.Tensor] = {}
    for key, part in parts:
        inner = named_outputs(part, f"{name}.{key}" if name else str(key))
        if repeated := named.keys() & inner.keys():
            raise ExportError(f"the model returns two outputs that are named '{min(repeated)}'")
        named |= inner
    return named


def _origin(recorder: Recorder, output: Carrier | torch.Tensor) -> Origin:
    if not isinstance(output, Carrier):
        return recorder.origin(output)
    features, sites = output._parts()
    origin, place = recorder.origin(features), recorder.places.get(sites)
    return (
        origin.carried(place) if isinstance(origin, Value) and isinstance(place, Place) else origin
    )


def record(model: nn.Module, sample: Sample) -> tuple[str, dict[str, np.ndarray]]:
    """The graph of one call, as JSON, and its tensors."""
    graph = Graph(sample.coordinates.shape[1] - 1, sample.features.shape[1])
    recorder = Recorder(model, graph)
    features, coordinates = sample.features.clone(), sample.coordinates.clone()
    recorder.bind(features, graph.input)
    recorder.bind(coordinates, graph.points)
    with _following(recorder):
        results = named_outputs(model(sample.build(features, coordinates)))
        origins = {name: _origin(recorder, out) for name, out in results.items()}
    outputs = {}
    for name, origin in origins.items():
        if isinstance(origin, Refusal):
            raise ExportError(origin.message)
        if not isinstance(origin, Value | Grid):
            raise ExportError(f"the output '{name}' is not computed from the input's features")
        outputs[name] = origin
    if not outputs:
        raise ExportError("the model returns no tensor")
    return graph.serialize(outputs, sample.extent)
