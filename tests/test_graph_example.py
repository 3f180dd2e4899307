import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch")

EXAMPLE = Path(__file__).parents[1] / "examples" / "classify_nodes.py"


@pytest.fixture
def accuracy(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", [str(each) for each in (EXAMPLE, *arguments)])
        runpy.run_path(str(EXAMPLE), run_name="__main__")
        return float(re.search(r"test accuracy ([\d.]+)%", capsys.readouterr().out)[1])

    return run


def test_the_generated_graph_is_learned(accuracy):
    assert accuracy("--epochs", 40) > 90


def test_cora_is_learned(accuracy, sample_data):
    assert accuracy(sample_data / "graphs" / "cora.npz", "--epochs", 40) > 78


def test_a_bad_file_is_explained(accuracy, tmp_path):
    np.savez(tmp_path / "graph.npz", edge_index=[[0], [9]], x=np.ones((9, 2)), y=np.zeros(9))
    with pytest.raises(SystemExit, match=r"edge_index names a node outside 0\.\.9"):
        accuracy(tmp_path / "graph.npz")
