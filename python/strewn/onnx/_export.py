"""Traces a network, translates it, checks the result and writes it."""

import contextlib
import copy
import io
import os
import tempfile
import traceback
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from strewn._deploy.errors import ExportError
from strewn.onnx._assumptions import Assumptions, Readings, Unexportable
from strewn.onnx._checking import Checker
from strewn.onnx._places import Places, first_line
from strewn.onnx._structure import ARGUMENTS, Flat, flatten
from strewn.onnx._translation import translate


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
    if not (target := Path(path).resolve()).parent.is_dir():
        raise FileNotFoundError(f"there is no folder {target.parent}")
    with torch.inference_mode(False), torch.no_grad(), torch.random.fork_rng([]):
        inputs = _inputs(args)
        if not any(each.dim() and len(each) for each in inputs.values()):
            raise ExportError("the example has no rows: give a cloud with some points")
        example = list(inputs.values())
        flat = Flat(_copied(module), _as_tuple(args))
        with Readings() as readings:
            outputs = list(flat.named_results(example))
        if not outputs:
            raise ExportError("the network returns no tensor")

        places = Places(flat.network)
        assumptions = Assumptions(places, readings)
        program = _traced(flat, example, assumptions, places)
        limits = _limits(assumptions, inputs)

        checker = Checker(translate(program, places, inputs, outputs), flat, places, tolerance)
        checker.check(example, "the example")
        if second_args is None:
            checker.check_another(example, assumptions.frozen_axes, bool(limits))
        else:
            checker.check(list(_inputs(second_args).values()), "second_args")
        checker.check_empty(example, assumptions.frozen_axes)
    if limits:
        warnings.warn(f"the file will run only where {'; and '.join(limits)}", stacklevel=2)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        (draft := Path(folder, target.name)).write_bytes(checker.contents)
        draft.replace(target)


def _as_tuple(args: Any) -> tuple[Any, ...]:
    return tuple(args) if type(args) in (tuple, list) else (args,)


def _inputs(args: Any) -> dict[str, Tensor]:
    named = flatten(_as_tuple(args), ARGUMENTS)
    return {name: each.detach().cpu().clone() for name, each in named.items()}


class _Detaching(TorchFunctionMode):
    """Lets a module be copied that still holds the results of a training step."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **kwargs or {})


def _is_unique(value: Any) -> bool:
    """Whether it cannot be copied, and is neither a layer nor a layer's table of them."""
    parts = value.values() if isinstance(value, dict) else [getattr(value, "__self__", value)]
    if any(isinstance(each, nn.Module | Tensor) for each in parts):
        return False
    try:
        copy.deepcopy(value)
    except TypeError:
        return True
    return False


def _copied(module: nn.Module) -> nn.Module:
    """A deep copy, which shares only what has none, such as an imported module or an open file."""
    with _Detaching():
        try:
            network = copy.deepcopy(module)
        except TypeError:
            held = (value for layer in module.modules() for value in vars(layer).values())
            network = copy.deepcopy(module, {id(each): each for each in held if _is_unique(each)})
    network.cpu()
    network.eval()
    return network


class _Watched(nn.Module):
    """The network, with its questions answered. Its checks are results, so no pass drops them."""

    def __init__(self, flat: Flat, assumptions: Assumptions) -> None:
        super().__init__()
        self.network = flat.network
        self.call = flat.named_results
        self.watch = assumptions.applied

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        with self.watch(tensors) as checks:
            results = self.call(tensors)
        return *results.values(), *checks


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
        reason = first_line(error)
        if "DataDependent" in type(error).__name__:
            reason = f"torch needs a size or a value that depends on the data ({reason})"
        elif not isinstance(error, Unexportable):
            reason = f"{type(error).__name__}: {reason}"
        raise ExportError(f"cannot export {place}: {reason}") from error


def _limits(assumptions: Assumptions, inputs: dict[str, Tensor]) -> list[str]:
    """What the file will demand of its inputs. One number of points is refused."""
    names = list(inputs)
    tensors = list(inputs.values())
    longest = max(len(each) for each in tensors if each.dim())
    limits = list(assumptions.limits)
    for at, place in assumptions.frozen_axes.items():
        if (rows := len(tensors[at])) == longest:
            raise ExportError(
                f"cannot export {place}: it freezes {names[at]} at the example's {rows} rows, "
                "as a loop over them does"
            )
        limits.append(f"{names[at]} has {rows} rows, for {place}")
    return limits
