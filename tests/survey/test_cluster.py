"""`strewn segment --scheduler`, on a cluster of two processes on this machine."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from strewn import _native
from strewn.survey import cluster as strewn_cluster
from survey_files import contents, terrain, write_quarters

distributed = pytest.importorskip("distributed")


class DiesOnItsFirstTask(distributed.WorkerPlugin):
    """Ends one worker, as a cluster's manager does, while it runs a task."""

    def __init__(self, address):
        self.address = address

    def setup(self, worker):
        self.is_doomed = worker.address == self.address

    def transition(self, key, start, finish, **_):
        if self.is_doomed and finish == "executing":
            os._exit(1)


def test_two_workers_write_the_bytes_of_one_process_even_if_one_dies(command, model_path):
    write_quarters(terrain(), "tiles")
    Path("tiles/bad.laz").write_bytes(b"LASF" + bytes(50))
    arguments = [
        "segment",
        model_path,
        "tiles",
        "--seamless",
        "--confidence",
        "--keep-class",
        "2,6",
    ]
    alone, _ = command(*arguments, "-o", "alone", status=1)
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **local) as cluster, cluster.get_client() as client:
        doomed = min(client.nthreads())
        client.register_plugin(DiesOnItsFirstTask(doomed))
        words = [*arguments, "-o", "shared", "--scheduler", cluster.scheduler_address]
        ended = subprocess.run(
            [sys.executable, "-m", "strewn", *words], capture_output=True, text=True, timeout=200
        )
        assert doomed not in client.nthreads()
    assert contents("shared") == contents("alone") and len(contents("shared")) == 4
    assert ended.returncode == 1 and ended.stderr.count("\n") == 1 and "bad.laz" in ended.stderr
    assert ended.stdout.splitlines()[-1] == alone.splitlines()[-1]


def test_an_unreachable_scheduler_ends_in_one_line(model_path, tmp_path, capfd, monkeypatch):
    monkeypatch.setattr(strewn_cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        words = ["segment", model_path, "a.laz", "-o", f"{tmp_path}/out/", "--scheduler", address]
        assert _native.run_command(["strewn", *map(str, words)], strewn_cluster.Cluster()) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert f"cannot reach the scheduler at {address}" in line and not list(tmp_path.iterdir())
