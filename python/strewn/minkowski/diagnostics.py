"""What this installation runs on, and MinkowskiEngine's questions about CUDA."""

import platform
from typing import Any

import torch

import strewn
from strewn import _native


def print_diagnostics() -> None:
    """Print the versions, vector instructions and threads in use."""
    print(f"strewn {strewn.__version__}, torch {torch.__version__}")
    print(f"Python {platform.python_version()} on {platform.platform()}")
    print(f"back end: cpu, with {_native.instruction_set()} instructions")
    print(f"threads: {strewn.get_num_threads()}, from the {_native.thread_pool_name()} pool")


def is_cuda_available() -> bool:
    """Whether strewn can run on a CUDA device. It has only CPU kernels."""
    return False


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
