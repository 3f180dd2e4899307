"""Stand-ins for the steps of `strewn.points.edges` that read bounds on the host."""

from typing import Any

import torch
from torch import Tensor

from strewn import points, scatter
from strewn.operators._define import require, stands_in
from strewn.points import edges


@stands_in(edges._bounds)
def _bounds(x: Tensor, y: Tensor, ptr_x: Tensor | None, ptr_y: Tensor | None) -> list[Any]:
    own, other = (
        torch.arange(2) * rows.shape[0] if ptr is None else ptr
        for rows, ptr in ((x, ptr_x), (y, ptr_y))
    )
    if ptr_x is ptr_y:
        return [own, own if y is x else other]
    places = torch.arange(torch.sym_max(own.shape[0], other.shape[0]))
    return [each[places.clamp(max=each.shape[0] - 1)] for each in (own, other)]


@stands_in(edges._capped)
def _capped(k: int, own: Tensor, other: Tensor) -> tuple[int, bool]:
    return k, False


@stands_in(edges._check_searchable)
def _check_searchable(own: Tensor, other: Tensor) -> None:
    require((own.diff() == 0) | (other.diff() > 0), "a cloud has points in x, but none in y")


@stands_in(edges.fps)
def _fps(src: Tensor, ptr: Tensor, ratio: Any = 0.5, random_start: bool = True) -> Tensor:
    if random_start:
        raise ValueError("sampling from a random start cannot be exported: pass random_start=False")
    sizes = ptr.diff().double()
    shares = torch.as_tensor(ratio, dtype=torch.float64)
    # A share that is `count / size` in float32 gives exactly that count.
    nearest = (sizes * shares).round()
    is_whole = (nearest / sizes.clamp(min=1)).float() == shares.float()
    return points.farthest(
        edges._matrix(src), nearest.where(is_whole, (sizes * shares).ceil()).long(), ptr
    )


@stands_in(edges.batch_pointers)
def _batch_pointers(batch: Tensor, name: str, rows: int, clouds: int | None) -> Tensor:
    numbers = batch.long().reshape(-1)
    counts = scatter.segment_coo(torch.ones_like(numbers), numbers, dim_size=clouds)
    return torch.nn.functional.pad(counts.cumsum(0), (1, 0))
