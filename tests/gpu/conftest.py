import importlib
import importlib.util
from types import SimpleNamespace

import pytest

HAS_TORCH = importlib.util.find_spec("torch") is not None


def pytest_ignore_collect(collection_path, config):
    if not HAS_TORCH:
        return True
    import torch

    # Without a GPU, `test_simulated.py` runs that file in a process of its own.
    has_device = config.getoption("device") or torch.cuda.is_available()
    return True if collection_path.name == "test_devices.py" and not has_device else None


def _families(name, device, float_types):
    names = ("coordinates", "convolution", "normalization", "segments")
    modules = {each: importlib.import_module(f"strewn.backends.{name}.{each}") for each in names}
    return SimpleNamespace(name=name, device=device, float_types=float_types, **modules)


@pytest.fixture
def rust():
    """The reference."""
    return _families("cpu", "cpu", None)


@pytest.fixture
def triton():
    """The Triton back end: on the GPU, or else in the interpreter with its accesses checked."""
    import triton_checks

    with triton_checks.checked_memory():
        yield _families("triton", triton_checks.DEVICE, triton_checks.FLOAT_TYPES)


@pytest.fixture
def portable():
    """The portable back end, on the GPU if there is one."""
    import torch

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    return _families("portable", device, [torch.float32, torch.float16, torch.bfloat16])


@pytest.fixture(params=["portable", "triton"])
def backend(request):
    """Each of the two."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def assert_same_error(rust, backend):
    """Checks that `mistake(families, place)` raises on a back end exactly what it does on Rust."""

    def check(mistake):
        errors = []
        for families in (rust, backend):
            with pytest.raises((ValueError, TypeError, IndexError, OverflowError)) as caught:
                mistake(families, lambda tensor, device=families.device: tensor.to(device))
            errors.append((caught.type, str(caught.value)))
        assert errors[1] == errors[0]

    return check
