"""`strewn segment --scheduler`: runs the command for each file on a Dask cluster.

The command's own code decides what the tasks are. Dask is imported only when it is asked for.
"""

import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from strewn import __version__

_CONNECT_SECONDS = 10
# For a task whose process is killed, as when its machine is taken away.
_RETRIES = 3

_Ended = tuple[int, str, str]


class Cluster:
    """A Dask scheduler whose workers share this machine's files."""

    _client: Any = None
    _pending: dict[Any, int]
    _ended: Iterator[Any]

    def connect(self, address: str) -> None:
        """`address` is that of a scheduler, or the path of its scheduler file."""
        try:
            from distributed import Client
        except ImportError:
            advice = 'pip install "dask[distributed]"'
            raise ImportError(f"--scheduler needs Dask, which is not installed: {advice}") from None
        # Whatever goes wrong is reported in one line, by the command.
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        where = {"scheduler_file" if os.path.isfile(address) else "address": address}
        try:
            self._client = Client(**where, timeout=_CONNECT_SECONDS, set_as_default=False)
        except Exception as error:
            cause = error.__cause__ or error
            raise OSError(f"cannot reach the scheduler at {address}: {cause}") from None

    def submit(self, commands: list[list[str]]) -> None:
        """Start a task for each list of arguments."""
        from distributed import as_completed

        if commands and not self._client.nthreads():
            print("strewn: waiting for the cluster's first worker", file=sys.stderr)
        futures = self._client.map(
            run_task, commands, version=__version__, pure=False, retries=_RETRIES
        )
        self._pending = {future: number for number, future in enumerate(futures)}
        self._ended = as_completed(futures, loop=self._client.loop)

    def wait(self) -> tuple[int, _Ended | str]:
        """The number of the next task to end, with its result or the reason why it has none."""
        future = next(self._ended)
        if future.status == "cancelled":
            raise OSError("the scheduler was lost, or cancelled the work: --resume continues it")
        number = self._pending.pop(future)
        try:
            return number, future.result()
        except Exception as error:
            return number, f"the cluster could not label it: {error}"

    def close(self) -> None:
        """Leave the cluster running, and withdraw the tasks that remain."""
        if self._client is not None:
            self._client.close()


def run_task(arguments: list[str], version: str) -> _Ended:
    """On a worker: the command's status, output and complaints.

    It gets a process of its own, so that its memory and its failures are not the worker's.
    """
    if version != __version__:
        raise RuntimeError(f"a worker has strewn {__version__}, not {version}")
    command = [sys.executable, "-m", "strewn", *arguments]
    ended = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if ended.returncode < 0:
        raise RuntimeError(f"its process was ended by signal {-ended.returncode}")
    return ended.returncode, ended.stdout, ended.stderr
