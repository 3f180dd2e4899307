"""Reductions by a sorted index, and their transpose."""

from strewn.scatter._engine import Tensor, check_reduction, engine, last_axis

__all__ = [
    "gather_coo",
    "segment_add_coo",
    "segment_coo",
    "segment_max_coo",
    "segment_mean_coo",
    "segment_min_coo",
    "segment_sum_coo",
]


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


segment_add_coo = segment_sum_coo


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


def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    """`src` at `index`, along the last axis of `index`, which need not be sorted."""
    return engine.gather(src, index, last_axis(index), "index", out)
