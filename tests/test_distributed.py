import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")

PROGRAM = Path(__file__).parent / "programs" / "synchronised_step.py"


def test_two_processes_give_the_gradients_of_one_on_the_joined_batch(tmp_path):
    meeting_place = (tmp_path / "meeting").as_uri()
    processes = [subprocess.Popen([sys.executable, PROGRAM, rank, meeting_place]) for rank in "01"]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
