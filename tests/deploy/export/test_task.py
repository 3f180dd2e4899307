"""What a saved model records beside its network."""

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


def test_units_are_spelt_as_for_the_command(tmp_path):
    assert saved(tmp_path, unit="us-foot").unit == ("US survey foot", 1200 / 3937)
    assert saved(tmp_path, unit="mm").unit == ("millimetre", 0.001)


def test_every_code_is_kept(tmp_path):
    model = saved(tmp_path)
    assert model.classes == {"ground": 2, "vegetation": 5}
    assert model.codes == {"ground": [2], "vegetation": [5, 3, 4]}
    assert model.unit is model.density is model.density_range is model.ranges is None


@pytest.mark.parametrize(
    "options",
    [
        {"unit": ("fathom", 1.8288)},
        {"density": 28.0, "ranges": RANGES},
        {"density": 28.0, "density_range": (0.5, 30.0), "ranges": RANGES},
        {"features": [parse(f"{text}:max=1") for text in FEATURES]},
    ],
)
def test_each_addition_is_kept(options, tmp_path):
    model = saved(tmp_path, **options)
    assert {name: getattr(model, name) for name in options} == options


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"unit": "degree"}, "are not metre, foot"),
        ({"unit": ("none", 0)}, "must be positive"),
        ({"density": 3}, "give both"),
        ({"density": 3, "ranges": RANGES, "density_range": (4, 2)}, "no positive range"),
        ({"density": 3, "ranges": RANGES[1:]}, "3 ranges are given for 4 features"),
        ({"density": 3, "ranges": [(1, 0)] * 4}, "runs backward"),
        ({"classes": {"a": 1, "b": [2, -1]}}, "not an integer in"),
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
    expected = model.segment(survey | {"intensity": np.full(3000, 50)})
    with pytest.warns(UserWarning, match="no intensity, so its labels may be less"):
        np.testing.assert_array_equal(model.segment({"positions": survey["positions"]}), expected)
    survey["intensity"][:600] = 65535
    with pytest.warns(UserWarning, match="at 20% of its points, the intensity is far beyond"):
        model.segment(survey)
