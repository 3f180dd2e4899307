"""The programs in `examples/` learn, say when their data is generated, and explain a bad file."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import strewn

torch = pytest.importorskip("torch")
pytest.importorskip("matplotlib")


def accuracy(printed):
    return float(re.search(r"test accuracy ([\d.]+)%", printed)[1])


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_the_generated_graph_is_learned(example):
    assert accuracy(example("classify_nodes.py", "--epochs", 40)) > 90


def test_cora_is_learned(example, sample_data):
    cora = sample_data / "graphs" / "cora.npz"
    assert accuracy(example("classify_nodes.py", cora, "--epochs", 40)) > 78


def test_a_bad_graph_is_explained(example, tmp_path):
    np.savez(tmp_path / "graph.npz", edge_index=[[0], [9]], x=np.ones((9, 2)), y=np.zeros(9))
    with pytest.raises(SystemExit, match=r"edge_index names a node outside 0\.\.9"):
        example("classify_nodes.py", tmp_path / "graph.npz")


def test_the_point_transformer_learns_a_generated_town(example):
    printed = example("point_transformer.py", "--steps=30")
    assert "generated" in printed
    assert float(re.findall(r"mean IoU (\S+)", printed)[0]) > 0.7


def test_the_u_net_learns_a_generated_town(example, tmp_path):
    settings = "--steps", 40, "--width", 0.125, "--voxel-size", 1, "--out", tmp_path
    assert "generated" in example("segment_lidar.py", *settings)
    assert metrics(tmp_path)["miou"] > 0.7
    assert metrics(tmp_path)["train_seconds"] > 0
    assert (tmp_path / "prediction.png").read_bytes().startswith(b"\x89PNG")
    assert "head.kernel" in torch.load(tmp_path / "weights.pt")
    classes = strewn.load(tmp_path / "model.safetensors").classes
    assert classes == {"ground": 2, "vegetation": 3, "building": 6}


def test_the_u_net_trains_under_torchrun(tmp_path):
    torchrun = "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"
    program = Path(__file__).parents[1] / "examples" / "segment_lidar.py"
    settings = "--steps=2", "--width=0.1", "--voxel-size=2", "--out", tmp_path
    command = [sys.executable, "-m", *torchrun, "--nproc-per-node=2", program, *settings]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("mean IoU") == 1


def test_a_missing_scan_is_explained(example, tmp_path):
    scan = tmp_path / "a.laz"
    with pytest.raises(SystemExit, match=r"^error: .*a\.laz"):
        example("segment_lidar.py", "--train", scan, "--test", scan, "--out", tmp_path)


def test_the_sphere_beats_interpolation_on_a_generated_field(example, tmp_path):
    assert "generated" in example("restore_sphere.py", "--steps", 80, "--out", tmp_path)
    rmse = metrics(tmp_path)["rmse"]
    assert rmse["network"][0] < 0.8 * rmse["bilinear"][0]
    assert (tmp_path / "maps.png").read_bytes().startswith(b"\x89PNG")


def test_the_sphere_takes_any_number_of_latitudes_and_a_constant_channel(example, tmp_path):
    field = np.stack([np.arange(14 * 18).reshape(14, 18), np.ones((14, 18))]).astype(">i2")
    np.save(path := tmp_path / "field.npy", field)
    example("restore_sphere.py", "--field", path, "--factor", 3, "--steps", 2, "--out", tmp_path)
    assert np.isfinite(metrics(tmp_path)["rmse"]["network"]).tolist() == [True, True]


@pytest.mark.parametrize(
    ("field", "message"),
    [
        (None, "No such file"),
        (np.zeros(5), "one real array"),
        (np.zeros((13, 18)), "must divide"),
        (np.full((13, 24), np.nan), "NaN"),
        (np.array([None]), "not a whole .npy array"),
    ],
)
def test_a_bad_field_is_explained(example, tmp_path, field, message):
    if field is not None:
        np.save(tmp_path / "field.npy", field)
    with pytest.raises(SystemExit, match=f"^error: .*{message}"):
        example("restore_sphere.py", "--field", tmp_path / "field.npy", "--out", tmp_path)
