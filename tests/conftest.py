import importlib.util
import runpy
import sys
from pathlib import Path

import pytest

import strewn
from strewn import _native

pytest_plugins = ["backend_plugin"]

if not importlib.util.find_spec("torch"):
    collect_ignore = ["minkowski", "spconv_layers", "torchsparse_layers"]

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"


@pytest.fixture
def sample_data():
    """The folder of real scans, which lies outside the repository."""
    if not SHARED.is_dir():
        pytest.skip("the sample data is not beside this checkout")
    return SHARED


@pytest.fixture
def at_thread_counts():
    """Calls a function at 1, 2 and 7 threads, and returns the three results."""

    def run(function):
        results = []
        for count in (1, 2, 7):
            strewn.set_num_threads(count)
            results.append(function())
        return results

    yield run
    strewn.set_num_threads(None)


@pytest.fixture
def command(capfd, tmp_path, monkeypatch):
    """Runs the command in a temporary folder: its output, and its lines of complaint."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        found = _native.run_command(["strewn", *map(str, arguments)])
        out, err = capfd.readouterr()
        assert found == status, err
        return out, err.splitlines()

    return run


@pytest.fixture
def example(capsys, monkeypatch):
    """Runs a program of `examples/` in this process, which has imported torch: its output."""
    monkeypatch.syspath_prepend(ROOT / "examples")

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture
def model_path():
    """A small model that labels clouds with an intensity as 2, 5 or 6."""
    return ROOT / "crates/strewn-model/tests/fixtures/version-1.safetensors"
