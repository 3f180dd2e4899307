import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch")
pytest.importorskip("matplotlib")

EXAMPLE = Path(__file__).parents[1] / "examples" / "restore_sphere.py"


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", [*map(str, (EXAMPLE, *arguments, "--out", tmp_path))])
        runpy.run_path(str(EXAMPLE), run_name="__main__")
        return json.loads((tmp_path / "metrics.json").read_text())["rmse"]

    return run


def test_it_beats_interpolation_on_a_field_that_it_calls_generated(run, tmp_path, capsys):
    rmse = run("--steps", 80)
    assert rmse["network"][0] < 0.8 * rmse["bilinear"][0]
    assert "generated" in capsys.readouterr().out
    assert (tmp_path / "maps.png").read_bytes().startswith(b"\x89PNG")


def test_it_takes_any_number_of_latitudes_and_a_constant_channel(run, tmp_path):
    field = np.stack([np.arange(14 * 18).reshape(14, 18), np.ones((14, 18))]).astype(">i2")
    np.save(tmp_path / "field.npy", field)
    rmse = run("--field", tmp_path / "field.npy", "--factor", 3, "--steps", 2)
    assert np.isfinite(rmse["network"]).tolist() == [True, True]


@pytest.mark.parametrize(
    ("field", "message"),
    [
        (None, "No such file"),
        (np.zeros(5), "one real array"),
        (np.zeros((13, 18)), "must divide"),
        (np.full((13, 24), np.nan), "NaN"),
        (np.array([None]), "not a whole .npy array"),
    ],
)
def test_a_bad_file_ends_in_one_line(run, tmp_path, field, message):
    if field is not None:
        np.save(tmp_path / "field.npy", field)
    with pytest.raises(SystemExit, match=f"^error: .*{message}"):
        run("--field", tmp_path / "field.npy")
