import numpy as np
import pytest

from strewn import survey

LANDSCAPES = ["village", "city", "industry", "farmland", "forest", "mountain", "quarry"]


def scans(count, **options):
    return [survey.simulate(seed, **{"side": 120, "density": 1} | options) for seed in range(count)]


def test_a_seed_decides_the_scan():
    first, again, other = (survey.simulate(seed, side=40) for seed in (1, 1, 2))
    assert all(np.array_equal(first[name], again[name]) for name in first)
    assert not np.array_equal(first["positions"], other["positions"])


@pytest.mark.parametrize("density", [0.2, 5, 100])
def test_a_clean_scan_has_about_the_pulses_that_were_asked_for(density):
    side = np.sqrt(20_000 / density)
    found = scans(5, side=side, density=density, landscape="farmland", flaws=False)
    pulses = np.median([(scan["return_number"] == 1).sum() for scan in found])
    assert 0.7 < pulses / 20_000 < 1.05
    for scan in found:
        assert (scan["return_number"] <= scan["number_of_returns"]).all()
        assert not np.isin(scan["classification"], (7, 18)).any()


def test_a_pulse_falls_from_return_to_return_and_ends_on_a_roof_or_the_ground():
    scan = survey.simulate(3, side=80, density=4, landscape="forest", flaws=False)
    later = np.flatnonzero(scan["return_number"][1:] == scan["return_number"][:-1] + 1)
    assert len(later) > 1000
    assert (np.diff(scan["positions"][:, 2])[later] < 0).mean() > 0.99
    is_solid = np.isin(scan["classification"], (2, 6))
    assert (scan["return_number"] == scan["number_of_returns"])[is_solid].all()


def test_some_small_dense_scans_are_taken_from_the_ground():
    found = scans(60, side=50, density=8, landscape="forest")
    # From the air, points are spread evenly. From the ground, they crowd around the scanner.
    counts = [np.histogram2d(*scan["positions"][:, :2].T, 10)[0] for scan in found]
    assert 2 <= sum(each.max() > 8 * each.mean() for each in counts) <= 15


def test_every_class_turns_up():
    codes = {code for scan in scans(60) for code in np.unique(scan["classification"]).tolist()}
    assert codes == {1, 2, 5, 6, 7, 9, 14, 17, 18}


def test_landscapes_differ_as_their_names_say():
    def share(landscape, code):
        return np.mean(
            [(s["classification"] == code).mean() for s in scans(24, landscape=landscape)]
        )

    assert share("city", 6) > 0.15 > 0.05 > share("forest", 6)
    assert share("forest", 5) > 2 * share("industry", 5)


@pytest.mark.parametrize("landscape", LANDSCAPES)
def test_the_smallest_scene_is_finite(landscape):
    for scan in scans(20, side=1, density=20, landscape=landscape):
        assert np.isfinite(scan["positions"]).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"side": 0}, "the side is 0"),
        ({"density": float("nan")}, "the density is NaN"),
        ({"side": 1000, "density": 1000}, "at most 50000000 pulses"),
        ({"landscape": "moon"}, "none of village"),
    ],
)
def test_bad_settings_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        survey.simulate(**options)
