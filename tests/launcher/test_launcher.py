"""`python -m strewn.cpu` runs a program as Python does, but with CUDA served on the CPU."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

NOTICE = "strewn: requests for CUDA are served on the CPU\n"


def launch(*arguments, **options):
    command = [sys.executable, "-m", "strewn.cpu", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_every_kind_of_line_that_names_cuda():
    pytest.importorskip("torch")
    done = launch("-m", "pytest", "-q", "--tb=short", Path(__file__).with_name("cuda_lines.py"))
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("as_module", [False, True])
def test_arguments_path_and_exit_status_are_the_programs(tmp_path, as_module, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('site')")
    paths = [tmp_path, *map(Path, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(str(each.resolve()) for each in paths))
    (script := tmp_path / "show.py").write_text(
        "import sys; print(__name__, sys.argv, sys.path, 'torch' in sys.modules, input()); exit(7)"
    )
    words = [*(["-m", "show"] if as_module else [script]), "--gpus", "-h", "a b", "--", ""]
    plain = subprocess.run([sys.executable, *words], capture_output=True, text=True, input="in")
    done = launch("--gpus", 2, *words, input="in")
    assert (done.returncode, done.stderr) == (7, NOTICE)
    assert done.stdout.endswith(plain.stdout) and plain.stdout.startswith("site")


@pytest.mark.skipif(os.name == "nt", reason="it needs signals")
def test_a_signal_ends_it_as_it_would_the_program():
    done = launch("-c", "import signal; signal.raise_signal(signal.SIGTERM)")
    assert done.returncode == -signal.SIGTERM


@pytest.mark.parametrize(
    ("words", "cause"), [([], "give a script"), (["--gpus", 0, "a.py"], "at least 1")]
)
def test_bad_arguments_are_named(words, cause):
    done = launch(*words)
    assert done.returncode == 2 and cause in done.stderr


def test_install_patches_only_when_called_and_reaches_spawned_workers(tmp_path):
    pytest.importorskip("torch")
    (script := tmp_path / "train.py").write_text("""
import torch, strewn.cpu
def collate(batch):
    return torch.tensor(batch, device="cuda")
if __name__ == "__main__":
    assert "cuda" not in vars(torch.Tensor)
    strewn.cpu.install(), strewn.cpu.install()
    options = {"num_workers": 1, "collate_fn": collate, "multiprocessing_context": "spawn"}
    print(*(each.cuda().tolist() for each in torch.utils.data.DataLoader([1, 2], 2, **options)))
""")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr.count(NOTICE)) == ("[1, 2]", 1), done.stderr


def test_openpcdet_finds_its_compiled_modules_in_a_source_folder(tmp_path):
    pytest.importorskip("torch")
    scoring = tmp_path / "pcdet/datasets/kitti/kitti_object_eval_python"
    for folder in (scoring, tmp_path / "pcdet/ops/iou3d_nms", tmp_path / "pcdet/ops/bev_pool"):
        folder.mkdir(parents=True)
    (scoring / "rotate_iou.py").write_text("raise SystemExit('it needs CUDA')")
    (tmp_path / "pcdet/ops/bev_pool/bev_pool_ext.py").write_text("is_built = True")
    (tmp_path / "pcdet/__init__.py").write_text("from .version import __version__")
    (script := tmp_path / "demo.py").write_text("""
import pcdet, torch
from pcdet.datasets.kitti.kitti_object_eval_python.rotate_iou import rotate_iou_gpu_eval
from pcdet.ops.bev_pool import bev_pool_ext
from pcdet.ops.iou3d_nms import iou3d_nms_cuda
kept = iou3d_nms_cuda.nms_gpu(torch.ones(3, 7).cuda(), torch.LongTensor(3), 0.5)
print(pcdet.__version__, bev_pool_ext.is_built, kept)
iou3d_nms_cuda.other_gpu()
""")
    done = launch(script)
    assert done.stdout.split() == ["0.6.0", "True", "1"], done.stderr
    assert "no stand-in for pcdet.ops.iou3d_nms.iou3d_nms_cuda.other_gpu" in done.stderr
