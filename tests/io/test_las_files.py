"""LAS and LAZ, against laspy."""

import pickle
import struct

import numpy as np
import pytest

from file_checks import assert_holds, assert_refused, saved, survey
from strewn import io

laspy = pytest.importorskip("laspy")

pytestmark = pytest.mark.filterwarnings("error::strewn.io.FileWarning", "ignore:.*colours of uint8")

VERSIONS = ["1.1", "1.1", "1.2", "1.2", "1.3", "1.3", "1.4", "1.4", "1.4", "1.4", "1.4"]
needs_laz = pytest.mark.skipif(
    not laspy.LazBackend.detect_available(), reason="laspy has no LAZ codec"
)


def random_las(path, point_format, points=500):
    """Random bytes in every field, with extra bytes and records of both kinds."""
    header = laspy.LasHeader(point_format=point_format, version=VERSIONS[point_format])
    header.scales, header.offsets = [0.001, 0.0025, 0.01], [770_000, 6_277_000.5, -3]
    header.file_source_id = 77
    header.add_extra_dims(
        [
            laspy.ExtraBytesParams("Deviation", "u2"),
            laspy.ExtraBytesParams("range", "i4", scales=[0.01], offsets=[100.0]),
            laspy.ExtraBytesParams("direction", "3i1"),
            laspy.ExtraBytesParams("pair[0]", "u1", "the first"),
            laspy.ExtraBytesParams("pair[1]", "u1", "the second"),
        ]
    )
    header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('PROJCS["Lambert-93"]'))
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(points, header=header))
    records = las.points.array.view(np.uint8)
    records[:] = np.random.default_rng(point_format).integers(0, 256, records.shape)
    if point_format >= 6:
        las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("survey", 7, "notes", b"x" * 70_000)])
    las.write(path)
    return las


@pytest.mark.parametrize("point_format", range(11))
def test_every_field_reads_as_in_laspy_and_is_written_back_byte_for_byte(tmp_path, point_format):
    las = random_las(tmp_path / "in.las", point_format)
    cloud = io.read(tmp_path / "in.las")
    names = list(las.point_format.dimension_names)[3:-2]
    assert list(cloud) == ["positions", *names, "pair"]
    np.testing.assert_array_equal(cloud["pair"].T, [las["pair[0]"], las["pair[1]"]])
    assert_holds(cloud, {"positions": las.xyz} | {name: np.array(las[name]) for name in names})
    io.write(tmp_path / "out.laz", cloud)
    io.write(tmp_path / "out.las", io.read(tmp_path / "out.laz"))
    assert (tmp_path / "out.las").read_bytes() == (tmp_path / "in.las").read_bytes()


@needs_laz
@pytest.mark.parametrize("point_format", [0, 3, 6, 8])
def test_laz_of_several_chunks_goes_both_ways_with_laspy(tmp_path, point_format):
    las = random_las(tmp_path / "in.laz", point_format, 50_001)
    io.write(tmp_path / "out.laz", io.read(tmp_path / "in.laz"))
    again = laspy.read(tmp_path / "out.laz")
    assert again.points.array.tobytes() == las.points.array.tobytes()
    assert len(again.evlrs or []) == (point_format >= 6)


def test_las_1_0_keeps_the_signature_before_its_points(tmp_path):
    random_las(tmp_path / "in.las", 1)
    file = bytearray((tmp_path / "in.las").read_bytes())
    (start,) = struct.unpack_from("<I", file, 96)
    file[25], file[96:100], file[start:start] = 0, struct.pack("<I", start + 2), b"\xdd\xcc"
    io.write(tmp_path / "out.las", io.read(saved(tmp_path, "old.las", file)))
    assert (tmp_path / "out.las").read_bytes() == file


def test_waveforms_inside_las_1_3_are_still_found_after_points_are_removed(tmp_path):
    random_las(tmp_path / "in.las", 4)
    file = bytearray((tmp_path / "in.las").read_bytes())
    waveforms = struct.pack("<H16sHQ32s", 0, b"LASF_Spec", 65535, 4, b"") + b"wave"
    file[6], file[227:235] = 2, struct.pack("<Q", len(file))
    io.write(tmp_path / "out.las", io.read(saved(tmp_path, "in.las", file + waveforms)).select([0]))
    out = (tmp_path / "out.las").read_bytes()
    assert out[struct.unpack_from("<Q", out, 227)[0] :] == waveforms


