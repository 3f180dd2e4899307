import json
import subprocess
import sys
from pathlib import Path

import pytest

import strewn

torch = pytest.importorskip("torch")
pytest.importorskip("matplotlib")

EXAMPLE = Path(__file__).parents[1] / "examples" / "segment_lidar.py"


def run(*arguments, launcher=()):
    command = [sys.executable, *launcher, EXAMPLE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def test_it_learns_a_generated_town_and_says_that_it_is_generated(tmp_path):
    result = run("--steps", 40, "--width", 0.125, "--voxel-size", 1, "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    assert "generated" in result.stdout
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["miou"] > 0.7
    assert metrics["train_seconds"] > 0
    assert (tmp_path / "prediction.png").read_bytes().startswith(b"\x89PNG")
    assert "head.kernel" in torch.load(tmp_path / "weights.pt")
    classes = strewn.load(tmp_path / "model.safetensors").classes
    assert classes == {"ground": 2, "vegetation": 3, "building": 6}


def test_it_trains_under_torchrun(tmp_path):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    settings = "--steps", 2, "--width", 0.1, "--voxel-size", 2, "--out", tmp_path
    result = run(*settings, launcher=[*torchrun, "--nproc-per-node=2"])
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("mean IoU") == 1


def test_a_missing_file_ends_in_one_line(tmp_path):
    result = run("--train", tmp_path / "a.laz", "--test", tmp_path / "a.laz", "--out", tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith("error: ")
    assert "a.laz" in result.stderr
