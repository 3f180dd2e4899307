"""Which points a network sees, which may change, and what is said of a doubtful file."""

import os

import numpy as np
import pytest

import strewn
from strewn import io
from survey_files import (
    CORNER,
    DEGREES,
    METRE,
    column,
    laspy,
    model_with,
    projected,
    rows_of,
    terrain,
    write_tile,
)

CLOUD = terrain()


@pytest.fixture
def label(command, model_path):
    """Labels a tile: its classes, and the lines of complaint."""

    def run(cloud, *options, model=model_path, **tile):
        _, lines = command(
            "segment", model, write_tile("in.las", cloud, **tile), "-o", "out.las", *options
        )
        return column("out.las"), lines

    return run


def with_low_points(code, withheld=0):
    """Every hundredth point is 10 m under the ground."""
    low = np.arange(len(CLOUD["positions"])) % 100 == 0
    changes = {
        "positions": CLOUD["positions"] - np.outer(low, [0, 0, 10]),
        "classification": np.where(low, code, CLOUD["classification"]),
        "withheld": low * withheld,
    }
    return CLOUD | changes, low


@pytest.mark.parametrize("point_format", [1, 6])
@pytest.mark.parametrize(
    ("code", "withheld", "options"),
    [(2, 1, []), (7, 0, []), (18, 0, []), (9, 0, ["--ignore-class", "3,9"])],
)
def test_hidden_points_change_no_label_and_keep_their_class(
    label, code, withheld, options, point_format
):
    cloud, low = with_low_points(code, withheld)
    codes, lines = label(cloud, *options, point_format=point_format)
    assert (codes[low] == code).all() and not lines
    assert (codes[~low] == label(rows_of(CLOUD, ~low))[0]).all()
    assert (codes[~low] != label(with_low_points(1)[0])[0][~low]).any()


def test_python_gives_a_cloud_the_codes_of_its_file(label, model_path):
    cloud, _ = with_low_points(7)
    cloud["withheld"][1::50], cloud["classification"][2::50] = 1, 12
    codes, _ = label(cloud, point_format=3)
    assert (strewn.load(model_path).segment(io.read("in.las")) == codes).all()


def test_other_formats_reserve_no_class(command, model_path):
    io.write("in.ply", with_low_points(7, 1)[0])
    command("segment", model_path, "in.ply", "-o", "out.ply")
    assert set(io.read("out.ply")["classification"]) == {2, 5, 6}


@pytest.mark.parametrize(("point_format", "is_kept"), [(0, True), (3, True), (6, False)])
def test_overlap_is_seen_and_keeps_its_class_where_it_has_no_flag(label, point_format, is_kept):
    cloud, low = with_low_points(12)
    codes, expected = label(cloud, point_format=point_format)[0], label(with_low_points(1)[0])[0]
    assert (codes == np.where(low & is_kept, 12, expected)).all()


@pytest.mark.parametrize("code", [7, 12, 18])
def test_a_reserved_class_is_ordinary_to_a_model_or_a_user_who_names_it(label, code):
    cloud, low = with_low_points(code)
    expected = label(with_low_points(1)[0])[0]
    model = model_with("own.safetensors", {"a": [2], "b": [code], "c": [6]})
    codes, _ = label(cloud, model=model, point_format=3)
    assert (codes == np.where(expected == 5, code, expected)).all()
    codes, _ = label(cloud, "--only-class", code, point_format=3)
    assert (codes == np.where(low, expected, cloud["classification"])).all()


@pytest.mark.parametrize(
    ("options", "fixed"),
    [
        ("--keep-class 2", [2]),
        ("--keep-class 2 6", [2, 6]),
        ("--only-class 1,5", [2, 6]),
        ("--only-class 1 --only-class 2 --keep-class 2", [2, 5, 6]),
    ],
)
def test_kept_classes_are_seen_but_not_changed(label, options, fixed):
    old = CLOUD["classification"]
    expected = np.where(np.isin(old, fixed), old, label(CLOUD)[0])
    assert (label(CLOUD, *options.split())[0] == expected).all()


def test_codes_and_confidence_go_to_attributes_of_their_own(label, model_path):
    cloud, low = with_low_points(7)
    expected = label(cloud)[0]
    codes, _ = label(cloud, "--attribute", "guess", "--confidence")
    assert (codes == cloud["classification"]).all() and (
        column("out.las", "guess") == expected
    ).all()

    model, seen = strewn.load(model_path), rows_of(cloud, ~low)
    places = np.insert(strewn.features.voxel_coordinates(seen["positions"], 0.5), 0, 0, axis=1)
    scores = next(iter(model.run(strewn.features.compute(model.features, seen), places).values()))
    odds, confidence = np.exp(scores.features), column("out.las", "confidence")
    np.testing.assert_allclose(confidence[~low], odds.max(1) / odds.sum(1), atol=1e-4)
    assert not confidence[low].any()


