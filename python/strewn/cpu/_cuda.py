"""`torch.cuda` for a device that is the host."""

import collections
import contextlib
import os
import sys
import time
from types import FrameType, SimpleNamespace
from typing import Any

import torch

from strewn.cpu import _settings
from strewn.cpu._patching import answer, replace, wrap

_NOTHING = """empty_cache init ipc_collect manual_seed manual_seed_all
reset_accumulated_memory_stats reset_max_memory_allocated reset_max_memory_cached
reset_peak_memory_stats seed seed_all set_device set_per_process_memory_fraction set_rng_state
set_rng_state_all set_stream set_sync_debug_mode synchronize"""
_ZERO = """current_device max_memory_allocated max_memory_cached max_memory_reserved
memory_allocated memory_cached memory_reserved memory_usage utilization"""
_CAPABILITY = (8, 0)
"""Ampere's, which programs take as leave to use bfloat16."""


class Event:
    """A moment on the wall clock."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self._seconds: float | None = None

    def record(self, stream: Any = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: "Event") -> float:
        if self._seconds is None or end_event._seconds is None:
            raise RuntimeError("both events must be recorded before the time between them is read")
        return 1000 * (end_event._seconds - self._seconds)

    def query(self) -> bool:
        return True

    def wait(self, other: Any = None) -> None:
        """All work is done when its call returns."""

    synchronize = wait


class _Context(contextlib.nullcontext):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(self)


class Stream(_Context):
    """A queue that is always empty."""

    device = torch.device("cpu")
    cuda_stream = 0
    query = Event.query
    synchronize = wait_event = wait_stream = Event.wait

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event


def _host_memory() -> int:
    if not hasattr(os, "sysconf"):
        return 0
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _properties(device: Any = None) -> SimpleNamespace:
    return SimpleNamespace(
        name="CPU",
        major=_CAPABILITY[0],
        minor=_CAPABILITY[1],
        total_memory=_host_memory(),
        multi_processor_count=os.cpu_count(),
    )


def _package_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "").partition(".")[0]


def _knows_better(frame: FrameType) -> bool:
    """Whether this code would use a device through calls that are not patched."""
    return _package_of(frame) in ("torch", "triton", "strewn")


def _is_program(frame: FrameType) -> bool:
    """Whether this code is the program's own: not installed, or in the package that `-m` runs."""
    main = getattr(sys.modules["__main__"], "__package__", None) or ""
    if _package_of(frame) in ("__main__", "__mp_main__", main.partition(".")[0]):
        return True
    return {"site-packages", "dist-packages"}.isdisjoint(frame.f_code.co_filename.split(os.sep))


def _is_available(original: Any) -> Any:
    def is_available() -> bool:
        caller = sys._getframe(1)
        return not _knows_better(caller) and _settings.read().available and _is_program(caller)

    return is_available


def _device_count(original: Any) -> Any:
    return lambda: 0 if _knows_better(sys._getframe(1)) else _settings.read().gpus


def patch() -> None:
    cuda: Any = torch.cuda
    wrap(cuda, "is_available", _is_available)
    wrap(cuda, "device_count", _device_count)
    for owner in (cuda, cuda.memory, cuda.random):
        answer(owner, _NOTHING)
        answer(owner, _ZERO, 0)
        answer(owner, "memory_summary", "")
        answer(owner, "mem_get_info", (_host_memory(), _host_memory()))
        replace(owner, "memory_stats", lambda device=None: collections.defaultdict(int))
        replace(owner, "initial_seed", torch.initial_seed)
        replace(owner, "get_rng_state", lambda device=None: torch.zeros(16, dtype=torch.uint8))
    answer(cuda, "is_bf16_supported", True)
    answer(cuda, "is_current_stream_capturing", False)
    answer(cuda, "get_device_name", "CPU")
    answer(cuda, "get_device_capability", _CAPABILITY)
    replace(cuda, "get_device_properties", _properties)
    answer(cuda.nvtx, "mark range_end range_pop range_push range_start", 0)

    cuda.Event = Event
    cuda.Stream = Stream
    answer(cuda, "current_stream default_stream", Stream())
    replace(cuda, "stream", _Context)
    for context in (cuda.device, cuda.device_of):
        answer(context, "__init__ __enter__ __exit__")
