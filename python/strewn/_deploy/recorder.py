"""Follows tensors through one call of a network, and notes where each came from."""

import inspect
import os
import traceback
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from strewn._deploy.errors import ExportError
from strewn._deploy.torch_rules import COMPARISONS, IDENTITIES, RULES
from strewn._sparse.graph import Graph, Grid, Place, Unrecordable, Value
from strewn._sparse.trace import NO_OPERATION, Refusal, Trace, leaves

# They return plain Python data that says nothing of a tensor's values, or only prints them.
_INSPECTIONS = {"shape", "size", "dim", "ndim", "ndimension", "numel", "nelement", "len", "stride"}
_INSPECTIONS |= {"dtype", "device", "layout", "get_device", "element_size", "requires_grad", "type"}
_INSPECTIONS |= {"grad", "grad_fn", "_version", "data_ptr", "storage_offset", "repr", "format"}
# Their values come from their other arguments: the first tensor gives a shape or a type at most.
_FACTORIES = {"zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"}
_FACTORIES |= {"new_tensor"}
# Their second tensor only gives a shape or a type.
_CONVERSIONS = {"to", "type_as", "view_as", "reshape_as", "expand_as"}
_RANDOM = {"normal", "uniform", "bernoulli", "multinomial", "poisson", "exponential"}
_AUGMENTED = {"iadd", "isub", "imul", "idiv", "itruediv", "ipow", "iand", "ior"}
_THROUGH_A_VIEW = "features are changed in place through another view, and then used"
_TORCH = f"{Path(torch.__file__).parent}{os.sep}"
_STREWN = f"{Path(__file__).parents[1]}{os.sep}"
_INNER = tuple(f"{_STREWN}{folder}{os.sep}" for folder in ("_deploy", "_sparse"))


class Constant:
    """The origin of the model's parameters and buffers, and of what is made from them alone."""


Origin = Value | Grid | Place | Constant | Refusal
"""A `Place` stands for its coordinates."""


def tensors_in(data: Any) -> list[Tensor]:
    """The tensors of nested tuples, lists and dicts."""
    return [leaf for leaf in leaves(data) if isinstance(leaf, Tensor)]


def _name_of(function: Any) -> str:
    name = getattr(function, "__name__", str(function))
    if name == "__get__":
        return getattr(function.__self__, "__name__", name)
    name = name[2:-2] if name.startswith("__") else name.removesuffix("_")
    return name[1:] if name in _AUGMENTED else name


def _place() -> str:
    """The user's line in the innermost module's call, and the function of strewn that it calls."""
    called = ""
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        file, function = frame.f_code.co_filename, frame.f_code.co_name
        if not file.startswith((_TORCH, _STREWN)):
            return f", at {Path(file).name}:{line}{called}"
        if function == "_call_impl":
            break
        if file.startswith(_STREWN) and not file.startswith(_INNER) and function.isidentifier():
            is_inner = function in ("forward", "wrapper") or function[0] == "_" != function[-1]
            called = called if is_inner else f", in `{function}`"
    return called


