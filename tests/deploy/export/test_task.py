"""What a saved model records beside its network, and the format version that this takes."""

import numpy as np
import pytest

import strewn
import strewn.minkowski as me
from deploy_networks import as_field, cloud
from strewn.features import parse

CLASSES = {"ground": 2, "vegetation": [5, 3, 4]}
FEATURES = ["height:2", "intensity:0.01", "constant:0.1", "z"]
RANGES = [(0.0, 2.0), (0.0, 1.0), (0.1, 0.1), (20.0, 22.0)]


def saved(tmp_path, **options):
    task = {"voxel_size": 0.5, "features": FEATURES, "classes": CLASSES} | options
    strewn.export(me.MinkowskiLinear(4, 2), as_field(*cloud(0)), tmp_path / "model", **task)
    return strewn.load(tmp_path / "model")


def test_a_model_that_asks_for_nothing_new_is_format_1(tmp_path):
    model = saved(tmp_path)
    assert model.format_version == 1 and model.codes == {"ground": [2], "vegetation": [5]}
    assert model.unit is model.density is model.ranges is None
    assert saved(tmp_path, classes=["a", "b"], keep_codes=True).format_version == 1


@pytest.mark.parametrize(
    "options",
    [
        {"keep_codes": True},
        {"unit": ("fathom", 1.8288)},
        {"density": 28.0, "ranges": RANGES},
        {"features": [parse(f"{text}:max=1") for text in FEATURES]},
    ],
)
def test_each_addition_is_kept_in_format_2(options, tmp_path):
    model = saved(tmp_path, **options)
    assert model.format_version == 2 and model.classes == {"ground": 2, "vegetation": 5}
    assert model.codes == {"ground": [2], "vegetation": [5, 3, 4]}
    assert all(getattr(model, name) == options[name] for name in options.keys() - {"keep_codes"})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"unit": "degree"}, "not one of"),
        ({"unit": ("none", 0)}, "must be positive"),
        ({"density": 3}, "give both"),
        ({"density": 3, "ranges": RANGES[1:]}, "3 ranges are given for 4 features"),
        ({"density": 3, "ranges": [(1, 0)] * 4}, "runs backward"),
        ({"classes": {"a": 1, "b": [2, -1]}, "keep_codes": True}, "not an integer in"),
    ],
)
def test_a_senseless_addition_is_refused(options, cause, tmp_path):
    with pytest.raises((ValueError, strewn.ExportError), match=cause):
        saved(tmp_path, **options)


@pytest.mark.filterwarnings("error")
def test_a_fallback_and_a_value_far_out_of_range_are_warned_of(tmp_path, survey):
    named = [FEATURES[0], "intensity:0.01:fallback=0.5", *FEATURES[2:]]
    model = saved(tmp_path, features=named, density=50, ranges=RANGES, unit="foot")
    assert model.unit == ("foot", 0.3048)
    with pytest.warns(UserWarning, match="the range of the feature intensity"):
        expected = model.segment(survey | {"intensity": np.full(3000, 50)})
    with pytest.warns(UserWarning, match="no intensity, so the network sees a default"):
        np.testing.assert_array_equal(model.segment({"positions": survey["positions"]}), expected)
    survey["intensity"][:2] = 65535
    with pytest.warns(UserWarning, match="'intensity' is 65535.0 at 2 of its points"):
        model.segment(survey)
