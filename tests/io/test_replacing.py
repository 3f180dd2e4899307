"""An input is never replaced with less than it held."""

import os
import pickle

import pytest

from file_checks import saved, survey
from strewn import io

POINT = "FIELDS x y z\nPOINTS 1\nDATA ascii\n1 2 3\n"


@pytest.fixture
def flawed(tmp_path):
    path = saved(tmp_path, "a.pcd", POINT + "signed\n")
    with pytest.warns(io.FileWarning, match=r"a\.pcd: left out: the text 'signed'") as warnings:
        cloud = io.read(path)
    assert warnings[0].filename == __file__
    return path, cloud


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_every_name_of_the_input_is_refused(tmp_path, flawed):
    path, cloud = flawed
    (tmp_path / "soft.pcd").symlink_to(path)
    (tmp_path / "hard.pcd").hardlink_to(path)
    for name in ("a.pcd", f"../{tmp_path.name}/a.pcd", "soft.pcd", "hard.pcd"):
        with pytest.raises(ValueError, match="would lose the text 'signed'"):
            io.write(tmp_path / name, cloud)
    assert path.read_text() == POINT + "signed\n"


def test_omissions_follow_the_cloud(flawed):
    path, cloud = flawed
    for other in (cloud.select([0]), cloud | {"a": [1]}, pickle.loads(pickle.dumps(cloud))):
        assert other.omissions == ["the text 'signed' after all that the header counts"]
        with pytest.raises(ValueError, match="this is the input"):
            io.write(path, other)


def test_another_file_or_a_bare_dict_is_written(tmp_path, flawed):
    path, cloud = flawed
    io.write(saved(tmp_path, "b.pcd", "old"), cloud)
    io.write(path, dict(cloud))
    assert path.read_bytes() == (tmp_path / "b.pcd").read_bytes()


def test_an_input_keeps_its_format(tmp_path):
    io.write(path := tmp_path / "a.txt", survey(), format="ply")
    with pytest.raises(ValueError, match="is ply and would be replaced with xyz"):
        io.write(path, io.read(path))


@pytest.mark.parametrize("suffix", ["las", "laz", "ply", "pcd", "csv"])
def test_rows_and_columns_may_be_dropped_on_purpose(tmp_path, suffix):
    io.write(path := tmp_path / f"a.{suffix}", survey())
    cloud = io.read(path).select([3, 1])
    del cloud["flag"]
    io.write(path, cloud)
    again = io.read(path)
    assert "flag" not in again
    assert again["intensity"].tolist() == survey()["intensity"][[3, 1]].tolist()


@pytest.mark.parametrize(
    ("letter", "shown"),
    [("\ufeff", r"\u{feff}"), ("\u200b", r"\u{200b}"), ("\x1b", r"\u{1b}"), ("é", "é")],
)
def test_a_message_shows_every_character(tmp_path, letter, shown):
    with pytest.raises(ValueError, match="not a number") as refusal:
        io.read(saved(tmp_path, "a.pcd", POINT.replace("3\n", f"{letter}3\n")))
    assert f"'{shown}3'" in str(refusal.value)
    with pytest.raises(OSError, match="absent") as refusal:
        io.read(tmp_path / f"absent{letter}.pcd")
    assert f"absent{shown}.pcd" in str(refusal.value)