class Recorder(Trace, TorchFunctionMode):
    """While it is entered, every PyTorch function on features adds nodes to `graph`."""

    def __init__(self, model: nn.Module, graph: Graph) -> None:
        super().__init__(graph)
        self._names = {module: name for name, module in model.named_modules()}
        self._layers = [model]
        self._origins, self._viewed = WeakIdKeyDictionary(), WeakIdKeyDictionary()
        for tensor in (*model.parameters(), *model.buffers()):
            self._origins[tensor] = Constant(), None
        self._name_layer()

    def enter_layer(self, module: nn.Module) -> None:
        """Note that a module's call begins."""
        self._layers.append(module)
        self._name_layer()

    def leave_layer(self) -> None:
        """Note that the innermost module's call has ended."""
        self._layers.pop()
        self._name_layer()

    def _name_layer(self) -> None:
        module = self._layers[-1]
        self.graph.layer = self._names.get(module) or type(module).__name__

    def refusal(self, reason: str) -> Refusal:
        """A reason, with the layer and the line of the user's code that is running."""
        kind, name = type(self._layers[-1]).__name__, self.graph.layer
        layer = kind if name == kind else f"'{name}' ({kind})"
        return Refusal(f"cannot export the layer {layer}{_place()}: {reason}")

    def bind(self, tensor: Tensor, origin: Origin) -> None:
        """Note where a tensor's present values came from."""
        if isinstance(origin, Value):
            origin = replace(origin, is_vector=tensor.dim() == 1)
        is_watched = isinstance(origin, Value | Grid | Place)
        self._origins[tensor] = origin, tensor._version if is_watched else None
        if tensor._base is not None:
            # If the base turns out to have changed, this layer is the one to name.
            self._viewed[tensor._base] = self.refusal(_THROUGH_A_VIEW)

    def origin(self, tensor: Tensor) -> Origin:
        """Where a tensor's present values came from."""
        if tensor not in self._origins:
            if isinstance(tensor, nn.Parameter):
                return Constant()
            return self.refusal(
                f"it uses a tensor of unknown origin, of shape {tuple(tensor.shape)}, which comes "
                "neither from the input's features nor from a parameter or buffer; if it is a "
                "constant, register it with register_buffer"
            )
        origin, version = self._origins[tensor]
        if version is not None and version != tensor._version:
            return self._viewed.get(tensor) or self.refusal(_THROUGH_A_VIEW)
        return origin

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if self.is_paused:
            return func(*args, **kwargs)
        name = _name_of(func)
        is_inspection = name in _INSPECTIONS or name.startswith("is_")
        if is_inspection and name not in IDENTITIES:
            return func(*args, **kwargs)
        given = tensors_in([args, kwargs])
        rows = [each.shape[:1] for each in given if isinstance(self.origin(each), Value)]
        is_mask = bool(given) and given[0].dtype is torch.bool
        outcome = self._outcome(name, func, given, args, kwargs)
        result = func(*args, **kwargs)
        results = given[:1] if name in ("setitem", "set") else tensors_in(result)
        if not results and not is_inspection and not isinstance(outcome, Constant):
            if result is NotImplemented:
                return result
            raise ExportError(self._escape(name, given))
        may_be_mask = name in COMPARISONS or (is_mask and name in (*IDENTITIES, "getitem"))
        for number, tensor in enumerate(results):
            origin = outcome
            if isinstance(outcome, list):
                origin = outcome[number] if number < len(outcome) else None
            if origin is None or (
                isinstance(origin, Value) and not _fits(tensor, origin, rows[0], may_be_mask)
            ):
                kind = f"shape {tuple(tensor.shape)} and type {tensor.dtype}"
                origin = self.refusal(f"`{name}` returns a tensor of {kind}, which is not features")
            self.bind(tensor, origin)
        return result

    def _escape(self, name: str, given: list[Tensor]) -> str:
        refusals = [each for each in map(self.origin, given) if isinstance(each, Refusal)]
        reason = f"`{name}` hands a tensor's values to Python, where they cannot be followed"
        return (refusals[0] if refusals and name != "bool" else self.refusal(reason)).message

    def _outcome(
        self, name: str, func: Any, given: list[Tensor], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        """The origin of a call's result, or a list of them. It must be known before the call, which
        may overwrite an operand."""
        if name.startswith("rand") or name in _RANDOM:
            return self.refusal(
                f"`{name}` makes a random tensor, whose values are of unknown origin"
            )
        read = given[1:] if name in _FACTORIES else given[:1] if name in _CONVERSIONS else given
        origins = [self.origin(each) for each in read]
        if all(isinstance(origin, Constant) for origin in origins):
            return Constant()
        if isinstance(origins[0], Place) and (
            name in IDENTITIES or (name == "int" and origins[0].stride)
        ):
            return origins[0]
        if name in ("contiguous", "clone", "detach", "float") and isinstance(origins[0], Grid):
            return origins[0]
        if name == "setitem" and len(given) > 1 and given[-1]._base is given[0]:
            # `x[:, :3] *= 2` has changed these very columns through a view.
            self.bind(given[0], self._origins.get(given[0], origins[:1])[0])

        def record() -> Any:
            operands = self.operand(list(args))
            skipped = ("inplace", "out", "dtype", "memory_format")
            options = {k: self.operand(v) for k, v in kwargs.items() if k not in skipped}
            if name not in RULES or func is torch.batch_norm:
                raise Unrecordable(NO_OPERATION)
            # The method takes its operands in another order than the function.
            rule = RULES["Tensor.where" if func is Tensor.where else name]
            try:
                return rule(*operands, **options)
            except (TypeError, AttributeError, ValueError, IndexError) as error:
                raise Unrecordable("the format does not cover these arguments") from error

        return self.attempt(record, name)


def _fits(tensor: Tensor, value: Value, rows: torch.Size, may_be_mask: bool) -> bool:
    """Whether a function's real result is the matrix that its rule took it for."""
    shapes = [(*rows, value.width), rows] if value.width == 1 else [(*rows, value.width)]
    is_number = tensor.is_floating_point() or (may_be_mask and tensor.dtype is torch.bool)
    return is_number and (
        tensor.shape in shapes or (rows == (1,) and tensor.numel() == value.width == 1)
    )
