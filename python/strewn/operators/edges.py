"""The operators of torch_cluster and pyg_lib in terms of strewn's own, which ONNX has."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from strewn import points, scatter
from strewn.operators._define import require


def _matrix(rows: Tensor) -> Tensor:
    return rows.unsqueeze(-1).flatten(1)


def _operands(x: Tensor, y: Tensor, ptr_x: Tensor | None, ptr_y: Tensor | None) -> tuple[Any, ...]:
    """Both as matrices, and their bounds with empty clouds added to the shorter."""
    matrix = _matrix(x)
    if ptr_x is ptr_y:
        return matrix, matrix if y is x else _matrix(y), ptr_x, ptr_y
    own, other = (
        torch.arange(2) * rows.shape[0] if ptr is None else ptr
        for rows, ptr in ((x, ptr_x), (y, ptr_y))
    )
    places = torch.arange(torch.sym_max(own.shape[0], other.shape[0]))
    return matrix, _matrix(y), *(each[places.clamp(max=each.shape[0] - 1)] for each in (own, other))


def _knn(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    k: int = 1,
    cosine: bool = False,
    num_workers: int = 1,
) -> Tensor:
    x, y, own, other = _operands(x, y, ptr_x, ptr_y)
    if cosine:
        x, y = map(torch.nn.functional.normalize, (x, y))
    rows = points.knn(x, y, k, own, other)[0]
    queries, ranks = (rows >= 0).nonzero().unbind(1)
    return torch.stack([queries, rows[queries, ranks]])


def _radius(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    r: float = 1.0,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    ignore_same_index: bool = False,
) -> Tensor:
    x, y, own, other = _operands(x, y, ptr_x, ptr_y)
    rows, bounds = points.radius(x, y, r, own, other, max_num_neighbors + ignore_same_index)
    queries = torch.repeat_interleave(bounds.diff(), output_size=rows.shape[0])
    edges = torch.stack([queries, rows])
    if not ignore_same_index:
        return edges
    before = torch.nn.functional.pad((queries != rows).cumsum(0), (1, 0))
    ranks = before[:-1] - before[bounds[queries]]
    return edges[:, ((queries != rows) & (ranks < max_num_neighbors)).nonzero()[:, 0]]


def _nearest(
    x: Tensor, y: Tensor, ptr_x: Tensor | None = None, ptr_y: Tensor | None = None
) -> Tensor:
    x, y, own, other = _operands(x, y, ptr_x, ptr_y)
    rows = points.knn(y, x, 1, other, own)[0][:, 0]
    require(rows >= 0, "a cloud has points in x, but none in y")
    return rows


def _fps(src: Tensor, ptr: Tensor, ratio: Any = 0.5, random_start: bool = True) -> Tensor:
    if random_start:
        raise ValueError("sampling from a random start cannot be exported: pass random_start=False")
    sizes = ptr.diff().double()
    shares = torch.as_tensor(ratio, dtype=torch.float64)
    # A share that is `count / size` in float32 gives exactly that count.
    nearest = (sizes * shares).round()
    is_whole = (nearest / sizes.clamp(min=1)).float() == shares.float()
    return points.farthest(
        _matrix(src), nearest.where(is_whole, (sizes * shares).ceil()).long(), ptr
    )


def _grid(pos: Tensor, size: Tensor, start: Any = None, end: Any = None) -> Tensor:
    return points.grid_cluster(pos, size, start, end)


def _batch_pointers(batch: Tensor, name: str, rows: int, clouds: int | None) -> Tensor:
    numbers = batch.long().reshape(-1)
    counts = scatter.segment_coo(torch.ones_like(numbers), numbers, dim_size=clouds)
    return torch.nn.functional.pad(counts.cumsum(0), (1, 0))


_SHARED: dict[str, Callable[..., Tensor]] = {
    "knn": _knn,
    "radius": _radius,
    "nearest": _nearest,
    "fps": _fps,
}
EQUIVALENTS = {
    f"{namespace}.{name}": function
    for namespace in ("torch_cluster", "pyg")
    for name, function in _SHARED.items()
} | {
    "torch_cluster.grid": _grid,
    "pyg.grid_cluster": _grid,
    "torch_cluster.batch_pointers": _batch_pointers,
}
"""By each operator's name under `torch.ops`."""
