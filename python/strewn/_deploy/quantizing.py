"""Makes a saved model multiply in int8."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from strewn import _native, io
from strewn._deploy.model import _matrix, load

_Path = str | os.PathLike[str]


class Quantized(NamedTuple):
    """What quantizing did to the rows that it calibrated on."""

    rows: int
    """Of files, their points. Of arrays, the rows of the first output."""
    changed: int
    """The rows, of any output, whose label or highest channel is another.

    A row of one channel has changed if it moved by a tenth of the standard deviation of its output.
    """


def quantize(
    model: _Path,
    inputs: _Path | Iterable[_Path] | Iterable[tuple[ArrayLike, ArrayLike]],
    output: _Path,
    *,
    units: str | None = None,
    ignore_class: Sequence[int] = (),
    **read: Any,
) -> Quantized:
    """Write an int8 model to `output`, as `strewn quantize` does. This needs no PyTorch.

    It is calibrated on `inputs`, which should be typical: files, folders or "@list.txt" for a model
    that labels clouds, or for any model pairs of the features and coordinates that it takes. The
    keywords are those of `strewn.survey.evaluate`.

    Raises OSError or ValueError, and writes nothing, if the model or an input is unfit.
    """
    given: list[Any] = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if all(isinstance(each, str | os.PathLike) for each in given):
        reading = io._reading(**read)
        points, changed, messages = _native.quantize_on_files(
            model, given, output, reading, units, list(ignore_class)
        )
        io._warn(messages)
        return Quantized(points, changed)
    if not all(isinstance(each, tuple | list) and len(each) == 2 for each in given):
        raise TypeError("the inputs must be files, or pairs of features and coordinates")
    original = load(model)
    if os.path.exists(output) and os.path.exists(model) and os.path.samefile(model, output):
        raise ValueError(f"{output}: the output would replace the model, which holds more")
    samples = [
        (
            np.require(_matrix(features, "features"), np.float32, ["C", "A"]),
            np.require(_matrix(coordinates, "coordinates"), np.float64, ["C", "A"]),
        )
        for features, coordinates in given
    ]
    _native.quantize_on_samples(_native.read_model(model), samples, output)
    quantized = load(output)
    changes = [
        _changes(exact.features, rounded.features)
        for sample in samples
        for exact, rounded in zip(
            original.run(*sample).values(), quantized.run(*sample).values(), strict=True
        )
    ]
    rows = sum(map(np.size, changes[:: len(original.output_names)]))
    return Quantized(rows, int(sum(map(np.sum, changes))))


def _changes(exact: np.ndarray, rounded: np.ndarray) -> np.ndarray:
    """Whether each row of one output has changed."""
    if exact.shape != rounded.shape:  # Pruning has kept other rows.
        return np.ones(len(exact), bool)
    if exact.shape[1] > 1:
        return exact.argmax(1) != rounded.argmax(1)
    return abs(exact - rounded) > 0.1 * np.nanstd(exact) if exact.size else exact
