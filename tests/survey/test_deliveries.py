"""Many files, large files, and their edges."""

import os
import struct
from pathlib import Path

import numpy as np
import pytest

import strewn
from strewn import io, survey
from survey_files import (
    METRE,
    column,
    contents,
    laspy,
    model_with,
    projected,
    rows_of,
    terrain,
    write_quarters,
    write_tile,
)

CLOUD = terrain()


def joined(folder, name="classification"):
    return np.concatenate([column(path, name) for path in sorted(Path(folder).iterdir())])


@pytest.mark.parametrize("suffix", ["las", "laz"])
def test_a_file_in_many_parts_and_blocks_gets_the_whole_clouds_labels(command, model_path, suffix):
    cloud = terrain(450_000, (150, 120))
    # The first half comes in strips, which a writer can follow, and the rest in no order.
    cloud = rows_of(cloud, np.r_[np.argsort(cloud["positions"][:225_000, 0]), 225_000:450_000])
    cloud["classification"][::1000] = 7
    name = write_tile(f"in.{suffix}", cloud)
    command(
        "segment",
        model_path,
        name,
        "-o",
        f"a.{suffix}",
        "--tile",
        50,
        "--threads",
        3,
        "--confidence",
    )
    command("segment", model_path, name, "-o", f"b.{suffix}", "--threads", 1, "--confidence")
    assert Path(f"a.{suffix}").read_bytes() == Path(f"b.{suffix}").read_bytes()
    before, after = laspy.read(name), laspy.read(f"a.{suffix}")
    before.classification = strewn.load(model_path).segment(io.read(name))
    for field in before.points.array.dtype.names:
        assert (before.points.array[field] == after.points.array[field]).all()


@pytest.mark.parametrize("options", ["--threads 1", "--threads 2 --tile 12"])
def test_seamless_tiles_get_the_merged_files_labels(command, model_path, options):
    rows = write_quarters(CLOUD, "tiles")
    write_tile("merged.laz", rows_of(CLOUD, np.concatenate(rows)))
    command("segment", model_path, "merged.laz", "-o", "whole.laz", "--confidence")
    command("segment", model_path, "tiles", "-o", "apart")
    _, lines = command(
        "segment", model_path, "tiles", "-o", "one", "--seamless", "--confidence", *options.split()
    )
    assert (joined("one") == column("whole.laz")).all() and not lines
    np.testing.assert_allclose(
        joined("one", "confidence"), column("whole.laz", "confidence"), atol=1e-6
    )
    assert (joined("apart") != column("whole.laz")).any()


def test_seamless_files_may_overlap_lack_a_header_or_be_replaced(command, model_path):
    os.mkdir("strips")
    write_tile("strips/a.laz", rows_of(CLOUD, slice(3000)))
    io.write("strips/b.ply", rows_of(CLOUD, slice(3000, None)))
    command("segment", model_path, "strips", "-o", "strips", "--seamless")
    codes = [*column("strips/a.laz"), *io.read("strips/b.ply")["classification"]]
    assert codes == strewn.load(model_path).segment(CLOUD).tolist()


def test_a_tile_with_no_coordinate_system_takes_the_surveys_units(command):
    model, feet = model_with("own.safetensors", unit=METRE), CLOUD["positions"] / 0.3048
    is_west = feet[:, 0] < feet[:, 0].mean()
    for name, rows, system in [
        ("a", is_west, None),
        ("b", ~is_west, projected("Site", "foot", 0.3048)),
    ]:
        write_tile(
            f"{name}.las", rows_of(CLOUD | {"positions": feet}, rows), system=system, scale=1e-6
        )
    command("segment", model, "a.las", "b.las", "-o", "out", "--seamless")
    assert (column("out/a.las") != strewn.load(model).segment(CLOUD)[is_west]).mean() < 0.001


@pytest.mark.parametrize(("bounds", "is_reported"), [([0] * 6, False), ([2, 1] * 3, True)])
def test_wrong_bounds_in_a_header_leave_no_silent_seam(command, model_path, bounds, is_reported):
    write_quarters(CLOUD, "tiles")
    command("segment", model_path, "tiles", "-o", "right", "--seamless")
    tile = bytearray(Path("tiles/1.laz").read_bytes())
    struct.pack_into("<6d", tile, 179, *bounds)
    Path("tiles/1.laz").write_bytes(tile)
    _, lines = command("segment", model_path, "tiles", "-o", "out", "--seamless")
    assert any("1.laz" in line and "seam" in line for line in lines) == is_reported
    assert is_reported or (joined("out") == joined("right")).all()


