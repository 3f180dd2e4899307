"""Grouping and gather-reduce, on matrices.

On a GPU `index_add_` sums floats in whatever order its threads arrive, so only integers use it.
Floats go through `embedding_bag`, which sums each group in order and needs no gathered copy.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from strewn.backends.checks import (
    check_allocation,
    check_devices,
    check_floats,
    check_indices,
    check_matrix,
)
from strewn.backends.plans import Column, Segments
from strewn.backends.portable.tensors import wide
from strewn.backends.tensors import numbers

_REDUCTIONS = {"add": "sum", "prod": "mul"} | {n: n for n in ("sum", "mean", "mul", "min", "max")}
_LEAST_PIECE = 256


def group_edges(sources: Column, targets: Column, labels: Column | None) -> Segments:
    columns = {"gather_index": sources, "scatter_index": targets, "labels": labels}
    given = [(name, *column) for name, column in columns.items() if column is not None]
    check_indices(*given)
    count = targets.values.numel()
    for _, ends, _ in given:
        if ends.numel() != count:
            raise ValueError(f"the edges have {count} targets, but {ends.numel()} other ends")
    offsets, order = group(*targets)
    rows = sources.values.reshape(-1).int()[order]
    if labels is None:
        return Segments(offsets, rows, order, count)
    return Segments(offsets, rows, labels.values.reshape(-1).int()[order], labels.size)


def group_rows(source: Tensor, index: Tensor, size: int) -> Segments:
    """The rows of `source`, grouped by their index."""
    check_allocation(source, (size, *source.shape[1:]))
    check_devices(source.device, index)
    check_indices(("index", index, size))
    check_matrix("the source", source, index.numel())
    offsets, order = group(index, size)
    return Segments(offsets, order, order, len(order))


def group(index: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Where each group starts, and the places of a checked index in order of group."""
    keys, order = index.reshape(-1).int().sort(stable=True)
    return torch.searchsorted(keys, numbers(size + 1, keys.device), out_int32=True), order.int()


def check_terms(source: Tensor, weights: Tensor | None, segments: Segments, reduce: str) -> str:
    """Check the operands of `gather_reduce`, and give the reduction's one name."""
    if reduce not in _REDUCTIONS:
        raise ValueError(
            f"the reduction is '{reduce}', but must be sum, add, mean, mul, min or max"
        )
    check_devices(source.device, weights, segments.offsets)
    check_matrix("the source", source, None)
    if weights is not None:
        check_floats(source, weights)
        check_matrix("the weight", weights, segments.label_count)
        runs, width = weights.shape[1], source.shape[1]
        if width % runs if runs else width:
            raise ValueError(
                f"the weight has {runs} columns, which do not divide the source's {width}"
            )
    else:
        check_summable(source)
    return _REDUCTIONS[reduce]


def check_summable(source: Tensor) -> None:
    """Refuse anything but real numbers."""
    if source.dtype is torch.bool or source.is_complex():
        raise TypeError(f"the dtype {source.dtype} is not supported")


def gather_reduce(
    source: Tensor, weights: Tensor | None, segments: Segments, reduce: str, lowest: bool = False
) -> tuple[Tensor, Tensor | None]:
    reduce = check_terms(source, weights, segments, reduce)
    offsets, sources, labels, _ = segments
    is_float = source.is_floating_point()
    rows = wide(source)
    factors = None if weights is None else wide(weights).index_select(0, labels)
    if reduce in ("min", "max"):
        missing = (torch.finfo if is_float else torch.iinfo)(source.dtype).min if lowest else 0
        out, taken = _extreme(_terms(rows, sources, factors), segments, reduce, missing)
        return out.to(source.dtype), taken
    if reduce == "mul":
        out = _products(_terms(rows, sources, factors), offsets)
    elif not is_float:
        out = rows.new_zeros(len(offsets) - 1, rows.shape[1])
        out.index_add_(0, _owners(offsets, len(sources)), rows.index_select(0, sources))
    elif factors is None or factors.shape[1] == 1:
        out = _sums(rows, sources, None if factors is None else factors[:, 0], offsets)
    else:
        out = _sums(_terms(rows, sources, factors), None, None, offsets)
    if reduce == "mean":
        out.div_(offsets.diff().clamp_(min=1)[:, None], rounding_mode=None if is_float else "floor")
    return out.to(source.dtype), None


def _terms(rows: Tensor, sources: Tensor, factors: Tensor | None) -> Tensor:
    """Each entry's row, with each equal run of its columns times one factor."""
    terms = rows.index_select(0, sources)
    if factors is not None and terms.numel():
        terms.unflatten(1, (factors.shape[1], -1)).mul_(factors[..., None])
    return terms


def _owners(offsets: Tensor, entries: int) -> Tensor:
    """Each entry's group."""
    return torch.searchsorted(offsets[1:], numbers(entries, offsets.device), right=True)


