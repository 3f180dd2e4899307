"""Which points a network sees, and which may change."""

import os

import numpy as np
import pytest

import strewn
from strewn import io
from survey_files import column, model_with, rows_of, terrain, write_tile

CLOUD = terrain()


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
    command("segment", model_path, "in.ply", "-o", "out.ply", "--relabel")
    expected = strewn.load(model_path).segment(with_low_points(1)[0])
    assert (io.read("out.ply")["classification"] == expected).all()


@pytest.mark.parametrize(("point_format", "is_kept"), [(0, True), (3, True), (6, False)])
def test_overlap_is_seen_and_keeps_its_class_where_it_has_no_flag(label, point_format, is_kept):
    cloud, low = with_low_points(12)
    codes, _ = label(cloud, "--relabel", point_format=point_format)
    expected, _ = label(with_low_points(1)[0])
    assert (codes == np.where(low & is_kept, 12, expected)).all()


@pytest.mark.parametrize("code", [7, 12, 18])
def test_a_reserved_class_is_ordinary_to_a_model_or_a_user_who_names_it(label, code):
    cloud, low = with_low_points(code)
    expected = label(with_low_points(1)[0])[0]
    model = model_with("own.safetensors", {"a": [2], "b": [code], "c": [6]})
    codes, _ = label(cloud, "--relabel", model=model, point_format=3)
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


EVERY_CODE = np.resize(np.array([0, 1, 2, 3, 4, 5, 6, 9, 14, 17, 64], np.uint8), 6000)
FINER = {"ground": [2], "vegetation": [5, 3, 4], "building": [6]}


@pytest.mark.parametrize(
    ("name", "attribute"),
    [("a.laz", "classification"), ("a.csv", "classification"), ("a.ply", "sem_class")],
)
def test_unlisted_and_finer_codes_survive_in_place(command, name, attribute):
    model = model_with("own.safetensors", FINER)
    io.write(name, CLOUD | {attribute: EVERY_CODE})
    predicted = strewn.load(model).segment(io.read(name))
    out, lines = command("segment", model, name, "-o", name, "--attribute", attribute)
    is_unlisted = EVERY_CODE > 6
    is_finer = np.isin(EVERY_CODE, [3, 4]) & (predicted == 5)
    expected = np.where(is_unlisted | is_finer, EVERY_CODE, predicted)
    assert (io.read(name)[attribute] == expected).all() and is_finer.any()
    assert f"{is_unlisted.sum()} kept their class" in out and not lines


def test_all_may_be_relabelled_and_a_code_may_be_forbidden(label):
    model = model_with("own.safetensors", FINER)
    predicted, _ = label(CLOUD, model=model)
    cloud = CLOUD | {"classification": EVERY_CODE}
    assert (label(cloud, "--relabel", model=model)[0] == predicted).all()
    codes, _ = label(cloud, "--relabel", "--never-class", 6, model=model)
    assert (codes == np.where(predicted == 6, EVERY_CODE, predicted)).all()
    codes, _ = label(cloud, "--only-class", 9, model=model)
    assert (codes == np.where(EVERY_CODE == 9, predicted, EVERY_CODE)).all()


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
    for name in ("in.ply", "out.ply"):
        _, (line,) = command(*arguments, name, "--confidence", status=1)
        assert "'confidence' would be lost" in line
    command(*arguments, "out.ply", "--confidence=confidence")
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
