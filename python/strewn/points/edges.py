"""The point operators as lists of edges, which is how torch_cluster and pyg_lib register them.

An ONNX export follows these functions too, since ONNX has only strewn's own operators.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from strewn import points
from strewn._clouds import Bounds, whole_numbers
from strewn._eager import exportable
from strewn._torch import torch
from strewn.ops.registration import TAGS

Tensor = torch.Tensor

REGISTERED: dict[str, Callable[..., Tensor]] = {}
"""The function behind each name under `torch.ops`."""


def _matrix(rows: Tensor) -> Tensor:
    return rows if rows.dim() == 2 else rows.unsqueeze(-1).flatten(1)


def _operands(x: Tensor, y: Tensor, ptr_x: Tensor | None, ptr_y: Tensor | None) -> tuple[Any, ...]:
    """Both as matrices, and their bounds."""
    matrix = _matrix(x)
    return matrix, matrix if y is x else _matrix(y), *_bounds(x, y, ptr_x, ptr_y)


@exportable
def _bounds(x: Tensor, y: Tensor, ptr_x: Tensor | None, ptr_y: Tensor | None) -> list[Any]:
    """The bounds of both, with empty clouds added to the shorter."""
    bounds = Bounds.of("ptr_x", ptr_x, len(x)).pointers, Bounds.of("ptr_y", ptr_y, len(y)).pointers
    length = max(map(len, bounds))
    return [np.pad(each, (0, length - len(each)), "edge") for each in bounds]


@exportable
def _capped(k: int, own: np.ndarray, other: np.ndarray) -> tuple[int, bool]:
    """`k`, capped at the largest cloud that is searched, and whether each query finds so many."""
    sizes = np.diff(own)[np.diff(other) > 0]
    k = min(k, sizes.max(initial=0))
    return k, bool((sizes >= k).all())


def knn(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    k: int = 1,
    cosine: bool = False,
    num_workers: int = 1,
) -> Tensor:
    """The row of `y` and the row of `x` of each edge, by query and then nearest first."""
    x, y, own, other = _operands(x, y, ptr_x, ptr_y)
    if cosine:
        dtype = torch.promote_types(x.dtype, torch.float32)
        x, y = (torch.nn.functional.normalize(each.detach().to(dtype)) for each in (x, y))
    k, is_full = _capped(k, own, other)
    rows = points.knn(x, y, k, own, other)[0]
    queries = torch.arange(y.shape[0], device=y.device)[:, None].expand_as(rows)
    edges = torch.stack([queries, rows]).flatten(1)
    return edges if is_full else _only(edges, edges[1] >= 0)


def _only(edges: Tensor, is_kept: Tensor) -> Tensor:
    return edges.index_select(1, is_kept.nonzero()[:, 0])


def radius(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    r: float = 1.0,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    ignore_same_index: bool = False,
) -> Tensor:
    """The same by query and then by row. Equal row numbers may be dropped, before the limit."""
    x, y, own, other = _operands(x, y, ptr_x, ptr_y)
    spare = ignore_same_index and max_num_neighbors > 0
    rows, bounds = points.radius(x, y, r, own, other, max_num_neighbors + spare)
    counts = bounds.diff()
    edges = torch.stack([torch.repeat_interleave(counts, output_size=rows.shape[0]), rows])
    if not spare:
        return edges
    is_kept = edges[0] != rows
    kept = torch.nn.functional.pad(is_kept.cumsum(0), (1, 0))[bounds].diff()
    # A full list that does not hold its query is one too long.
    is_kept[bounds[1:][kept > max_num_neighbors] - 1] = False
    return _only(edges, is_kept)


def nearest(
    x: Tensor, y: Tensor, ptr_x: Tensor | None = None, ptr_y: Tensor | None = None
) -> Tensor:
    """For each row of `x`, its nearest row of `y`."""
    x, y, own, other = _operands(x, y, ptr_x, ptr_y)
    _check_searchable(own, other)
    return points.knn(y, x, 1, other, own)[0].reshape(-1)


@exportable
def _check_searchable(own: np.ndarray, other: np.ndarray) -> None:
    for cloud in np.flatnonzero((np.diff(own) > 0) & (np.diff(other) == 0))[:1]:
        raise ValueError(f"cloud {cloud} has points in x, but none in y")


@exportable
def fps(src: Tensor, ptr: Tensor, ratio: float | Tensor = 0.5, random_start: bool = True) -> Tensor:
    """A share of each cloud's rows, rounded up, by farthest-point sampling."""
    bounds = Bounds.of("ptr", ptr, len(src))
    sizes = bounds.sizes
    given = ratio.tolist() if isinstance(ratio, Tensor) else ratio
    shares = np.array(given, np.float64).reshape(-1)
    if len(shares) not in (1, len(sizes)) or not (np.isfinite(shares) & (shares >= 0)).all():
        raise ValueError(
            f"the ratio is {ratio}, but must be one share, or one for each of {len(sizes)} clouds"
        )
    starts = np.zeros(len(sizes), np.int64)
    if random_start:
        draws = torch.rand(len(sizes), dtype=torch.float32, device=src.device).cpu().numpy()
        places = (draws * sizes.astype(np.float32)).astype(np.int64)
        starts = np.minimum(places, np.maximum(sizes - 1, 0))
    return points.farthest(_matrix(src), _rounded_up(sizes, shares), bounds.pointers, starts)


