"""LAS and LAZ files with a wrong count, length or position. No point is lost in silence."""

import struct

import numpy as np
import pytest

from file_checks import assert_holds, assert_refused, saved
from strewn import io

laspy = pytest.importorskip("laspy")
pytest.importorskip("lazrs")

pytestmark = pytest.mark.filterwarnings("error::strewn.io.FileWarning")
EACH_KIND = pytest.mark.parametrize(
    ("suffix", "point_format"), [("las", 1), ("las", 6), ("laz", 1), ("laz", 6)]
)


class Tile:
    """A sound file from laspy, whose bytes a test then damages."""

    def __init__(self, folder, suffix, point_format, points=200, extended=False):
        las = laspy.create(
            point_format=point_format, file_version="1.2" if point_format < 6 else "1.4"
        )
        las.add_extra_dim(laspy.ExtraBytesParams("depth", "u2"))
        las.header.vlrs.insert(0, laspy.VLR("survey", 1, "", b"first notes"))
        las.x, las.y, las.z = np.random.default_rng(0).uniform(10, 99, (3, points))
        las.depth, las.return_number = np.arange(points), np.ones(points, np.uint8)
        if extended:
            las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("survey", 2, "", b"last notes")])
        self.path = folder / f"tile.{suffix}"
        las.write(self.path)
        self.file, self.sound = bytearray(self.path.read_bytes()), io.read(self.path)
        self.count_at = 107 if point_format < 6 else 247
        self.start = self.get(96)

    def get(self, at):
        return struct.unpack_from("<I", self.file, at)[0]

    def put(self, at, value, code="I"):
        struct.pack_into(f"<{code}", self.file, at, value)

    def read(self, warning):
        self.path.write_bytes(self.file)
        with pytest.warns(io.FileWarning, match=warning):
            return io.read(self.path)

    def assert_mended(self, warning):
        """All is read, and writing it in place gives a sound file."""
        cloud = self.read(warning)
        assert_holds(cloud, self.sound)
        io.write(self.path, cloud)
        assert_holds(io.read(self.path), self.sound)
        again = laspy.read(self.path)
        np.testing.assert_array_equal(again.xyz, self.sound["positions"])
        return again

    def assert_kept(self, warning):
        """What is not read keeps the file from being replaced."""
        cloud = self.read(warning)
        with pytest.raises(ValueError, match="would lose"):
            io.write(self.path, cloud)
        assert self.path.read_bytes() == self.file
        return cloud

    def assert_refused(self, cause):
        assert_refused(saved(self.path.parent, self.path.name, self.file), cause)


@EACH_KIND
@pytest.mark.parametrize(("points", "claimed"), [(200, 199), (200, 1), (50_100, 49_000)])
def test_points_beyond_a_count_too_low_are_read(tmp_path, suffix, point_format, points, claimed):
    tile = Tile(tmp_path, suffix, point_format, points)
    tile.put(tile.count_at, claimed)
    tile.assert_mended(f"claims {claimed} points, but it holds {points}")


@EACH_KIND
def test_a_count_too_high_is_refused(tmp_path, suffix, point_format):
    tile = Tile(tmp_path, suffix, point_format)
    tile.put(tile.count_at, 201)
    tile.assert_refused("truncated or corrupt")


@pytest.mark.parametrize("suffix", ["las", "laz"])
@pytest.mark.parametrize(("legacy", "count"), [(200, 50), (50, 200)])
def test_of_two_counts_the_one_that_the_data_bears_out_is_taken(tmp_path, suffix, legacy, count):
    tile = Tile(tmp_path, suffix, 6)
    tile.put(107, legacy)
    tile.put(247, count)
    tile.assert_mended(f"both {legacy} and {count}")


@pytest.mark.parametrize("point_format", [1, 6])
@pytest.mark.parametrize("has_table", [True, False])
def test_laz_with_no_count_is_read_only_if_its_table_was_written(tmp_path, point_format, has_table):
    tile = Tile(tmp_path, "laz", point_format)
    tile.put(tile.count_at, 0)
    if has_table:
        tile.assert_mended("claims 0 points, but it holds 200")
    else:
        del tile.file[tile.get(tile.start) :]
        tile.put(tile.start, -1, "q")
        tile.assert_refused("did not finish")


