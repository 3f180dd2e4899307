"""Chooses where Triton kernels run in the tests."""

import importlib.util
import os


def pytest_configure(config):
    # Triton reads this once, on import.
    if importlib.util.find_spec("torch"):
        import torch

        if not torch.cuda.device_count():
            os.environ["TRITON_INTERPRET"] = "1"
