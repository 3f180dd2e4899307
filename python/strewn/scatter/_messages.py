"""Message passing."""

from strewn.scatter._engine import Tensor, check_reduction, engine


def gather_scatter(
    src: Tensor,
    gather_index: Tensor,
    scatter_index: Tensor,
    weight: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """`scatter(src[gather_index] * weight, scatter_index, 0)`, with no row for each edge.

    `weight` has a row for each edge, whose axes line up with the first ones of a row of `src`: for
    `src` of shape `(nodes, heads, channels)` it may be `(edges,)`, `(edges, heads)` or
    `(edges, heads, channels)`. `reduce` is "sum", "mean", "min" or "max". The result is
    differentiable in `src` and `weight`. For a graph that is used again, see `EdgePlan`.
    """
    reduction = check_reduction(reduce, False)
    return engine.gather_scatter(src, gather_index, scatter_index, weight, dim_size, reduction)
