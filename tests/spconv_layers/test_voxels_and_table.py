"""The voxel generator and the hash table, against plain loops."""

import numpy as np
import pytest
import torch

from strewn.spconv.hash import HashTable
from strewn.spconv.utils import PointToVoxel, gather_features_by_pc_voxel_id

pytestmark = pytest.mark.rust_only


@pytest.mark.parametrize("axes", [1, 2, 3, 4])
@pytest.mark.parametrize("empty_mean", [False, True])
def test_points_are_dealt_as_a_loop_deals_them(axes, empty_mean):
    # Multiples of 0.05 lie on the voxels' faces, where float64 or a reciprocal would differ.
    points = np.random.default_rng(axes).integers(-30, 30, (3000, 5)).astype(np.float32) / 20
    points[5, 0] = np.nan
    size, low = np.float32([0.1, 0.3, 0.7, 0.9][:axes]), np.float32(-1.2)
    generator = PointToVoxel(size, [low] * axes + [1.0] * axes, 5, 20 * axes, 3)
    held, numbers = {}, []
    for point in points:
        cell = np.floor((point[:axes] - low) / size)[::-1]
        is_kept = ((cell >= 0) & (cell < generator.grid_size)).all()
        if is_kept and (tuple(cell) in held or len(held) < 20 * axes):
            held.setdefault(tuple(cell), []).append(point)
        numbers.append(list(held).index(tuple(cell)) if tuple(cell) in held else -1)
    voxels, cells, counts, found = generator.generate_voxel_with_id(
        torch.from_numpy(points), True, empty_mean
    )
    assert cells.tolist() == list(map(list, held)) and found.tolist() == numbers
    for voxel, count, own in zip(voxels, counts, held.values(), strict=True):
        padding = [np.mean(own[:3], 0) * empty_mean] * (3 - len(own))
        np.testing.assert_allclose(voxel, own[:3] + padding, atol=1e-6)
        assert count == len(own[:3])
    gathered = gather_features_by_pc_voxel_id(cells, found, -7)
    assert (gathered[found < 0] == -7).all() and gathered[found >= 0].equal(
        cells[found[found >= 0]]
    )


def test_memory_follows_the_points_and_not_the_grid():
    generator = PointToVoxel([1e-3] * 3, [0, 0, 0, 1e4, 1e4, 1e4], 3, 10**9, 2)
    assert generator(torch.full((5, 3), 9000.0))[2].tolist() == [2]
    assert generator(torch.zeros(0, 3))[0].shape == (0, 2, 3)
    with pytest.raises(ValueError, match="need 3 features"):
        generator(torch.zeros(4, 2))
    with pytest.raises(ValueError, match="must be positive"):
        PointToVoxel([0], [0, 1], 1, 1, 1)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_the_hash_table_acts_as_a_dict(dtype):
    def tensor(*values):
        return torch.tensor(values, dtype=dtype)

    table = HashTable(torch.device("cpu"), dtype, dtype)
    assert table.query(tensor(1))[1].all()
    table.insert(tensor(9, -4, 9), tensor(1, 2, 3))
    table.insert(tensor(-4, 5), tensor(7, 8))
    assert table.insert_exist_keys(tensor(5, 6, 5), tensor(0, 0, 6)).tolist() == [
        False,
        True,
        False,
    ]
    values, missing = table.query(tensor(9, 6, -4, 5))
    assert values[~missing].tolist() == [1, 2, 6] and missing.tolist() == [
        False,
        True,
        False,
        False,
    ]
    assert table.assign_arange_().item() == 3
    keys, values, count = table.items()
    assert table.query(keys)[0].tolist() == values.tolist() == [0, 1, 2] and count.tolist() == [3]
