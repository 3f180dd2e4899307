"""A run's folder. Each file in it appears whole, so a run may be killed at any moment."""

import errno
import io
import os
import pickle
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import torch

CHECKPOINT, MODEL, METRICS, REPORT = (
    "checkpoint.pt",
    "model.safetensors",
    "metrics.json",
    "report.html",
)
START = "checkpoint.start"
_FORMAT = "strewn-checkpoint-2"


def open_run(folder: Path, resume: bool, overwrite: bool) -> dict[str, Any] | None:
    """The state to go on from, or None for a new run, which must replace nothing unasked."""
    if resume and overwrite:
        raise ValueError("a run is either resumed or overwritten, not both")
    _check_writable(folder)
    if resume and (folder / CHECKPOINT).exists():
        return _load(folder / CHECKPOINT)
    found = [name for name in (CHECKPOINT, MODEL, METRICS, REPORT) if (folder / name).exists()]
    if found and not overwrite:
        advice = "--resume goes on with it" if CHECKPOINT in found else "it has no checkpoint"
        raise FileExistsError(
            f"{folder} already holds a run's {found[0]}: {advice}, and --overwrite replaces it"
        )
    return None


def _check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise NotADirectoryError(errno.ENOTDIR, "it is not a folder", str(nearest))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(nearest)) from None


def _load(path: Path) -> dict[str, Any]:
    try:
        # PyTorch does not look at the archive's checksums.
        with zipfile.ZipFile(path) as archive:
            is_whole = archive.testzip() is None
        state = torch.load(path, map_location="cpu", weights_only=True) if is_whole else None
    except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError):
        state = None
    if isinstance(state, dict) and state.get("format") == "strewn-checkpoint-1":
        # Such a run has learnt from all but its first areas, so it cannot set aside more.
        state["settings"] |= {"covers_classes": False, "attribute": "classification"}
        state["settings"] |= {"ignore_class": [], "planes": [16, 24, 32, 48]}
        state["format"] = _FORMAT
    if not isinstance(state, dict) or state.get("format") != _FORMAT:
        raise ValueError(f"{path} is damaged, or is not a checkpoint of this version of strewn")
    return state


def save_start(folder: Path, model: bytes | None) -> None:
    """Keep the model that a run starts from, so that it resumes after that one has changed."""
    folder.mkdir(parents=True, exist_ok=True)
    if model is None:
        (folder / START).unlink(missing_ok=True)
    else:
        write_whole(folder / START, model)


def save_checkpoint(folder: Path, state: dict[str, Any]) -> None:
    """Replace the checkpoint."""
    contents = io.BytesIO()
    torch.save({"format": _FORMAT, **state}, contents)
    write_whole(folder / CHECKPOINT, contents.getvalue())


def write_whole(path: Path, contents: bytes) -> None:
    """Write a file by rename. The next write reuses what a killed one left."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with open(partial, "wb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None
