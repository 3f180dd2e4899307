"""Reductions along an axis, and their transposes.

Each operator starts with the values, an index, the axis and the output's length along it.
`initial` stands for a supplied output, which the operators leave unchanged.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from strewn import _axes
from strewn.backends import select
from strewn.ops.registration import Definition, Tensors, register

_START = "Tensor src, Tensor index, int dim, SymInt? size"


def reduce_now(
    src: Tensor,
    index: Tensor,
    dim: int,
    size: int | None,
    form: str,
    reduction: str,
    out: Tensor | None,
    with_arguments: bool,
) -> tuple[Tensor, Any]:
    """The back end's reduction, into `out` itself, with no autograd."""
    backend = select("scatter", src.device)
    if not src.is_complex():
        return backend.reduce(src, index, dim, size, form, reduction, out, with_arguments)
    if reduction not in ("sum", "mean"):
        raise TypeError(f"complex values have only a sum and a mean, not '{reduction}'")

    def work(pairs: Tensor, axis: int, held: Tensor | None) -> Tensor:
        return backend.reduce(pairs, index, axis, size, form, reduction, held, False)[0]

    return _as_pairs(work, src, dim, out), None


def gather_now(
    src: Tensor, index: Tensor, dim: int, size: int | None, form: str, out: Tensor | None
) -> Tensor:
    """The back end's gather, into `out` itself, with no autograd."""
    gather = select("scatter", src.device).gather
    if not src.is_complex():
        return gather(src, index, dim, size, form, out)
    return _as_pairs(lambda x, axis, held: gather(x, index, axis, size, form, held), src, dim, out)


def _as_pairs(work: Callable[..., Tensor], src: Tensor, dim: int, out: Tensor | None) -> Tensor:
    """Runs a linear operation on the real and imaginary parts."""
    pairs, axis = torch.view_as_real(src.detach().resolve_conj()), _axes.axis_of(dim, src.dim())
    result = work(pairs, axis, None if out is None else torch.view_as_real(out))
    return torch.view_as_complex(result).detach() if out is None else out


def _copy(initial: Tensor | None) -> Tensor | None:
    return (
        None if initial is None else initial.detach().clone(memory_format=torch.contiguous_format)
    )


def fake_output(src: Tensor, dim: int, length: int | torch.SymInt | None) -> Tensor:
    """An output of this length along `dim`, where None is one that the index's values decide."""
    shape: list[int | torch.SymInt] = list(src.shape)
    if length is None:
        length = torch.library.get_ctx().new_dynamic_size()
    shape[_axes.axis_of(dim, src.dim())] = length
    return src.new_empty(shape)


def batch_in_front(
    operator: Any, info: Any, dims: tuple, src: Tensor, index: Tensor, dim: int, *rest: Any
) -> tuple[Any, Any]:
    """The `vmap` rule of all these operators: a batch is one more axis that the index covers."""

    def in_front(value: Any, at: int | None) -> Any:
        if not isinstance(value, Tensor):
            return value
        return value.expand(info.batch_size, *value.shape) if at is None else value.movedim(at, 0)

    src, index = in_front(src, dims[0]), in_front(index, dims[1])
    axis = _axes.axis_of(dim, src.dim() - 1)
    if index.dim() == 2:
        index = index[(slice(None), *[None] * axis)]
    output = operator(src, index, axis + 1, *map(in_front, rest, dims[3:]))
    return output, (0, 0) if isinstance(output, tuple) else 0


def ones_to_count(index: Tensor, ndim: int, dim: int, length: int) -> tuple[Tensor, Tensor]:
    """Ones and an index whose sum is each group's count, in a shape that broadcasts."""
    axis = dim + ndim if dim < 0 else dim
    shape = [1] * ndim
    if index.dim() > 1:
        for at in range(index.dim()):
            if at != axis and index.stride(at) == 0 and index.size(at) > 1:
                index = index.narrow(at, 0, 1)
            shape[at] = index.size(at)
    shape[axis] = length
    return torch.ones(shape, dtype=torch.int32, device=index.device), index


