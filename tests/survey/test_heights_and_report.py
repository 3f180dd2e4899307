"""`--height` against SciPy's interpolation, and `--report`."""

import base64
import io as streams
import os
import re
from html.parser import HTMLParser
from pathlib import Path

import laspy
import numpy as np
import pytest
from matplotlib.image import imread

from classified_files import CORNER, linear, village, write, write_quarters
from strewn import io, survey

pytestmark = pytest.mark.usefixtures("command")
HEIGHT = "HeightAboveGround"
# The files keep their classes, so that their ground is known.
KEPT = ["--keep-class", "2,5,6"]


def heights(path):
    return io.read(path)[HEIGHT]


@pytest.mark.parametrize("output", ["b.laz", "b.las", "b.ply", "b.csv", "a.laz"])
def test_heights_are_above_the_linear_terrain(command, model_path, output):
    positions, classes = village(points=4000)
    write("a.laz", positions, classes)
    command("segment", model_path, "a.laz", "-o", output, "--height", *KEPT)
    found = heights(output)
    expected = positions[:, 2] - linear(positions[classes == 2], positions[:, :2])
    is_inner = (abs(positions[:, :2] - CORNER[:2] - 60) < 55).all(1)
    np.testing.assert_allclose(found[is_inner], expected[is_inner], atol=2e-3)
    assert np.isfinite(found).all() and not found[classes == 2].any()


def test_heights_are_in_the_unit_of_z(command, model_path):
    positions, classes = village(points=4000)
    for name, system in (("metre", "EPSG:2154"), ("foot", "EPSG:26910+6360")):
        write(f"{name}.laz", positions, classes, system)
        options = "--height", "--units", f"metre,{name}", *KEPT
        command("segment", model_path, f"{name}.laz", "-o", f"{name}.copc.laz", *options)
    np.testing.assert_allclose(heights("foot.copc.laz"), heights("metre.copc.laz"), atol=1e-4)
    with laspy.CopcReader.open("foot.copc.laz") as reader:
        assert reader.query()[HEIGHT].max() > 9


def test_tiles_get_the_heights_of_the_merged_file_unless_they_are_separate(command, model_path):
    positions, classes = village(points=4000)
    rows = write_quarters("tiles", positions, classes)
    write("all.laz", positions, classes)
    survey.segment(model_path, "all.laz", "all.laz", height=True, keep_class=[2, 5, 6])
    whole = heights("all.laz")
    for folder, options in (("joined", []), ("apart", ["--separate"])):
        command("segment", model_path, "tiles", "-o", folder, "--height", *KEPT, *options)
        errors = [
            abs(heights(f"{folder}/{n}.laz") - whole[own]).max() for n, own in enumerate(rows)
        ]
        assert (max(errors) < 1e-4) == (folder == "joined")


def test_a_resumed_run_adds_only_the_heights_that_are_missing(command, model_path):
    write_quarters("tiles", *village(points=2000))
    arguments = "segment", model_path, "tiles", "-o", "out", "--resume", *KEPT
    command(*arguments)
    assert "4 already finished" in command(*arguments, "--height")[0]
    assert len(heights("out/0.laz"))
    before = os.stat("out/0.laz")
    command(*arguments, "--height")
    assert os.stat("out/0.laz").st_mtime_ns == before.st_mtime_ns
    assert "4 of 4" in command(*arguments)[0]
    assert HEIGHT not in io.read("out/0.laz")


def test_a_file_with_no_ground_gets_no_output(command, model_path):
    positions, classes = village(points=500)
    write("a.laz", positions, np.full_like(classes, 6))
    lines = command("segment", model_path, "a.laz", "-o", "b.laz", "--height", *KEPT, status=1)[1]
    assert "no ground points" in lines[-1] and os.listdir() == ["a.laz"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += f"{data} "


def test_the_report_finds_the_spike_and_the_pit_and_keeps_names_as_text(command, model_path):
    positions, classes = village(points=8000)
    positions[:2] = CORNER + np.array([[20, 100, 22.9 + 7], [100, 15, 30.1 - 4]])
    classes[:2] = 2
    write_quarters("tiles", positions, classes)
    name = "<script>alert('&amp;').laz" if os.name == "posix" else "'&amp;.laz"
    Path("tiles/2.laz").rename(Path("tiles", name))
    Path("tiles/bad.laz").write_text("no cloud")
    arguments = "segment", model_path, "tiles", "-o", "out", "--report", "out/r.html", *KEPT
    command(*arguments, status=1)
    page = Page("out/r.html")
    assert name in page.text and "script" not in page.tags
    assert all(link.startswith(("data:image/png;base64,", "#")) for link in page.links)
    assert re.search(r"1\. \+[67]\.\d\d m +at 770020.00, 6277100.00, 29.90", page.text)
    assert re.search(r"1\. -[34]\.\d\d m +at 770100.00, 6277015.00, 26.10", page.text)
    counts = " ".join(f"{count:,}" for count in [8000, *np.bincount(classes)[[2, 5, 6]]])
    assert f"All {counts}" in page.text and "error: tiles" in page.text

    images = [base64.b64decode(link[22:]) for link in page.links if link.startswith("data")]
    relief, above, _ = (imread(streams.BytesIO(image)) for image in images)
    assert (relief[2:-2, 2:-2] < 1).all()
    red, green, _ = np.median(above[20:30, 20:30], (0, 1))
    assert red > 2 * green


def test_a_resumed_report_has_the_warnings_of_finished_files(command, model_path):
    positions, classes = village(points=500)
    cloud = {"positions": positions, "classification": classes, "intensity": np.ones(500)}
    cloud["intensity"][:7] = np.nan
    io.write("a.ply", cloud)
    arguments = "segment", model_path, "a.ply", "-o", "out/", "--resume", "--units", "metre"
    assert any("7 points" in line for line in command(*arguments)[1])
    assert "already finished" in command(*arguments, "--report", "r.html")[0]
    assert "7 points are left unlabelled" in Page("r.html").text


@pytest.mark.parametrize("report", ["a.laz", "missing/r.html"])
def test_a_report_that_cannot_be_written_is_refused_first(command, model_path, report):
    write("a.laz", *village(points=500))
    (line,) = command("segment", model_path, "a.laz", "-o", "b.laz", "--report", report, status=1)[
        1
    ]
    assert "a.laz" in line or "r.html" in line
    assert os.listdir() == ["a.laz"]
