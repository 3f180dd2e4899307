import importlib.util
from pathlib import Path

import pytest

import strewn

pytest_plugins = ["backend_plugin"]

if not importlib.util.find_spec("torch"):
    collect_ignore = ["minkowski"]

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
