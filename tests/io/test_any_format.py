"""What holds whatever the format: nothing is lost, and a failure damages nothing."""

import os
import stat
import subprocess
import sys
import threading

import numpy as np
import pytest

from file_checks import assert_holds, assert_refused, saved, survey
from strewn import io

BINARY = [
    ("las", None),
    ("laz", None),
    ("ply", None),
    ("ply", "big_endian"),
    ("pcd", "binary"),
    ("pcd", "compressed"),
]
KINDS = [
    *BINARY,
    ("ply", "ascii"),
    ("pcd", "ascii"),
    ("pts", None),
    ("xyz", None),
    ("csv", None),
    ("tsv", None),
]
# LAS computes a position from an integer, which may round its last bit another way.
LAST_BIT = 1e-9
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and processes")


def through(folder, cloud, suffix, encoding):
    io.write(folder / f"cloud.{suffix}", cloud, encoding=encoding, raw_values=True)
    return io.read(folder / f"cloud.{suffix}")


@pytest.mark.parametrize("first", KINDS, ids=str)
def test_conversion_between_any_two_formats_keeps_everything(tmp_path, first):
    source = through(tmp_path, survey(60), *first)
    for second in KINDS:
        tolerance = LAST_BIT if {first[0], second[0]} & {"las", "laz"} else 0
        assert_holds(through(tmp_path, source, *second), survey(60), tolerance)


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize(
    "positions", [np.zeros((0, 3)), [[1, 2, 3]], [[np.nan] * 3, [1, 2, 3]], [[np.nan] * 3]], ids=str
)
def test_the_smallest_clouds_survive(tmp_path, kind, positions):
    for cloud in (
        {"positions": positions},
        {"positions": positions, "label": [7] * len(positions)},
    ):
        assert_holds(through(tmp_path, cloud, *kind), cloud)


@pytest.mark.parametrize(
    "kind", [("laz", None), ("ply", None), ("pcd", "compressed"), ("csv", None)], ids=str
)
def test_the_same_bytes_at_any_thread_count(tmp_path, at_thread_counts, kind):
    cloud = dict(list(survey(110_000).items())[:3])

    def written():
        assert_holds(through(tmp_path, cloud, *kind), cloud, LAST_BIT)
        return (tmp_path / f"cloud.{kind[0]}").read_bytes()

    assert len(set(at_thread_counts(written))) == 1


@pytest.mark.parametrize("kind", BINARY, ids=str)
def test_a_binary_file_cut_anywhere_is_refused(tmp_path, kind):
    through(tmp_path, survey(60), *kind)
    file = (tmp_path / f"cloud.{kind[0]}").read_bytes()
    for size in np.linspace(0, len(file) - 8, 60).astype(int):
        assert_refused(saved(tmp_path, f"cut.{kind[0]}", file[:size]), "truncated|empty")


@pytest.mark.parametrize("suffix", ["laz", "ply", "pcd"])
def test_contents_count_for_more_than_the_extension(tmp_path, suffix):
    io.write(tmp_path / "cloud.txt", survey(), format=suffix)
    assert_holds(io.read(tmp_path / "cloud.txt"), survey(), LAST_BIT)


def test_an_unknown_extension_needs_the_format(tmp_path):
    path = saved(tmp_path, "cloud.e57", "1 2 3")
    assert_refused(path, "`format`")
    assert len(io.read(path, format="XYZ")["positions"]) == 1
    with pytest.raises(ValueError, match="`format`"):
        io.write(path, survey())


def test_arrays_of_any_layout_are_written(tmp_path):
    table = np.arange(40, dtype=">f4").reshape(5, 8)
    cloud = {"positions": table[::-1, :3], "wide": np.asfortranarray(table), "thin": table[:, 4]}
    assert_holds(through(tmp_path, cloud, "pcd", None), cloud)


@pytest.mark.parametrize(
    ("columns", "error", "cause"),
    [
        ({"positions": np.zeros((3, 2))}, ValueError, r"shape \(3, 2\)"),
        ({"a": [1, 2]}, ValueError, "'a' has 2 rows, for 1 positions"),
        ({"a": 1}, ValueError, r"'a' has shape \(\)"),
        ({"a": np.zeros((1, 0))}, ValueError, "rows of 0"),
        ({"a": [1j]}, TypeError, "'a' is of complex128"),
        ({"x": [1]}, ValueError, "cannot be named 'x'"),
        ({"positions": [[0, 0, 0], [1e300, 0, 0]]}, ValueError, "too far for LAS"),
    ],
)
def test_a_bad_cloud_leaves_the_old_file(tmp_path, columns, error, cause):
    path = saved(tmp_path, "cloud.las", "old")
    with pytest.raises(error, match=cause):
        io.write(path, {"positions": [[0, 0, 0]]} | columns)
    assert (os.listdir(tmp_path), path.read_text()) == (["cloud.las"], "old")