def test_a_scanners_own_confidence_is_not_lost_unasked(command, model_path):
    io.write("in.ply", CLOUD | {"confidence": CLOUD["intensity"]})
    arguments = "segment", model_path, "in.ply", "-o"
    assert (
        "'confidence' would be lost"
        in command(*arguments, "in.ply", "--confidence", status=1)[1][0]
    )
    assert "is replaced" in command(*arguments, "out.ply", "--confidence")[1][0]
    command(*arguments, "in.ply", "--confidence=sure")
    assert (io.read("in.ply")["confidence"] == CLOUD["intensity"]).all()
    assert (io.read("in.ply")["sure"] == io.read("out.ply")["confidence"]).all()


@pytest.mark.parametrize(
    ("point_format", "code", "limit"), [(3, 64, "0 to 31"), (6, 300, "0 to 255")]
)
def test_a_code_that_the_output_cannot_hold_is_refused(command, point_format, code, limit):
    model = model_with("own.safetensors", {"a": [2], "wire": [code], "c": [6]})
    arguments = "segment", model, write_tile("in.las", CLOUD, point_format), "-o", "out.las"
    _, (line,) = command(*arguments, status=1)
    assert "wire" in line and limit in line and not os.path.exists("out.las")
    command(*arguments, "--attribute", "guess")
    assert code in column("out.las", "guess")


@pytest.mark.parametrize(
    ("system", "options", "scale"),
    [
        (projected("Site", "foot", 0.3048), [], 0.3048),
        (projected("Site", "US survey foot", 1200 / 3937), [], 1200 / 3937),
        (None, ["--units", "ft"], 0.3048),
        (projected("Site"), ["--units", "m,feet"], [1, 1, 0.3048]),
        (DEGREES, ["--units", "0.5"], 0.5),
    ],
)
def test_positions_are_converted_to_the_models_unit(label, system, options, scale):
    model, moved = model_with("own.safetensors", unit=METRE), CLOUD["positions"] / scale
    codes, lines = label(
        CLOUD | {"positions": moved}, *options, model=model, system=system, scale=1e-6
    )
    assert (codes != label(CLOUD)[0]).mean() < 0.001 and not lines


def test_an_older_model_converts_nothing_and_says_so(label):
    codes, (line,) = label(CLOUD, system=projected("Site", "foot", 0.3048))
    assert "foot" in line and "nothing is converted" in line
    assert (codes == label(CLOUD)[0]).all() and not label(CLOUD, system=projected("Site"))[1]


def test_degrees_are_refused_if_stated_and_reported_if_not(command, model_path):
    cloud = CLOUD | {"positions": (CLOUD["positions"] - CORNER) / [8e4, 1.1e5, 1] + [3.8, 43.5, 0]}
    write_tile("stated.las", cloud, system=DEGREES, scale=1e-7)
    io.write("bare.csv", cloud)
    for name, status in [("stated.las", 1), ("bare.csv", 0)]:
        _, (line,) = command("segment", model_path, name, "-o", "out.csv", status=status)
        assert "degrees" in line and name in line


@pytest.mark.parametrize("mark", [-9999, 65535, -3.4e38, 1e20])
def test_a_value_for_no_data_is_reported(command, model_path, mark):
    intensity = CLOUD["intensity"].astype(np.float32)
    intensity[[5, 900]] = mark
    io.write("in.ply", CLOUD | {"intensity": intensity})
    _, (line, *_) = command("segment", model_path, "in.ply", "-o", "out.ply")
    assert "'intensity'" in line and "at 2 of its points" in line and "no data" in line
    with pytest.warns(io.FileWarning, match="no data"):
        strewn.load(model_path).segment(io.read("in.ply"))


def test_a_declared_value_for_no_data_hides_its_point(label, model_path):
    features = [
        {"kind": "attribute", "name": name, "scale": 0.01} for name in ("echo", "intensity")
    ]
    model = model_with("own.safetensors", features=[*features, {"kind": "constant", "value": 1}])
    extra = [laspy.ExtraBytesParams("echo", "i2", no_data=[-1])]
    cloud = CLOUD | {"echo": np.arange(6000, dtype=np.int16) % 100 - 1}
    known = cloud["echo"] >= 0
    codes, (line,) = label(cloud, model=model, extra=extra)
    assert "60 points" in line and (codes[~known] == cloud["classification"][~known]).all()
    assert (
        strewn.load(model).segment(io.read("in.las")) == np.where(known, codes.astype(int), -1)
    ).all()
    assert (codes[known] == label(rows_of(cloud, known), model=model, extra=extra)[0]).all()


@pytest.mark.parametrize(
    ("cloud", "word"),
    [
        (CLOUD, None),
        (rows_of(CLOUD, slice(1500)), "density"),
        (terrain(size=(20, 15)), "density"),
        (CLOUD | {"intensity": CLOUD["intensity"] * 256}, "intensity"),
        (CLOUD | {"intensity": CLOUD["intensity"] // 30}, "intensity"),
        (CLOUD | {"positions": (CLOUD["positions"] - CORNER) * [1, 1, 9]}, "height"),
    ],
)
def test_a_file_unlike_the_training_data_is_reported(label, cloud, word):
    training = {"density": 5, "ranges": [[0, 0.75], [0, 1], [0.5, 0.5]]}
    _, lines = label(cloud, model=model_with("own.safetensors", unit=METRE, training=training))
    assert bool(lines) == bool(word)
    assert all("unlike the training data" in line and word in line for line in lines)