class Groups(NamedTuple):
    """A division of `length` positions into `size` groups, for derivatives to work on."""

    index: Tensor  # type: ignore[assignment]
    dim: int
    size: int
    form: str
    length: int

    def reduce(
        self, values: Tensor, reduction: str = "sum", initial: Tensor | None = None
    ) -> Tensor:
        """Each group's sum, mean or product."""
        return reduce(values, self.index, self.dim, self.size, self.form, reduction, initial)

    def spread(self, values: Tensor) -> Tensor:
        """Each position's group's value, or zero if it has none."""
        return gather(values, self.index, self.dim, self.length, self.form, None)

    def counts(self, ndim: int) -> Tensor:
        """The number of positions in each group."""
        ones, index = ones_to_count(self.index, ndim, self.dim, self.length)
        return self._replace(index=index).reduce(ones)


def widened(values: Tensor) -> Tensor:
    """The values in the type that their sums are held in."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def _other_factors(values: Tensor, groups: Groups) -> Tensor:
    """For each value, the product of the rest of its group."""
    is_zero = values == 0
    nonzero, zeros = values.masked_fill(is_zero, 1), values.masked_fill(~is_zero, 0)
    count = groups.spread(groups.reduce(is_zero.int())) - is_zero.int()
    # A single other zero stays a factor, since the second derivative goes through it.
    lone_zero = groups.spread(groups.reduce(zeros)) - zeros
    factor = lone_zero.masked_fill(count > 1, 0).masked_fill(count == 0, 1)
    return groups.spread(groups.reduce(nonzero, "mul")) / nonzero * factor


class _Reduce(Definition):
    schema = f"scatter_reduce({_START}, str form, str reduction, Tensor? initial) -> Tensor"
    batch = batch_in_front

    @staticmethod
    def kernel(*inputs: Any) -> Tensor:
        return reduce_now(*inputs[:6], _copy(inputs[6]), False)[0]  # type: ignore[call-arg]

    @staticmethod
    def fake(*inputs: Any) -> Tensor:
        src, index, dim, size, form, _, initial = inputs
        if initial is not None:
            size = initial.shape[dim]
        elif form == "csr":
            return fake_output(src, dim, torch.sym_max(index.shape[-1] - 1, 0))
        return fake_output(src, dim, size)

    @staticmethod
    def keep(ctx: Any, inputs: tuple, output: Any) -> Tensors:
        src, index, dim, _, form, reduction, initial = inputs
        ctx.division, ctx.reduction = (dim, output.shape[dim], form, src.shape[dim]), reduction
        ctx.overwrites = form == "csr" and src.numel() > 0
        return (index, src, initial) if reduction == "mul" else (index,)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensors:
        index, *factors = ctx.saved_tensors
        groups, dtype = Groups(index, *ctx.division), gradient.dtype
        if ctx.reduction == "mean":
            gradient = (widened(gradient) / groups.counts(gradient.dim()).clamp(min=1)).to(dtype)
        of_src = of_initial = None
        if ctx.needs_input_grad[6] and not ctx.overwrites:
            of_initial = gradient
            if factors and factors[0].numel():
                of_initial = gradient * groups.reduce(factors[0], "mul")
        if ctx.needs_input_grad[0] and not factors:
            of_src = groups.spread(gradient)
        elif ctx.needs_input_grad[0]:
            src, initial = factors
            scaled = gradient if initial is None else gradient * initial
            of_src = (groups.spread(scaled) * _other_factors(widened(src), groups)).to(dtype)
        return of_src, None, None, None, None, None, of_initial

    @staticmethod
    def tangent(ctx: Any, of_src: Tensor, *others: Any) -> Tensor:
        index, *factors = ctx.saved_tensors
        groups, of_initial = Groups(index, *ctx.division), others[-1]
        if not factors:
            return groups.reduce(of_src, ctx.reduction, of_initial)
        src, initial = factors
        change = groups.reduce(of_src * _other_factors(widened(src), groups)).to(src.dtype)
        return (
            change if initial is None else change * initial + groups.reduce(src, "mul", of_initial)
        )


def _take(values: Tensor, arguments: Tensor, dim: int) -> Tensor:
    """The value at each argument, and zero where there is none."""
    length = values.shape[dim]
    if length == 0:
        return values.new_zeros(arguments.shape)
    return values.gather(dim, arguments.clamp(max=length - 1)).masked_fill(arguments == length, 0)


class _Extreme(Definition):
    schema = (
        f"scatter_extreme({_START}, str form, str reduction, Tensor? initial) -> (Tensor, Tensor)"
    )
    batch = batch_in_front

    @staticmethod
    def kernel(*inputs: Any) -> tuple[Tensor, Tensor]:
        return reduce_now(*inputs[:6], _copy(inputs[6]), True)  # type: ignore[call-arg]

    @staticmethod
    def fake(*inputs: Any) -> tuple[Tensor, Tensor]:
        values = _Reduce.fake(*inputs)
        return values, torch.empty_like(values, dtype=torch.int64)

    @staticmethod
    def keep(ctx: Any, inputs: tuple, output: Any) -> Tensors:
        src, _, dim, _, form, _, initial = inputs
        ctx.mark_non_differentiable(output[1])
        ctx.dim, ctx.length = dim, src.shape[dim]
        ctx.competes = initial is not None and (form != "csr" or src.numel() == 0)
        return (output[1],)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensors:
        (arguments,) = ctx.saved_tensors
        of_src = of_initial = None
        if ctx.needs_input_grad[0]:
            of_src = place(gradient, arguments, ctx.dim, ctx.length)
        if ctx.needs_input_grad[6] and ctx.competes:
            of_initial = gradient.masked_fill(arguments != ctx.length, 0)
        return of_src, None, None, None, None, None, of_initial

    @staticmethod
    def tangent(ctx: Any, of_src: Tensor, *others: Any) -> Tensors:
        (arguments,) = ctx.saved_tensors
        taken = _take(of_src, arguments, ctx.dim)
        return taken.where(arguments != ctx.length, others[-1]) if ctx.competes else taken, None


class _Place(Definition):
    schema = "scatter_place(Tensor values, Tensor arguments, int dim, SymInt size) -> Tensor"
    batch = batch_in_front

    @staticmethod
    def kernel(values: Tensor, arguments: Tensor, dim: int, size: int) -> Tensor:
        return select("scatter", values.device).place(values, arguments, dim, size)

    @staticmethod
    def fake(values: Tensor, arguments: Tensor, dim: int, size: int) -> Tensor:
        return fake_output(values, dim, size)

    @staticmethod
    def keep(ctx: Any, inputs: tuple, output: Any) -> Tensors:
        _, arguments, ctx.dim, ctx.size = inputs
        return (arguments,)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensors:
        return _take(gradient, ctx.saved_tensors[0], ctx.dim), None, None, None

    @staticmethod
    def tangent(ctx: Any, of_values: Tensor, *_: Any) -> Tensor:
        return place(of_values, ctx.saved_tensors[0], ctx.dim, ctx.size)


class _Gather(Definition):
    schema = f"scatter_gather({_START}, str form, Tensor? initial) -> Tensor"
    batch = batch_in_front

    @staticmethod
    def kernel(
        src: Tensor, index: Tensor, dim: int, size: int | None, form: str, initial: Tensor | None
    ) -> Tensor:
        return gather_now(src, index, dim, size, form, _copy(initial))

    @staticmethod
    def fake(
        src: Tensor, index: Tensor, dim: int, size: int | None, form: str, initial: Tensor | None
    ) -> Tensor:
        if initial is not None:
            size = initial.shape[dim]
        elif size is None and form != "csr":
            size = index.shape[-1]
        return fake_output(src, dim, size)

    @staticmethod
    def keep(ctx: Any, inputs: tuple, output: Any) -> Tensors:
        src, index, dim, _, form, _ = inputs
        ctx.division = dim, src.shape[dim], form, output.shape[dim]
        return (index,)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensors:
        groups = Groups(ctx.saved_tensors[0], *ctx.division)
        of_src = groups.reduce(gradient) if ctx.needs_input_grad[0] else None
        of_initial = None
        if ctx.needs_input_grad[5] and groups.form == "csr":
            zeros = gradient.new_zeros(()).expand(
                *gradient.shape[: groups.dim], groups.size, *gradient.shape[groups.dim :][1:]
            )
            of_initial = gather(zeros, groups.index, groups.dim, None, "csr", gradient)
        return of_src, None, None, None, None, of_initial

    @staticmethod
    def tangent(ctx: Any, of_src: Tensor, *others: Any) -> Tensor:
        dim, _, form, length = ctx.division
        return gather(of_src, ctx.saved_tensors[0], dim, length, form, others[-1])


reduce = register(_Reduce)
extreme = register(_Extreme)
place = register(_Place)
gather = register(_Gather)
