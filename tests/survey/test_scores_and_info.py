"""`strewn evaluate` and `strewn info`."""

import json

import numpy as np
import pytest

import strewn
from strewn import io, survey
from survey_files import CORNER, METRE, model_with, projected, rows_of, terrain, write_tile

CLASSES = {"ground": [2], "vegetation": [5, 3, 4], "building": [6]}


def test_scores_match_a_count_by_hand(command):
    model = model_with("own.safetensors", CLASSES)
    truths, labels = [], []
    for seed, (name, spoiled) in enumerate({"good.laz": 600, "bad.las": 4000}.items()):
        cloud = terrain(seed=seed) | {"withheld": np.arange(6000) % 50 == 0}
        label = strewn.load(model).segment(io.read(write_tile(name, cloud)))
        truth = np.r_[np.random.default_rng(0).integers(1, 7, spoiled), label[spoiled:]]
        write_tile(name, cloud | {"classification": truth})
        truths += np.where(np.isin(truth, [3, 4]), 5, truth)[~cloud["withheld"]].tolist()
        labels += label[~cloud["withheld"]].tolist()
    pairs = list(zip(truths, labels, strict=True))
    confusion = np.array([[pairs.count((a, b)) for b in (2, 5, 6)] for a in (2, 5, 6, 1)])
    right, has, given = confusion.diagonal(), confusion[:3].sum(1), confusion[:3].sum(0)

    scores = json.loads(command("evaluate", model, "good.laz", "bad.las", "--json")[0])
    assert scores == survey.evaluate(model, ["good.laz", "bad.las"])
    assert scores["confusion"] == confusion.tolist() and scores["classes"] == list(CLASSES)
    assert (scores["points"], scores["unscored"]) == (has.sum(), 12_000 - has.sum())
    wholes = {"iou": has + given - right, "precision": confusion.sum(0), "recall": has}
    for key, whole in wholes.items():
        assert scores[key] == pytest.approx(dict(zip(CLASSES, right / whole, strict=True)))
    assert scores["miou"] == pytest.approx((right / (has + given - right)).mean())
    assert [file["file"] for file in scores["files"]] == ["bad.las", "good.laz"]
    text, _ = command("evaluate", model, "good.laz", "bad.las")
    assert f"miou {scores['miou']:.3f}" in text and text.index("bad.las") < text.index("good.laz")


