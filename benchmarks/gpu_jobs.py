"""Runs jobs in other processes, so that a crash, a hang or a lost GPU context ends only one."""

import multiprocessing
import os
import queue
import statistics
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import torch

from case import Call


class Setup(NamedTuple):
    """Where the work runs, and on what."""

    device: torch.device
    scale: float
    scan: Path | None

    @property
    def is_reduced(self) -> bool:
        """Whether layers must be few and narrow, as the interpreter needs."""
        return self.scale < 0.01


class Job(NamedTuple):
    """One cell of the report."""

    case: str
    engine: str
    work: Callable[[], Any]


class Failure(NamedTuple):
    """Why a job has no result."""

    reason: str


ABSENT, NOT_REACHED = Failure("not installed"), Failure("out of time")


class Time(NamedTuple):
    """Median seconds until a call's work is done, and until the host has issued it."""

    total: float
    host: float


def timed(call: Call, device: torch.device, burst: float = 0.25) -> Time:
    """Times calls after a first one, which compiles their kernels."""

    def once() -> tuple[float, float]:
        start = time.perf_counter()
        call()
        issued = time.perf_counter()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter() - start, issued - start

    once()
    end, times = time.perf_counter() + burst, [once()]
    while time.perf_counter() < end:
        times.append(once())
    return Time(*map(statistics.median, zip(*times, strict=True)))


def _serve(pipe: Connection) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(min(os.cpu_count() or 1, 4))
    while True:
        try:
            work = pipe.recv()
        except EOFError:
            return
        torch.manual_seed(0)
        try:
            pipe.send(work())
        except ModuleNotFoundError:
            pipe.send(ABSENT)
        except Exception as error:
            pipe.send(Failure(" ".join(f"{type(error).__name__}: {error}".split())[:300]))


class _Worker:
    def __init__(self) -> None:
        self._running: tuple[Any, Connection] | None = None

    def run(self, job: Job, seconds: float) -> Any:
        if seconds <= 0:
            return NOT_REACHED
        if self._running is None:
            ours, theirs = multiprocessing.Pipe()
            context = multiprocessing.get_context("spawn")
            self._running = context.Process(target=_serve, args=(theirs,), daemon=True), ours
            self._running[0].start()
            theirs.close()
        pipe = self._running[1]
        try:
            pipe.send(job.work)
            result = pipe.recv() if pipe.poll(seconds) else NOT_REACHED
        except (EOFError, ConnectionError):
            result = Failure("its process died")
        if isinstance(result, Failure) and result != ABSENT:
            self.stop()
        return result

    def stop(self) -> None:
        if self._running is not None:
            self._running[0].kill()
            self._running[0].join()
            self._running = None


def run(jobs: Sequence[Job], processes: int, seconds: float) -> Iterator[tuple[Job, Any]]:
    """Each job in turn with its result or `Failure`. None may take over half of the time."""
    deadline, workers = time.monotonic() + seconds, [_Worker() for _ in range(processes)]
    idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
    for each in workers:
        idle.put(each)

    def result_of(job: Job) -> Any:
        worker = idle.get()
        try:
            return worker.run(job, min(deadline - time.monotonic(), seconds / 2))
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(processes)
    try:
        yield from zip(jobs, threads.map(result_of, jobs), strict=True)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for each in workers:
            each.stop()
