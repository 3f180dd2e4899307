import importlib.util
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

if not (importlib.util.find_spec("onnxruntime") and importlib.util.find_spec("onnx")):
    collect_ignore_glob = ["*"]
elif not (importlib.util.find_spec("torch") and importlib.util.find_spec("onnxscript")):
    collect_ignore = ["test_cpp.py", "test_networks.py", "test_refusals.py"]


@pytest.fixture(autouse=True)
def examples_and_dropins(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    for name in ("flash-attn", "pointnet2-ops", "pointops", "torch-cluster"):
        monkeypatch.syspath_prepend(ROOT / "dropin" / name)
