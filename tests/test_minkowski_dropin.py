import importlib.metadata
import os
import subprocess
import sys
from pathlib import Path

import pytest

import strewn

pytest.importorskip("torch")

TESTS = Path(__file__).parent
DROPIN = TESTS.parent / "dropin" / "minkowski"


def run_program(*folders):
    path = os.pathsep.join([*map(str, folders), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, TESTS / "programs" / "minkowski_program.py"]
    environment = os.environ | {"PYTHONPATH": path}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_an_unedited_program_runs():
    if any(importlib.metadata.distributions(name="MinkowskiEngine")):
        pytest.skip("the original is installed")
    result = run_program(DROPIN)
    assert "voxels in" in result.stdout, result.stderr


def test_an_original_beside_it_is_explained(tmp_path):
    record = tmp_path / "MinkowskiEngine-0.5.4.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: MinkowskiEngine\nVersion: 0.5.4\n")
    assert "pip uninstall MinkowskiEngine" in run_program(DROPIN, tmp_path).stderr


@pytest.mark.parametrize("folder", sorted(DROPIN.parent.iterdir()), ids=lambda path: path.name)
def test_each_drop_in_is_pinned_to_this_version(folder):
    assert f'=={strewn.__version__}"' in (folder / "pyproject.toml").read_text()
