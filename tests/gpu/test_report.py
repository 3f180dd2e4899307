"""The command that checks, times and sweeps a card, run in the interpreter."""

import os
import runpy
import sys
import time
from functools import partial
from pathlib import Path

import pytest

pytest.importorskip("triton")

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def report(monkeypatch):
    """Runs the command in this process, and gives its exit status. Its jobs run in others."""
    monkeypatch.syspath_prepend(BENCHMARKS)
    monkeypatch.setenv("TRITON_INTERPRET", "1")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpu.py", "--device=cpu", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            runpy.run_path(str(BENCHMARKS / "gpu.py"))["main"]()
        return ended.value.code

    return run


def test_it_writes_the_chosen_rows_and_goes_on_after_a_broken_peer(
    report, tmp_path, monkeypatch, capsys
):
    (tmp_path / "torch_harmonics.py").write_text("import os; os._exit(3)")
    monkeypatch.syspath_prepend(tmp_path)
    # Each process imports torch, which takes longer than these jobs.
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    wanted = "parity/float16 layer 2", "timing/DISCO forward", "small map, weight gradient"
    path = tmp_path / "report.md"
    assert report(*wanted, "--report", path) == 0
    text = path.read_text()
    assert "- DISCO forward, torch-harmonics: its process died" in text
    assert text.count("FAILED") == 1
    assert "| stages 3 | 64 32 32 3 1 |" in text
    assert "U-Net" not in text

    assert report(*wanted, "--report", path) == 2
    assert "cannot create" in capsys.readouterr().err
    assert path.read_text() == text


def test_a_job_that_hangs_or_raises_costs_only_itself(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    from gpu_jobs import NOT_REACHED, Job, _Worker

    worker = _Worker()
    try:
        assert worker.run(Job("", "", partial(time.sleep, 600)), 0.1) == NOT_REACHED
        assert worker.run(Job("", "", partial(abs, -2)), 300) == 2
        assert worker.run(Job("", "", partial(int, "x")), 300).reason.startswith("ValueError")
    finally:
        worker.stop()