@pytest.mark.parametrize("point_format", [3, 8])
def test_new_classes_change_nothing_else_even_in_place(tmp_path, point_format):
    path = tmp_path / "tile.las"
    las = random_las(path, point_format)
    cloud = pickle.loads(pickle.dumps(io.read(path)))
    las.classification = classes = np.arange(500) % 32
    io.write(path, cloud | {"classification": classes})
    las.write(tmp_path / "expected.las")
    assert path.read_bytes() == (tmp_path / "expected.las").read_bytes()


def test_bounds_and_counts_follow_the_points(tmp_path):
    random_las(tmp_path / "in.las", 6)
    right = (tmp_path / "in.las").read_bytes()
    file = bytearray(right)
    file[179:187], file[255:263] = struct.pack("<d", 1e9), bytes(8)
    cloud = io.read(saved(tmp_path, "in.las", file))
    io.write(tmp_path / "out.las", cloud)
    assert (tmp_path / "out.las").read_bytes() == right

    part = cloud.select(cloud["intensity"] > 50_000)
    io.write(tmp_path / "out.las", part)
    las = laspy.read(tmp_path / "out.las")
    np.testing.assert_array_equal(las.xyz, part["positions"])
    np.testing.assert_array_equal(
        [las.header.mins, las.header.maxs], [las.xyz.min(0), las.xyz.max(0)]
    )
    returns = np.bincount(part["return_number"], minlength=16)[1:]
    np.testing.assert_array_equal(las.header.number_of_points_by_return, returns)
    assert las.header.vlrs.get("WktCoordinateSystemVlr")[0].string == 'PROJCS["Lambert-93"]'
    assert las.evlrs[0].record_data == b"x" * 70_000


@pytest.mark.parametrize(("point_format", "value"), [(3, 32), (6, 256), (6, -1), (6, 2.5)])
def test_a_class_that_the_point_format_lacks_is_refused(tmp_path, point_format, value):
    random_las(tmp_path / "in.las", point_format)
    cloud = io.read(tmp_path / "in.las")
    cloud["classification"] = np.where(np.arange(500) == 7, value, 1)
    with pytest.raises(ValueError, match=f"point 7 has class {value}, .* format {point_format}"):
        io.write(tmp_path / "out.las", cloud)


def test_attributes_can_be_added_removed_and_retyped(tmp_path):
    random_las(tmp_path / "in.las", 6)
    cloud = io.read(tmp_path / "in.las")
    del cloud["direction"], cloud["pair"]
    cloud["Deviation"] = cloud["Deviation"] - 0.5
    cloud["score"] = np.linspace(0, 1, 500, dtype=np.float32)
    cloud["red"] = cloud["intensity"]
    io.write(tmp_path / "out.las", cloud)
    las = laspy.read(tmp_path / "out.las")
    assert las.point_format.id == 7
    assert list(las.point_format.extra_dimension_names) == ["range", "Deviation", "score"]
    assert_holds(
        {"positions": las.xyz} | {name: np.array(las[name]) for name in list(cloud)[1:]}, cloud
    )


def test_points_that_leave_their_grid_get_another(tmp_path):
    random_las(tmp_path / "in.las", 6)
    cloud = io.read(tmp_path / "in.las")
    cloud["positions"] = survey(500)["positions"] + 1e8
    io.write(tmp_path / "out.las", cloud)
    np.testing.assert_allclose(laspy.read(tmp_path / "out.las").xyz, cloud["positions"], rtol=1e-15)


def test_a_new_file_is_valid_and_as_fine_as_its_positions_need(tmp_path):
    cloud = survey()
    cloud["positions"][:, 2] = np.random.default_rng(0).random(300)
    io.write(tmp_path / "new.las", cloud)
    las = laspy.read(tmp_path / "new.las")
    assert (str(las.header.version), las.point_format.id) == ("1.4", 7)
    assert las.header.scales.tolist() == [1e-3, 1e-3, 1e-9]
    assert set(las.return_number) == {1}
    np.testing.assert_allclose(las.xyz, cloud["positions"], rtol=0, atol=1e-9)
    for name in ("intensity", "classification", "as_u8", "as_f4"):
        np.testing.assert_array_equal(las[name], cloud[name])


def test_what_a_standard_field_cannot_hold_survives_in_extra_bytes(tmp_path):
    cloud = {"positions": [[1, 2, 3], [np.nan] * 3, [4, 1, 6]], "intensity": [0.25, -7.0, 9.0]}
    io.write(tmp_path / "out.las", cloud)
    assert_holds(io.read(tmp_path / "out.las"), cloud)
    las = laspy.read(tmp_path / "out.las")
    assert las.intensity.tolist() == [0, 0, 9]
    assert las.true_intensity.tolist() == cloud["intensity"]
    assert list(las.withheld) == [0, 1, 0]
    assert las.xyz[1].tolist() == las.header.mins.tolist() == [1, 1, 3]