def _rounded_up(sizes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each share of a size. One that is `count / size` in float32 gives exactly that count."""
    nearest = np.rint(sizes * shares)
    is_whole = np.float32(nearest / np.maximum(sizes, 1)) == np.float32(shares)
    return np.where(is_whole, nearest, np.ceil(sizes * shares)).astype(np.int64)


def grid_cluster(
    pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None
) -> Tensor:
    """The number of each point's cell."""
    return points.grid_cluster(pos, size, start, end)


def integral(numbers: Any) -> Any:
    """A tensor of booleans or whole floats as integers, as the originals take it. Others stay."""
    if isinstance(numbers, Tensor) and (numbers.is_floating_point() or numbers.dtype is torch.bool):
        return whole if (whole := numbers.long()).eq(numbers).all() else numbers
    return numbers


@exportable
def batch_pointers(batch: Tensor, name: str, rows: int, clouds: int | None) -> Tensor:
    """The bounds of a sorted batch vector, which an error calls `name`."""
    numbers = whole_numbers(name, integral(batch)).reshape(-1)
    if len(numbers) != rows:
        raise ValueError(
            f"{name} has shape {tuple(batch.shape)}, but needs a number for each of {rows} points"
        )
    for at in np.flatnonzero(numbers[1:] < numbers[:-1])[:1] + 1:
        raise ValueError(
            f"{name}[{at}] is {numbers[at]}, below the {numbers[at - 1]} before it, but {name} "
            "must be sorted"
        )
    first, last = (int(numbers[0]), int(numbers[-1])) if rows else (0, -1)
    clouds = last + 1 if clouds is None else clouds
    if first < 0 or last >= clouds:
        raise ValueError(f"{name} runs from {first} to {last}, but must be in 0..{clouds}")
    return torch.from_numpy(np.searchsorted(numbers, np.arange(max(clouds, 0) + 1)))


def _of_unknown_length(*leading: int) -> Callable[..., Tensor]:
    def fake(first: Tensor, *_: Any, **__: Any) -> Tensor:
        length = torch.library.get_ctx().new_dynamic_size()
        return first.new_empty(*leading, length, dtype=torch.int64)

    return fake


def _for_each_row(first: Tensor, *_: Any, **__: Any) -> Tensor:
    return first.new_empty(first.shape[0], dtype=torch.int64)


_FAKES: dict[Callable[..., Tensor], Callable[..., Tensor]] = {
    knn: _of_unknown_length(2),
    radius: _of_unknown_length(2),
    nearest: _for_each_row,
    fps: _of_unknown_length(),
    grid_cluster: _for_each_row,
    batch_pointers: lambda batch, *_: _of_unknown_length()(batch).cpu(),
}


def register(namespace: str, schemas: dict[str, Callable[..., Tensor]]) -> torch.library.Library:
    """Define functions of this module under `torch.ops.namespace`, while the result lives."""
    library = torch.library.Library(namespace, "FRAGMENT")
    for schema, function in schemas.items():
        name = library.define(f"{schema} -> Tensor", tags=TAGS)
        REGISTERED[f"{namespace}.{name}"] = function
        library.impl(name, function, "CompositeExplicitAutograd")
        torch.library.register_fake(f"{namespace}::{name}", _FAKES[function], lib=library)
    return library
