"""Reductions by an index in any order."""

from strewn.scatter._engine import Tensor, check_reduction, engine

__all__ = [
    "scatter",
    "scatter_add",
    "scatter_max",
    "scatter_mean",
    "scatter_min",
    "scatter_mul",
    "scatter_sum",
]


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduces the values of `src` that share an index along `dim`.

    Args:
        src: The values.
        index: Each value's group. A vector lies along `dim`; any other index lines up with the
            first axes of `src`, and is broadcast.
        dim: The axis to reduce.
        out: Receives the result, in which its own values take part.
        dim_size: The number of groups. By default `out`'s, or else the greatest index plus one.
        reduce: "sum" or "add", "mul", "mean", "min" or "max". An empty group gives zero, or one
            for a product.

    Raises:
        IndexError: If an index is negative or too large. Nothing has then been written.
    """
    return engine.reduce(src, index, dim, dim_size, "index", check_reduction(reduce, True), out)


def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Each group's sum, added to `out`. See `scatter`."""
    return engine.reduce(src, index, dim, dim_size, "index", "sum", out)


scatter_add = scatter_sum


def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Each group's product, multiplied into `out`. See `scatter`."""
    return engine.reduce(src, index, dim, dim_size, "index", "mul", out)


def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Each group's mean, which for integers rounds down. `out` joins the sum but not the count."""
    return engine.reduce(src, index, dim, dim_size, "index", "mean", out)


def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Each group's minimum, and its first position along `dim`. See `scatter`.

    The position is `src.size(dim)` if the group is empty, or if `out` wins or ties.
    """
    return engine.extreme(src, index, dim, dim_size, "index", "min", out)


def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Each group's maximum, and its first position along `dim`. See `scatter`.

    The position is `src.size(dim)` if the group is empty, or if `out` wins or ties.
    """
    return engine.extreme(src, index, dim, dim_size, "index", "max", out)
