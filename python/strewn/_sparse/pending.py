"""Holds a convolution or a norm back until the residual and the ReLU arrive, or it is read.

The steps then take one pass over memory, and give the bits that they would one by one. A step
waits only on matrices that no program has seen, since any other could be overwritten meanwhile.
"""

import contextlib
import enum
import weakref
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from strewn._sparse.trace import running
from strewn.backends import has_kernels
from strewn.ops import elementwise
from strewn.ops.convolution import PackedConvolution
from strewn.ops.normalization import Norm
from strewn.ops.registration import is_transformed

# Without this, nothing tells whether a checkpoint is counting the tensors that are saved.
_hooks = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", None)

_UNCHANGED = contextlib.nullcontext()
_LARGEST_INPUT = 4
"""The size of a waiting convolution's input, in multiples of its result."""


class _Step(enum.IntEnum):
    """In the order in which a kernel can take them."""

    CONVOLUTION, NORM, SUM, RELU = range(4)


class _Modes(NamedTuple):
    """Autograd's state when a step was asked for."""

    is_recorded: bool
    is_inference: bool


class _Recipe(NamedTuple):
    step: _Step
    base: "_Matrix"
    operand: Any
    modes: _Modes


class _Matrix:
    """A value, or how to compute it."""

    __slots__ = ("__weakref__", "is_private", "owner", "readers", "recipe", "value")

    def __init__(self, value: Any, recipe: _Recipe | None, is_private: bool) -> None:
        self.value, self.recipe, self.is_private = value, recipe, is_private
        self.readers: list[weakref.ref[_Matrix]] = []
        self.owner: Callable[[], object] = type(None)

    def waiting(self) -> list["_Matrix"]:
        """The matrices that are still to be computed from this one."""
        return [reader for each in self.readers if (reader := each()) and reader.recipe]

    def computed(self) -> Tensor:
        if (recipe := self.recipe) is None:
            return self.value
        operands, last = {recipe.step: recipe.operand}, recipe
        # An earlier step is taken in, unless its own result may yet be asked for.
        while (
            (earlier := last.base.recipe)
            and last.base.owner() is None
            and len(last.base.waiting()) < 2
        ):
            operands[earlier.step], last = earlier.operand, earlier
        source = last.base.computed()
        is_same = recipe.modes.is_inference == torch.is_inference_mode_enabled()
        is_plain = _Step.CONVOLUTION in operands and is_same
        with _UNCHANGED if is_plain else _restored(recipe.modes):
            value = _run(source, operands)
        if self.value is None:  # Another thread may have been faster.
            self.value = value
        self.recipe = None
        return self.value


def _run(x: Tensor, operands: dict[_Step, Any]) -> Tensor:
    norm, relu = operands.get(_Step.NORM), _Step.RELU in operands
    residual = operands[_Step.SUM].value if _Step.SUM in operands else None
    if _Step.CONVOLUTION in operands:
        return operands[_Step.CONVOLUTION].apply(x, norm and norm.map, residual, relu)
    if norm:
        return norm.apply(x, residual, relu)
    total = x if residual is None else elementwise.add(x, residual)
    return elementwise.relu(total, total is not x) if relu else total


def _has_saving_hooks() -> bool:
    return _hooks is None or _hooks(True) is not None


def _restored(modes: _Modes) -> contextlib.AbstractContextManager:
    """Puts autograd back in the modes in which a step was asked for."""
    is_same = modes == (torch.is_grad_enabled(), torch.is_inference_mode_enabled())
    if is_same and not (modes.is_recorded and _has_saving_hooks()):
        return _UNCHANGED
    stack = contextlib.ExitStack()
    stack.enter_context(torch.inference_mode(modes.is_inference))
    stack.enter_context(torch.set_grad_enabled(modes.is_recorded))
    if modes.is_recorded and _has_saving_hooks():
        stack.enter_context(
            torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda saved: saved)
        )
    return stack


def records(*operands: Any) -> bool:
    """Whether a step on these tensors or `Features`, some of which may be None, has a gradient."""
    if torch.is_grad_enabled():
        for each in operands:
            if each is not None and each.requires_grad:
                return True
    return False


def may_wait(device: torch.device, is_recorded: bool) -> bool:
    """Whether a step that is asked for now may be taken later."""
    if running() or is_transformed() or (is_recorded and _has_saving_hooks()):
        return False
    return has_kernels(device)


