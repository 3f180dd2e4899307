"""Passes over the ONNX graph: norms, residuals and ReLUs join the convolution before them."""

import logging
from typing import Any

import numpy as np
from onnxscript import ir, optimizer, rewriter
from onnxscript.rewriter.rules import common as rules

from strewn.onnx._library import DOMAIN

_BIAS = {"Convolution": 4, "Linear": 2}
"""The place of each product's bias among its inputs. The residual follows it."""
# Not the default rules: one of them drops an added 1e-8, which keeps many a divisor from zero.
_RULES = (
    rules.cast_constant_of_shape_rule,
    rules.no_op_cast_rule,
    rules.transpose_transpose_rule,
    rules.remove_optional_bias_from_conv_rule,
    rules.fuse_pad_into_conv_rule,
    rules.fuse_batchnorm_into_conv_rule,
    rules.fuse_batchnorm_into_conv_transpose_rule,
    rules.fuse_batchnorm_into_gemm_rule,
)


logging.getLogger("onnxscript.optimizer._constant_folding").addFilter(
    lambda record: not record.getMessage().startswith("Skipping")
)


def optimize(model: ir.Model) -> None:
    """Computes what is constant, fuses what can be, and removes what no output needs."""
    passes = ir.passes.common
    passes.InlinePass()(model)
    passes.RemoveUnusedNodesPass()(model)
    for _ in range(2):
        optimizer.fold_constants(model, onnx_shape_inference=True, input_size_limit=2**31)
        rewriter.RewritePass(_RULES)(model)
        passes.RemoveUnusedNodesPass()(model)
    for step in (_fuse, _split_norms, _drop_arguments, _settle_reshapes):
        step(model.graph)
    ir.passes.Sequential(
        passes.RemoveUnusedNodesPass(),
        passes.RemoveUnusedOpsetsPass(),
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.DeduplicateInitializersPass(),
        passes.CommonSubexpressionEliminationPass(),
    )(model)


def _array(value: ir.Value | None) -> np.ndarray | None:
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def _add_constant(graph: ir.Graph, near: ir.Node, role: str, values: Any) -> ir.Value:
    """A new initializer."""
    name = f"{near.name}.{role}"
    while name in graph.initializers:
        name += "+"
    tensor = ir.tensor(np.ascontiguousarray(values), name=name)
    value = ir.Value(name=name, shape=ir.Shape(values.shape), type=ir.TensorType(tensor.dtype))
    value.const_value = tensor
    graph.register_initializer(value)
    return value


def _input(node: ir.Node, at: int) -> ir.Value | None:
    return node.inputs[at] if at < len(node.inputs) else None


def _set_input(node: ir.Node, at: int, value: ir.Value) -> None:
    node.resize_inputs(max(len(node.inputs), at + 1))
    node.replace_input_with(at, value)


def _affine(node: ir.Node, of: ir.Value) -> tuple[Any, Any] | None:
    """The scale and the shift of each channel, if that is all that the node does to a matrix."""
    if node.domain or of.shape is None or len(of.shape) != 2 or of.dtype != ir.DataType.FLOAT:
        return None
    others: list[Any] = [_array(each) for each in node.inputs if each is not of]
    if any(each is None for each in others) or len(others) != len(node.inputs) - 1:
        return None
    if node.op_type == "BatchNormalization" and not node.attributes.get_int("training_mode", 0):
        weight, bias, mean, variance = (each.astype(np.float64) for each in others)
        scale = weight / np.sqrt(variance + node.attributes.get_float("epsilon", 1e-5))
        return scale, bias - mean * scale
    width = of.shape[1]
    if node.op_type in ("Add", "Mul") and others[0].shape in ((), (1,), (width,), (1, width)):
        row = others[0].reshape(-1).astype(np.float64)
        return (row, 0.0) if node.op_type == "Mul" else (1.0, row)
    return None