def test_names_that_a_descriptor_cannot_hold_are_changed_and_stay_distinct(tmp_path):
    long = "é" * 20
    names = {long + "a": "é" * 15 + "_2", "é" * 16: "é" * 16, "a\0b": "a_b", " a": "a_2", "a": "a"}
    names |= {"X": "X_2", "bit_fields": "bit_fields_2"}
    cloud = {name: [number] for number, name in enumerate(names)}
    cloud |= {"v" * 40 + "a": [[1, 2]], "v" * 40 + "b": [[3, 4]], "positions": [[0, 0, 0]]}
    with pytest.warns(io.FileWarning, match="cannot have the name") as warned:
        io.write(tmp_path / "out.las", cloud)
    assert len(warned) == 7
    las, again = laspy.read(tmp_path / "out.las"), io.read(tmp_path / "out.las")
    for number, name in enumerate(names.values()):
        assert again[name][0] == las[name][0] == number
    assert [again[name].tolist() for name in list(again)[-2:]] == [[[1, 2]], [[3, 4]]]


@pytest.mark.parametrize("point_format", range(11))
def test_laszip_reads_what_is_written(tmp_path, point_format):
    pytest.importorskip("laszip")
    las = random_las(tmp_path / "in.las", point_format)
    io.write(tmp_path / "out.laz", io.read(tmp_path / "in.las"))
    again = laspy.read(tmp_path / "out.laz", laz_backend=laspy.LazBackend.Laszip)
    assert again.points.array.tobytes() == las.points.array.tobytes()


@pytest.mark.parametrize("suffix", ["las", "laz"])
def test_las_1_5_is_written_back_with_the_range_of_its_times(tmp_path, suffix):
    io.write(tmp_path / "old.las", {"positions": np.eye(3), "gps_time": [7.0, 5.0, 9.0]})
    file = bytearray((tmp_path / "old.las").read_bytes())
    file[25], file[94:100] = 5, struct.pack("<HI", 393, 393)
    file[375:375] = struct.pack("<ddH", 9, 5, 1300)
    io.write(path := tmp_path / f"copy.{suffix}", io.read(saved(tmp_path, "new.las", file)))
    io.write(tmp_path / "out.las", cloud := io.read(path))
    assert (tmp_path / "out.las").read_bytes() == file
    io.write(path, cloud.select([0, 1]))
    assert struct.unpack_from("<ddH", path.read_bytes(), 375) == (7, 5, 1300)


@pytest.mark.parametrize(
    ("columns", "encoding"),
    [
        ({"gps_time": [5.0], "return_number": [2]}, 0x10),
        ({"gps_time": [3.1e8], "return_number": [2]}, 0x11),
        ({"gps_time": [-2e7]}, 0x19),
    ],
)
def test_a_new_header_tells_the_kind_of_time_and_of_returns(tmp_path, columns, encoding):
    io.write(tmp_path / "new.las", {"positions": [[1, 2, 3]]} | columns)
    las = laspy.read(tmp_path / "new.las")
    assert las.header.global_encoding.value == encoding
    assert las.number_of_returns[0] == las.return_number[0] == columns.get("return_number", [1])[0]


def with_extra(path, dtype, stored, **options):
    las = laspy.create(point_format=6)
    las.add_extra_dim(laspy.ExtraBytesParams("extra", dtype, **options))
    las.x = las.y = las.z = np.arange(len(stored))
    las.points.array["extra"] = stored
    las.write(path)
    return io.read(path)


@pytest.mark.parametrize(("dtype", "code"), [("u2", "Q"), ("i1", "q"), ("i8", "q"), ("f4", "d")])
def test_the_stated_range_of_extra_bytes_follows_changed_values(tmp_path, dtype, code):
    cloud = with_extra(tmp_path / "in.las", dtype, [1, 2, 3], no_data=[99])
    low = 7 if code == "Q" else -7
    io.write(tmp_path / "out.las", cloud | {"extra": np.array([99, 40, low], dtype)})
    file = (tmp_path / "out.las").read_bytes()
    assert struct.unpack_from(f"<{code}16x{code}", file, 375 + 54 + 64) == (low, 40)


