"""The kernels for neighbours and sampling against Rust, on a lattice full of ties."""

import pytest
import torch

from strewn import backends, points

BOUNDS = [0, 3, 3, 150, 190]


def cloud(axes):
    rows = torch.randint(5, (BOUNDS[-1], axes), generator=torch.Generator().manual_seed(0)).float()
    rows[170, 0] = torch.nan
    return rows


SEARCHES = {
    "one": lambda x, bounds: points.knn(x, x, 1, bounds, bounds),
    "more than a cloud has": lambda x, bounds: points.knn(x, x.flip(0), 19, bounds, bounds),
    "radius": lambda x, bounds: points.radius(x, x, 2.0, bounds, bounds, 7),
    "sampling": lambda x, bounds: points.farthest(x, [3, 0, 30, 5], bounds, [2, 0, 9, 0]),
}


@pytest.mark.parametrize("axes", [3, 5])
@pytest.mark.parametrize("name", SEARCHES)
def test_a_search_gives_rusts_rows_and_bits(backend, name, axes):
    operands = cloud(axes), torch.tensor(BOUNDS)
    with backends.forced("cpu"):
        expected = SEARCHES[name](*operands)
    with backends.forced(backend.name):
        ours = SEARCHES[name](*(each.to(backend.device) for each in operands))
    torch.testing.assert_close(ours, expected, rtol=0, atol=0, check_device=False)
