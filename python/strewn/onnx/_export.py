"""Traces a network, translates it, checks the result and writes it."""

import contextlib
import copy
import io
import logging
import os
import re
import tempfile
import traceback
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import onnxruntime
import torch
from onnxscript import ir
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

import strewn
from strewn._deploy.errors import ExportError
from strewn.onnx import (
    DOMAIN,
    VERSION,
    _checking,
    _fusion,
    _own_operators,
    _torch_operators,
    library_path,
)
from strewn.onnx._assumptions import Assumptions, Readings, Unexportable
from strewn.onnx._nodes import OPSET
from strewn.onnx._places import Places
from strewn.onnx._structure import Flat, flatten

_IR_VERSION = 9
"""The newest that ONNX Runtime 1.17 opens."""


def export(
    module: nn.Module,
    args: Any,
    path: str | os.PathLike[str],
    *,
    second_args: Any = None,
    tolerance: float = 1e-3,
) -> None:
    """Write what `module(*args)` computes in evaluation mode as an ONNX file.

    The file's inputs are the tensors in `args`, in order and through tuples, lists and dicts; its
    outputs are those of the result. A sparse tensor counts as its features and its coordinates. The
    first axis of each input is dynamic, and all else in `args` is fixed. The module is not changed.

    Args:
        module: The network, in float32.
        args: A tuple of example arguments, or the only one.
        path: The file, which is written only if it passes the check.
        second_args: Arguments of another size to check it on. By default they are cut from `args`.
        tolerance: How far each output may be from PyTorch's, as a share of its norm.

    Raises:
        ExportError: With the layer and the line at fault, or the output that differs.
    """
    if not isinstance(module, nn.Module):
        raise TypeError(f"the module must be a torch.nn.Module, not {type(module).__name__}")
    if not Path(path).absolute().parent.is_dir():
        raise FileNotFoundError(f"there is no folder {Path(path).absolute().parent}")
    example = args if type(args) in (tuple, list) else (args,)
    with torch.inference_mode(False), torch.no_grad(), torch.autocast("cpu", enabled=False):
        inputs = _inputs(example)
        if not any(each.dim() and len(each) for each in inputs.values()):
            raise ExportError("the example has no rows: give a cloud with some points")
        tensors, flat = list(inputs.values()), Flat(_copied(module), example)
        places = Places(flat.network)
        with Readings() as readings:
            expected = flat.named_results(tensors)
        if not expected:
            raise ExportError("the network returns no tensor")
        assumptions = Assumptions(places, readings)
        program = _traced(flat, tensors, assumptions, places)
        _check_frozen(assumptions, inputs)
        model = _translated(program, places)
        _label(model, inputs, expected)
        file = _File(model, places, tolerance)
        file.check(tensors, expected, "the example")
        frozen = assumptions.frozen_axes
        if second_args is None:
            file.check(*_second(flat, tensors, frozen), "a second input of another size")
        else:
            second = list(
                _inputs(
                    second_args if type(second_args) in (tuple, list) else (second_args,)
                ).values()
            )
            file.check(second, flat.named_results(second), "second_args")
        file.check_empty(flat, _checking.empty(tensors, frozen))
    _write(file.contents, Path(path))


def _inputs(args: Sequence[Any]) -> dict[str, Tensor]:
    return {name: each.detach().cpu().clone() for name, each in flatten(args, "args").items()}


