"""Reductions over runs of consecutive positions, and their transposes."""

from strewn.scatter._engine import Tensor, check_reduction, engine, last_axis


def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Reduces the positions `indptr[i]:indptr[i + 1]` of `src` to position `i`.

    Args:
        src: The values. Those before the first pointer or after the last are left out.
        indptr: Pointers that never decrease. Their last axis is the one that is reduced, and the
            others broadcast.
        out: Is overwritten with the result.
        reduce: "sum" or "add", "mean", "min" or "max". An empty segment gives zero.

    Raises:
        IndexError: If a pointer is out of range. Nothing has then been written.
        ValueError: If a pointer is below the one before it.
    """
    reduction = check_reduction(reduce, False)
    return engine.reduce(src, indptr, last_axis(indptr), None, "csr", reduction, out)


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Each segment's sum. See `segment_csr`."""
    return engine.reduce(src, indptr, last_axis(indptr), None, "csr", "sum", out)


def segment_add_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Another name for `segment_sum_csr`."""
    return engine.reduce(src, indptr, last_axis(indptr), None, "csr", "sum", out)


def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Each segment's mean, which for integers rounds toward zero. See `segment_csr`."""
    return engine.reduce(src, indptr, last_axis(indptr), None, "csr", "mean", out)


def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Each segment's minimum and its first position, or the length of the axis for none."""
    return engine.extreme(src, indptr, last_axis(indptr), None, "csr", "min", out)


def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Each segment's maximum and its first position, or the length of the axis for none."""
    return engine.extreme(src, indptr, last_axis(indptr), None, "csr", "max", out)


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduces the values of `src` that share a sorted index.

    Args:
        src: The values.
        index: Each value's group, ascending along the last axis, which is the one that is reduced.
            The others broadcast.
        out: Receives the result, in which its own values take part.
        dim_size: The number of groups. By default `out`'s, or else the greatest index plus one.
        reduce: "sum" or "add", "mean", "min" or "max". An empty group gives zero.

    Raises:
        IndexError: If an index is negative or too large. Nothing has then been written.
        ValueError: If an index is below the one before it.
    """
    reduction = check_reduction(reduce, False)
    return engine.reduce(src, index, last_axis(index), dim_size, "coo", reduction, out)


def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """Each segment's sum. See `segment_coo`."""
    return engine.reduce(src, index, last_axis(index), dim_size, "coo", "sum", out)


def segment_add_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """Another name for `segment_sum_coo`."""
    return engine.reduce(src, index, last_axis(index), dim_size, "coo", "sum", out)


def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """Each segment's mean, which for integers rounds toward zero. See `segment_coo`."""
    return engine.reduce(src, index, last_axis(index), dim_size, "coo", "mean", out)


def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """Each segment's minimum and its first position, or the length of the axis for none."""
    return engine.extreme(src, index, last_axis(index), dim_size, "coo", "min", out)


def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """Each segment's maximum and its first position, or the length of the axis for none."""
    return engine.extreme(src, index, last_axis(index), dim_size, "coo", "max", out)


def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Repeats position `i` of `src` at `indptr[i]:indptr[i + 1]`, along the last axis of `indptr`.

    Positions that the pointers leave out are zero, or stay as they are in `out`.
    """
    return engine.gather(src, indptr, last_axis(indptr), "csr", out)


def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    """`src` at `index`, along the last axis of `index`, which need not be sorted."""
    return engine.gather(src, index, last_axis(index), "index", out)
