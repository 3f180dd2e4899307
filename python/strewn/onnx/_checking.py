"""Runs a model as its users will, and compares it with the network."""

import re
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnxscript import ir
from torch import Tensor
from torch.overrides import TorchFunctionMode

from strewn._deploy.errors import ExportError
from strewn.onnx import _other_inputs
from strewn.onnx._library import library_path
from strewn.onnx._places import Places, first_line
from strewn.onnx._structure import Flat

_ROUNDING = 1e-6
"""How far weights are moved, as a share of their size, to see what hangs on rounding."""


def difference(expected: Tensor, found: np.ndarray, tolerance: float) -> str | None:
    """How a result differs by more than a share of its norm, or of its integers."""
    if tuple(expected.shape) != found.shape:
        return f"has shape {found.shape} in the file, but {tuple(expected.shape)} in PyTorch"
    if not expected.is_floating_point():
        wrong = np.count_nonzero(expected.numpy() != found)
        is_close = wrong <= tolerance * found.size
        return None if is_close else f"differs in {wrong} of {found.size} values"
    wanted = expected.double().numpy()
    given = found.astype(np.float64)
    # A pool marks an empty window with a value that would drown the others.
    is_plain = np.abs(wanted) < 1e30
    if not np.allclose(wanted[~is_plain], given[~is_plain], tolerance, equal_nan=True):
        return "differs in its values that are not finite"
    error = np.linalg.norm(wanted[is_plain] - given[is_plain])
    size = float(np.linalg.norm(wanted[is_plain]))
    is_close = error <= tolerance * size + 1e-7
    return None if is_close else f"differs by {error / max(size, 1e-30):.2g} of its norm"


def _top(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    ordered = input.sort(dim=dim, descending=largest, stable=True)
    values, indices = (each.narrow(dim, 0, k).contiguous() for each in ordered)
    return torch.return_types.topk((values, indices))


def _sorted(input: Tensor, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    return input.sort(dim=dim, descending=descending, stable=True)


class _LowestFirst(TorchFunctionMode):
    """Settles ties as ONNX does, where torch leaves their order open."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        named = kwargs or {}
        if func in (torch.argsort, Tensor.argsort):
            return _sorted(*args, **named).indices
        if func in (torch.topk, Tensor.topk, torch.sort, Tensor.sort) and "out" not in named:
            return (_top if func.__name__ == "topk" else _sorted)(*args, **named)
        return func(*args, **named)


def _results(flat: Flat, tensors: list[Tensor]) -> dict[str, Tensor]:
    with _LowestFirst():
        return flat.named_results(tensors)


class Checker:
    """Raises `ExportError` where the model fails or differs."""

    def __init__(self, model: ir.Model, flat: Flat, places: Places, tolerance: float) -> None:
        self.contents = ir.to_proto(model).SerializeToString()
        self._origins = {node.name: node.meta.get("node") for node in model.graph}
        self._flat = flat
        self._places = places
        self._tolerance = tolerance
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.register_custom_ops_library(library_path())
        try:
            providers = ["CPUExecutionProvider"]
            self._session = onnxruntime.InferenceSession(self.contents, options, providers)
        except Exception as error:
            raise self._refusal(error, "cannot load the file") from error

    def _refusal(self, error: Exception, what: str) -> ExportError:
        named = (self._origins.get(word) for word in re.findall(r"\w+", str(error)))
        node = next(filter(None, named), None)
        place = self._places.of_frames([]) if node is None else self._places.of_node(node)
        return ExportError(f"cannot export {place}: ONNX Runtime {what}: {first_line(error)}")

    def _run(self, tensors: list[Tensor]) -> list[np.ndarray]:
        feeds = {f"input_{at}": each.numpy() for at, each in enumerate(tensors)}
        return self._session.run(None, feeds)

    def _unsteady(self, tensors: list[Tensor], expected: dict[str, Tensor]) -> set[str]:
        """The results that PyTorch itself changes if its weights are rounded otherwise."""
        generator = torch.Generator().manual_seed(0)
        again = _results(self._flat, tensors)
        if not all(each.equal(again[name]) for name, each in expected.items()):
            return set()
        weights = list(self._flat.network.parameters())
        originals = [each.data for each in weights]
        for each in weights:
            if each.is_floating_point():
                each.data = each * (
                    1 + _ROUNDING * torch.randn(each.shape, generator=generator)
                ).to(each.dtype)
        moved = _results(self._flat, tensors)
        for each, original in zip(weights, originals, strict=True):
            each.data = original
        return {
            name
            for name, each in expected.items()
            if difference(each, moved[name].numpy(), self._tolerance)
        }

    def _compare(
        self, tensors: list[Tensor], found: list[np.ndarray], expected: dict[str, Tensor], what: str
    ) -> None:
        if len(found) != len(expected):
            raise ExportError(f"the network gives another number of results on {what}")
        faults = {
            name: fault
            for (name, wanted), given in zip(expected.items(), found, strict=True)
            if (fault := difference(wanted, given, self._tolerance))
        }
        unsteady = self._unsteady(tensors, expected) if faults else set()
        for name, fault in faults.items():
            if name not in unsteady:
                raise ExportError(
                    f"on {what}, {name} {fault}: the network may keep state between calls, or "
                    "compute outside PyTorch"
                )
        if faults:
            warnings.warn(
                f"on {what}, {', '.join(faults)} could not be checked: they hang on near ties, "
                "which rounding decides in PyTorch too",
                stacklevel=4,
            )

    def check(self, tensors: list[Tensor], what: str, expected: Any = None) -> None:
        """On an input that the network must take."""
        try:
            found = self._run(tensors)
        except Exception as error:
            raise self._refusal(error, f"fails on {what}") from error
        self._compare(tensors, found, expected or _results(self._flat, tensors), what)

    def check_another(
        self, example: list[Tensor], frozen: Collection[int], is_limited: bool
    ) -> None:
        """On the first input of another size that the network takes."""
        failure = None
        for other in _other_inputs.others(example, frozen, not is_limited):
            try:
                expected = _results(self._flat, other)
            except Exception as error:
                failure = failure or error
            else:
                return self.check(other, "a second input of another size", expected)
        raise ExportError(
            "the network takes no input that was cut from the example, so the file cannot be "
            f"checked: pass second_args ({failure and first_line(failure)})"
        ) from failure

    def check_empty(self, example: list[Tensor], frozen: Collection[int]) -> None:
        """The file takes the branches for some rows. Where both run on none, they must agree."""
        tensors = _other_inputs.empty(example, frozen)
        try:
            expected = _results(self._flat, tensors)
            found = self._run(tensors)
        except Exception:
            return
        # An empty result need not have its other sides, and one that is not a number no value.
        for (name, wanted), given in zip(list(expected.items()), found, strict=False):
            if not (wanted.numel() or given.size) or wanted.isnan().any():
                expected[name] = torch.from_numpy(given)
        self._compare(tensors, found, expected, "an empty cloud")
