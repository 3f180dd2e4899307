"""`strewn raster`, against SciPy's interpolation and as GDAL reads it."""

import os
import struct
from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest
import rasterio

from classified_files import CORNER, linear, village, write, write_quarters
from strewn import survey

pytestmark = pytest.mark.usefixtures("command")


def read(path):
    """The heights, with NaN for no data, and the x and y of each cell's centre."""
    with rasterio.open(path) as raster:
        heights = raster.read(1, masked=True).filled(np.nan)
        rows, columns = np.indices(heights.shape) + 0.5
        across, _, west, _, down, north = raster.transform[:6]
        return heights, np.stack([west + across * columns, north + down * rows], -1)


def test_the_terrain_is_linear_between_the_ground_points(command):
    positions, classes = village(points=150_000)
    withheld = np.arange(len(classes)) < 50
    positions[withheld, 2] += 30
    write("a.laz", positions, classes, withheld=withheld)
    assert (
        command("raster", "a.laz", "-o", "a.tif", "--cell", 0.1)[0] == "a.tif: 1200 by 1200 cells\n"
    )
    heights, places = read("a.tif")
    assert np.isnan(heights).mean() < 1e-3
    expected = linear(positions[(classes == 2) & ~withheld], places[::3, ::3])
    assert np.nanquantile(abs(heights[::3, ::3] - expected), 0.999) < 1e-3
    with rasterio.open("a.tif") as raster:
        assert raster.crs.to_epsg() == 2154 and raster.units == ("metre",)
        assert raster.block_shapes == [(256, 256)] and raster.compression.name == "deflate"
        assert raster.overviews(1) == [2, 4, 8]
    with rasterio.open("a.tif", overview_level=0) as half:
        means = heights.reshape(600, 2, 600, 2).mean((1, 3))
        assert np.nanmax(abs(half.read(1) - means)) < 1e-4


@pytest.mark.parametrize("kind", ["dtm", "dsm", "chm"])
@pytest.mark.parametrize("step", [0.001, 1], ids=["scattered", "gridded"])
def test_tiles_give_the_raster_of_the_merged_file(kind, step):
    positions, classes = village()
    positions[:, :2] = (positions[:, :2] / step).round() * step
    write_quarters("tiles", positions, classes)
    survey.raster(write("all.laz", positions, classes), "all.tif", 0.4, kind=kind)
    whole, places = read("all.tif")
    paths = survey.raster("tiles", "out/", 0.4, kind=kind)
    assert paths == [Path(f"out/{number}.tif") for number in range(4)]
    for path in [*paths, *survey.raster("tiles", "mosaic.tif", 0.4, kind=kind)]:
        heights, own = read(path)
        column, row = np.round(abs(own[0, 0] - places[0, 0]) / 0.4).astype(int)
        expected = whole[row:, column:][: heights.shape[0], : heights.shape[1]]
        np.testing.assert_allclose(heights, expected, atol=1e-5, rtol=0)


def test_the_surface_is_the_highest_point_but_noise_and_the_canopy_is_above_the_terrain():
    positions, classes = village()
    classes[:20], positions[:20, 2] = 18, 500
    write("a.laz", positions, classes)
    dtm, dsm, chm = (
        read(*survey.raster("a.laz", f"{kind}.tif", 1, kind=kind))[0]
        for kind in ("dtm", "dsm", "chm")
    )
    columns, rows = np.floor((positions[20:, :2] - CORNER[:2] - [0, 120]) * [1, -1]).astype(int).T
    highest = np.full((121, 121), np.nan)
    np.fmax.at(highest, (rows, columns), positions[20:, 2])
    assert np.nanmax(abs(dsm - highest[:120, :120])) < 1e-4
    assert not np.isnan(dsm[1:-1, 1:-1]).any()
    np.testing.assert_allclose(chm, np.maximum(dsm - dtm, 0), atol=1e-4)


def test_a_hole_wider_than_the_gap_has_no_data():
    write("a.laz", *village())
    for gap, is_empty in ((40, True), (60, False)):
        assert np.isnan(read(*survey.raster("a.laz", "a.tif", 1, gap=gap))[0][60, 60]) == is_empty


@pytest.mark.parametrize("dialect", ["WKT1_GDAL", "WKT1_ESRI", "WKT2_2019"])
@pytest.mark.parametrize("code", ["EPSG:2263", "EPSG:6350+5703", "EPSG:26910+6360"])
def test_the_raster_has_the_system_and_the_units_of_its_input(code, dialect):
    positions, classes = village(points=500)
    write("a.laz", positions, classes, pyproj.CRS(code).to_wkt(dialect))
    heights, places = read(*survey.raster("a.laz", "a.tif", 5))
    assert np.nanmax(abs(heights - linear(positions[classes == 2], places))) < 1e-3
    with rasterio.open("a.tif") as raster:
        assert pyproj.CRS(raster.crs.to_wkt()).equals(code, ignore_axis_order=True)


def test_bounds_that_a_header_understates_cut_nothing_off():
    write_quarters("tiles", *village())
    before = read(*survey.raster("tiles", "right.tif", 1))[0]
    contents = bytearray(Path("tiles/3.laz").read_bytes())
    struct.pack_into("<4d", contents, 179, 10, 0, 10, 0)
    Path("tiles/3.laz").write_bytes(contents)
    (path,) = survey.raster(["tiles/3.laz"], "alone.tif", 1)
    assert read(path)[0].shape == (60, 60)
    struct.pack_into("<4d", contents, 179, *np.add.outer(CORNER[:2], [70, 60]).ravel())
    Path("tiles/3.laz").write_bytes(contents)
    np.testing.assert_array_equal(read(*survey.raster("tiles", "a.tif", 1))[0], before)


@pytest.mark.parametrize("output", ["out.tif", "out/"])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--cell", 1, "--ground-class", 11], "no ground points"),
        (["--cell", 0.001], "the limit for"),
        (["--cell", 1e-300], "the limit for"),
        (["other.laz", "--cell", 1], "must share a coordinate system"),
    ],
)
def test_what_cannot_be_done_ends_in_one_line(command, arguments, cause, output):
    write("a.laz", *village(points=500))
    write("other.laz", *village(points=500), "EPSG:32631")
    (line,) = command("raster", "a.laz", *arguments, "-o", output, status=1)[1]
    assert cause in line
    assert sorted(os.listdir()) == ["a.laz", "other.laz"]


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
def test_a_disk_that_fills_leaves_the_old_raster(command):
    import resource

    write("a.laz", *village())
    Path("a.tif").write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        (line,) = command("raster", "a.laz", "-o", "a.tif", "--cell", 0.2, status=1)[1]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "a.tif" in line and Path("a.tif").read_text() == "old"
    assert sorted(os.listdir()) == ["a.laz", "a.tif"]


def test_a_real_tile_agrees_with_scipy(sample_data):
    path = sample_data / "airborne/lidarhd_77055_627760.laz"
    heights, places = read(*survey.raster(path, "a.tif", 0.5))
    data = laspy.read(path)
    expected = linear(data.xyz[data.classification == 2], places)
    assert np.sqrt(np.nanmean((heights - expected) ** 2)) < 0.02
    assert (np.isnan(heights) & ~np.isnan(expected)).mean() < 0.02
