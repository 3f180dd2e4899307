"""What becomes of a network's Python where it asks for a size or a value that is not known yet.

`torch.export` stops at most such questions, and answers others from the example in silence. Here
each is either kept open, or answered and checked in every run of the file, or refused.
"""

import ast
import builtins
import collections
import contextlib
import functools
import linecache
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any
from unittest import mock

import sympy
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from strewn.onnx._places import Places, is_torch
from strewn.operators._define import require
from strewn.operators._sparse import frozen_batch_norm

MOST_CLOUDS = 64
"""A number from the data may be frozen up to here, as a count of clouds to loop over."""

_READS = (Tensor.item, Tensor.tolist, Tensor.__int__, Tensor.__index__)
_RANDOM = {"rand", "randn", "randint", "randperm", "multinomial", "bernoulli", "normal", "uniform"}
_LEGACY = {"FloatTensor": torch.float32, "IntTensor": torch.int32, "LongTensor": torch.int64}

Line = tuple[str, int]


class Unexportable(Exception):
    """Says why the code that is running cannot be exported."""


def _caller(frame: FrameType) -> Line:
    """The innermost line outside torch and this file."""
    files = ((each.f_code.co_filename, line) for each, line in traceback.walk_stack(frame))
    return next(each for each in files if not is_torch(each[0]) and each[0] != __file__)


class Readings(TorchFunctionMode):
    """While the network runs on the example, notes the numbers that each line reads."""

    def __init__(self) -> None:
        super().__init__()
        self.values: dict[Line, collections.deque] = collections.defaultdict(collections.deque)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if func in _READS and args[0].numel() <= MOST_CLOUDS:
            self.values[_caller(sys._getframe(1))].append(result)
        return result


@functools.lru_cache(64)
def _demands(file: str) -> dict[int, bool]:
    """For the lines of each `assert` and `if ...: raise`, the answer that lets it go on."""
    demands = {}
    for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
        is_assert = isinstance(node, ast.Assert)
        if is_assert or (isinstance(node, ast.If) and isinstance(node.body[-1], ast.Raise)):
            test = node.test  # type: ignore[attr-defined]
            is_negated = isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not)
            demands |= dict.fromkeys(
                range(test.lineno, test.end_lineno + 1), is_assert != is_negated
            )
    return demands


def _unless_nearly_empty(condition: torch.SymBool) -> bool | None:
    """Its answer for all sizes from two on, if it has one and is about sizes alone."""
    expression, known = condition.node.expr, condition.node.shape_env.var_to_range
    if any(known[symbol].lower < 0 for symbol in expression.free_symbols):
        return None
    large = {symbol: ValueRanges(2, int_oo) for symbol in expression.free_symbols}
    answers = bound_sympy(expression, large)
    return bool(answers.lower) if answers.is_singleton() else None


def _legacy(name: str, dtype: torch.dtype) -> type:
    """A type such as `torch.LongTensor`, which also takes sizes that are not known yet."""
    original = getattr(torch, name)

    class Kind(type):
        def __call__(cls, *given: Any, **named: Any) -> Tensor:
            sizes = given[0] if len(given) == 1 and isinstance(given[0], torch.Size) else given
            is_open = any(isinstance(each, torch.SymInt) for each in sizes)
            return torch.zeros(sizes, dtype=dtype) if is_open else original(*given, **named)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, original)

    # `Tensor.type` goes by the name.
    return Kind(f"torch.{name}", (), {"dtype": dtype})


def _batch_norm(
    input: Tensor,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    given = input, running_mean, running_var, weight, bias
    if not training:
        return frozen_batch_norm(*given, eps)
    return torch.native_batch_norm(input, weight, bias, None, None, True, momentum, eps)[0]


def _assert(condition: Tensor, assert_msg: str = "an assertion failed") -> None:
    require(condition.bool(), assert_msg)


_REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    torch.nn.functional.batch_norm: _batch_norm,
    torch._assert_async: _assert,
}


