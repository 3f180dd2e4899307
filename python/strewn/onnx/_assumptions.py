"""What becomes of a network's Python where it asks for a size or a value that is not known yet.

`torch.export` stops at most such questions, and answers others from the example in silence. Here
each is either kept open, or answered and checked in every run of the file, or refused.
"""

import ast
import collections
import contextlib
import functools
import linecache
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any
from unittest import mock

import sympy
import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, statically_known_true
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from strewn.onnx import _builtins
from strewn.onnx._places import Places, is_export, is_strewn, is_torch
from strewn.operators._define import CHECKS, require

_MOST_CLOUDS = 64
"""A number from the data may be frozen up to here, as a count of clouds to loop over."""
_LEAST_LIMIT = 2**15
"""A branch on a size may be frozen if it goes one way for all sizes up to here."""

_READS = (Tensor.item, Tensor.tolist, Tensor.__int__, Tensor.__index__)
_RANDOM = {"rand", "randn", "randint", "randperm", "multinomial", "bernoulli", "normal", "uniform"}

Line = tuple[str, int]


class Unexportable(Exception):
    """Says why the code that is running cannot be exported."""


def _caller() -> FrameType:
    """The innermost frame outside torch and the export."""
    frame = sys._getframe(1)
    while frame.f_back and (is_torch(file := frame.f_code.co_filename) or is_export(file)):
        frame = frame.f_back
    return frame


def _line(frame: FrameType) -> Line:
    return frame.f_code.co_filename, frame.f_lineno


class Readings(TorchFunctionMode):
    """While the network runs on the example, notes the numbers that each line reads."""

    def __init__(self) -> None:
        super().__init__()
        self.values: dict[Line, collections.deque] = collections.defaultdict(collections.deque)
        self.namespaces: dict[str, dict[str, Any]] = {}
        """Those of the files that compute with tensors."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        frame = _caller()
        if not is_strewn(frame.f_code.co_filename):
            self.namespaces[frame.f_code.co_filename] = frame.f_globals
        if func in _READS and args[0].numel() <= _MOST_CLOUDS:
            self.values[_line(frame)].append(result)
        return result


def _operands(test: ast.expr, wanted: bool) -> Iterator[tuple[int, bool]]:
    """The lines of a condition's operands, each with the value that makes it `wanted`."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from _operands(test.operand, not wanted)
    elif isinstance(test, ast.BoolOp):
        yield from (pair for operand in test.values for pair in _operands(operand, wanted))
    else:
        yield from ((line, wanted) for line in range(test.lineno, (test.end_lineno or 0) + 1))


@functools.lru_cache(64)
def _demands(source: str) -> dict[int, bool]:
    demands: dict[int, bool] = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Assert):
            demands.update(_operands(node.test, True))
        elif isinstance(node, ast.If) and isinstance(node.body[-1], ast.Raise):
            demands.update(_operands(node.test, False))
    return demands


def _demand(line: Line) -> bool | None:
    """On the line of an `assert` or an `if ...: raise`, the answer that lets the network go on."""
    return _demands("".join(linecache.getlines(line[0]))).get(line[1])


def _for_sizes_up_to(limit: Any, condition: Any) -> bool | None:
    """Its one answer for all sizes from two on, if it has one and is about sizes alone."""
    expression = condition.node.expr
    known = condition.node.shape_env.var_to_range
    if any(known[symbol].lower < 0 for symbol in expression.free_symbols):
        return None
    answers = bound_sympy(expression, dict.fromkeys(expression.free_symbols, ValueRanges(2, limit)))
    return bool(answers.lower) if answers.is_singleton() else None


