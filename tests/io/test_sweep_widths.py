"""A `.bin` file is taken for a sweep only if its values bear that out."""

import numpy as np
import pytest

from file_checks import assert_holds, assert_refused, saved
from strewn import io

SIZES = [1, 2, 3, 4, 5, 6, 7, 12, 30, 105, 840, 5040]


def room(points, width, seed):
    """Positions in no order, and then colours, normals and labels."""
    rng = np.random.default_rng(seed)
    columns = [rng.uniform(0, [8, 6, 3], (points, 3)), rng.integers(0, 256, (points, 3))]
    columns += [rng.uniform(-1, 1, (points, 3)), rng.integers(0, 13, (points, 3))]
    return np.hstack(columns)[:, :width].astype("<f4")


@pytest.mark.parametrize("width", [3, 6, 7, 8, 9, 10, 12])
@pytest.mark.parametrize("points", [20, 60, 840, 5040])
def test_rows_of_another_width_are_never_guessed(tmp_path, width, points):
    assert_refused(saved(tmp_path, "a.bin", room(points, width, points).tobytes()), "`columns`")


@pytest.mark.parametrize("width", [3, 5, 6])
@pytest.mark.parametrize("draw", ["random", "standard_normal"])
def test_columns_that_are_all_alike_are_no_evidence(tmp_path, width, draw):
    for points in (4, 40, 4000):
        rows = getattr(np.random.default_rng(0), draw)((points, width), np.float32)
        assert_refused(saved(tmp_path, "a.bin", rows.tobytes()), "`columns`")


@pytest.mark.parametrize("first", [np.arange(50) / 7, np.arange(50) * 17 % 50], ids=["time", "id"])
def test_a_time_or_a_number_is_not_taken_for_x(tmp_path, first):
    rows = np.column_stack([first, room(50, 3, 0)]).astype("<f4")
    assert_refused(saved(tmp_path, "a.bin", rows.tobytes()), "`columns`")


def test_empty_rows_at_the_top_are_no_evidence(tmp_path):
    rows = np.vstack([np.zeros((4000, 3), "<f4"), room(4000, 3, 0)])
    assert_refused(saved(tmp_path, "a.bin", rows.tobytes()), "`columns`")


@pytest.mark.parametrize("name", ["a.bin", "a.pcd.bin"])
@pytest.mark.parametrize("intensity", ["none", "fraction", "byte", "word"])
def test_a_written_sweep_reads_with_no_option(tmp_path, name, intensity):
    rng = np.random.default_rng(0)
    for points in SIZES:
        cloud = {"positions": rng.normal(0, [20, 20, 2], (points, 3)).astype(np.float32)}
        if intensity != "none":
            top = {"fraction": 1, "byte": 255, "word": 65535}[intensity]
            cloud["intensity"] = (rng.random(points, np.float32) * top).round(2 * (top == 1))
        io.write(tmp_path / name, cloud)
        assert_holds(io.read(tmp_path / name), cloud)


@pytest.mark.parametrize(
    ("name", "width"), [("kitti_000000.bin", 4), ("nuscenes_lidar_top.pcd.bin", 5)]
)
def test_any_part_of_a_real_sweep_reads_with_no_option(tmp_path, sample_data, name, width):
    rows = np.fromfile(sample_data / "automotive" / name, "<f4").reshape(-1, width)
    rng = np.random.default_rng(0)
    parts = [rows[(rows[:, :2] > 0).all(1)], rows[np.argsort(rows[:, 0])]]
    for points in SIZES * 3:
        parts += [rng.choice(rows, points), rows[rng.integers(20_000) :][:points]]
    for part in parts:
        cloud = io.read(saved(tmp_path, name, part.tobytes()))
        np.testing.assert_array_equal(np.column_stack(list(cloud.values())), part)
    for part in parts[:2]:
        assert_refused(saved(tmp_path, "a.bin", part[:1200, :3].tobytes()), "`columns`")


def test_a_sweep_that_lost_a_column_does_not_replace_its_file(tmp_path):
    path = saved(tmp_path, "a.bin", room(5, 4, 0).tobytes())
    with pytest.warns(io.FileWarning, match="`columns`"):
        cloud = io.read(path, columns="x,y,z,_")
    with pytest.raises(ValueError, match="`columns`"):
        io.write(path, cloud)