class Assumptions(TorchFunctionMode):
    """Answers the questions of one traced call."""

    def __init__(self, places: Places, readings: Readings) -> None:
        super().__init__()
        self.frozen_axes: dict[int, str] = {}
        """The arguments whose first axis had to be the example's, and where."""
        self.frozen_values: list[str] = []
        self._places, self._readings = places, readings.values
        self._examples: dict[sympy.Expr, int] = {}
        self._open_axes: dict[int, torch.SymInt] = {}

    def _here(self) -> str:
        frames = traceback.walk_stack(sys._getframe(1))
        return self._places.of_frames(frames)

    def _note_frozen_axes(self) -> None:
        for at, size in list(self._open_axes.items()):
            if size.node.expr.is_number:
                self.frozen_axes[at] = self._here()
                del self._open_axes[at]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "").removesuffix("_like").removesuffix("_") in _RANDOM:
            raise Unexportable("it draws random numbers, so no file could match it")
        if func in _READS:
            return self._read(func, args[0], _caller(sys._getframe(1)))
        if func is Tensor.__bool__:
            return self._truth(args[0], _caller(sys._getframe(1)))
        result = _REPLACEMENTS.get(func, func)(*args, **kwargs or {})
        self._note_frozen_axes()
        return result

    def _read(self, func: Any, tensor: Tensor, line: Line) -> Any:
        result = tensor.tolist() if func is Tensor.tolist else tensor.item()
        if self._readings[line]:
            pairs = zip(
                tree_leaves(result), tree_leaves(self._readings[line].popleft()), strict=False
            )
            for value, example in pairs:
                if isinstance(value, torch.SymInt):
                    self._examples[value.node.expr] = example
        if func in (Tensor.item, Tensor.tolist) or not isinstance(result, torch.SymInt):
            return result if func in (Tensor.item, Tensor.tolist) else int(result)
        return self._number(result)

    def _truth(self, tensor: Tensor, line: Line) -> bool:
        if getattr(tensor, "constant", None) is not None:
            return bool(tensor.item())
        if (demand := _demands(line[0]).get(line[1])) is None:
            raise Unexportable("it branches on the data: use torch.where, or a mask")
        require(tensor.bool() if demand else ~tensor.bool(), f"a check failed in {self._here()}")
        return demand

    def _number(self, value: torch.SymInt) -> int:
        """The example's value of a number that Python must have."""
        with contextlib.suppress(torch.fx.experimental.symbolic_shapes.GuardOnDataDependentSymNode):
            if not torch.fx.experimental.symbolic_shapes.free_unbacked_symbols(value):
                number = value.node.guard_int("", 0)
                self._note_frozen_axes()
                return number
        example = value.node.expr.xreplace(self._examples)
        if not (sympy.sympify(example).is_number and abs(example) <= MOST_CLOUDS):
            raise Unexportable(
                "it needs a Python integer that depends on the data: keep it a tensor or a size, "
                "without int() or range()"
            )
        number, here = int(example), self._here()
        require(value == number, f"the file serves only inputs for which {here} finds {number}")
        torch._check(value == number)
        self.frozen_values.append(f"{here} finds {number}")
        return number

    def _decide(self, condition: torch.SymBool, line: Line) -> bool:
        shapes = torch.fx.experimental.symbolic_shapes
        for answer, claim in ((True, condition), (False, torch.sym_not(condition))):
            if shapes.statically_known_true(claim):
                return answer
        if (answer := _unless_nearly_empty(condition)) is not None:
            return answer
        hint = condition.node.hint if condition.node.has_hint() else _demands(line[0]).get(line[1])
        if line[1] not in _demands(line[0]) or hint is None:
            raise Unexportable("it branches on a size or a value that depends on the data")
        claim = condition if hint else torch.sym_not(condition)
        require(claim, f"a check failed in {self._here()}")
        return bool(hint)

    def _from_network(self, original: Callable[..., Any], answer: Callable[..., Any]) -> Any:
        """A method of symbols that is `answer` for the network's code, but not for torch's."""

        def method(value: Any) -> Any:
            frame = sys._getframe(1)
            if frame.f_code is torch.SymInt.__bool__.__code__:
                frame = frame.f_back or frame
            file = frame.f_code.co_filename
            if is_torch(file) or file == __file__ or value.node.expr.is_number:
                return original(value)
            return answer(value, (file, frame.f_lineno))

        return method

    @contextlib.contextmanager
    def applied(self, tensors: Sequence[Tensor]) -> Iterator[None]:
        """Answers until the block ends. These are the traced call's arguments."""
        sizes = {at: each.shape[0] for at, each in enumerate(tensors) if each.dim()}
        self._open_axes = {at: size for at, size in sizes.items() if isinstance(size, torch.SymInt)}
        plain_len = builtins.len

        def length(value: Any, /) -> Any:
            if isinstance(value, Tensor) and not is_torch(sys._getframe(1).f_code.co_filename):
                return value.shape[0] if value.dim() else plain_len(value)
            return plain_len(value)

        def number(value: torch.SymInt, _: Line) -> int:
            return self._number(value)

        patches = [(builtins, "len", length)]
        patches += [(torch, name, _legacy(name, dtype)) for name, dtype in _LEGACY.items()]
        for kind, name, answer in (
            (torch.SymBool, "__bool__", self._decide),
            (torch.SymInt, "__int__", number),
            (torch.SymInt, "__index__", number),
        ):
            patches.append((kind, name, self._from_network(getattr(kind, name), answer)))
        with contextlib.ExitStack() as stack:
            for owner, name, replacement in patches:
                stack.enter_context(mock.patch.object(owner, name, replacement))
            stack.enter_context(self)
            yield
        self._note_frozen_axes()
