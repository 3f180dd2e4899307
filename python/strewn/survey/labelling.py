"""Scoring and labelling files with a saved model. Neither needs PyTorch."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from strewn import _native, io
from strewn._deploy.model import AIRBORNE, Model, load

_Path = str | os.PathLike[str]


def evaluate(
    model: Model | _Path,
    inputs: _Path | Iterable[_Path],
    *,
    seamless: bool | None = None,
    separate: bool = False,
    units: str | None = None,
    ignore_class: Sequence[int] = (),
    attribute: str | None = None,
    tile: float | None = None,
    **read: Any,
) -> dict[str, Any]:
    """Label files, and compare with their classes. The result is that of `strewn evaluate --json`.

    An input is a file, a folder, or "@" and a list of files. The keywords are the command's flags,
    and those of `strewn.io.read`. A reason to doubt a file's labels is a `strewn.io.FileWarning`.

    Raises OSError or ValueError if any file cannot be scored.
    """
    reading = _input_options(seamless, separate, units, ignore_class, tile, read)
    scores, messages = _native.evaluate_files(_opened(model), _listed(inputs), reading, attribute)
    io._warn(messages)
    return json.loads(scores)


def segment(
    model: Model | _Path,
    inputs: _Path | Iterable[_Path],
    output: _Path,
    *,
    seamless: bool | None = None,
    separate: bool = False,
    units: str | None = None,
    ignore_class: Sequence[int] = (),
    keep_class: Sequence[int] = (),
    only_class: Sequence[int] | None = None,
    never_class: Sequence[int] = (),
    relabel: bool = False,
    attribute: str | None = None,
    confidence: bool | str = False,
    vegetation_heights: tuple[float, float] | None = None,
    height: bool = False,
    report: _Path | None = None,
    resume: bool = False,
    tile: float | None = None,
    encoding: str | None = None,
    raw_values: bool = False,
    point_format: int | None = None,
    **read: Any,
) -> list[Path]:
    """Label files as `strewn segment` does, and return where each was written.

    `output` is a file for a single input, or else a folder. The rest is as for `evaluate`.

    Raises OSError or ValueError. A file that fails stops no other: once those are written, its
    error is raised, and the errors of any further ones are warnings.
    """
    writing = {
        "output": output,
        "encoding": encoding,
        "raw_values": raw_values,
        "point_format": point_format,
        "resume": resume,
        "height": height,
        "report": report,
        "attribute": attribute,
        "confidence": "" if confidence is True else confidence or None,
        "keep": list(keep_class),
        "only": None if only_class is None else list(only_class),
        "never": list(never_class),
        "relabel": relabel,
    }
    reading = _input_options(seamless, separate, units, ignore_class, tile, read)
    reading["vegetation_heights"] = vegetation_heights
    outputs, errors, messages = _native.segment_files(
        _opened(model), _listed(inputs), reading, writing
    )
    io._warn([*messages, *map(str, errors[1:])])
    if errors:
        raise errors[0]
    return outputs


def classify(inputs: _Path | Iterable[_Path], output: _Path, **options: Any) -> list[Path]:
    """Label airborne LiDAR as `strewn classify` does: `segment` with the ready model."""
    return segment(AIRBORNE, inputs, output, **options)


def raster(
    inputs: _Path | Iterable[_Path],
    output: _Path,
    cell: float,
    *,
    kind: str = "dtm",
    gap: float | None = None,
    ground_class: Sequence[int] | None = None,
    attribute: str | None = None,
    units: str | None = None,
    ignore_class: Sequence[int] = (),
    **read: Any,
) -> list[Path]:
    """Write GeoTIFFs of classified files as `strewn raster` does, and return their paths.

    `output` is a `.tif` file for all inputs, or a folder with one for each. `kind` is "dtm", "dsm"
    or "chm". `cell` and `gap` are in the inputs' units.

    Raises OSError or ValueError.
    """
    options = {
        "output": output,
        "cell": cell,
        "kind": kind,
        "gap": gap,
        "ground": None if ground_class is None else list(ground_class),
        "attribute": attribute,
    }
    reading = _input_options(None, False, units, ignore_class, None, read)
    outputs, messages = _native.raster_files(_listed(inputs), reading, options)
    io._warn(messages)
    return outputs


def _opened(model: Model | _Path) -> _native.Model:
    return (model if isinstance(model, Model) else load(model))._native


def _listed(inputs: _Path | Iterable[_Path]) -> list[_Path]:
    return [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)


def _input_options(
    seamless: bool | None,
    separate: bool,
    units: str | None,
    ignore_class: Sequence[int],
    tile: float | None,
    read: dict[str, Any],
) -> dict[str, Any]:
    return {
        "read": io._reading(**read),
        "units": units,
        "ignore": list(ignore_class),
        "vegetation_heights": None,
        "tile": tile,
        "seamless": bool(seamless),
        "separate": separate or seamless is False,
    }
