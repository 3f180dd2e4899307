"""Many files, large files, and their edges."""

import os
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import strewn
from strewn import io, survey
from survey_files import (
    CORNER,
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
FAR = CLOUD | {"positions": np.add(CLOUD["positions"], [0, 500, 0])}


def joined(folder, name="classification"):
    return np.concatenate([column(path, name) for path in sorted(Path(folder).glob("[!.]*"))])


@pytest.mark.parametrize("suffix", ["las", "laz"])
def test_a_file_in_many_parts_and_blocks_gets_the_whole_clouds_labels(command, model_path, suffix):
    cloud = terrain(450_000, (150, 120))
    # The first half comes in strips, which a writer can follow, and the rest in no order.
    cloud = rows_of(cloud, np.r_[np.argsort(cloud["positions"][:225_000, 0]), 225_000:450_000])
    cloud["classification"][::1000] = 7
    name = write_tile(f"in.{suffix}", cloud)
    arguments = "segment", model_path, name, "--confidence", "-o"
    command(*arguments, f"a.{suffix}", "--tile", 50, "--threads", 3)
    command(*arguments, f"b.{suffix}", "--threads", 1)
    assert Path(f"a.{suffix}").read_bytes() == Path(f"b.{suffix}").read_bytes()
    before, after = laspy.read(name), laspy.read(f"a.{suffix}")
    before.classification = strewn.load(model_path).segment(io.read(name))
    for field in before.points.array.dtype.names:
        assert (before.points.array[field] == after.points.array[field]).all()


@pytest.mark.parametrize("system", [None, projected("Site")])
@pytest.mark.parametrize("options", ["--threads 1", "--threads 2 --tile 12", "--seamless"])
def test_adjacent_tiles_get_the_merged_files_labels(command, model_path, options, system):
    rows = write_quarters(CLOUD, "tiles", system=system)
    write_tile("merged.laz", rows_of(CLOUD, np.concatenate(rows)))
    command("segment", model_path, "merged.laz", "-o", "whole.laz", "--confidence")
    _, lines = command(
        "segment", model_path, "tiles", "-o", "one", "--confidence", *options.split()
    )
    assert (joined("one") == column("whole.laz")).all() and not lines
    assert (joined("one", "confidence") == column("whole.laz", "confidence")).all()


IS_WEST = CLOUD["positions"][:, 0] < CORNER[0] + 17.3
LOCAL = CLOUD | {"positions": CLOUD["positions"] - CORNER}


@pytest.mark.parametrize(
    ("cloud", "is_first", "systems", "options"),
    [
        (CLOUD, IS_WEST, ["Site", "Site"], ["--separate"]),
        (CLOUD, IS_WEST, ["North", "South"], []),
        (CLOUD, np.arange(6000) < 3000, ["Site", "Site"], []),
        (LOCAL, IS_WEST, [None, None], []),
    ],
    ids=["asked", "two systems", "two scans of one place", "a scanner's own frame"],
)
def test_files_that_are_no_survey_are_labelled_alone(
    command, model_path, cloud, is_first, systems, options
):
    alone = []
    for name, rows, system in zip("ab", [is_first, ~is_first], systems, strict=True):
        write_tile(f"{name}.las", rows_of(cloud, rows), system=system and projected(system))
        alone.extend(strewn.load(model_path).segment(io.read(f"{name}.las")))
    command("segment", model_path, "a.las", "b.las", "-o", "out", *options)
    assert joined("out").tolist() == alone


@pytest.mark.parametrize("pattern", ["in/{year}/{side}.las", "in/{side}_{year}.las"])
def test_two_surveys_of_one_area_lend_each_other_nothing(command, model_path, pattern):
    clouds = {2019: CLOUD, 2023: terrain(seed=1)}
    for year, cloud in clouds.items():
        os.makedirs(f"in/{year}")
        cloud = clouds[year] = rows_of(cloud, np.argsort(cloud["positions"][:, 0]))
        for side, rows in {"a": slice(3000), "b": slice(3000, None)}.items():
            write_tile(pattern.format(year=year, side=side), rows_of(cloud, rows))
    command("segment", model_path, "in", "-o", "out")
    for year, cloud in clouds.items():
        paths = [pattern.replace("in", "out", 1).format(year=year, side=side) for side in "ab"]
        found = np.concatenate([column(path) for path in paths])
        assert (found == strewn.load(model_path).segment(cloud)).all()


def test_each_file_keeps_the_unit_of_its_heights(command):
    model = model_with("own.safetensors", unit=METRE)
    heights = 'VERT_CS["Up",VERT_DATUM["Sea",2005],UNIT["foot",0.3048]]'
    feet = CLOUD | {"positions": CLOUD["positions"] / [1, 1, 0.3048]}
    both = f'COMPD_CS["Both",{projected("Site")},{heights}]'
    write_tile("a.las", rows_of(CLOUD, IS_WEST), system=projected("Site"))
    write_tile("b.las", rows_of(feet, ~IS_WEST), system=both, scale=1e-6)
    command("segment", model, "a.las", "b.las", "-o", "out")
    merged = strewn.load(model).segment(rows_of(CLOUD, np.argsort(~IS_WEST, stable=True)))
    assert (joined("out") != merged).mean() < 0.001


def test_a_stray_point_or_a_slant_makes_no_false_neighbour_and_no_seam(command, model_path):
    x, y, _ = LOCAL["positions"].T
    strips = [rows_of(CLOUD, (x + y) // 18 == strip) for strip in range(4)]
    strips[0]["positions"][0] = 0
    os.mkdir("strips")
    for number, strip in enumerate(strips):
        write_tile(f"strips/{number}.las", strip, scale=0.005)
    command("segment", model_path, "strips", "-o", "out")
    clouds = [io.read(f"strips/{number}.las") for number in range(4)]
    merged = {name: np.concatenate([cloud[name] for cloud in clouds]) for name in CLOUD}
    assert (joined("out") == strewn.load(model_path).segment(merged)).all()


def test_subfolders_are_mirrored_and_other_files_are_named(command, model_path):
    os.makedirs("site/north")
    write_tile("site/north/a.las", rows_of(CLOUD, IS_WEST))
    write_tile("site/a.las", rows_of(CLOUD, ~IS_WEST))
    Path("site/north/facade.E57").touch()
    Path("site/a.lax").touch()
    for _ in range(2):
        _, (line,) = command("segment", model_path, "site", "-o", "site/out")
        assert "facade.E57" in line and "lax" not in line
    written = {path.as_posix() for path in Path("site/out").rglob("*.las")}
    assert written == {"site/out/a.las", "site/out/north/a.las"}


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


@pytest.mark.parametrize(
    ("bounds", "status"), [([0] * 6, 0), ([2, 1] * 3, 0), ([770_505, 770_500, 7e6, 6e6, 30, 0], 1)]
)
def test_wrong_bounds_in_a_header_leave_no_silent_seam(command, model_path, bounds, status):
    write_quarters(CLOUD, "tiles")
    command("segment", model_path, "tiles", "-o", "right")
    tile = bytearray(Path("tiles/1.laz").read_bytes())
    struct.pack_into("<6d", tile, 179, *bounds)
    Path("tiles/1.laz").write_bytes(tile)
    _, lines = command("segment", model_path, "tiles", "-o", "out", status=status)
    assert [("1.laz" in line and "seam" in line) for line in lines] == [True] * status
    assert status or (joined("out") == joined("right")).all()


def test_mixed_coordinate_systems_are_refused_before_the_work(command, model_path):
    write_tile("a.las", CLOUD, system=projected("North"))
    write_tile("b.las", CLOUD, system=projected("South", "foot", 0.3048))
    _, (line,) = command(
        "segment", model_path, "a.las", "b.las", "-o", "out", "--seamless", status=1
    )
    assert all(word in line for word in ("a.las", "North", "b.las", "South"))
    assert not os.path.exists("out")


@pytest.mark.parametrize("options", [["--threads", 1], ["--threads", 2, "--seamless"]])
def test_a_bad_file_stops_no_other_and_its_repair_leaves_no_seam(command, model_path, options):
    write_quarters(CLOUD, "tiles")
    arguments = "segment", model_path, "tiles", *options, "-o"
    command(*arguments, "right")
    whole = Path("tiles/2.laz").read_bytes()
    Path("tiles/2.laz").write_bytes(whole[:-3000])
    out, lines = command(*arguments, "out", status=1)
    assert ["2.laz" in line for line in lines if "error" in line] == [True]
    assert "3 of 4 files" in out and "1 failed" in out and "2.laz" in out.splitlines()[-1]
    assert list(contents("out")) == ["0.laz", "1.laz", "3.laz"]
    Path("tiles/2.laz").write_bytes(whole)
    command(*arguments, "out", "--resume")
    assert contents("out") == contents("right")


@pytest.mark.parametrize(
    ("change", "options", "redone"),
    [
        (lambda: None, ["--threads", 2, "--tile", 30], 0),
        (lambda: os.remove("out/3.laz"), [], 1),
        (lambda: os.truncate("out/3.laz", 3000), [], 1),
        (lambda: shutil.copy("tiles/3.laz", "out"), [], 1),
        (lambda: write_tile("tiles/far.laz", FAR | {"intensity": FAR["intensity"] // 2}), [], 1),
        (lambda: shutil.copy("out/3.laz", "tiles"), [], 4),
        (lambda: os.remove("tiles/3.laz"), [], 3),
        (lambda: None, ["--separate"], 4),
        (lambda: None, ["--confidence"], 5),
        (lambda: None, ["--keep-class", 2], 5),
        (lambda: None, ["--units", "ft"], 5),
        (lambda: model_with("model", voxel_size=1), [], 5),
    ],
)
def test_resuming_redoes_what_would_now_differ(command, change, options, redone):
    write_quarters(CLOUD, "tiles")
    write_tile("tiles/far.laz", FAR)
    command("segment", model_with("model"), "tiles", "-o", "out")
    change()
    arguments = "segment", "model", "tiles", *options, "--picture"
    out, _ = command(*arguments, "resumed.png", "-o", "out", "--resume")
    command(*arguments, "afresh.png", "-o", "afresh")
    assert out.splitlines()[-1].startswith(f"{redone} of ")
    assert contents("afresh").items() <= contents("out").items()
    assert Path("resumed.png").read_bytes() == Path("afresh.png").read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_is_read_as_people_save_it(command, model_path, encoding):
    write_quarters(CLOUD, "forêt")
    lines = ["# north", '"forêt/1.laz"', "", "  3.laz "]
    Path("forêt/list.txt").write_bytes("\r\n".join(lines).encode(encoding))
    command("segment", model_path, "@forêt/list.txt", "-o", "listed")
    command("segment", model_path, "forêt", "-o", "all")
    assert list(contents("listed")) == ["1.laz", "3.laz"] and len(contents("all")) == 4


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
    assert "pip install" in command("train", "a.laz", "--classes", "a=1", "-o", "b", status=1)[1][0]


def test_python_writes_what_the_command_writes(command, model_path):
    write_quarters(CLOUD, "tiles")
    command(
        "segment", model_path, "tiles", "-o", "a", "--seamless", "--confidence", "--keep-class", 6
    )
    paths = survey.segment(model_path, "tiles", "b", seamless=True, confidence=True, keep_class=[6])
    assert contents("a") == contents("b") and paths == sorted(Path("b").glob("*.laz"))
    with pytest.raises(FileNotFoundError, match=r"absent\.laz"):
        survey.segment(strewn.load(model_path), ["absent.laz", "tiles/0.laz"], "c")
    assert list(contents("c")) == ["0.laz"]
