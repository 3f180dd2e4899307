"""The `strewn` command, through the code that the wheel's script calls."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import strewn
from strewn import io


def with_gaps(cloud):
    positions = cloud["positions"].copy()
    positions[[3, 40]] = np.nan
    return cloud | {"positions": positions}


def test_info_counts_every_row_and_bounds_the_finite_ones(command, survey):
    io.write("in.ply", cloud := with_gaps(survey))
    report = json.loads(command("info", "in.ply", "--json")[0])
    assert (report["points"], report["finite"]) == (3000, 2998)
    assert report["fields"] == ["x", "y", "z", "intensity", "classification"]
    assert report["min"] == np.nanmin(cloud["positions"], 0).tolist()
    assert report["max"] == np.nanmax(cloud["positions"], 0).tolist()
    text = command("info", "in.ply")[0]
    assert (
        "3000 (2 with no position)" in text and f"{report['max'][1]}" in text and "uint16" in text
    )


def test_options_settle_an_ambiguous_file(command, tmp_path):
    (tmp_path / "in.dat").write_text("9 9\n7|1,5|2|3\n")
    options = "--format csv --skip 1 --delimiter | --decimal , --columns _,z,y,x"
    assert json.loads(command("info", "in.dat", "--json", *options.split())[0])["min"] == [
        3,
        2,
        1.5,
    ]


def test_voxelize_averages_measurements_and_counts_codes(command, survey):
    cloud = with_gaps(survey) | {"label": survey["classification"].astype(np.float32)}
    cloud["positions"] -= [770_510, 6_277_510, 21]
    io.write("in.ply", cloud)
    _, (warning,) = command("voxelize", "in.ply", "--size", 1.1, "-o", "out.ply")
    assert "2 points" in warning
    voxels = {}
    for row in np.flatnonzero(np.isfinite(cloud["positions"][:, 0])):
        voxels.setdefault(tuple(np.floor(cloud["positions"][row] / 1.1)), []).append(row)

    def each(name, function):
        return [function(cloud[name][rows]) for rows in voxels.values()]

    out, modes = io.read("out.ply"), each("classification", lambda v: np.bincount(v).argmax())
    np.testing.assert_allclose(out["positions"], each("positions", lambda v: v.mean(0)), atol=1e-9)
    np.testing.assert_allclose(out["intensity"], each("intensity", np.mean), atol=0.5)
    assert out["classification"].tolist() == out["label"].tolist() == modes


@pytest.mark.parametrize("name", ["in.ply", "out.pcd", "out.csv", "out.laz"])
def test_segment_writes_the_same_points_with_their_classes(command, model_path, survey, name):
    io.write("in.ply", cloud := with_gaps(survey))
    summary, (warning,) = command("segment", model_path, "in.ply", "-o", name, "--tile", 9)
    assert "in.ply: 2 points" in warning and "vegetation" in summary
    codes, out = strewn.load(model_path).segment(cloud), io.read(name)
    np.testing.assert_array_equal(
        out["classification"], np.where(codes < 0, cloud["classification"], codes)
    )
    np.testing.assert_allclose(out["positions"], cloud["positions"], rtol=0, atol=1e-6)
    np.testing.assert_array_equal(out["intensity"], cloud["intensity"])


@pytest.mark.parametrize("point_format", [1, 7])
def test_from_las_to_las_only_the_classes_change(command, model_path, survey, point_format):
    laspy = pytest.importorskip("laspy")
    before = laspy.create(point_format=point_format)
    before.header.offsets, before.header.scales = [770_000, 6_277_000, 0], [0.001] * 3
    before.add_extra_dim(laspy.ExtraBytesParams("depth", "i2", scales=[0.1], offsets=[5]))
    before.vlrs.append(laspy.VLR("LASF_Projection", 2112, "", b'LOCAL_CS["site"]\0'))
    before.xyz, before.intensity = survey["positions"], survey["intensity"]
    before.depth, before.synthetic = survey["intensity"], survey["intensity"] % 2
    before.write("in.las")
    command("segment", model_path, "in.las", "-o", "out.las")
    after = laspy.read("out.las")
    assert set(np.unique(after.classification)) == {2, 5, 6}
    before.classification = after.classification
    assert after.points.array.tobytes() == before.points.array.tobytes()
    assert after.vlrs.get_by_id("LASF_Projection")[0].string == 'LOCAL_CS["site"]'


def test_several_inputs_go_to_a_folder_and_a_bad_one_stops_no_other(
    command, model_path, survey, tmp_path
):
    io.write("a.laz", survey)
    (tmp_path / "b.laz").write_bytes((tmp_path / "a.laz").read_bytes()[:900])
    np.ones((5, 4), "<f4").tofile("c.bin")
    arguments = ["a.laz", "b.laz", "c.bin", "-o", "out", "--picture", "all.png"]
    _, (error,) = command("segment", model_path, *arguments, status=1)
    assert "b.laz" in error and sorted(os.listdir("out")) == [".strewn", "a.laz", "c.ply"]
    assert (tmp_path / "all.png").read_bytes().startswith(b"\x89PNG")


def test_the_picture_shows_every_class(command, model_path, survey):
    image = pytest.importorskip("matplotlib.image")
    io.write("in.ply", survey)
    command("segment", model_path, "in.ply", "-o", "out.ply", "--picture", "out.png")
    pixels = image.imread("out.png")
    assert pixels.shape[1] > pixels.shape[0] > 500
    red, green, blue = pixels[:700].reshape(-1, 3).T
    for shown in (green > 1.5 * red, red > 2 * green, (red < 1.2 * green) & (red > 1.3 * blue)):
        assert shown.mean() > 0.01


def test_an_empty_cloud_passes_through(command, model_path, survey):
    io.write("in.ply", {name: values[:0] for name, values in survey.items()})
    assert json.loads(command("info", "in.ply", "--json")[0])["min"] is None
    command("voxelize", "in.ply", "--size", 1, "-o", "a.ply")
    command("segment", model_path, "in.ply", "-o", "b.ply", "--picture", "b.png")
    assert len(io.read("a.ply")["positions"]) == len(io.read("b.ply")["positions"]) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("info absent.las", "absent.las: "),
        ("segment cut in.ply -o out.ply", "cut: the model is truncated"),
        ("segment later in.ply -o out.ply", "later: the model has format version 7"),
        ("segment in.ply in.ply -o out.ply", "in.ply: this is not a safetensors file"),
        ("segment . in.ply -o out.ply", ".: "),
        ("segment model bare.ply -o out.ply", "bare.ply: the cloud has no attribute 'intensity'"),
        ("segment model in.ply -o out.doc", "out.doc: its extension"),
        ("segment model in.ply -o out.bin", "out.bin: a .bin file has no place"),
        ("segment model in.ply -o no/out.ply", "its folder does not exist"),
        ("segment model in.ply bare.ply -o out.ply", "must be a folder"),
        ("segment model in.ply ./in.ply -o out", "would both be written"),
        ("segment model in.ply -o out/ --picture in.ply", "must end in .png"),
        ("segment model absent.ply -o out/ --encoding compressed", "no compressed encoding"),
        ("voxelize in.ply --size 1e-9 -o out.ply", "in.ply: x runs from"),
    ],
)
def test_a_failure_is_one_line_and_writes_nothing(
    command, model_path, survey, tmp_path, arguments, message
):
    model = model_path.read_bytes()
    later = re.sub(rb'(?<="format_version":").', b"7", model)
    for name, contents in {"model": model, "cut": model[:-9], "later": later}.items():
        (tmp_path / name).write_bytes(contents)
    io.write("in.ply", survey)
    io.write("bare.ply", {"positions": survey["positions"]})
    before = sorted(os.listdir())
    out, (line,) = command(*arguments.split(), status=1)
    assert message in line and not out and sorted(os.listdir()) == before


@pytest.mark.parametrize(
    "option", ["--size 0", "--size -1", "--size nan", "--size 1 --threads 0", ""]
)
def test_a_senseless_option_is_a_usage_error(command, option):
    assert command("voxelize", "in.ply", "-o", "out.ply", *option.split(), status=2)[1]


def test_a_write_that_fails_leaves_the_input_whole(model_path, survey, tmp_path):
    resource = pytest.importorskip("resource")
    io.write(path := tmp_path / "in.las", survey)
    before = path.read_bytes()
    result = subprocess.run(
        [sys.executable, "-m", "strewn", "segment", model_path, path, "-o", path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and "in.las" in result.stderr
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]
