"""Reductions over segments that pointers bound, and their transpose."""

from strewn.scatter._engine import Tensor, check_reduction, engine, last_axis

__all__ = [
    "gather_csr",
    "segment_add_csr",
    "segment_csr",
    "segment_max_csr",
    "segment_mean_csr",
    "segment_min_csr",
    "segment_sum_csr",
]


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


segment_add_csr = segment_sum_csr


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


def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Repeats position `i` of `src` at `indptr[i]:indptr[i + 1]`, along the last axis of `indptr`.

    Positions that the pointers leave out are zero, or stay as they are in `out`.
    """
    return engine.gather(src, indptr, last_axis(indptr), "csr", out)
