import subprocess
import sys
from pathlib import Path

import pytest
import torch

import simulated_device


@pytest.mark.skipif(torch.cuda.is_available(), reason="the layers run on the GPU itself")
@pytest.mark.skipif(not simulated_device.IS_SUPPORTED, reason="this torch has no Python devices")
def test_the_layers_keep_to_a_simulated_device():
    tests = Path(__file__).with_name("test_devices.py")
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--device=simulated", tests]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
