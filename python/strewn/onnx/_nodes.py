"""Makes ONNX nodes, while torch's exporter is translating an operator."""

from typing import Any

import numpy as np
import onnxscript
from onnxscript import ir

from strewn.onnx._library import DOMAIN, VERSION

OPSET = 20
Type = ir.DataType
op: Any = onnxscript.opset20
"""Its annotations are for scripts, and not for the values that a trace passes."""


def constant(values: Any, kind: Type) -> Any:
    """A tensor of these values."""
    return op.Constant(value=ir.tensor(np.array(values, kind.numpy())))


def typed(value: Any, kind: Type) -> Any:
    """A tensor, a size, a number or a list of sizes, as a tensor of this type. None stays."""
    if value is None or (isinstance(value, ir.Value) and value.dtype == kind):
        return value
    if isinstance(value, ir.Value):
        return op.Cast(value, to=kind)
    if isinstance(value, list | tuple) and any(isinstance(each, ir.Value) for each in value):
        return op.Concat(*(op.Reshape(typed(each, kind), [1]) for each in value), axis=0)
    return constant(value, kind)


def own(name: str, inputs: list[Any], outputs: list[Type], **attributes: Any) -> Any:
    """A node of strewn's domain: its output, or a list of them."""
    while inputs[-1] is None:
        inputs.pop()
    plain = {key: int(each) if isinstance(each, bool) else each for key, each in attributes.items()}
    fields = ir.convenience.convert_attributes(plain)
    node = ir.Node(DOMAIN, name, inputs, fields, num_outputs=len(outputs), version=VERSION)
    for output, kind in zip(node.outputs, outputs, strict=True):
        output.dtype = kind
    onnxscript.evaluator.default().nodes.append(node)  # type: ignore[attr-defined]
    return node.outputs[0] if len(outputs) == 1 else list(node.outputs)
