"""`strewn segment --scheduler`, on a cluster of two processes on this machine."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from strewn import _native
from strewn.survey import cluster as strewn_cluster
from survey_files import contents, terrain, write_quarters

distributed = pytest.importorskip("distributed")

LOCAL = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}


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
    with distributed.LocalCluster(n_workers=2, **LOCAL) as cluster, cluster.get_client() as client:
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


def test_heights_and_rasters_are_those_of_one_process(command, model_path):
    write_quarters(terrain(), "tiles")
    steps = (
        ["segment", model_path, "tiles", "--height", "--keep-class=2", "-o", "{}/points"],
        ["raster", "{}/points", "--cell=1", "-o", "{}/terrain"],
    )
    with distributed.LocalCluster(n_workers=1, processes=False, protocol="tcp", **LOCAL) as cluster:
        for words in steps:
            command(*(str(word).format("alone") for word in words))
            shared = [str(word).format("shared") for word in words]
            shared += ["--scheduler", cluster.scheduler_address]
            subprocess.run([sys.executable, "-m", "strewn", *shared], check=True, timeout=200)
    for folder in ("points", "terrain"):
        assert contents(f"shared/{folder}") == contents(f"alone/{folder}")
        assert len(contents(f"shared/{folder}")) == 4


def on_cluster(model, address, **options):
    words = [sys.executable, "-m", "strewn", "segment", model, "tiles", "-o", "shared"]
    words += ["--scheduler", address]
    return subprocess.run(words, capture_output=True, text=True, timeout=200, **options)


@pytest.mark.skipif(not shutil.which("openssl"), reason="it makes a certificate")
def test_tls_writes_the_same_bytes_and_admits_nobody_without_a_certificate(command, model_path):
    write_quarters(terrain(), "tiles")
    command("segment", model_path, "tiles", "-o", "alone")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out cert"
    subprocess.run(request.split(), check=True, capture_output=True)
    files = {"cert": os.path.abspath("cert"), "key": os.path.abspath("key")}
    roles = "scheduler", "worker", "client"
    given = {f"tls_{role}_{kind}": path for role in roles for kind, path in files.items()}
    security = distributed.Security(require_encryption=True, tls_ca_file=files["cert"], **given)
    prefix = "DASK_DISTRIBUTED__COMM__TLS__"
    trusting = os.environ | {f"{prefix}CA_FILE": files["cert"]}
    certified = trusting | {f"{prefix}CLIENT__{kind.upper()}": path for kind, path in files.items()}
    with distributed.LocalCluster(n_workers=2, security=security, **LOCAL) as cluster:
        assert cluster.scheduler_address.startswith("tls://127.0.0.1")
        for environment in (os.environ, trusting):
            refused = on_cluster(model_path, cluster.scheduler_address, env=environment)
            assert refused.returncode == 1 and refused.stderr.count("\n") == 1
            assert "distributed.comm.tls" in refused.stderr and not os.path.exists("shared")
        ended = on_cluster(model_path, cluster.scheduler_address, env=certified)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert contents("shared") == contents("alone")


def test_unfit_workers_fail_no_file_and_no_task_imports_from_its_folder(command, model_path):
    write_quarters(terrain(), "tiles")
    command("segment", model_path, "tiles", "-o", "alone")
    Path("scripts").mkdir()
    Path("scripts/select.py").write_text("raise SystemExit('a script of the user was run')")

    def change_build():
        import strewn._native

        strewn._native.__file__ = sys.executable

    def remove_strewn():
        sys.modules["strewn.survey.cluster"] = None

    def break_tasks():
        os.environ["PYTHONHASHSEED"] = "senseless"

    with distributed.LocalCluster(n_workers=4, **LOCAL) as cluster, cluster.get_client() as client:
        client.run(os.chdir, os.path.abspath("scripts"))
        *unfit, _ = client.nthreads()
        for worker, spoil in zip(unfit, (change_build, remove_strewn, break_tasks), strict=True):
            client.run(spoil, workers=[worker])
        ended = on_cluster(model_path, cluster.scheduler_address)
    assert ended.returncode == 0, ended.stderr
    assert contents("shared") == contents("alone")
    assert ended.stderr.count("\n") == 3 and all(worker in ended.stderr for worker in unfit)


@pytest.mark.parametrize("is_lost", [False, True])
def test_no_worker_or_a_lost_scheduler_ends_the_wait(monkeypatch, capfd, is_lost):
    monkeypatch.setattr(strewn_cluster, "_NO_WORKER_SECONDS", 0.5)
    monkeypatch.setattr(strewn_cluster, "_CONNECT_SECONDS", 1)
    with (
        distributed.LocalCluster(n_workers=0, **LOCAL) as cluster,
        contextlib.closing(strewn_cluster.Cluster()) as own,
    ):
        own.connect(cluster.scheduler_address)
        own.submit([["--version"]])
        if is_lost:
            cluster.close()
        with pytest.raises(OSError, match="was lost" if is_lost else "no worker came in"):
            own.wait()
    assert is_lost or "waiting up to 0.5 s" in capfd.readouterr().err


def test_an_unreachable_scheduler_ends_in_one_line(model_path, tmp_path, capfd, monkeypatch):
    monkeypatch.setattr(strewn_cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        words = ["segment", model_path, "a.laz", "-o", f"{tmp_path}/out/", "--scheduler", address]
        assert _native.run_command(["strewn", *map(str, words)], strewn_cluster.Cluster) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert f"cannot reach the scheduler at {address}" in line and not list(tmp_path.iterdir())
