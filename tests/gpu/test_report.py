"""The command that checks, times and sweeps a card, run in the interpreter."""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

pytest.importorskip("triton")

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def report(*arguments, **environment):
    command = [sys.executable, BENCHMARKS / "gpu.py", "--device=cpu", *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_it_writes_the_chosen_rows_and_goes_on_after_a_broken_peer(tmp_path):
    (tmp_path / "torch_harmonics.py").write_text("import os; os._exit(3)")
    wanted = "parity/float16 layer 2", "timing/DISCO forward", "small map, weight gradient"
    search = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    result = report(*wanted, "--report", path := tmp_path / "report.md", PYTHONPATH=search)
    assert result.returncode == 0, result.stdout + result.stderr
    text = path.read_text()
    assert "- DISCO forward, torch-harmonics: its process died" in text
    assert text.count("FAILED") == 1
    assert "| stages 3 | 64 32 32 3 1 |" in text
    assert "U-Net" not in text

    assert "cannot create" in report(*wanted, "--report", path).stderr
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
