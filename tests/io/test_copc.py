"""COPC from any input, and older point formats made new."""

import laspy
import numpy as np
import pytest

from strewn import io

pytestmark = pytest.mark.filterwarnings("error::strewn.io.FileWarning")
CORNER = np.array([770_000, 6_277_000, 20])


def legacy(path, points=2000, point_format=3, version="1.2", keys=((3072, 2154), (4096, 5720))):
    rng = np.random.default_rng(0)
    header = laspy.LasHeader(point_format=point_format, version=version)
    header.offsets = CORNER
    directory = [1, 1, 0, len(keys), *(word for key, code in keys for word in (key, 0, 1, code))]
    header.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", np.uint16(directory).tobytes()))
    header.add_extra_dim(laspy.ExtraBytesParams("row", "u4"))
    data = laspy.LasData(header)
    data.xyz = rng.uniform(0, [300, 200, 9], (points, 3)) + CORNER
    for field in list(header.point_format.standard_dimensions)[3:]:
        high = min(field.max, 90 if "angle" in field.name else 60_000)
        data[field.name] = rng.integers(0, int(high), points, endpoint=True)
    data["row"] = np.arange(points)
    data.write(path)
    return laspy.read(path)


def assert_same_values(new, old):
    order = np.argsort(new["row"])
    for name in old.point_format.dimension_names:
        is_rank = name == "scan_angle_rank"
        values = np.round(new.scan_angle * 0.006) if is_rank else np.asarray(new[name])
        np.testing.assert_array_equal(values[order], old[name], err_msg=name)


@pytest.mark.parametrize("point_format", [6, 7, 8])
@pytest.mark.parametrize(
    ("old_format", "version"), [(0, "1.1"), (3, "1.2"), (5, "1.3"), (1, "1.4")]
)
def test_an_upgrade_keeps_every_value_and_the_system(tmp_path, old_format, version, point_format):
    old = legacy(tmp_path / "old.las", 200, old_format, version)
    io.write(tmp_path / "new.laz", io.read(tmp_path / "old.las"), point_format=point_format)
    new = laspy.read(tmp_path / "new.laz")
    assert (str(new.header.version), new.point_format.id) == ("1.4", point_format)
    assert_same_values(new, old)
    assert new.header.global_encoding.wkt and not new.header.vlrs.get("GeoKeyDirectoryVlr")
    assert [part.to_epsg() for part in new.header.parse_crs().sub_crs_list] == [2154, 5720]


@pytest.mark.parametrize(("name", "number"), [("a.las", 3), ("a.ply", 6)])
def test_a_point_format_that_cannot_be_is_refused(tmp_path, name, number):
    with pytest.raises(ValueError, match="point_format"):
        io.write(tmp_path / name, {"positions": np.eye(3)}, point_format=number)
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def indexed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copc")
    old = legacy(folder / "old.las", 260_000)
    io.write(folder / "new.copc.laz", io.read(folder / "old.las"))
    return old, folder / "new.copc.laz"


def test_copc_has_every_point_and_answers_queries_at_each_level(indexed):
    old, path = indexed
    assert_same_values(laspy.read(path, laz_backend=laspy.LazBackend.Laszip), old)
    low, high = CORNER[:2] + np.array([[40.007, 70.007], [190.003, 160.003]])
    is_inside = ((old.xyz[:, :2] > low) & (old.xyz[:, :2] < high)).all(1)
    with laspy.CopcReader.open(path) as reader:
        assert reader.header.point_format.id == 7
        levels = [np.asarray(reader.query(level=level)["row"]) for level in range(2)]
        assert sorted(np.concatenate(levels)) == list(range(len(old)))
        for level, rows in enumerate(levels):
            found = reader.query(laspy.copc.Bounds(low, high), level=level)["row"]
            assert sorted(found) == sorted(rows[is_inside[rows]])
    # The root is an even sample of the whole.
    counts = np.histogram2d(*old.xyz[levels[0], :2].T, bins=4)[0]
    assert counts.min() > 0.8 * counts.max()


def test_copc_stays_copc_in_place_with_its_rows_in_order(indexed, tmp_path):
    (path := tmp_path / "tile.laz").write_bytes(indexed[1].read_bytes())
    cloud = io.read(path)
    io.write(path, cloud | {"classification": np.full(len(cloud["row"]), 6)})
    assert io.read(path)["row"].tolist() == cloud["row"].tolist()
    with laspy.CopcReader.open(path) as reader:
        assert set(reader.query().classification) == {6}

    some = io.read(path).select(np.arange(0, 900, 3))
    io.write(tmp_path / "plain.laz", some)
    assert io.read(tmp_path / "plain.laz")["row"].tolist() == some["row"].tolist()
    io.write(path, some)
    with laspy.CopcReader.open(path) as reader:
        assert sorted(reader.query()["row"]) == sorted(some["row"])


@pytest.mark.parametrize("points", [0, 1, 120_000])
def test_points_in_one_place_make_a_valid_index(tmp_path, points):
    io.write(path := tmp_path / "a.COPC.laz", {"positions": np.ones((points, 3))})
    with laspy.CopcReader.open(path) as reader:
        assert len(reader.query()) == points