class _Detaching(TorchFunctionMode):
    """Lets a module be copied that still holds the results of a training step."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **kwargs or {})


def _copied(module: nn.Module) -> nn.Module:
    with _Detaching():
        network = copy.deepcopy(module).cpu()
    network.eval()
    return network


def _reason(error: BaseException) -> str:
    if isinstance(error, Unexportable):
        return str(error)
    if "DataDependent" in type(error).__name__:
        return f"torch needs a size or a value that depends on the data ({_first_line(error)})"
    return f"{type(error).__name__}: {_first_line(error)}"


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:400]


class _Watched(nn.Module):
    def __init__(self, flat: Flat, assumptions: Assumptions) -> None:
        super().__init__()
        self.network = flat.network
        self.call = lambda tensors: flat(*tensors)
        self.watch = assumptions.applied

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        with self.watch(tensors):
            return self.call(tensors)


def _traced(
    flat: Flat, tensors: list[Tensor], assumptions: Assumptions, places: Places
) -> torch.export.ExportedProgram:
    axes = tuple({0: torch.export.Dim.AUTO} if each.dim() else None for each in tensors)
    # Without this, an example of one cloud would be frozen at one.
    oblivious = torch.fx.experimental._config.patch(backed_size_oblivious=True)  # type: ignore
    try:
        # Torch prints its whole graph before it raises.
        with oblivious, warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.filterwarnings("ignore", "The tensor attribute")  # of the copy
            watched = _Watched(flat, assumptions)
            return torch.export.export(
                watched, tuple(tensors), dynamic_shapes=(axes,), strict=False
            )
    except Exception as error:
        place = places.of_frames(reversed(list(traceback.walk_tb(error.__traceback__))))
        raise ExportError(f"cannot export {place}: {_reason(error)}") from error


def _check_frozen(assumptions: Assumptions, inputs: dict[str, Tensor]) -> None:
    """Refuses a file for one number of points, and warns of one for one number of clouds."""
    names, tensors = list(inputs), list(inputs.values())
    longest = max(len(each) for each in tensors if each.dim())
    limits = list(dict.fromkeys(assumptions.frozen_values))
    for at, place in assumptions.frozen_axes.items():
        if (rows := len(tensors[at])) == longest:
            raise ExportError(
                f"cannot export {place}: it freezes {names[at]} at the example's {rows} rows: "
                "use .shape[0] as it is, without int(), range() or a loop over the rows"
            )
        limits.append(f"{names[at]} has {rows} rows, for {place}")
    if limits:
        warnings.warn(f"the file will run only where {'; and '.join(limits)}", stacklevel=3)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _is_about_network(record: logging.LogRecord) -> bool:
    return "torchvision is not installed" not in record.getMessage()


def _translated(program: torch.export.ExportedProgram, places: Places) -> ir.Model:
    table = _own_operators.TRANSLATIONS | _torch_operators.TRANSLATIONS
    logging.getLogger("torch.onnx._internal.exporter._registration").addFilter(_is_about_network)
    try:
        translated = torch.onnx.export(
            program,
            custom_translation_table=table,
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
    except Exception as error:
        causes = list(_causes(error))
        frames = [each for cause in causes for each, _ in traceback.walk_tb(cause.__traceback__)]
        held = (frame.f_locals.get(name) for frame in reversed(frames) for name in ("node", "n"))
        node = next((each for each in held if isinstance(each, torch.fx.Node)), None)
        place = places.of_frames([]) if node is None else f"{places.of_node(node)}: {node.target}"
        raise ExportError(f"cannot export {place}: {_reason(causes[-1])}") from error
    assert translated is not None
    model, graph = translated.model, translated.model.graph
    model.opset_imports[DOMAIN] = VERSION
    results = len(graph.outputs)
    _check_equal_rows(graph)
    # Nothing reads a check, so it must pass for an output while dead nodes are removed.
    graph.outputs.extend(node.outputs[0] for node in graph if node.op_type == "Check")
    _fusion.optimize(model)
    while len(graph.outputs) > results:
        graph.outputs.pop()
    return model


def _check_equal_rows(graph: ir.Graph) -> None:
    """Torch took inputs of one symbol to have the same rows, which the runtime does not check."""
    firsts: dict[Any, int] = {}
    for at, value in enumerate(graph.inputs):
        if not value.shape or isinstance(side := value.shape[0], int):
            continue
        if (first := firsts.setdefault(side.value, at)) != at:
            sizes = [ir.node("Shape", [graph.inputs[each]], {"end": 1}) for each in (first, at)]
            equal = ir.node("Equal", [each.outputs[0] for each in sizes])
            message = f"input_{first} and input_{at} must have the same number of rows"
            check = ir.node("Check", equal.outputs, {"message": message}, domain=DOMAIN)
            check.outputs[0].dtype, check.outputs[0].shape = ir.DataType.BOOL, ir.Shape([])
            graph.insert_before(graph.node(0), [*sizes, equal, check])


def _label(model: ir.Model, inputs: dict[str, Tensor], outputs: dict[str, Tensor]) -> None:
    """Names the inputs and outputs by position, and leaves out the exporter's paths and stacks."""
    graph = model.graph
    for at, value in enumerate(graph.outputs):
        if value.is_graph_input() or value.is_initializer() or value in graph.outputs[:at]:
            graph.append(same := ir.node("Identity", [value]))
            same.outputs[0].type, same.outputs[0].shape = value.type, value.shape
            graph.outputs[at] = same.outputs[0]
    for stem, values, names in (
        ("input", graph.inputs, inputs),
        ("output", graph.outputs, outputs),
    ):
        for at, (value, name) in enumerate(zip(values, names, strict=True)):
            value.name, value.doc_string = f"{stem}_{at}", name
    ir.passes.common.NameFixPass()(model)
    for node in graph.all_nodes():
        node.metadata_props.clear()
        for value in (*node.inputs, *node.outputs):
            if value is not None:
                value.metadata_props.clear()
    graph.metadata_props.clear()
    model.producer_name, model.producer_version = "strewn", strewn.__version__
    model.ir_version = _IR_VERSION


