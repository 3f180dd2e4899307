"""`strewn.load` and `strewn.features`, which need only NumPy."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import strewn
from strewn import _native, features


@pytest.fixture
def model(model_path):
    return strewn.load(model_path)


@pytest.fixture
def recorded(model_path):
    return json.loads(model_path.with_suffix(".json").read_text())


@pytest.fixture
def given(recorded):
    return np.reshape(recorded["features"], (-1, 3)), np.reshape(recorded["coordinates"], (-1, 4))


def test_version_1_describes_itself_and_gives_its_recorded_values(model, given, recorded):
    assert (model.dimension, model.channels, model.voxel_size) == (3, 3, 0.5)
    assert model.classes == {"ground": 2, "vegetation": 5, "building": 6}
    assert model.features[:2] == [features.Height(2, 0.5), features.Attribute("intensity", 0.01)]
    outputs = model.run(*given)
    assert list(outputs) == model.output_names and outputs["scores"].coordinates is None
    assert outputs["first"].coordinates.ravel().tolist() == recorded["first.coordinates"]
    for name, values in model(*given).items():
        np.testing.assert_allclose(values.ravel(), recorded[name], 1e-4, 1e-4)


def test_loading_and_the_command_need_no_torch(model_path):
    program = f"""
import sys
sys.modules["torch"] = None
import strewn, strewn.__main__
print(strewn.load({str(model_path)!r})([[1, 2, 3]], [[0, 0, 0, 0]])["scores"].shape)
strewn.export
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout.strip() == "(1, 3)" and "pip install torch" in result.stderr


def test_any_number_type_and_layout_is_taken(model, given):
    values, voxels = given[0], np.floor(given[1])
    expected = model(values, voxels)["scores"]
    for dtype in ("i4", "i8", "i2", "f4", ">f8"):
        found = model(np.asfortranarray(values), voxels.astype(dtype))["scores"]
        np.testing.assert_array_equal(found, expected)


def test_threads_share_a_model(model, given):
    inputs = [(given[0] * number, given[1]) for number in range(16)]
    with ThreadPoolExecutor(4) as threads:
        for each, found in zip(inputs, threads.map(lambda each: model(*each), inputs), strict=True):
            np.testing.assert_array_equal(found["scores"], model(*each)["scores"])


@pytest.mark.parametrize(
    ("values", "coordinates", "error", "cause"),
    [
        ([[1, 2]], [[0, 0, 0, 0]], ValueError, "2 channels, but the model takes 3"),
        ([[1, 2, 3]], [[0, 0, 0]], ValueError, "the batch and 3 axes"),
        ([[1, 2, 3]] * 2, [[0, 0, 0, 0]], ValueError, "2 rows"),
        ([1, 2, 3], [[0, 0, 0, 0]], ValueError, "must be a matrix"),
        ([["a", "b", "c"]], [[0, 0, 0, 0]], TypeError, "real numbers"),
        ([[1, 2, 3]], [[0, 0, np.nan, 0]], ValueError, "must be finite"),
        ([[1, 2, 3]], [[0, 0, 2**40, 0]], OverflowError, "overflows int32"),
    ],
)
def test_bad_input_names_its_cause(model, values, coordinates, error, cause):
    with pytest.raises(error, match=cause):
        model(values, coordinates)


def test_a_bad_file_is_named(model_path, tmp_path):
    (tmp_path / "cut").write_bytes(model_path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="cut: the model is truncated"):
        strewn.load(tmp_path / "cut")
    with pytest.raises(FileNotFoundError, match="absent"):
        strewn.load(tmp_path / "absent")


def test_points_that_are_not_finite_get_no_label_and_change_none(model, survey):
    spoiled = {"positions": survey["positions"].copy(), "Intensity": survey["intensity"] * 1.0}
    spoiled["positions"][[0, 7], [0, 2]] = np.nan, -np.inf
    spoiled["Intensity"][np.argmax(survey["positions"][:, 2])] = np.nan
    codes = model.segment(spoiled)
    kept = codes >= 0
    assert (~kept).sum() == 3 and set(codes) == {-1, 2, 5, 6}
    np.testing.assert_array_equal(
        codes[kept], model.segment({k: v[kept] for k, v in survey.items()})
    )


def test_no_points_get_no_labels(model, survey):
    assert model.segment({name: values[:0] for name, values in survey.items()}).shape == (0,)


def test_a_far_stray_costs_no_empty_tiles(model, survey):
    codes = model.segment(survey)
    survey = {name: np.concatenate([values, values[:1]]) for name, values in survey.items()}
    survey["positions"][-1] = 0
    np.testing.assert_array_equal(model.segment(survey, tile=10)[:-1], codes)
    survey["positions"][-1, :2] = 1e30
    with pytest.raises(ValueError, match=r"x runs from .* to 1e30"):
        model.segment(survey)


def test_features_follow_their_definitions(survey):
    texts = ["height:4:0.5", "intensity:0.01", "constant", "Z"]
    found = features.compute(texts, survey)
    columns, z = np.floor(survey["positions"][:, :2]), survey["positions"][:, 2]
    heights = [z[n] - z[np.hypot(*(columns - columns[n]).T) <= 4].min() for n in range(len(z))]
    expected = [np.multiply(heights, 0.5), survey["intensity"] * 0.01, np.ones(len(z)), z]
    np.testing.assert_array_equal(found, np.float32(expected).T)