class Assumptions(TorchFunctionMode):
    """Answers the questions of one traced call."""

    def __init__(self, places: Places, readings: Readings) -> None:
        super().__init__()
        self.frozen_axes: dict[int, str] = {}
        """The arguments whose first axis had to be the example's, and where."""
        self.limits: dict[str, None] = {}
        """What else must hold in a run, which the network itself does not demand."""
        self._places = places
        self._readings = readings
        self._examples: dict[sympy.Expr, int] = {}
        self._open_axes: dict[int, Any] = {}

    def _limit(self, condition: Any, finding: str) -> None:
        limit = f"{self._places.here()} finds {finding}"
        require(condition, f"the file runs only where {limit}")
        self.limits[limit] = None

    def _note_frozen_axes(self) -> None:
        for at, size in list(self._open_axes.items()):
            if size.node.expr.is_number:
                self.frozen_axes[at] = self._places.here()
                del self._open_axes[at]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "").removesuffix("_like").removesuffix("_") in _RANDOM:
            raise Unexportable("it draws random numbers, so no file could match it")
        if func in _READS:
            return self._read(func, args[0])
        if func is Tensor.__bool__:
            return self._truth(args[0])
        if func in (torch.equal, Tensor.equal):
            return self._truth(args[0] == args[1])
        result = _builtins.replacement(func)(*args, **kwargs or {})
        self._places.mark_new_nodes()
        self._note_frozen_axes()
        return result

    def _read(self, func: Any, tensor: Tensor) -> Any:
        result: Any = tensor.tolist() if func is Tensor.tolist else tensor.item()
        if examples := self._readings.values[_line(_caller())]:
            pairs = zip(tree_leaves(result), tree_leaves(examples.popleft()), strict=False)
            for value, example in pairs:
                if isinstance(value, torch.SymInt):
                    self._examples[value.node.expr] = example
        if func in (Tensor.item, Tensor.tolist):
            return result
        return self._number(result) if isinstance(result, torch.SymInt) else int(result)

    def _truth(self, tensor: Tensor) -> bool:
        if getattr(tensor, "constant", None) is not None:
            return bool(tensor.item())
        if (demand := _demand(_line(_caller()))) is None:
            raise Unexportable("it branches on the data: use torch.where, or a mask")
        holds = tensor.bool() if demand else ~tensor.bool().all()
        require(holds, f"a check failed in {self._places.here()}")
        return demand

    def _number(self, value: Any) -> int:
        """The example's value of a number that Python must have."""
        if not free_unbacked_symbols(value):
            number = value.node.guard_int("", 0)
            self._note_frozen_axes()
            if not value.node.expr.is_number:
                self._limit(value == number, str(number))
            return number
        example = sympy.sympify(value.node.expr.xreplace(self._examples))
        if not (example.is_number and abs(example) <= _MOST_CLOUDS):
            raise Unexportable(
                "it needs a Python integer that depends on the data: keep it a tensor or a size"
            )
        self._limit(value == int(example), str(example))
        torch._check(value == int(example))
        return int(example)

    def _decide(self, condition: Any) -> bool:
        claims = {True: condition, False: torch.sym_not(condition)}
        for answer, claim in claims.items():
            if statically_known_true(claim):
                return answer
        hint = bool(condition.node.hint) if condition.node.has_hint() else None
        if (demand := _demand(_line(_caller()))) is not None:
            answer = demand if hint is None else hint
            # A file runs on an empty cloud even if the network would not.
            if _for_sizes_up_to(int_oo, condition) is not answer:
                require(claims[answer], f"a check failed in {self._places.here()}")
            return answer
        if (usual := _for_sizes_up_to(int_oo, condition)) is not None:
            return usual
        if (usual := _for_sizes_up_to(_LEAST_LIMIT, condition)) is None or hint is (not usual):
            raise Unexportable("it branches on a size or a value that depends on the data")
        self._limit(claims[usual], str(usual))
        return usual

    @staticmethod
    def _for_network(original: Callable[[Any], Any], answer: Callable[[Any], Any]) -> Any:
        """A method of symbols that is `answer` for the network's code, but not for torch's."""

        def method(value: Any) -> Any:
            frame = sys._getframe(1)
            if frame.f_code is torch.SymInt.__bool__.__code__:
                frame = frame.f_back or frame
            is_inner = is_torch(file := frame.f_code.co_filename) or is_export(file)
            return (original if is_inner or value.node.expr.is_number else answer)(value)

        return method

    @contextlib.contextmanager
    def applied(self, tensors: Sequence[Tensor]) -> Iterator[list[Tensor]]:
        """Answers until the block ends, given the traced call's arguments. Gives its checks."""
        sizes = {at: each.shape[0] for at, each in enumerate(tensors) if each.dim()}
        self._open_axes = {at: size for at, size in sizes.items() if isinstance(size, torch.SymInt)}
        patches = list(_builtins.patches(self._readings.namespaces))
        questions: list[tuple[type, str, Callable[[Any], Any]]] = [
            (torch.SymBool, "__bool__", self._decide),
            (torch.SymInt, "__int__", self._number),
            (torch.SymInt, "__index__", self._number),
        ]
        for kind, name, answer in questions:
            patches.append(
                mock.patch.object(kind, name, self._for_network(getattr(kind, name), answer))
            )
        with contextlib.ExitStack() as stack:
            for patch in (*patches, self):
                stack.enter_context(patch)
            checks: list[Tensor] = []
            stack.callback(CHECKS.reset, CHECKS.set(checks))
            yield checks
        self._note_frozen_axes()