def _second(
    flat: Flat, tensors: list[Tensor], frozen: dict[int, str]
) -> tuple[list[Tensor], dict[str, Tensor]]:
    """The first input of another size that the network takes, and its results."""
    failure = None
    for other in _checking.others(tensors, frozen):
        try:
            return other, flat.named_results(other)
        except Exception as error:
            failure = failure or error
    raise ExportError(
        "the network takes no input that was cut from the example, so the file cannot be checked: "
        f"pass second_args ({failure and _reason(failure)})"
    ) from failure


class _File:
    """A model, loaded as its users will load it."""

    def __init__(self, model: ir.Model, places: Places, tolerance: float) -> None:
        self._origins = {node.name: node.meta.get("node") for node in model.graph}
        self._places, self._tolerance = places, tolerance
        self.contents = ir.to_proto(model).SerializeToString()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.register_custom_ops_library(library_path())
        try:
            self._session = onnxruntime.InferenceSession(
                self.contents, options, ["CPUExecutionProvider"]
            )
        except Exception as error:
            raise self._refusal(error, "cannot load the file") from error

    def _refusal(self, error: Exception, what: str) -> ExportError:
        named = (self._origins.get(word) for word in re.findall(r"\w+", str(error)))
        node = next(filter(None, named), None)
        place = self._places.of_frames([]) if node is None else self._places.of_node(node)
        return ExportError(f"cannot export {place}: ONNX Runtime {what}: {_first_line(error)}")

    def _run(self, tensors: list[Tensor]) -> list[Any]:
        feeds = {f"input_{at}": each.numpy() for at, each in enumerate(tensors)}
        return self._session.run(None, feeds)

    def _compare(self, found: list[Any], expected: dict[str, Tensor], what: str) -> None:
        if len(found) != len(expected):
            raise ExportError(f"the network gives another number of results on {what}")
        for (name, wanted), given in zip(expected.items(), found, strict=True):
            if difference := _checking.difference(wanted, given, self._tolerance):
                raise ExportError(
                    f"on {what}, {name} {difference}: the network may keep state between calls, "
                    "depend on the order of ties, or compute outside PyTorch"
                )

    def check(self, tensors: list[Tensor], expected: dict[str, Tensor], what: str) -> None:
        try:
            found = self._run(tensors)
        except Exception as error:
            raise self._refusal(error, f"fails on {what}") from error
        self._compare(found, expected, what)

    def check_empty(self, flat: Flat, tensors: list[Tensor]) -> None:
        """The file takes the branches for some rows. Where both run on none, they must agree."""
        try:
            expected, found = flat.named_results(tensors), self._run(tensors)
        except Exception:
            return
        self._compare(found, expected, "an empty cloud, for which it has a branch of its own")


def _write(contents: bytes, path: Path) -> None:
    """Replaces the file in one step."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        (draft := Path(folder, path.name)).write_bytes(contents)
        draft.replace(path)
