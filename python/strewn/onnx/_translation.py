"""From a traced program to the model that is written."""

import logging
import traceback
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from onnxscript import ir

import strewn
from strewn._deploy.errors import ExportError
from strewn.onnx import _fusion, _own_operators, _torch_operators
from strewn.onnx._library import DOMAIN, VERSION
from strewn.onnx._nodes import OPSET
from strewn.onnx._places import Places, first_line

_IR_VERSION = 9
"""The newest that ONNX Runtime 1.17 opens."""

logging.getLogger("torch.onnx._internal.exporter._registration").addFilter(
    lambda record: "torchvision is not installed" not in record.getMessage()
)


def translate(
    program: torch.export.ExportedProgram,
    places: Places,
    inputs: Iterable[str],
    outputs: Sequence[str],
) -> ir.Model:
    """The optimised model. Its inputs and outputs are described by these names."""
    model = _converted(program, places)
    graph = model.graph
    model.opset_imports[DOMAIN] = VERSION
    _check_equal_rows(graph)
    _fusion.optimize(model)
    # Checks were outputs only so that they would stay. The runtime runs them unread.
    while len(graph.outputs) > len(outputs):
        graph.outputs.pop()
    # It starts from the last of the nodes that nothing reads, so the first check goes there.
    for check in reversed([node for node in graph if node.op_type == "Check"]):
        if not check.outputs[0].uses():
            graph.remove(check)
            graph.append(check)
    _label(model, inputs, outputs)
    return model


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _converted(program: torch.export.ExportedProgram, places: Places) -> ir.Model:
    table = _own_operators.TRANSLATIONS | _torch_operators.TRANSLATIONS
    options: dict[str, Any] = {"opset_version": OPSET, "optimize": False, "verbose": False}
    try:
        converted: Any = torch.onnx.export(program, custom_translation_table=table, **options)
    except Exception as error:
        # Torch's exporter names the node only in its text, but its frames hold it.
        causes = list(_causes(error))
        frames = [each for cause in causes for each, _ in traceback.walk_tb(cause.__traceback__)]
        held = (frame.f_locals.get(name) for frame in reversed(frames) for name in ("node", "n"))
        node = next((each for each in held if isinstance(each, torch.fx.Node)), None)
        place = places.of_frames([]) if node is None else f"{places.of_node(node)}: {node.target}"
        raise ExportError(f"cannot export {place}: {first_line(causes[-1])}") from error
    return converted.model


def _check_equal_rows(graph: ir.Graph) -> None:
    """Torch took inputs of one symbol to have the same rows, which the runtime does not check."""
    firsts: dict[Any, int] = {}
    for at, value in enumerate(graph.inputs):
        if not value.shape or isinstance(side := value.shape[0], int):
            continue
        if (first := firsts.setdefault(side.value, at)) != at:
            # An optimiser would find the two sizes equal, so they get names of their own.
            value.shape = ir.Shape([f"rows_{at}", *value.shape[1:]])
            sizes = [ir.node("Shape", [graph.inputs[each]], {"end": 1}) for each in (first, at)]
            equal = ir.node("Equal", [each.outputs[0] for each in sizes])
            message = f"input_{first} and input_{at} must have the same number of rows"
            check = ir.node("Check", equal.outputs, {"message": message}, domain=DOMAIN)
            check.outputs[0].dtype = ir.DataType.BOOL
            check.outputs[0].shape = ir.Shape([])
            graph.insert_before(graph.node(0), [*sizes, equal, check])
            graph.outputs.append(check.outputs[0])


def _label(model: ir.Model, inputs: Iterable[str], outputs: Iterable[str]) -> None:
    """Names the inputs and outputs by position, and leaves out the exporter's paths and stacks."""
    graph = model.graph
    for at, value in enumerate(graph.outputs):
        if value.is_graph_input() or value.is_initializer() or value in graph.outputs[:at]:
            graph.append(same := ir.node("Identity", [value]))
            same.outputs[0].type = value.type
            same.outputs[0].shape = value.shape
            graph.outputs[at] = same.outputs[0]
    for stem, values, names in (
        ("input", graph.inputs, inputs),
        ("output", graph.outputs, outputs),
    ):
        for at, (value, name) in enumerate(zip(values, names, strict=True)):
            value.name = f"{stem}_{at}"
            value.doc_string = name
    ir.passes.common.NameFixPass()(model)
    for node in graph.all_nodes():
        node.metadata_props.clear()
        for each in filter(None, (*node.inputs, *node.outputs)):
            each.metadata_props.clear()
    graph.metadata_props.clear()
    model.producer_name = "strewn"
    model.producer_version = strewn.__version__
    model.ir_version = _IR_VERSION