def test_mixed_coordinate_systems_are_refused_before_the_work(command, model_path):
    write_tile("a.las", CLOUD, system=projected("North"))
    write_tile("b.las", CLOUD, system=projected("South", "foot", 0.3048))
    _, (line,) = command(
        "segment", model_path, "a.las", "b.las", "-o", "out", "--seamless", status=1
    )
    assert all(word in line for word in ("a.las", "North", "b.las", "South"))
    assert not os.path.exists("out")


@pytest.mark.parametrize("options", [["--threads", 1], ["--threads", 2, "--seamless"]])
def test_a_bad_file_stops_no_other_and_the_run_can_be_resumed(command, model_path, options):
    write_quarters(CLOUD, "tiles")
    arguments = "segment", model_path, "tiles", *options, "-o"
    command(*arguments, "right")
    whole = Path("tiles/2.laz").read_bytes()
    Path("tiles/2.laz").write_bytes(whole[:-3000])
    out, lines = command(*arguments, "out", status=1)
    assert ["2.laz" in line for line in lines if "error" in line] == [True]
    assert "3 of 4 files" in out and "1 failed" in out and "2.laz" in out.splitlines()[-1]
    assert sorted(os.listdir("out")) == ["0.laz", "1.laz", "3.laz"]

    Path("tiles/2.laz").write_bytes(whole)
    Path("out/3.laz").write_bytes(Path("out/3.laz").read_bytes()[:-3000])
    stamps = [os.stat(f"out/{number}.laz").st_ino for number in (0, 1)]
    out, _ = command(*arguments, "out", "--resume")
    assert "2 of 4 files labelled, 2 already finished" in out
    assert stamps == [os.stat(f"out/{number}.laz").st_ino for number in (0, 1)]
    assert all(contents("out")[name] == contents("right")[name] for name in ("2.laz", "3.laz"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_is_read_as_people_save_it(command, model_path, encoding):
    write_quarters(CLOUD, "forêt")
    lines = ["# north", '"forêt/1.laz"', "", "  3.laz "]
    Path("forêt/list.txt").write_bytes("\r\n".join(lines).encode(encoding))
    command("segment", model_path, "@forêt/list.txt", "-o", "listed")
    command("segment", model_path, "forêt", "-o", "all")
    assert sorted(os.listdir("listed")) == ["1.laz", "3.laz"] and len(os.listdir("all")) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("empty -o out", "empty: this folder holds no point cloud"),
        ("@absent.txt -o out", "absent.txt: "),
        ("a.ply -o . --resume", "cannot be resumed"),
        ("a.bin a.ply -o out", "would both be written"),
        ("a.bin a.ply -o .", "which is another input"),
        ("a.ply -o out.ply --attribute x", "cannot be named 'x'"),
        ("a.ply -o out.ply --confidence=classification", "an attribute of its own"),
        ("a.bin -o out.ply --only-class 1", "has no classification"),
        ("a.ply -o out.ply --scheduler tcp://127.0.0.1:1", "Python package"),
    ],
)
def test_a_run_that_cannot_work_ends_in_one_line(command, model_path, arguments, message):
    os.mkdir("empty")
    io.write("a.ply", CLOUD)
    np.ones((5, 4), "<f4").tofile("a.bin")
    before = sorted(os.listdir()), Path("a.ply").read_bytes()
    _, (line,) = command("segment", model_path, *arguments.split(), status=1)
    assert message in line and before == (sorted(os.listdir()), Path("a.ply").read_bytes())


def test_far_outliers_are_labelled_alone(command, model_path):
    far = CLOUD | {"positions": CLOUD["positions"].copy()}
    far["positions"][:2, :2] += [[1e6, 0], [-3e5, 4e6]]
    io.write("in.ply", far)
    command("segment", model_path, "in.ply", "-o", "out.ply", "--tile", 20)
    assert (io.read("out.ply")["classification"] == strewn.load(model_path).segment(far)).all()


def test_the_binary_says_where_training_is(command):
    assert "pip install" in command("train", "a.laz", "--classes", "a=1", "-h", status=1)[1][0]


def test_python_writes_what_the_command_writes(command, model_path):
    write_quarters(CLOUD, "tiles")
    command(
        "segment", model_path, "tiles", "-o", "a", "--seamless", "--confidence", "--keep-class", 6
    )
    paths = survey.segment(model_path, "tiles", "b", seamless=True, confidence=True, keep_class=[6])
    assert contents("a") == contents("b") and paths == sorted(Path("b").iterdir())
    with pytest.raises(FileNotFoundError, match=r"absent\.laz"):
        survey.segment(strewn.load(model_path), ["absent.laz", "tiles/0.laz"], "c")
    assert os.listdir("c") == ["0.laz"]
