"""Models in eight bits, made and used with no PyTorch."""

import os
import subprocess
import sys

import numpy as np
import pytest

import strewn
import strewn.io


@pytest.fixture
def scan(tmp_path):
    random = np.random.default_rng(0)
    positions = random.uniform(0, [30, 30, 4], (20_000, 3)).round(2)
    cloud = {
        "positions": positions,
        "intensity": random.integers(0, 60_000, 20_000).astype(np.uint16),
    }
    strewn.io.write(path := tmp_path / "scan.las", cloud)
    return path


def labels(command, model, scan, *options):
    command("segment", model, scan, "-o", "out.las", *options)
    return strewn.io.read("out.las")["classification"]


def test_the_command_counts_the_labels_that_change(command, model_path, scan):
    printed, _ = command("quantize", model_path, scan, "-o", "small.safetensors")
    exact, narrow = (labels(command, model, scan) for model in (model_path, "small.safetensors"))
    changed = (exact != narrow).sum()
    assert f"{changed} of 20000 labels changed" in printed
    assert changed < 0.05 * len(exact) and len(set(exact)) > 1
    assert (labels(command, "small.safetensors", scan, "--tile", 8) == narrow).all()
    assert "int8" in command("info", "small.safetensors")[0]
    assert strewn.quantize(model_path, scan, "again.safetensors") == (20_000, changed)


def test_every_instruction_set_writes_the_same_bytes(tmp_path, model_path, scan):
    strewn.quantize(model_path, [scan], model := tmp_path / "small.safetensors")
    written = set()
    for level in ("baseline", "avx2", ""):
        out = tmp_path / f"out{level}.las"
        arguments = [sys.executable, "-m", "strewn", "segment", model, scan, "-o", out]
        subprocess.run(arguments, env=os.environ | {"STREWN_SIMD": level}, check=True)
        written.add(out.read_bytes())
    assert len(written) == 1


def test_samples_calibrate_any_model_and_scores_stay_floats(tmp_path, model_path, at_thread_counts):
    random = np.random.default_rng(1)
    coordinates = np.unique(random.integers(0, [1, 20, 20, 6], (3000, 4)), axis=0)
    sample = random.uniform(size=(len(coordinates), 3)), coordinates
    found = strewn.quantize(model_path, [sample], out := tmp_path / "small.safetensors")

    def scores(path):
        return next(iter(strewn.load(path).run(*sample).values())).features

    exact, (narrow, *others) = scores(model_path), at_thread_counts(lambda: scores(out))
    assert narrow.dtype == np.float32
    assert 0 < np.linalg.norm(narrow - exact) < 0.05 * np.linalg.norm(exact)
    assert all(np.array_equal(narrow, each) for each in others)
    assert found == (len(exact), (narrow.argmax(1) != exact.argmax(1)).sum())


def test_nothing_is_written_for_a_mistake(command, tmp_path, model_path, scan):
    (own := tmp_path / "own.safetensors").write_bytes(model_path.read_bytes())
    before = scan.read_bytes()
    command("quantize", own, scan, "-o", "small.safetensors")
    for arguments, cause in [
        ((own, scan, "-o", own), "replace"),
        ((own, scan, "-o", scan), "scan.las"),
        (("small.safetensors", scan, "-o", "new.safetensors"), "quantized already"),
        ((own, "absent.las", "-o", "new.safetensors"), "absent.las"),
    ]:
        assert cause in command("quantize", *arguments, status=1)[1][-1]
    with pytest.raises(ValueError, match="no "):
        strewn.quantize(own, [], "new.safetensors")
    assert (own.read_bytes(), scan.read_bytes()) == (model_path.read_bytes(), before)
    assert not (tmp_path / "new.safetensors").exists()