class Features:
    """A feature matrix that tensors share, and that may not have been computed yet."""

    __slots__ = ("__weakref__", "_matrix", "device", "dtype", "requires_grad", "shape")

    def __init__(self, value: Tensor, is_private: bool = False) -> None:
        """With `is_private`, nothing else may hold `value`."""
        self.shape, self.dtype, self.device = value.shape, value.dtype, value.device
        self._matrix, self.requires_grad = _Matrix(value, None, is_private), value.requires_grad

    @property
    def is_private(self) -> bool:
        """Whether no program can overwrite it unnoticed."""
        return self._matrix.is_private

    def read(self) -> Tensor:
        """The matrix, for a caller that neither changes it nor hands it on."""
        return self._matrix.computed()

    def _settled(self) -> Tensor:
        value = self._matrix.computed()
        for reader in self._matrix.waiting():
            reader.computed()
        return value

    def exposed(self) -> Tensor:
        """The matrix, for any use."""
        self._matrix.is_private = False
        return self._settled()

    def _takes(self, step: _Step, is_recorded: bool) -> bool:
        """Whether a kernel that has yet to run can also take this step."""
        if (recipe := self._matrix.recipe) is None or recipe.step >= step:
            return False
        is_same = recipe.modes == (is_recorded, torch.is_inference_mode_enabled())
        return is_same and not (is_recorded and _has_saving_hooks())

    def _then(
        self, step: _Step, operand: Any, is_recorded: bool, in_place: bool = False
    ) -> "Features":
        base = self._matrix
        modes = _Modes(is_recorded, torch.is_inference_mode_enabled())
        new = _Matrix(None, _Recipe(step, base, operand, modes), True)
        for read in (base, operand) if step is _Step.SUM else (base,):
            read.readers = [*(each for each in read.readers if each()), weakref.ref(new)]
        if in_place:
            result, base.owner = self, type(None)
        else:
            result = object.__new__(Features)
            result.shape, result.dtype, result.device = self.shape, self.dtype, self.device
        result._matrix, result.requires_grad, new.owner = new, is_recorded, weakref.ref(result)
        return result

    def convolved(self, convolution: PackedConvolution, weights: int) -> "Features":
        """Its convolution by that many weights, with no gradient. It need not be private."""
        self.read()
        result = self._then(_Step.CONVOLUTION, convolution, False)
        result.shape = convolution.shape
        # Waiting keeps this matrix and a copy of the weights, which must not dwarf the result.
        if max(weights, self.shape.numel() // _LARGEST_INPUT) > convolution.shape.numel():
            result.read()
        return result

    def normalized(self, norm: Norm) -> "Features":
        """Its norm."""
        is_recorded = records(self, norm.weight, norm.bias)
        if not self._takes(_Step.NORM, is_recorded):
            value = self.read()
            if not (self.is_private and may_wait(self.device, is_recorded)):
                return Features(norm.apply(value, None, False), True)
        return self._then(_Step.NORM, norm.snapshot() if is_recorded else norm, is_recorded)

    def plus(self, other: "Features", in_place: bool = False) -> "Features":
        """The sum."""
        is_alike = (self.shape, self.dtype, self.device) == (other.shape, other.dtype, other.device)
        is_recorded = records(self, other)
        for one, two in ((self, other),) if in_place else ((self, other), (other, self)):
            if (
                is_alike
                and one is not two
                and two.is_private
                and one._takes(_Step.SUM, is_recorded)
            ):
                two.read()
                if one._takes(_Step.SUM, is_recorded):
                    return one._then(_Step.SUM, two._matrix, is_recorded, in_place)
        if in_place:
            self.requires_grad = self._settled().add_(other.read()).requires_grad
            return self
        return Features(elementwise.add(self.read(), other.read()), True)

    def relu(self, in_place: bool) -> "Features":
        """Its ReLU."""
        if self._takes(_Step.RELU, is_recorded := records(self)):
            return self._then(_Step.RELU, None, is_recorded, in_place)
        if in_place:
            elementwise.relu(self._settled(), True)
            return self
        return Features(elementwise.relu(self.read()), True)


class Holder:
    """A front end's tensor, whose attribute `_FEATURES` is computed when it is first read."""

    _FEATURES: ClassVar[str]
    _held: Features

    @torch.compiler.disable
    def _expose(self) -> Tensor:
        return vars(self).setdefault(self._FEATURES, self._held.exposed())

    def __getattr__(self, name: str) -> Any:
        if name == self._FEATURES and "_held" in self.__dict__:
            return self._expose()
        return object.__getattribute__(self, name)

    def __getstate__(self) -> dict[str, Any]:
        getattr(self, self._FEATURES)
        return {name: value for name, value in vars(self).items() if name != "_held"}

    def _lazy(self) -> Features:
        """The features, as layers hand them on."""
        own = self.__dict__.get(self._FEATURES)
        if own is None and self._held.is_private:
            return self._held
        # The program may since have changed its shape or whether it has a gradient.
        return Features(self._held.read() if own is None else own)

    def _outline(self) -> Any:
        """What has the features' shape, type and device, and costs no computing."""
        own = self.__dict__.get(self._FEATURES)
        return self._held if own is None else own

    def _hold(self, features: Tensor | Features) -> None:
        if isinstance(features, Features):
            self.__dict__.pop(self._FEATURES, None)
            self._held = features
        else:
            self.__dict__.pop("_held", None)
            setattr(self, self._FEATURES, features)