@pytest.mark.parametrize(
    ("dtype", "stored", "offset"),
    [
        ("i8", [1_700_000_000_000_000_001, -(2**63), 2**63 - 1], 0.0),
        ("u8", [2**64 - 2, 1, 2**53 + 1], 5.0),
        ("f8", [0.1, 1e-30, 3.3], 100.0),
        ("i4", [1, 2, 3], 1e9),
    ],
)
def test_scaled_extra_bytes_keep_every_digit_or_say_so(tmp_path, dtype, stored, offset):
    cloud = with_extra(tmp_path / "in.las", dtype, stored, scales=[1e-9], offsets=[offset])
    np.testing.assert_allclose(cloud["extra"], np.array(stored, float) * 1e-9 + offset)
    io.write(tmp_path / "out.las", cloud | {"classification": [2, 2, 6]})
    assert laspy.read(tmp_path / "out.las").points.array["extra"].tolist() == stored
    for name, part in [("part.las", cloud.select([0, 2])), ("out.ply", cloud)]:
        with pytest.warns(io.FileWarning, match="last digits of 'extra'"):
            io.write(tmp_path / name, part)


def test_values_that_their_scale_would_flatten_get_a_finer_one(tmp_path):
    cloud = with_extra(tmp_path / "in.las", "i4", range(100), scales=[0.01], offsets=[0.0])
    moved = cloud | {"positions": cloud["positions"] / [1e5, 1e3, 3], "extra": cloud["extra"] / 1e3}
    io.write(tmp_path / "out.las", moved)
    las = laspy.read(tmp_path / "out.las")
    assert las.header.scales.tolist() == [1e-5, 1e-3, 1e-2]
    np.testing.assert_allclose(las.xyz[:, :2], moved["positions"][:, :2], atol=1e-12)
    assert list(las["extra"]) == moved["extra"].tolist()


def test_digits_lost_to_a_far_point_are_reported(tmp_path):
    with pytest.warns(io.FileWarning, match="digits of x below 0.01"):
        io.write(tmp_path / "out.las", {"positions": [[0.001, 0, 0], [3e7, 0, 0]]})


def test_what_stays_behind_is_reported(tmp_path):
    las = laspy.create(point_format=9)
    las.x = las.y = las.z = np.arange(3)
    las.header.global_encoding.waveform_data_packets_external = True
    las.header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('PROJCS["Lambert-93"]'))
    las.write(path := tmp_path / "in.las")
    for name, cause in (("out.laz", "no .wdp file"), ("out.csv", "Lambert-93")):
        with pytest.warns(io.FileWarning, match=cause):
            io.write(tmp_path / name, io.read(path))


def test_waveforms_beside_the_file_follow_it(tmp_path):
    las = laspy.create(point_format=9)
    las.header.global_encoding.waveform_data_packets_external = True
    las.write(tmp_path / "in.las")
    saved(tmp_path, "in.wdp", "waves")
    saved(tmp_path, "out.wdp", "stale")
    for name in ("in", "out"):
        io.write(tmp_path / f"{name}.laz", io.read(tmp_path / "in.las"))
        assert (tmp_path / f"{name}.wdp").read_text() == "waves"


def test_a_time_of_zero_is_no_part_of_the_stated_range(tmp_path):
    las = laspy.create(point_format=6, file_version="1.5")
    las.x, las.gps_time = np.arange(4), [0, 10, 20, 30]
    las.write(path := tmp_path / "in.las")
    io.write(path, io.read(path).select([0, 1, 2]))
    assert struct.unpack_from("<2d", path.read_bytes(), 375) == (20, 10)


@pytest.mark.parametrize("suffix", ["las", "laz"])
@pytest.mark.parametrize(
    ("at", "patch", "cause"),
    [
        (247, struct.pack("<Q", 4 * 10**9), "claims 4000000000 points"),
        (247, struct.pack("<Q", 2**64 - 1), "claims 18446744073709551615 points"),
        (107, struct.pack("<I", 4 * 10**9), "claims both"),
        (96, struct.pack("<I", 2**31), "points start at byte"),
        (25, b"\x09", "LAS 1.9"),
        (105, b"\x02\x00", "records have 2 bytes"),
        (131, bytes(8), "scale"),
    ],
)
def test_a_lying_header_is_refused(tmp_path, suffix, at, patch, cause):
    path = tmp_path / f"bad.{suffix}"
    io.write(path, survey())
    file = bytearray(path.read_bytes())
    file[at : at + len(patch)] = patch
    assert_refused(saved(tmp_path, path.name, file), cause)


def test_a_header_that_was_never_completed_is_not_an_empty_cloud(tmp_path):
    io.write(tmp_path / "bad.las", survey())
    file = bytearray((tmp_path / "bad.las").read_bytes())
    file[247:255] = bytes(8)
    assert_refused(saved(tmp_path, "bad.las", file), "claims no points")