def _sums(rows: Tensor, sources: Tensor | None, scales: Tensor | None, offsets: Tensor) -> Tensor:
    """Each group's sum of `rows[source] * scale`.

    One thread walks a whole bag, so groups are first cut at regular places and their pieces summed.
    That shares out a long group, and keeps its sum accurate.
    """
    sources = numbers(len(rows), rows.device) if sources is None else sources
    if not len(sources) or not rows.shape[1]:
        return rows.new_zeros(len(offsets) - 1, rows.shape[1])
    piece = max(_LEAST_PIECE, math.isqrt(len(sources)))
    if len(sources) > piece:
        cuts = torch.arange(piece, len(sources), piece, dtype=offsets.dtype, device=rows.device)
        # A merge: a group's first piece comes after those before it, and the cuts below it.
        firsts = numbers(len(offsets), rows.device)
        firsts += torch.searchsorted(cuts, offsets, out_int32=True)
        others = numbers(len(cuts), rows.device) + torch.searchsorted(offsets, cuts, right=True)
        starts = offsets.new_empty(len(offsets) + len(cuts))
        starts[firsts], starts[others] = offsets, cuts
        rows, scales, offsets = _bags(rows, sources, scales, starts), None, firsts
        sources = numbers(len(rows), rows.device)
    return _bags(rows, sources, scales, offsets)


def _bags(rows: Tensor, sources: Tensor, scales: Tensor | None, offsets: Tensor) -> Tensor:
    return torch.nn.functional.embedding_bag(
        sources, rows.contiguous(), offsets[:-1], mode="sum", per_sample_weights=scales
    )


def _products(terms: Tensor, offsets: Tensor) -> Tensor:
    if terms.is_floating_point() and terms.numel():
        return torch.segment_reduce(terms, "prod", offsets=offsets, unsafe=True, initial=1)
    owners = _owners(offsets, len(terms))[:, None].expand_as(terms)
    ones = terms.new_ones(len(offsets) - 1, terms.shape[1])
    return ones.scatter_reduce_(0, owners, terms, "prod")


def _extreme(
    terms: Tensor, segments: Segments, reduce: str, missing: float
) -> tuple[Tensor, Tensor]:
    """Each group's first extreme or NaN, and its label."""
    owners = _owners(segments.offsets, len(terms))
    best, first = first_extremes(terms, owners, len(segments.offsets) - 1, reduce, missing)
    return best, pad(segments.labels.long(), (0, 1), value=segments.label_count)[first]


def first_extremes(
    terms: Tensor, owners: Tensor, groups: int, reduce: str, missing: float
) -> tuple[Tensor, Tensor]:
    """Each group's first extreme or NaN, and its row or else the number of rows.

    The terms' owners may come in any order, and no order of arrival changes either result.
    """
    count, shape = len(terms), (groups, terms.shape[1])
    if not count:
        return terms.new_full(shape, missing), terms.new_zeros(shape, dtype=torch.int64)
    index = owners.long()[:, None].expand_as(terms)
    best = terms.new_zeros(shape).scatter_reduce_(0, index, terms, f"a{reduce}", include_self=False)
    wins = terms == best.index_select(0, owners)
    if terms.is_floating_point():
        wins &= terms != (math.inf if reduce == "min" else -math.inf)
        wins |= terms.isnan()
    entries = numbers(count, terms.device)[:, None].where(wins, count)
    first = entries.new_full(shape, count).scatter_reduce_(0, index, entries, "amin").long()
    return terms.gather(0, first.clamp(max=count - 1)).masked_fill_(first == count, missing), first


def check_selection(source: Tensor, arguments: Tensor, segments: Segments) -> None:
    """Check the operands of `sum_selected`."""
    check_floats(source)
    check_devices(source.device, arguments, segments.offsets)
    check_matrix("the arguments", arguments, *source.shape)


def sum_selected(source: Tensor, arguments: Tensor, segments: Segments) -> Tensor:
    check_selection(source, arguments, segments)
    offsets, sources, labels, _ = segments
    is_other = arguments.index_select(0, sources) != labels[:, None]
    terms = wide(source).index_select(0, sources).masked_fill_(is_other, 0)
    return _sums(terms, None, None, offsets).to(source.dtype)


def check_ends(left: Tensor, sources: Tensor, right: Tensor, targets: Tensor, runs: int) -> int:
    """Check the operands of `edge_products`, and give the length of a run."""
    check_floats(left, right)
    check_devices(left.device, right, sources)
    check_indices(("gather_index", sources, len(left)), ("scatter_index", targets, len(right)))
    width = left.shape[1]
    check_matrix("the gradient", right, None, width)
    if len(sources) != len(targets):
        raise ValueError(f"the output has {len(sources)} rows, but needs {len(targets)}")
    if width % runs if runs else width:
        raise ValueError(f"{runs} runs do not divide {width} columns")
    return width // max(runs, 1)


def edge_products(
    left: Tensor, sources: Tensor, right: Tensor, targets: Tensor, runs: int
) -> Tensor:
    span = check_ends(left, sources, right, targets, runs)
    products = wide(left).index_select(0, sources).mul_(wide(right).index_select(0, targets))
    return products.unflatten(1, (runs, span)).sum(2)


def gather_rows(source: Tensor, index: Tensor) -> Tensor:
    check_matrix("the source", source, None)
    check_devices(source.device, index)
    check_indices(("index", index, len(source)))
    return source.detach().index_select(0, index)


def scatter_rows(source: Tensor, index: Tensor, size: int, mean: bool) -> Tensor:
    segments = group_rows(source, index, size)
    return gather_reduce(source, None, segments, "mean" if mean else "sum")[0]
