"""The drop-in distributions, each under a program that was written for its original."""

import importlib.metadata
import os
import subprocess
import sys
from pathlib import Path

import pytest

import strewn

pytest.importorskip("torch")

TESTS = Path(__file__).parent
DROPINS = TESTS.parent / "dropin"
# The name to uninstall, the name in the original's metadata, and what the program prints.
ORIGINALS = {
    "minkowski": ("MinkowskiEngine", "MinkowskiEngine", "voxels in"),
    "scatter": ("torch_scatter", "torch-scatter", "ran on 2.1.2 -1"),
}

pytestmark = pytest.mark.parametrize("dropin", sorted(path.name for path in DROPINS.iterdir()))


def run_program(dropin, *folders):
    folders = [DROPINS / dropin, *folders, os.environ.get("PYTHONPATH", "")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    command = [sys.executable, TESTS / "programs" / f"{dropin}_program.py"]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_an_unedited_program_runs(dropin):
    package, _, expected = ORIGINALS[dropin]
    if any(importlib.metadata.distributions(name=package)):
        pytest.skip("the original is installed")
    result = run_program(dropin)
    assert expected in result.stdout, result.stderr


def test_an_original_beside_it_is_explained(dropin, tmp_path):
    package, distribution, _ = ORIGINALS[dropin]
    record = tmp_path / f"{package}-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Name: {distribution}\nVersion: 1.0\n")
    assert f"pip uninstall {package}" in run_program(dropin, tmp_path).stderr


def test_it_is_pinned_to_this_version(dropin):
    assert f'=={strewn.__version__}"' in (DROPINS / dropin / "pyproject.toml").read_text()