def surface(points, places):
    """Through the mean point of each square metre, and level with the nearest one beyond them."""
    interpolate = pytest.importorskip("scipy.interpolate")
    _, cells, counts = np.unique(points[:, :2] // 1, False, True, True, axis=0)
    x, y, z = (np.bincount(cells.ravel(), axis) / counts for axis in points.T)
    linear, nearest = (
        interpolate.griddata((x, y), z, places, way) for way in ("linear", "nearest")
    )
    return np.where(np.isnan(linear), nearest, linear)


@pytest.mark.parametrize("metres", [1, 0.3048])
def test_the_grounds_errors_match_a_count_and_scipys_terrain(command, metres):
    model, cloud = model_with("own.safetensors", CLASSES, unit=METRE), terrain()
    truth = cloud["classification"]
    truth[cloud["positions"][:, 0] < CORNER[0] + 5] = 9
    stored = cloud | {"positions": cloud["positions"] / metres}
    write_tile("a.las", stored, system=projected("Site", "unit", metres), scale=1e-6)
    found = strewn.load(model).segment(io.read("a.las"))
    positions, is_scored = cloud["positions"] - CORNER, truth != 9
    places = np.unique(positions[is_scored, :2] // 1, axis=0) + 0.5
    true, ours = (surface(positions[np.isin(each, [2, 9])], places) for each in (truth, found))
    expected = {
        "type_1": (found[truth == 2] != 2).mean(),
        "type_2": (found[is_scored & (truth != 2)] == 2).mean(),
        "total": ((found == 2) != (truth == 2))[is_scored].mean(),
        "terrain": np.sqrt(np.mean((ours - true) ** 2)),
    }
    scores = json.loads(command("evaluate", model, "a.las", "--json")[0])
    assert scores["ground"] == scores["files"][0]["ground"] == pytest.approx(expected, rel=1e-3)
    text, _ = command("evaluate", model, "a.las")
    assert f"total {expected['total']:.2%}; terrain error {expected['terrain']:.3f} m" in text


def test_ground_is_the_class_of_that_name(command):
    def scores(classes):
        path = write_tile("a.las", terrain())
        return json.loads(command("evaluate", model_with("m", classes), path, "--json")[0])

    assert scores({"a": [3], "b": [5], "c": [6]})["ground"] is None
    found = scores({"tree": [2], "Ground": [5], "roof": [6]})
    assert found["ground"]["type_1"] == pytest.approx(1 - found["recall"]["Ground"])


def test_a_file_that_is_given_no_ground_has_no_finite_terrain_error(command, model_path):
    point = rows_of(terrain(), [0])
    (code,) = strewn.load(model_path).segment(point)
    other = 5 if code == 2 else 2
    model = model_with(
        "m", {"ground" if each == other else str(each): [each] for each in (2, 5, 6)}
    )
    path = write_tile("a.las", point | {"classification": [other]})
    assert "terrain error inf m" in command("evaluate", model, path)[0]


def test_buffers_are_scored_once_and_the_truth_may_be_any_attribute(command, model_path):
    cloud = terrain()
    y = cloud["positions"][:, 1] - CORNER[1]
    moved = cloud | {"user_data": cloud["classification"], "classification": np.full(6000, 9)}
    write_tile("south.laz", rows_of(moved, y < 18))
    write_tile("north.laz", rows_of(moved, y > 12))
    scores = survey.evaluate(model_path, ["south.laz", "north.laz"], attribute="user_data")
    expected = [(cloud["classification"] == code).sum() for code in (2, 5, 6, 1)]
    assert np.sum(scores["confusion"], 1).tolist() == expected
    assert scores["points"] + scores["unscored"] == 6000


def test_a_file_with_no_truth_is_named(command, model_path):
    cloud = terrain()
    io.write("ok.ply", cloud)
    io.write("unlisted.ply", cloud | {"classification": np.ones(6000, np.uint8)})
    del cloud["classification"]
    io.write("bare.ply", cloud)
    out, (line,) = command("evaluate", model_path, "bare.ply", "ok.ply", "--json", status=1)
    assert "bare.ply: it has no classification" in line and json.loads(out)["failed"] == [
        "bare.ply"
    ]
    _, (line,) = command("evaluate", model_path, "unlisted.ply", status=1)
    assert "no point can be scored" in line and "[2, 5, 6]" in line
    with pytest.raises(ValueError, match=r"bare\.ply"):
        survey.evaluate(model_path, ["ok.ply", "bare.ply"])


def test_info_gives_units_density_and_classes_of_each_file(command):
    cloud = terrain(24_000, (80, 60))
    x, y, _ = (cloud["positions"] - cloud["positions"].min(0)).T
    # A lake does not make the land's scan any thinner.
    cloud = rows_of(cloud, (x < 20) | (y < 20))
    feet = cloud | {"positions": cloud["positions"] / 0.3048}
    write_tile("feet.laz", feet, system=projected("Site", "foot", 0.3048))
    io.write("bare.ply", cloud)
    out, (line,) = command("info", "feet.laz", "absent.las", "bare.ply", "--json", status=1)
    first, second = json.loads(out)
    assert "absent.las" in line and (first["file"], second["file"]) == ("feet.laz", "bare.ply")
    assert (first["units"], second["units"]) == ("foot", None) and "Site" in first[
        "coordinate_system"
    ]
    codes, counts = np.unique(cloud["classification"], return_counts=True)
    for found in (first, second):
        assert found["density"] == pytest.approx(5, rel=0.05)
        assert found["classes"] == dict(zip(map(str, codes), counts.tolist(), strict=True))
    text, _ = command("info", ".")
    assert "units   foot" in text and text.count("density") == 2 and str(counts[0]) in text


def test_info_describes_a_model(command, model_path):
    old = json.loads(command("info", model_path, "--json")[0])
    assert (old["format_version"], old["units"], old["voxel_size"]) == (1, None, 0.5)
    model = model_with("own.safetensors", CLASSES, unit=METRE)
    new = json.loads(command("info", model, "--json")[0])
    assert (new["format_version"], new["units"], new["classes"]) == (3, "metre", CLASSES)
    assert "vegetation=5,3,4" in command("info", model)[0]
