"""One definition of an operator, made to serve eager calls, tracers and `torch.func`."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

Tensors = tuple[Tensor | None, ...]

_LIBRARY = torch.library.Library("strewn", "FRAGMENT")
_ORDINARY = (Tensor, torch.nn.Parameter)


class Definition:
    """What `register` needs. Derivatives call registered operators, so they have derivatives."""

    schema: ClassVar[str]
    kernel: ClassVar[Callable[..., Any]]
    """Computes the outputs."""
    fake: ClassVar[Callable[..., Any]]
    """Gives outputs of the right shape and type."""
    keep: ClassVar[Callable[..., Tensors]]
    """Given the context, the outputs and then the inputs, returns the tensors to save."""
    backward: ClassVar[Callable[..., Tensors]]
    """Given the context and the first output's gradient, returns one for each input."""
    tangent: ClassVar[Callable[..., Any]]
    """Given the context and the inputs' tangents, returns the outputs'."""
    batch: ClassVar[Callable[..., Any] | None] = None
    """A rule for `vmap`, given the operator first. Without one, `vmap` loops."""


def _is_transformed() -> bool:
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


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
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._get_tracing_state()
        or _is_transformed()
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

    def setup_context(ctx: Any, inputs: tuple, output: Any) -> Tensors:
        ctx.input_count = len(inputs)
        saved = definition.keep(ctx, output, *inputs)
        ctx.save_for_backward(*saved)
        return saved

    def backward(ctx: Any, gradient: Tensor | None, *_: Any) -> Tensors:
        return (None,) * ctx.input_count if gradient is None else definition.backward(ctx, gradient)

    def forward(ctx: Any, *inputs: Any) -> Any:
        output = definition.kernel(*inputs)
        ctx.set_materialize_grads(False)
        setup_context(ctx, inputs, output)
        return output

    _LIBRARY.define(definition.schema, tags=(torch.Tag.pt2_compliant_tag,))
    _LIBRARY.impl(name, definition.kernel, "CompositeExplicitAutograd")
    operator = getattr(torch.ops.strewn, name).default
    torch.library.register_fake(operator, definition.fake, lib=_LIBRARY)
    torch.library.register_autograd(operator, backward, setup_context=setup_context, lib=_LIBRARY)
    if (batch := definition.batch) is not None:
        torch.library.register_vmap(operator, lambda *given: batch(operator, *given), lib=_LIBRARY)

    def function(**methods: Any) -> Callable[..., Any]:
        members = {key: staticmethod(method) for key, method in methods.items()}
        members["generate_vmap_rule"] = True  # type: ignore[assignment]
        return type(name.title().replace("_", ""), (torch.autograd.Function,), members).apply  # type: ignore[attr-defined]

    # The registered formula costs more to call than the first of these, and `torch.func` and
    # forward mode take only the second.
    recorded = function(forward=forward, backward=backward)
    transformed = function(
        forward=lambda *inputs: operator(*inputs),
        setup_context=lambda ctx, *given: ctx.save_for_forward(*setup_context(ctx, *given)),
        backward=backward,
        jvp=definition.tangent,
    )
    places = [
        at for at, each in enumerate(operator._schema.arguments) if "Tensor" in str(each.type)
    ]

    def call(*inputs: Any) -> Any:
        tensors = [inputs[at] for at in places]
        if is_eager(*tensors):
            return recorded(*inputs) if needs_gradient(*tensors) else definition.kernel(*inputs)
        if not torch.compiler.is_compiling() and _is_transformed():
            return transformed(*inputs)
        return operator(*inputs)

    return call