def test_modifiers_apply_in_turn():
    cloud = {"positions": np.outer([0, 1, 2, 9], [0, 0, 1]), "Red": [0, 10, np.nan, np.inf]}
    expected = {
        "red:0.5:offset=-1:min=0:max=7": [0, 4, np.nan, 7],
        "red:max=7:offset=-1:fallback=3": [-1, 6, np.nan, 6],
        "height:1:2:max=3": [0, 2, 3, 3],
        "blue:2:offset=1:fallback=5:offset=0.5": [5.5] * 4,
    }
    found = features.compute(list(expected), cloud)
    np.testing.assert_array_equal(found.T, list(expected.values()))
    assert [features.text(features.parse(text)) for text in expected] == list(expected)
    assert features.parse("z:max=2:min=1") == features.Clamp(features.Attribute("z"), 1, 2)
    assert features.missing(list(expected), cloud) == ["blue"]
    for feature, cause in [
        ("blue:max=1", "no attribute 'blue'"),
        ("red:min=2:max=1", "min 2 is above its max 1"),
        ("red:offset=nan", "not finite"),
        ("red" + ":offset=1" * 100_000, "more than 16 modifiers"),
        (features.Clamp(features.Constant()), "needs a min or a max"),
    ]:
        with pytest.raises(ValueError, match=cause):
            features.compute([feature], cloud)


def test_heights_of_a_large_cloud_are_those_of_its_parts():
    positions = np.random.default_rng(0).uniform(0, 1, (250_000, 3)) * [900, 900, 30]
    whole = features.compute([features.Height(4)], {"positions": positions})
    strip = abs(positions[:, 1] - 450) < 30
    part = features.compute([features.Height(4)], {"positions": positions[strip]})
    inner = abs(positions[strip, 1] - 450) < 24
    assert not np.isnan(whole).any()
    np.testing.assert_array_equal(part[inner], whole[strip][inner])


@pytest.mark.parametrize(
    "text", ["", "height", "height:1:2:3", "constant:a", "red:1:2", "red:top=1", "red:max=1:2"]
)
def test_a_malformed_feature_is_refused(text):
    with pytest.raises(ValueError, match="is not height:DISTANCE"):
        features.parse(text)


@pytest.mark.parametrize("distance", [0.02, 0.4, 5, 4000])
def test_heights_match_a_loop_on_clusters_far_apart(distance):
    random, side = np.random.default_rng(1), distance / 4
    # Each cluster lies on a corner of the kernel's blocks, and some blocks share a list.
    corners = random.integers(-3, 3, (600, 2)) * 2048 + random.integers(0, 2, (600, 2)) * 128
    xy = (corners + random.uniform(-6, 6, (12, 600, 2))).reshape(-1, 2)[:2500] * side
    xy[0], z = 0, random.normal(0, 5, len(xy))
    columns = np.floor(xy * 4 / distance)
    expected = [z[n] - z[((columns - columns[n]) ** 2).sum(1) <= 16].min() for n in range(len(z))]
    found = features.compute([features.Height(distance)], {"positions": np.c_[xy, z]})
    np.testing.assert_array_equal(found[:, 0], np.float32(expected))


def test_heights_match_a_loop_on_more_points_than_columns():
    positions = np.random.default_rng(2).uniform(-1, 1, (2500, 3)) * [9, 14, 30]
    positions = positions[(positions[:, 0] < 0) | (positions[:, 1] < 3)]
    columns, z = np.floor(positions[:, :2]), positions[:, 2]
    expected = [z[n] - z[((columns - columns[n]) ** 2).sum(1) <= 16].min() for n in range(len(z))]
    found = features.compute([features.Height(4)], {"positions": positions})
    np.testing.assert_array_equal(found[:, 0], np.float32(expected))


def test_hidden_points_change_no_feature_and_no_label(model, survey):
    hidden = np.arange(3000) % 100 == 0
    survey["positions"][hidden, 2] -= 20
    shown = {name: values[~hidden] for name, values in survey.items()}
    found = features.compute(model.features, survey, hidden=hidden)
    np.testing.assert_array_equal(found[~hidden], features.compute(model.features, shown))
    codes = model.segment(survey, hidden=hidden)
    assert (codes[hidden] == -1).all() and (codes[~hidden] == model.segment(shown)).all()
    with pytest.raises(ValueError, match="2999 values, but there are 3000 points"):
        model.segment(survey, hidden=hidden[1:])
    with pytest.raises(TypeError, match="one boolean for each point"):
        model.segment(survey, hidden=np.flatnonzero(hidden))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
@pytest.mark.parametrize("call", ["segment", "run", "features"])
def test_a_signal_is_handled_while_the_runtime_works(model, call):
    """Python handles signals that arrive during one native call only once, after it."""
    positions = np.random.default_rng(0).uniform(0, 1, (600_000, 3)) * [500, 500, 3]
    cloud = {"positions": positions, "intensity": positions[:, 2].copy()}
    native, frames = model._native, []
    work = {
        "segment": partial(
            native.segment, (*features._borrowed(cloud, model.features), {}), 1e4, None, None
        ),
        "run": partial(native.run, np.float32(positions), np.insert(positions, 0, 0, axis=1)),
        "features": partial(
            _native.compute_features,
            json.dumps([{"kind": "height", "distance": 1, "scale": 1}] * 200),
            *features._borrowed(cloud, []),
            None,
        ),
    }[call]

    def interrupt(_, frame):
        frames.append(frame)
        if len(frames) == 2:
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01, 0.01)
        with pytest.raises(KeyboardInterrupt):
            work()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
