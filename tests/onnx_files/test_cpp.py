"""The C++ example gives PyTorch's results. `make test-cpp` compiles it, and sets RUN_ONNX."""

import os
import subprocess

import numpy as np
import pytest
import torch

import onnx_networks as networks
import strewn.onnx

pytestmark = pytest.mark.skipif("RUN_ONNX" not in os.environ, reason="`make test-cpp` runs it")


@pytest.mark.parametrize("make", [networks.detector, networks.transformer])
def test_the_program_runs_an_example_on_a_scan(make, tmp_path):
    torch.manual_seed(0)
    network, model, scan = networks.trained(make()), tmp_path / "model.onnx", tmp_path / "scan.bin"
    strewn.onnx.export(network, networks.street(2000), model)

    def run(points):
        points.numpy().tofile(scan)
        command = [os.environ["RUN_ONNX"], strewn.onnx.library_path(), model, scan, tmp_path]
        return subprocess.run(command, capture_output=True, text=True)

    (points,) = networks.street(9000, 1)
    done = run(points)
    assert done.returncode == 0, done.stderr
    with torch.no_grad():
        results = network(points)
    for at, expected in enumerate(results if isinstance(results, tuple) else [results]):
        found = np.fromfile(tmp_path / f"output_{at}.bin", np.float32)
        assert found.size
        np.testing.assert_allclose(found, expected.flatten(), atol=1e-3 * expected.abs().max())

    assert run(points[:0]).stdout.startswith("0 points")
    points[5, 1] = torch.nan
    refused = run(points)
    assert refused.returncode == 1
    assert "NaN" in refused.stderr
