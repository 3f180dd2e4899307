import importlib.util
from pathlib import Path

import pytest

import strewn
from strewn import _native

pytest_plugins = ["backend_plugin"]

if not importlib.util.find_spec("torch"):
    collect_ignore = ["minkowski", "spconv_layers", "torchsparse_layers"]

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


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
def model_path():
    """A small model that labels clouds with an intensity as 2, 5 or 6."""
    return Path(__file__).parents[1] / "crates/strewn-model/tests/fixtures/version-1.safetensors"
