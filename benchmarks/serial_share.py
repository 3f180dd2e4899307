"""The share of a job's time that more threads cannot shorten, measured on one core.

Kernels are told that there are 16 threads, and each of their parallel loops is then run and timed
on this one. All else counts as serial, also PyTorch's own operations, some of which are not.
"""

import argparse
import ctypes
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import scenes
from convolution_cases import U_NET, forward_pass, training_step
from strewn import _native

THREADS = 16

_Work = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
_loops: list[tuple[float, int]] = []
_running: list[None] = []


@ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 3, _Work, ctypes.c_void_p)
def _timed_loop(begin: int, workers: int, grain: int, work: Any, context: int) -> int:
    start = time.thread_time()
    _running.append(None)
    work(begin, workers, context)
    _running.pop()
    if not _running:
        _loops.append((time.thread_time() - start, workers))
    return 0


def report(name: str, call: Callable[[], object]) -> None:
    """Print the serial share, and what it and the loops with few tasks leave of 16 cores."""
    call()
    _loops.clear()
    start = time.thread_time()
    call()
    total = time.thread_time() - start
    serial = total - sum(seconds for seconds, _ in _loops)
    shared = serial + sum(seconds / workers for seconds, workers in _loops)
    print(
        f"{name}: {total:.3g} s, {serial / total:.1%} serial, "
        f"at most {total / shared:.1f} times as fast on {THREADS} cores"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scan", type=Path, help="points for the U-Net (default: a sweep)")
    scan = parser.parse_args().scan
    torch.set_num_threads(1)
    _native.follow_host(lambda: THREADS, ctypes.cast(_timed_loop, ctypes.c_void_p).value)
    voxels = scenes.scanned(scan) if scan else scenes.sweep()
    report("U-Net", forward_pass(U_NET, 4, voxels, True, "strewn"))
    report("U-Net training step", training_step(U_NET, 4, voxels, "strewn"))


if __name__ == "__main__":
    main()