def _absorb(graph: ir.Graph, product: ir.Node, reader: ir.Node) -> bool:
    """Makes the product do what its only reader does. Its steps keep their order."""
    result = product.outputs[0]
    at = _BIAS[product.op_type]
    if product.attributes.get_int("relu") or reader.domain:
        return False
    if reader.op_type == "Relu":
        product.attributes["relu"] = ir.AttrInt64("relu", 1)
        return True
    if _input(product, at + 1) is not None:
        return False
    if (affine := _affine(reader, result)) is not None:
        weight = _array(product.inputs[1])
        bias = _array(_input(product, at))
        if weight is None or (bias is None and _input(product, at) is not None):
            return False
        scale, shift = affine
        shift = (np.zeros(weight.shape[2]) if bias is None else bias) * scale + shift
        _set_input(product, 1, _add_constant(graph, product, "weight", np.float32(weight * scale)))
        _set_input(product, at, _add_constant(graph, product, "bias", np.float32(shift)))
        return True
    other = reader.inputs[-1] if reader.inputs[0] is result else reader.inputs[0]
    if reader.op_type != "Add" or other is None or not _have_one_shape(result, other):
        return False
    _set_input(product, at + 1, other)
    return True


def _have_one_shape(first: ir.Value, second: ir.Value) -> bool:
    return (
        first.shape == second.shape
        and first.shape is not None
        and not first.shape.has_unknown_dim()
    )


def _fuse(graph: ir.Graph) -> None:
    """Fuses what can be, from the last product back: the later of two takes their sum."""
    products = [node for node in graph if node.domain == DOMAIN and node.op_type in _BIAS]
    # Norms come first, so that a residual's own is folded before it is added.
    for is_norm_only in (True, False):
        for product in reversed(products):
            while len(uses := (result := product.outputs[0]).uses()) == 1:
                reader = next(iter(uses)).node
                if result.is_graph_output() or reader.graph is not graph:
                    break
                if is_norm_only and _affine(reader, result) is None:
                    break
                if not _absorb(graph, product, reader):
                    break
                graph.remove(product)
                graph.insert_before(reader, product)
                reader.outputs[0].replace_all_uses_with(result, replace_graph_outputs=True)
                graph.remove(reader, safe=True)


def _split_norms(graph: ir.Graph) -> None:
    """The runtime's norm takes a matrix one value at a time, so it becomes a product and a sum."""
    for node in [node for node in graph if node.op_type == "BatchNormalization"]:
        if node.inputs[0] is None or (affine := _affine(node, node.inputs[0])) is None:
            continue
        scale = _add_constant(graph, node, "scale", np.float32(affine[0]))
        shift = _add_constant(graph, node, "shift", np.float32(affine[1]))
        scaled = ir.node("Mul", [node.inputs[0], scale])
        shifted = ir.node("Add", [scaled.outputs[0], shift])
        ir.convenience.replace_nodes_and_values(
            graph, node, [node], [scaled, shifted], node.outputs[:1], shifted.outputs
        )


def _drop_arguments(graph: ir.Graph) -> None:
    """A minimum or maximum is faster if it need not say where it was."""
    for node in graph:
        if node.op_type == "GroupExtreme":
            places = node.outputs[1]
            if not (places.uses() or places.is_graph_output()):
                node.resize_outputs(1)
                node.op_type = "GroupReduce"


def _settle_reshapes(graph: ir.Graph) -> None:
    """Leaves open only a side that depends on the data. No other can be inferred from no rows."""
    for node in graph:
        if node.op_type != "Reshape" or (shape := node.outputs[0].shape) is None:
            continue
        sides = [side if isinstance(side, int) else -1 for side in shape]
        if sides.count(-1) == 1 and 0 not in sides:
            node.replace_input_with(
                1, _add_constant(graph, node, "shape", np.array(sides, np.int64))
            )
            node.attributes["allowzero"] = ir.AttrInt64("allowzero", 0)