def test_a_bare_name_is_in_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    io.write("cloud.ply", survey())
    assert os.listdir(tmp_path) == ["cloud.ply"]


def test_errors_of_the_system_keep_their_type(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.las"):
        io.read(tmp_path / "absent.las")
    with pytest.raises(FileNotFoundError, match=r"cloud\.las"):
        io.write(tmp_path / "absent" / "cloud.las", survey())
    with pytest.raises(OSError, match=tmp_path.name):
        io.read(tmp_path)


def has_nameless_files(folder):
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_WRONLY))
    except (AttributeError, OSError):
        return False
    return True


def run_python(program, *arguments):
    return subprocess.run(
        [sys.executable, "-c", program, *arguments],
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )


@posix_only
@pytest.mark.parametrize("action", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "killed"])
def test_a_write_over_the_input_that_stops_halfway_damages_nothing(tmp_path, action):
    path = tmp_path / "cloud.las"
    io.write(path, survey())
    before = path.read_bytes()
    outcome = run_python(
        "import resource, signal, sys; from strewn import io; cloud = io.read(sys.argv[1]);"
        f"signal.signal(signal.SIGXFSZ, signal.{action});"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)); io.write(sys.argv[1], cloud)",
        path,
    )
    assert path.read_bytes() == before
    if action == "SIG_IGN":
        assert f"OSError: {path}: File too large" in outcome.stderr
        assert os.listdir(tmp_path) == ["cloud.las"]
    else:
        assert outcome.returncode < 0
        assert os.listdir(tmp_path) == ["cloud.las"] or not has_nameless_files(tmp_path)


@posix_only
def test_a_replaced_file_keeps_its_link_and_its_permissions(tmp_path):
    target = saved(tmp_path, "target.ply", "old")
    target.chmod(0o640)
    (tmp_path / "link.ply").symlink_to(target)
    io.write(tmp_path / "link.ply", survey())
    assert (tmp_path / "link.ply").is_symlink()
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    assert_holds(io.read(target), survey())


@posix_only
def test_a_pipe_is_read_and_written_in_place(tmp_path):
    os.mkfifo(tmp_path / "pipe.ply")
    writer = threading.Thread(target=io.write, args=(tmp_path / "pipe.ply", survey()), daemon=True)
    writer.start()
    assert_holds(io.read(tmp_path / "pipe.ply"), survey())
    writer.join()


@posix_only
def test_las_is_refused_before_a_pipe_gets_any_of_it(tmp_path):
    os.mkfifo(path := tmp_path / "pipe.las")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with pytest.raises(ValueError, match="pipe"):
            io.write(path, {"positions": np.zeros((1, 3))})
        assert not reader.read()


@posix_only
def test_laz_is_read_in_a_forked_child(tmp_path):
    io.write(tmp_path / "cloud.laz", {"positions": np.zeros((120_000, 3))})
    outcome = run_python(
        "import os, signal, sys, strewn; strewn.set_num_threads(2); strewn.io.read(sys.argv[1])\n"
        "if os.fork() == 0:\n"
        "    signal.alarm(60); print(len(strewn.io.read(sys.argv[1])['positions']))\n"
        "else: os.wait()",
        tmp_path / "cloud.laz",
    )
    assert outcome.stdout.strip() == "120000"


@pytest.mark.filterwarnings("ignore::strewn.io.FileWarning")
def test_public_files_have_their_listed_counts_and_convert(tmp_path, sample_data):
    listed = (sample_data / "formats" / "counts.tsv").read_text().splitlines()[1:]
    counts = {f"formats/{name}": int(count) for name, count in map(str.split, listed)}
    counts |= {
        "airborne/lidarhd_77060_627755.laz": 83_518,
        "automotive/kitti_000000.bin": 124_668,
        "automotive/nuscenes_lidar_top.pcd.bin": 34_688,
        "indoor/3dmatch_cloud_bin_0.ply": 258_342,
    }
    for name, count in counts.items():
        cloud = io.read(sample_data / name)
        assert len(cloud["positions"]) == count, name
        cloud = cloud.select(slice(None, None, count // 1000 + 1))
        for suffix in ("laz", "ply", "pcd", "csv"):
            assert_holds(through(tmp_path, cloud, suffix, None), cloud, 1e-6 * (suffix == "laz"))


def test_copc_keeps_its_rows_and_its_index(tmp_path, sample_data):
    cloud = io.read(sample_data / "formats" / "laspy_simple.copc.laz")
    assert_holds(through(tmp_path, cloud, "laz", None), cloud)
    assert (tmp_path / "cloud.laz").read_bytes()[377:381] == b"copc"
