"""`strewn voxelize` makes only records that a scanner could have made."""

import numpy as np
import pytest

from strewn import io

laspy = pytest.importorskip("laspy")

PULSE = "return_number number_of_returns gps_time scan_angle point_source_id scanner_channel"
PULSE += " classification overlap wavepacket_offset wavepacket_size return_point_wave_location x_t"


def test_each_voxel_has_the_pulse_of_one_of_its_points(command):
    las = laspy.create(point_format=9)
    random = np.random.default_rng(0)
    las.x, las.y, las.z = random.integers(0, 400, (3, 1000)) / 100
    for name in PULSE.split():
        las[name] = random.integers(0, {"overlap": 2, "gps_time": 9999}.get(name, 4), 1000)
    las.write("in.las")
    command("voxelize", "in.las", "--size", 1, "-o", "out.las")

    def records(cloud):
        columns = [*np.floor(cloud["positions"] + 1e-9).T, *(cloud[name] for name in PULSE.split())]
        return set(zip(*columns, strict=True))

    voxels = records(io.read("out.las"))
    assert len(voxels) == 64 and voxels <= records(io.read("in.las"))


def test_missing_values_and_withheld_points_count_only_where_nothing_else_is(command):
    las = laspy.create(point_format=6)
    units = {"scales": [0.01], "offsets": [0.0]}
    las.add_extra_dim(laspy.ExtraBytesParams("height", "i2", no_data=[-32768], **units))
    las.add_extra_dim(laspy.ExtraBytesParams("tree", "u1", no_data=[0]))
    las.add_extra_dim(laspy.ExtraBytesParams("width", "f4"))
    las.x, las.y, las.z = [0.1, 0.2, 0.3, 0.9, 1.5, 2.5], np.zeros(6), np.zeros(6)
    las.withheld = [0, 0, 0, 1, 0, 1]
    las.points.array["height"] = [-32768, 500, 700, 9000, -32768, 100]
    las.tree, las.width = [0, 0, 7, 3, 0, 4], [1, np.nan, 2, 50, np.nan, 3]
    las.write("in.las")
    command("voxelize", "in.las", "--size", 1, "-o", "out.las")
    out = io.read("out.las")
    np.testing.assert_allclose(out["positions"][:, 0], [0.2, 1.5, 2.5])
    np.testing.assert_allclose(out["height"], [6, -327.68, 1])
    np.testing.assert_array_equal(out["width"], [1.5, np.nan, 3])
    assert (out["tree"].tolist(), out["withheld"].tolist()) == ([7, 0, 4], [0, 0, 1])


def test_the_input_is_not_replaced_with_fewer_points(command, tmp_path):
    io.write("in.las", {"positions": [[0.1, 0, 0], [0.2, 0, 0]]})
    before = (tmp_path / "in.las").read_bytes()
    _, (error,) = command("voxelize", "in.las", "--size", 1, "-o", "./in.las", status=1)
    assert "2 points would be replaced with 1" in error
    assert (tmp_path / "in.las").read_bytes() == before


def test_the_warnings_of_reader_and_writer_are_printed(command, tmp_path):
    io.write("in.ply", {"positions": [[0.1, 0, 0]], "long" * 9: [1]})
    with (tmp_path / "in.ply").open("ab") as file:
        file.write(b"more")
    _, (read, written) = command("voxelize", "in.ply", "--size", 1, "-o", "out.las")
    assert "in.ply: left out: 4 bytes" in read and "out.las: LAS cannot have the name" in written
