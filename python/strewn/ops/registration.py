"""One definition of an operator, made to serve eager calls, tracers and `torch.func`."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch._C._functorch import TransformType, get_interpreter_stack
from torch.autograd import forward_ad
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext

from strewn._eager import uncompiled

Tensors = tuple[Tensor | None, ...]

_LIBRARY = torch.library.Library("strewn", "FRAGMENT")
_ORDINARY = (Tensor, torch.nn.Parameter)
_SIZES = (int, torch.SymInt, type(None))
# Kernels read indices or a stencil on the host, which a CUDA graph cannot record. Older releases of
# torch have no tag for that.
TAGS = tuple(
    getattr(torch.Tag, name)
    for name in ("pt2_compliant_tag", "cudagraph_unsafe")
    if hasattr(torch.Tag, name)
)


class Definition:
    """What `register` needs. Derivatives call registered operators, so they have derivatives."""

    schema: ClassVar[str]
    kernel: ClassVar[Callable[..., Any]]
    """Computes the outputs."""
    fake: ClassVar[Callable[..., Any]]
    """Gives outputs of the right shape and type."""
    keep: ClassVar[Callable[..., Tensors]]
    """As torch's `setup_context`, but it returns the tensors to save."""
    backward: ClassVar[Callable[..., Tensors]]
    """Given the context and the first output's gradient, returns one for each input.

    It may read `saved_tensors` only once, as checkpointing demands. An operator that has no
    derivative leaves out this, `keep` and `tangent`.
    """
    tangent: ClassVar[Callable[..., Any]]
    """Given the context and the inputs' tangents, returns the outputs'."""
    batch: ClassVar[Callable[..., Any] | None] = None
    """A rule for `vmap`, given the operator first. Without one, `vmap` loops."""


def is_transformed() -> bool:
    """Whether `torch.func` or forward mode is at work."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def _is_only_functionalized() -> bool:
    """`functionalize` refuses an autograd function, but alone it needs none."""
    kinds = {each.key() for each in get_interpreter_stack() or ()} - {TransformType.Vmap}
    return kinds == {TransformType.Functionalize} and forward_ad._current_level < 0


def _is_watched() -> bool:
    """Whether a function mode does more than `set_default_device`, which the kernels ignore."""
    return any(type(mode) is not DeviceContext for mode in _get_current_function_mode_stack())


def is_eager(*operands: Any) -> bool:
    """Whether these are plain tensors and nothing is watching, so the dispatcher can be skipped."""
    if torch.compiler.is_compiling():
        return False
    for operand in operands:
        if operand is not None and (
            type(operand) not in _ORDINARY or not torch._C._has_storage(operand) or operand.is_meta
        ):
            return False
    return not (
        torch._C._len_torch_dispatch_stack()
        or (torch._C._is_torch_function_mode_enabled() and _is_watched())
        or torch._C._get_tracing_state()
        or is_transformed()
    )


def needs_gradient(*operands: Tensor | None) -> bool:
    """Whether autograd must record an operation on these."""
    for operand in operands:
        if operand is not None and operand.requires_grad:
            return torch.is_grad_enabled()
    return False


def register(definition: type[Definition]) -> Callable[..., Any]:
    """Registers an operator, and returns a function that calls it in the cheapest right way."""
    name = definition.schema.partition("(")[0]
    _LIBRARY.define(definition.schema, tags=TAGS)
    _LIBRARY.impl(name, uncompiled(definition.kernel), "CompositeExplicitAutograd")
    operator = getattr(torch.ops.strewn, name).default
    torch.library.register_fake(operator, definition.fake, lib=_LIBRARY)
    if (batch := definition.batch) is not None:
        torch.library.register_vmap(operator, lambda *given: batch(operator, *given), lib=_LIBRARY)
    if not hasattr(definition, "backward"):
        return operator
    recorded, transformed = _add_derivatives(definition, name, operator)
    types = [str(argument.type) for argument in operator._schema.arguments]
    places = [at for at, each in enumerate(types) if "Tensor" in each]
    size_at = types.index("Optional[int]") if "Optional[int]" in types else None

    def call(*inputs: Any) -> Any:
        tensors = [inputs[at] for at in places]
        if is_eager(*tensors):
            return recorded(*inputs) if needs_gradient(*tensors) else definition.kernel(*inputs)
        if torch.compiler.is_compiling():
            if size_at is None or isinstance(size := inputs[size_at], _SIZES):
                return operator(*inputs)
            # Programs pass `index.max() + 1`, which only the dispatcher would convert.
            return operator(*inputs[:size_at], size.item(), *inputs[size_at + 1 :])
        if is_transformed() and not _is_only_functionalized():
            return transformed(*inputs)
        return operator(*inputs)

    return call


def _add_derivatives(
    definition: type[Definition], name: str, operator: Any
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Gives the operator its formula, and returns two autograd functions that stand in for it.

    The first costs less to call. `torch.func` and forward mode take only the second.
    """

    def setup_context(ctx: Any, inputs: tuple, output: Any) -> Tensors:
        ctx.input_count = len(inputs)
        saved = definition.keep(ctx, inputs, output)
        ctx.save_for_backward(*saved)
        return saved

    def backward(ctx: Any, gradient: Tensor | None, *_: Any) -> Tensors:
        return (None,) * ctx.input_count if gradient is None else definition.backward(ctx, gradient)

    def forward(ctx: Any, *inputs: Any) -> Any:
        output = definition.kernel(*inputs)
        ctx.set_materialize_grads(False)
        setup_context(ctx, inputs, output)
        return output

    def function(**methods: Any) -> Any:
        members = {key: staticmethod(method) for key, method in methods.items()}
        members["generate_vmap_rule"] = True  # type: ignore[assignment]
        return type(name.title().replace("_", ""), (torch.autograd.Function,), members)

    torch.library.register_autograd(operator, backward, setup_context=setup_context, lib=_LIBRARY)
    recorded = function(forward=forward, backward=backward)
    transformed = function(
        forward=lambda *inputs: operator(*inputs),
        setup_context=lambda ctx, *given: ctx.save_for_forward(*setup_context(ctx, *given)),
        backward=backward,
        jvp=definition.tangent,
    )
    return recorded.apply, transformed.apply
