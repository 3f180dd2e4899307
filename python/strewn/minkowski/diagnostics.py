"""What this installation runs on, and MinkowskiEngine's questions about CUDA."""

import importlib.util
import platform
from typing import Any

import torch

import strewn
from strewn import _native, backends

__all__ = [
    "cuda_version",
    "cudart_version",
    "get_gpu_memory_info",
    "is_cuda_available",
    "print_diagnostics",
    "set_coordinate_map_type",
    "set_gpu_allocator",
    "set_memory_manager_backend",
]


def print_diagnostics() -> None:
    """Print the versions, devices and threads, and each device's back end and the reason for it."""
    print(f"strewn {strewn.__version__}, torch {torch.__version__}")
    print(f"Python {platform.python_version()} on {platform.platform()}")
    print(f"vector instructions: {_native.instruction_set()}")
    print(f"threads: {strewn.get_num_threads()}, from the {_native.thread_pool_name()} pool")
    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    print(f"GPUs: {', '.join(gpus) or 'none'}; {_triton_version()}")
    for kind in ("cpu", "cuda"):
        print(f"back end for {kind.upper()} tensors: {_backend_for(kind)}")


def _triton_version() -> str:
    if not importlib.util.find_spec("triton"):
        return "triton is not installed"
    return f"triton {importlib.import_module('triton').__version__}"


def _backend_for(kind: str) -> str:
    try:
        name, reason = backends.choose(kind)
    except RuntimeError as error:
        name, reason = "none", str(error)
    return f"{name} ({reason})"


def is_cuda_available() -> bool:
    """Whether strewn can run on a CUDA device. It can wherever PyTorch can."""
    return torch.cuda.is_available()


def cuda_version() -> int:
    """The CUDA version that strewn was compiled with: -1, as it links no CUDA."""
    return -1


cudart_version = cuda_version


def get_gpu_memory_info() -> tuple[int, int]:
    """The free and total bytes of the current CUDA device, or zeros without one."""
    return torch.cuda.mem_get_info() if torch.cuda.is_available() else (0, 0)


def set_gpu_allocator(backend: Any) -> None:
    """Accepted and ignored: strewn has no allocator to choose."""


set_memory_manager_backend = set_gpu_allocator


def set_coordinate_map_type(coordinate_map_type: Any) -> None:
    """Accepted and ignored: maps live where their coordinates do."""