@pytest.mark.parametrize("point_format", [1, 6])
def test_laz_is_read_without_its_chunk_table(tmp_path, point_format):
    tile = Tile(tmp_path, "laz", point_format, 50_100)
    del tile.file[tile.get(tile.start) :]
    tile.assert_mended("chunk table is missing")
    del tile.file[-20:]
    tile.assert_refused("truncated")


@pytest.mark.parametrize("point_format", [1, 6])
def test_laz_whose_table_is_found_from_its_end_is_sound(tmp_path, point_format):
    tile = Tile(tmp_path, "laz", point_format)
    tile.file += tile.file[tile.start :][:8]
    tile.put(tile.start, -1, "q")
    assert_holds(io.read(saved(tmp_path, "piped.laz", tile.file)), tile.sound)


@EACH_KIND
def test_a_file_of_no_points_is_sound(tmp_path, suffix, point_format):
    tile = Tile(tmp_path, suffix, point_format, 0, extended=point_format == 6)
    io.write(tile.path, tile.sound)
    assert len(io.read(tile.path)["positions"]) == len(laspy.read(tile.path)) == 0


@pytest.mark.parametrize("suffix", ["las", "laz"])
def test_points_that_the_header_does_not_vouch_for_are_reported(tmp_path, suffix):
    tile = Tile(tmp_path, suffix, 1)
    tile.put(107, 150)
    tile.put(111, 150)
    tile.put(179, 11.0, "d")
    assert len(tile.assert_kept("left out: .*points")["positions"]) == 150


@EACH_KIND
@pytest.mark.parametrize("more", [b"seven b", bytes(480), b"\xff" * 480])
def test_other_bytes_after_the_points_are_reported(tmp_path, suffix, point_format, more):
    tile = Tile(tmp_path, suffix, point_format, extended=point_format == 6)
    tile.file += more
    assert_holds(tile.assert_kept(f"left out: {len(more)} bytes"), tile.sound)


@pytest.mark.parametrize("suffix", ["las", "laz"])
@pytest.mark.parametrize(
    ("at", "value", "code"),
    [
        *[(100, count, "I") for count in (0, 1, 9, 2**32 - 1)],
        *[(375 + 20, length, "H") for length in (0, 5, 30, 65535)],
        *[(243, count, "I") for count in (0, 2)],
        (-50, 2**30, "Q"),
    ],
)
def test_records_are_found_past_a_wrong_count_or_length(tmp_path, suffix, at, value, code):
    tile = Tile(tmp_path, suffix, 6, extended=True)
    tile.put(at, value, code)
    las = tile.assert_mended("variable-length records is wrong")
    assert las.vlrs[0].record_data == b"first notes"
    assert las.evlrs[0].record_data == b"last notes"


@pytest.mark.parametrize("suffix", ["las", "laz"])
@pytest.mark.parametrize("start", [0, 1000, 2**40])
def test_extended_records_are_found_after_the_points(tmp_path, suffix, start):
    tile = Tile(tmp_path, suffix, 6, extended=True)
    tile.put(235, start, "Q")
    io.write(tile.path, io.read(saved(tmp_path, tile.path.name, tile.file)))
    las = laspy.read(tile.path)
    assert (len(las), las.evlrs[0].record_data) == (200, b"last notes")


@pytest.mark.parametrize("kind", [99, 10])
def test_extra_bytes_with_a_senseless_descriptor_are_kept_as_bytes(tmp_path, kind):
    tile = Tile(tmp_path, "las", 6)
    tile.put(tile.file.index(b"depth") - 2, kind, "B")
    cloud = tile.read("'depth' have an unknown type or end past")
    assert cloud["extra_bytes"].view("<u2").ravel().tolist() == list(range(200))
    io.write(tile.path, cloud)
    assert tile.path.read_bytes() == tile.file
    with pytest.warns(io.FileWarning, match="descriptions of extra bytes"):
        io.write(tmp_path / "more.las", cloud | {"score": np.zeros(200)})
