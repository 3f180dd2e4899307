"""Clocks, memory gauges, and this machine's peaks."""

import ctypes
import gc
import platform
import re
import statistics
import time
from pathlib import Path

import torch

import strewn
from case import Call
from strewn import _native

_STATUS = Path("/proc/self/status")


def seconds(call: Call, burst: float = 0.25) -> float:
    """The median time of a call, over a short burst. One thread is not charged for waiting."""
    times: list[float] = []
    is_alone = strewn.get_num_threads() == 1
    end = time.perf_counter() + burst
    while time.perf_counter() < end:
        used, start = time.process_time(), time.perf_counter()
        call()
        passed = time.perf_counter() - start
        times.append(min(passed, time.process_time() - used) if is_alone else passed)
    return statistics.median(times)


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", _STATUS.read_text())[0])


def resident_bytes() -> int | None:
    """The memory in use once the allocator has returned what is free; None off glibc's Linux."""
    if not _STATUS.exists() or platform.libc_ver()[0] != "glibc":
        return None
    gc.collect()
    strewn.empty_cache()
    ctypes.CDLL(None).malloc_trim(0)
    return _status_bytes("VmRSS")


def peak_bytes(call: Call) -> int | None:
    """The most memory that a call adds to the process, where that can be measured."""
    before = resident_bytes()
    if before is None:
        return None
    _STATUS.with_name("clear_refs").write_text("5")
    call()
    return max(_status_bytes("VmHWM") - before, 0)


def peak_flops() -> float:
    """Operations per second in a bare float32 multiply-add loop on every thread."""
    # New threads can share one core for their first second.
    return _native.multiply_add_loop() / min(seconds(_native.multiply_add_loop) for _ in range(16))


def peak_bandwidth() -> float:
    """Bytes per second in the faster of a sum and a copy that no cache can hold."""
    source, target = torch.ones(1 << 26), torch.ones(1 << 26)
    return source.nbytes / min(seconds(source.sum), seconds(lambda: target.copy_(source)) / 2)


def describe() -> str:
    """The processor, threads and versions."""
    details = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", details.read_text()) if details.exists() else []
    return (
        f"{names[0] if names else platform.machine()}, {strewn.get_num_threads()} threads, "
        f"{_native.instruction_set()}; strewn {strewn.__version__}, torch {torch.__version__}"
    )
