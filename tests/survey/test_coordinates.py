"""Coordinates and values that a model cannot read are converted, hidden or refused."""

import os

import numpy as np
import pytest

import strewn
from strewn import io
from survey_files import (
    CORNER,
    DEGREES,
    METRE,
    laspy,
    model_with,
    projected,
    rows_of,
    terrain,
)

CLOUD = terrain()
LOCAL = CLOUD["positions"] - CORNER
ANGLES = np.add(LOCAL / [8e4, 1.1e5, 1], [3.8, 43.5, 0])
TRAINING = {"density": 5, "ranges": [[0, 0.75], [0, 1], [0.5, 0.5]]}
DEPTH = 'VERT_CS["Depth",VERT_DATUM["Sea",2005],UNIT["metre",1],AXIS["Depth",DOWN]]'
GEOCENTRIC = 'GEOCCS["Earth",DATUM["A",SPHEROID["B",6378137,298.25]],PRIMEM["C",0],UNIT["metre",1]]'
WEB_MERCATOR = f'PROJCS["Web",{DEGREES},UNIT["metre",1],AUTHORITY["EPSG","3857"]]'


def at(positions):
    return CLOUD | {"positions": positions}


@pytest.mark.parametrize(
    ("system", "options", "scale"),
    [
        (projected("Site", "foot", 0.3048), [], 0.3048),
        (projected("Site", "US survey foot", 1200 / 3937), [], 1200 / 3937),
        (None, ["--units", "ft"], 0.3048),
        (projected("Site"), ["--units", "m,feet"], [1, 1, 0.3048]),
        (DEGREES, ["--units", "0.5"], 0.5),
        (f'COMPD_CS["Both",{projected("Site")},{DEPTH}]', [], [1, 1, -1]),
        # Real files claim this for a map's coordinates.
        (GEOCENTRIC, [], 1),
    ],
)
def test_positions_are_converted_to_the_models_unit(label, system, options, scale):
    model = model_with("own.safetensors", unit=METRE)
    codes, lines = label(at(LOCAL / scale), *options, model=model, system=system, scale=1e-6)
    assert (codes != label(at(LOCAL))[0]).mean() < 0.001 and not lines


@pytest.mark.parametrize(("northing", "scale"), [(0, 1), (-8_400_000, 2), (13_160_000, 4)])
def test_the_scale_of_web_mercator_is_undone(label, northing, scale):
    model = model_with("own.safetensors", unit=METRE)
    on_map = np.add(LOCAL * [scale, scale, 1], [0, northing, 0])
    codes, lines = label(at(on_map), model=model, system=WEB_MERCATOR)
    assert (strewn.load(model).segment(io.read("in.las")) == codes).all()
    assert (codes == label(at(on_map / [scale, scale, 1]))[0]).all() and not lines


@pytest.mark.parametrize(
    ("positions", "system", "words"),
    [
        (ANGLES, DEGREES, "are in degrees"),
        (ANGLES, None, "seem to be in degrees"),
        (np.vstack([[0, 0, 0], ANGLES[1:]]), None, "seem to be in degrees"),
        (ANGLES, projected("Site"), "seem to be in deg"),
        (np.add(LOCAL, [6_378_137, 0, 0]), GEOCENTRIC, "geocentric"),
        (np.add(LOCAL, [4_517_591, 0, -4_487_348]), None, "geocentric"),
        (np.add(LOCAL, [6_378_000, 0, 55_000]), None, "geocentric"),
        (LOCAL / 0.3048, None, "states no units"),
        (LOCAL * 10, None, "states no units"),
        (np.add(LOCAL, [2_500_000, 20_600_000, 0]), None, "too large for a map in metres"),
    ],
)
def test_coordinates_that_are_no_level_lengths_are_refused(label, positions, system, words):
    model = model_with("own.safetensors", unit=METRE, training=TRAINING)
    _, (line,) = label(at(positions), model=model, system=system, scale=1e-6, status=1)
    assert words in line and not os.path.exists("out.las")
    with pytest.raises(ValueError, match=words):
        strewn.load(model).segment(io.read("in.las"))


def test_a_model_with_no_unit_asks_before_it_labels_feet(label):
    feet = {"system": projected("Site", "foot", 0.3048), "scale": 1e-6}
    _, (line,) = label(at(LOCAL / 0.3048), status=1, **feet)
    assert "foot" in line and "`units`" in line
    expected, lines = label(at(LOCAL), system=projected("Site"))
    assert (label(at(LOCAL / 0.3048), "--units", "ft", **feet)[0] == expected).all() and not lines
    assert (label(at(LOCAL), "--units", 1, **feet)[0] == expected).all()


@pytest.mark.parametrize(
    ("name", "mark"),
    [
        *(("intensity", mark) for mark in (-9999, 65535, -3.4e38, 1e20)),
        *(("z", mark) for mark in (-9999, -9999.99, -32768, 0, -8888, -21_474_836.48, 1e7)),
    ],
)
def test_a_mark_for_no_data_hides_its_point(command, model_path, name, mark):
    cloud = at(np.add(LOCAL, [0, 0, 700])) | {"intensity": CLOUD["intensity"].astype(np.float32)}
    is_marked = np.isin(np.arange(6000), [5, 900])
    expected = cloud["classification"].copy()
    expected[~is_marked] = strewn.load(model_path).segment(rows_of(cloud, ~is_marked))
    (cloud["positions"][:, 2] if name == "z" else cloud[name])[is_marked] = mark
    io.write("in.ply", cloud)
    _, (line,) = command("segment", model_path, "in.ply", "-o", "out.ply")
    assert (io.read("out.ply")["classification"] == expected).all() and "2 points" in line


@pytest.mark.parametrize("height", [-9999.5, -999.5, -0.5, 9998.5])
def test_true_heights_are_no_marks(label, height):
    cloud = at(np.add(LOCAL.round(1), [0, 0, height]))
    assert not label(cloud)[1]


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
    in_memory = strewn.load(model).segment(io.read("in.las"))
    assert (in_memory == np.where(known, codes.astype(int), -1)).all()
    assert (codes[known] == label(rows_of(cloud, known), model=model, extra=extra)[0]).all()


@pytest.mark.parametrize(
    ("cloud", "words"),
    [
        (rows_of(CLOUD, slice(1500)), None),
        (terrain(size=(20, 15)), None),
        (CLOUD | {"intensity": CLOUD["intensity"] // 30}, None),
        (rows_of(CLOUD, slice(500)), "times sparser"),
        (terrain(size=(10, 10)), "times denser"),
        (CLOUD | {"intensity": CLOUD["intensity"] * 256}, "the intensity is far beyond"),
    ],
)
def test_only_a_file_far_from_the_training_data_is_reported(label, cloud, words):
    model = model_with("own.safetensors", unit=METRE, training=TRAINING)
    _, lines = label(cloud, model=model, system=projected("Site"))
    assert [words in line for line in lines] == [True] * bool(words)
