import importlib.metadata
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")

TESTS = Path(__file__).parent
DROPIN = TESTS.parent / "dropin" / "scatter"


def run_program(*folders):
    path = os.pathsep.join([*map(str, folders), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, TESTS / "programs" / "scatter_program.py"]
    environment = os.environ | {"PYTHONPATH": path}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_an_unedited_program_runs():
    if any(importlib.metadata.distributions(name="torch_scatter")):
        pytest.skip("the original is installed")
    result = run_program(DROPIN)
    assert "ran on 2.1.2 -1" in result.stdout, result.stderr


def test_an_original_beside_it_is_explained(tmp_path):
    record = tmp_path / "torch_scatter-2.1.2.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: torch-scatter\nVersion: 2.1.2\n")
    assert "pip uninstall torch_scatter" in run_program(DROPIN, tmp_path).stderr
