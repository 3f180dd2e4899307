"""PointNet++'s operators: points are (B, N, 3), features (B, C, N), and indices rows in a cloud."""

from strewn import points, scatter
from strewn._torch import torch

Tensor = torch.Tensor


def flat(xyz: Tensor) -> tuple[Tensor, Tensor]:
    """All clouds' rows, and their bounds."""
    if xyz.dim() != 3:
        raise ValueError(f"the points have shape {tuple(xyz.shape)}, but must be (B, N, 3)")
    return xyz.flatten(0, 1), torch.arange(xyz.shape[0] + 1, device="cpu") * xyz.shape[1]


def within_cloud(rows: Tensor, xyz: Tensor) -> Tensor:
    """Rows of the whole batch as int32 rows of their clouds. -1 becomes 0."""
    return (rows.clamp(min=0) % max(xyz.shape[1], 1)).int()


def balls(rows: Tensor, bounds: Tensor, size: int) -> Tensor:
    """A radius search's lists as (queries, size), padded with their first row, or else with -1."""
    starts = bounds[:-1, None]
    ends = bounds[1:, None]
    places = starts + torch.arange(size, device=rows.device)
    places = places.where(places < ends, starts).masked_fill_(starts == ends, -1)
    return points.group(rows + 1, places) - 1


def ball_rows(radius: float, size: int, xyz: Tensor, centres: Tensor) -> Tensor:
    """`balls` of each centre's lowest rows within `radius`, as (B, M, size) rows of the batch."""
    own, ptr = flat(xyz)
    queries, query_ptr = flat(centres)
    found = points.radius(own, queries, radius, ptr, query_ptr, size)
    return balls(*found, size).view(*centres.shape[:2], size)


def three_nearest(unknown: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """The squared distances and rows of each unknown point's three nearest, or inf and 0."""
    own, ptr = flat(known)
    queries, query_ptr = flat(unknown)
    rows, squares = points.knn(own, queries, 3, ptr, query_ptr)
    shape = (*unknown.shape[:2], 3)
    return squares.view(shape), within_cloud(rows, known).view(shape)


def _of_batch(idx: Tensor, features: Tensor, size: int) -> Tensor:
    """Rows of clouds of this size as rows of the whole batch."""
    if features.dim() < 3 or len(idx) != len(features):
        raise ValueError(
            f"the features have shape {tuple(features.shape)}, but must be ({len(idx)}, C, N)"
        )
    for row in torch.stack(torch.aminmax(idx)).tolist() if idx.numel() else ():
        if not 0 <= row < size:
            raise IndexError(f"an index is {row}, but must be in 0..{size}")
    starts = torch.arange(len(idx), dtype=idx.dtype, device=idx.device) * size
    return idx + starts.view(-1, *[1] * (idx.dim() - 1))


def _by_point(features: Tensor) -> Tensor:
    return features.movedim(1, -1).flatten(0, -2)


def _by_channel(rows: Tensor, *shape: int) -> Tensor:
    return rows.view(*shape, rows.shape[-1]).movedim(-1, 1).contiguous()


def group(features: Tensor, idx: Tensor) -> Tensor:
    """(B, C, ...) features at (B, ...) rows."""
    rows = _of_batch(idx, features, features.shape[-1])
    return _by_channel(points.group(_by_point(features), rows), *idx.shape)


def group_gradient(gradient: Tensor, idx: Tensor, size: int) -> Tensor:
    """The transpose of `group`, for clouds of this size."""
    rows = _of_batch(idx, gradient, size).flatten()
    sums = scatter.scatter_sum(_by_point(gradient), rows, 0, dim_size=len(idx) * size)
    return _by_channel(sums, len(idx), size)


def interpolate(features: Tensor, idx: Tensor, weight: Tensor) -> Tensor:
    """(B, C, M) sums of the features at (B, M, 3) rows, times their weights."""
    rows = _of_batch(idx, features, features.shape[-1]).flatten(0, 1)
    sums = points.weighted_sum(_by_point(features), rows, weight.flatten(0, 1))
    return _by_channel(sums, *idx.shape[:2])


def interpolation_gradient(gradient: Tensor, idx: Tensor, weight: Tensor, size: int) -> Tensor:
    """The transpose of `interpolate`, for clouds of this size."""
    rows = _of_batch(idx, gradient, size).flatten()
    queries = torch.arange(len(rows), device=rows.device) // idx.shape[2]
    terms = _by_point(gradient), queries, rows, weight.flatten()
    return _by_channel(scatter.gather_scatter(*terms, len(idx) * size), len(idx), size)
