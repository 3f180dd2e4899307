"""`strewn segment --scheduler`: runs the command for each file on a Dask cluster.

The command's own code decides what the tasks are. Dask is imported only when it is asked for.

Dask places each task's first attempt. A task that fails is tried on other workers, which tells a
bad file from an unfit worker. Dask's own retries cannot, since a worker that fails at once is
always the idle one.
"""

import hashlib
import json
import logging
import math
import os
import queue
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from strewn import __version__, _native

_CONNECT_SECONDS = 10
_NO_WORKER_SECONDS = 120
_POLL_SECONDS = 1.0
_LOST = "the scheduler was lost, or cancelled the work: --resume continues it"
# Python puts the current folder first on its path. This puts the worker's own strewn there.
_LAUNCH = """import sys
sys.path[0] = sys.argv.pop(1)
from strewn.__main__ import main
sys.exit(main())"""

# A command's exit status, output and complaints, or the reason why it has none.
_Outcome = tuple[int, str, str] | str


@dataclass
class _Task:
    number: int
    arguments: list[str]
    failures: dict[str, str] = field(default_factory=dict)
    """The workers on which it failed, with the cause."""
    worker: str | None = None
    """The worker that a retry was sent to."""


class Cluster:
    """A Dask scheduler whose workers share this machine's files."""

    def __init__(self) -> None:
        self._client: Any = None
        self._running: dict[Any, _Task] = {}
        self._ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._retries: list[_Task] = []
        # The threads of each worker that is not known to be unfit.
        self._workers: dict[str, int] = {}
        self._unfit: set[str] = set()
        # The workers whose last task succeeded.
        self._healthy: set[str] = set()
        self._polled = -math.inf
        self._deadline = math.inf

    def connect(self, address: str) -> None:
        """`address` is that of a scheduler, or the path of its scheduler file.

        For `tls://`, the certificates are those of Dask's configuration.
        """
        try:
            from distributed import Client
        except ImportError:
            advice = 'pip install "dask[distributed]"'
            raise ImportError(f"--scheduler needs Dask, which is not installed: {advice}") from None
        # Whatever goes wrong is reported in one line, by the command.
        logging.disable()
        try:
            if os.path.isfile(address):
                address = json.loads(Path(address).read_bytes())["address"]
            _probe(address)
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except Exception as error:
            cause = str(error.__cause__ or error).partition("\n")[0]
            if address.startswith("tls:"):
                cause += " (certificates come from Dask's settings under distributed.comm.tls)"
            raise OSError(f"cannot reach the scheduler at {address}: {cause}") from None

    def submit(self, commands: list[list[str]]) -> None:
        """Start a task for each list of arguments."""
        self._remote = _remote_task(_build())
        for number, arguments in enumerate(commands):
            self._start(_Task(number, arguments))

    def wait(self) -> tuple[int, _Outcome]:
        """The number of the next task to end, with its outcome."""
        while True:
            self._poll_workers()
            self._start_retries()
            try:
                future = self._ended.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if (task := self._running.pop(future, None)) is None:
                continue
            if future.status == "cancelled":
                raise OSError(_LOST)
            try:
                worker, outcome, is_fit = future.result()
            except Exception as error:
                return task.number, f"the cluster could not label it: {error}"
            if not is_fit:
                self._exclude(worker, outcome)
            elif self._is_final(task, worker, outcome):
                return task.number, outcome
            self._retries.append(task)

    def close(self) -> None:
        """Leave the cluster running, and withdraw the tasks that remain."""
        if self._client is not None:
            self._client.close()
        logging.disable(logging.NOTSET)

    def _start(self, task: _Task) -> None:
        future = self._client.submit(self._remote, task.arguments, pure=False, workers=task.worker)
        self._running[future] = task
        future.add_done_callback(self._ended.put)

    def _is_final(self, task: _Task, worker: str, outcome: _Outcome) -> bool:
        """A failure is final once a healthy worker has repeated it, or all workers have."""
        if outcome[0] == 0:
            for other in task.failures.keys() - {worker}:
                if self._workers.keys() - {other}:
                    self._exclude(other, task.failures[other])
            self._healthy.add(worker)
            return True
        is_confirmed = bool(task.failures) and worker in self._healthy
        self._healthy.discard(worker)
        task.failures[worker] = outcome if isinstance(outcome, str) else outcome[2].strip()
        self._polled = -math.inf
        self._poll_workers()
        return is_confirmed or self._workers.keys() <= task.failures.keys()

    def _exclude(self, worker: str, cause: str) -> None:
        if worker not in self._unfit:
            cause = cause.rpartition("\n")[2].removeprefix("strewn: error: ")
            _say(f"warning: others take the files of the worker {worker}: {cause}")
        self._unfit.add(worker)
        self._workers.pop(worker, None)

    def _poll_workers(self) -> None:
        if time.monotonic() - self._polled < _POLL_SECONDS:
            return
        try:
            threads = self._client.nthreads()
        except Exception:  # Its type depends on what the client was doing at the time.
            raise OSError(_LOST) from None
        self._polled = time.monotonic()
        self._workers = {name: count for name, count in threads.items() if name not in self._unfit}
        for future, task in list(self._running.items()):
            if task.worker and task.worker not in threads:
                self._retries.append(self._running.pop(future))
                future.cancel()
        if self._workers:
            self._deadline = math.inf
        elif self._deadline == math.inf:
            _say(f"the cluster has no worker that can run: waiting up to {_NO_WORKER_SECONDS} s")
            self._deadline = self._polled + _NO_WORKER_SECONDS
        elif self._polled > self._deadline:
            raise OSError(f"no worker came in {_NO_WORKER_SECONDS} s: --resume continues the work")

    def _start_retries(self) -> None:
        """Only on free threads, so that a worker that joins later gets its share."""
        free = Counter(self._workers) - Counter(
            t.worker for t in self._running.values() if t.worker
        )
        for task in list(self._retries):
            if not +free:
                return
            untried = self._workers.keys() - task.failures.keys() or self._workers.keys()
            if worker := next((name for name in untried if free[name]), None):
                free[worker] -= 1
                task.worker = worker
                self._retries.remove(task)
                self._start(task)


