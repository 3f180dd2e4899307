"""Runs the operations' suites on another back end or device.

With `--backend=portable` or `triton`, every call to a back end has `meta` as torch's default
device, so a tensor made there without a device fails. With `--device` too, its operands are moved
to that device and its results back, so suites written for CPU tensors test the GPU's kernels.
Whole layers on a device are the subject of `gpu/test_devices.py`.
"""

import contextlib
import importlib.util
import os
import threading
from pathlib import Path

import pytest

try:
    import torch
except ModuleNotFoundError:
    torch = None

TESTS = Path(__file__).resolve().parent
SUITES = [
    TESTS / name
    for name in ("minkowski", "spconv_layers", "torchsparse_layers", "scatter", "disco", "points")
]


def pytest_addoption(parser):
    parser.addoption("--backend", choices=["portable", "triton"], help="for the operations' suites")
    parser.addoption("--device", choices=["cuda", "simulated"], help="where the back end runs")


def pytest_configure(config):
    config.addinivalue_line("markers", "rust_only: is about the CPU back end, so runs on no other")
    config.addinivalue_line("markers", "host_memory: expects MemoryError, which no GPU raises")
    if config.getoption("device") == "cuda" and not (torch and torch.cuda.is_available()):
        raise pytest.UsageError("--device=cuda needs a GPU, but PyTorch finds none")
    if config.getoption("backend") == "triton" and not importlib.util.find_spec("triton"):
        raise pytest.UsageError("--backend=triton needs the package triton")
    if torch and not torch.cuda.device_count():
        # Triton reads this once, on import.
        os.environ["TRITON_INTERPRET"] = "1"


def pytest_collection_modifyitems(config, items):
    if config.getoption("backend"):
        markers = ["rust_only"] + ["host_memory"] * bool(config.getoption("device"))
        others = [item for item in items if any(map(item.get_closest_marker, markers))]
        config.hook.pytest_deselected(items=others)
        items[:] = [item for item in items if item not in others]


def pytest_ignore_collect(collection_path, config):
    if config.getoption("backend") and collection_path.is_relative_to(TESTS):
        is_suite = any(collection_path.is_relative_to(suite) for suite in SUITES)
        return None if is_suite or collection_path == TESTS else True
    return None


@pytest.fixture(scope="session")
def device(request):
    """The device of `--device`, or else the GPU."""
    if request.config.getoption("device") == "simulated":
        import simulated_device

        with simulated_device.running() as simulated:
            yield simulated
    elif torch.cuda.is_available():
        yield torch.device("cuda", torch.cuda.current_device())
    else:
        pytest.skip("there is no GPU")


@pytest.fixture(scope="session", autouse=True)
def _chosen_backend(request):
    if not (name := request.config.getoption("backend")):
        yield
        return
    from strewn import backends

    is_moved = request.config.getoption("device")
    place, load = request.getfixturevalue("device") if is_moved else "cpu", backends._load

    def remote(_, family):
        module = load(name, family)
        return module if _calls.is_inside else Remote(module, torch.device(place))

    with pytest.MonkeyPatch.context() as patch, backends.forced("portable"):
        patch.setattr(backends, "_load", remote)
        # The suites compare bits between runs, which a device's atomic sums would change.
        torch.use_deterministic_algorithms(bool(is_moved), warn_only=True)
        yield


class _Calls(threading.local):
    is_inside = False

    @contextlib.contextmanager
    def inside(self):
        self.is_inside = True
        try:
            with torch.device("meta"):
                yield
        finally:
            self.is_inside = False


_calls = _Calls()


def _mapped(function, value):
    if isinstance(value, dict):
        return {key: _mapped(function, each) for key, each in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*(_mapped(function, each) for each in value))
    if type(value) in (list, tuple):
        return type(value)(_mapped(function, each) for each in value)
    return function(value)


class Remote:
    """A back end's module, function or object, which takes and gives CPU tensors."""

    def __init__(self, target, device):
        self._target, self._device = target, device

    def __reduce__(self):
        return Remote, (self._target, self._device)

    def __len__(self):
        return len(self._target)

    def __getattr__(self, name):
        return _mapped(self._back, getattr(self._target, name))

    def __call__(self, *arguments, **keywords):
        moved = []

        def there(value):
            if isinstance(value, Remote):
                return value._target
            if isinstance(value, torch.Tensor) and value.device != self._device:
                moved.append((value, value.detach().to(self._device)))
                return moved[-1][1]
            return self._device if isinstance(value, torch.device) else value

        arguments, keywords = _mapped(there, (arguments, keywords))
        with _calls.inside():
            results = self._target(*arguments, **keywords)
        for given, copy in moved:
            # The back end may have written to an output among its operands.
            if not torch.allclose(now := copy.cpu(), given.detach(), 0, 0, equal_nan=True):
                given.data.copy_(now)
        return _mapped(self._back, results)

    def _back(self, value):
        if isinstance(value, torch.Tensor):
            assert value.device == self._device, f"a result is on {value.device}"
            return value.cpu()
        if isinstance(value, torch.device):
            return torch.device("cpu")
        is_ours = getattr(value, "__module__", "").startswith("strewn.backends.")
        return Remote(value, self._device) if is_ours else value