def _probe(address: str) -> None:
    """Fails as a client would. A client that fails to start can hang when it is collected."""
    import asyncio

    from distributed import Security, connect

    async def greet() -> None:
        options = Security().get_connection_args("client")
        await (await connect(address, _CONNECT_SECONDS, **options)).close()

    asyncio.run(greet())


def _say(line: str) -> None:
    print(f"strewn: {line}", file=sys.stderr)


def _build() -> str:
    """The version, and a digest of the compiled code that labels."""
    digest = hashlib.sha256(Path(_native.__file__).read_bytes()).hexdigest()
    return f"{__version__} (build {digest[:12]})"


def _remote_task(build: str) -> Callable[[list[str]], tuple[str, _Outcome, bool]]:
    # A nested function is pickled by value, so a worker that lacks strewn can say so.
    def strewn_segment(arguments: list[str]) -> tuple[str, Any, bool]:
        from distributed import get_worker

        try:
            from strewn.survey.cluster import run_task

            return get_worker().address, run_task(arguments, build), True
        except Exception as error:
            return get_worker().address, str(error), False

    return strewn_segment


def run_task(arguments: list[str], build: str) -> _Outcome:
    """On a worker: runs the command. Raises if this worker cannot.

    It gets a process of its own, so that its memory and its failures are not the worker's.
    """
    if (own := _build()) != build:
        raise RuntimeError(f"it has strewn {own}, not {build}")
    command = [sys.executable, "-c", _LAUNCH, str(Path(__file__).parents[2]), *arguments]
    ended = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if ended.returncode < 0:
        return f"its process was ended by signal {-ended.returncode}"
    return ended.returncode, ended.stdout, ended.stderr
