"""A saved network, run by the Rust runtime on NumPy arrays."""

import json
import os
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from strewn import _native, io
from strewn.features import Feature, _borrowed, _columns, _from_fields, _mask, _positions

SINGLE_OUTPUT = "output"
AIRBORNE = "airborne"


class Output(NamedTuple):
    """One result of a network."""

    features: np.ndarray
    """float32, with a row for each input row, voxel or batch; or a dense grid."""
    coordinates: np.ndarray | None
    """Each row's batch number and voxel in int32; None for the input's own rows or a grid."""


class Model:
    """A network that `strewn.export` saved. Get one from `strewn.load`; threads may share it."""

    dimension: int
    """The number of spatial axes."""
    channels: int
    """The number of input channels."""
    output_names: list[str]
    """The name of each output, in order."""
    format_version: int
    """The version of the file's format."""
    is_quantized: bool
    """Whether it multiplies in int8."""
    voxel_size: float | None = None
    """The side of a voxel, if the model can label point clouds."""
    features: list[Feature] | None = None
    """What each input channel holds, if the model can label point clouds."""
    classes: dict[str, int] | None = None
    """The name and code of each class, if the model can label point clouds."""
    codes: dict[str, list[int]] | None = None
    """All codes that mean each class in labelled data, starting with the one that is written."""
    unit: tuple[str, float] | None = None
    """The name of its unit of length and the metres in one, if it records them."""
    density: float | None = None
    """The points on a square metre of its training data, if it records that."""
    density_range: tuple[float, float] | None = None
    """The density of its sparsest training file and of its densest."""
    ranges: list[tuple[float, float]] | None = None
    """The range of each feature in its training data, if it records that."""
    vegetation_heights: tuple[float, float] | None = None
    """The metres at which it calls vegetation medium and high, if it tells those apart."""

    def __init__(self, native: _native.Model) -> None:
        self._native, self.is_quantized = native, native.is_quantized()
        self.dimension, self.channels, self.output_names, self.format_version = native.signature()
        if described := native.task():
            task = json.loads(described)
            self.voxel_size, self.density = task["voxel_size"], task["density"]
            self.features = [_from_fields(fields) for fields in task["features"]]
            self.codes = dict(task["codes"])
            self.classes = {name: codes[0] for name, codes in task["codes"]}
            self.unit = task["unit"] and tuple(task["unit"])
            self.density_range = task["density_range"] and tuple(task["density_range"])
            heights = task["vegetation_heights"]
            self.vegetation_heights = heights and tuple(heights)
            self.ranges = task["ranges"] and [(low, high) for low, high in task["ranges"]]

    def run(self, features: ArrayLike, coordinates: ArrayLike) -> dict[str, Output]:
        """Every output by name, with the coordinates of its rows.

        `features` is (rows, channels). `coordinates` is (rows, 1 + dimension): the batch number,
        then the position in voxels, as integers or floats. Rows in one voxel are merged as they
        were in the example that the model was exported with.
        """
        rows, places = _matrix(features, "features"), _matrix(coordinates, "coordinates")
        exact = places.dtype if places.dtype in (np.int32, np.float32) else np.float64
        results = self._native.run(
            np.require(rows, np.float32, ["C", "A"]), np.require(places, exact, ["C", "A"])
        )
        return {
            name: Output(
                values.reshape(shape),
                None if sites is None else sites.reshape(-1, 1 + self.dimension),
            )
            for name, (values, shape, sites) in zip(self.output_names, results, strict=True)
        }

    def __call__(
        self, features: ArrayLike, coordinates: ArrayLike
    ) -> np.ndarray | tuple[np.ndarray, ...] | dict[str, np.ndarray]:
        """The features of `run`: an array, a tuple or a dict, as the PyTorch model returned."""
        results = {name: out.features for name, out in self.run(features, coordinates).items()}
        if self.output_names == [SINGLE_OUTPUT]:
            return results[SINGLE_OUTPUT]
        is_sequence = self.output_names == [str(number) for number in range(len(results))]
        return tuple(results.values()) if is_sequence else results

    def segment(
        self,
        cloud: Mapping[str, ArrayLike],
        *,
        tile: float | None = None,
        hidden: ArrayLike | None = None,
        units: str | None = None,
    ) -> np.ndarray:
        """The class code of each point of a cloud such as `strewn.io.read` returns, in int32.

        A point gets -1, and the network does not see it, if its position or features are not finite
        or the boolean mask `hidden` marks it. A point with a score that is NaN also gets -1. A
        large cloud is run in overlapping tiles, whose side in the model's units `tile` sets. That
        changes no code.

        The rules for files hold: in a cloud from LAS, withheld points and noise are hidden and keep
        their class, and positions are converted to the model's unit from those that the cloud
        states, or from `units`. A reason to doubt the codes is a `strewn.io.FileWarning`.

        Raises ValueError if the model was exported without classes, or the cloud lacks a feature
        or is in degrees.
        """
        count = len(_positions(cloud))
        whole = [name for name, values in _columns(cloud).items() if name and len(values) == count]
        positions, columns = _borrowed(cloud, self.features or [], whole)
        arrays = positions, [column for column in columns if len(column[1]) or not count]
        metadata = cloud.metadata if isinstance(cloud, io.Cloud) else {}
        codes, messages = self._native.segment((*arrays, metadata), tile, _mask(hidden), units)
        io._warn(messages)
        return codes

    def __repr__(self) -> str:
        labels = "" if self.classes is None else f", classes={list(self.classes)}"
        shape = f"dimension={self.dimension}, channels={self.channels}"
        return f"Model({shape}, outputs={self.output_names}{labels})"


def _matrix(values: ArrayLike, name: str) -> np.ndarray:
    matrix = np.asarray(values)
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"the {name} have dtype {matrix.dtype}, but must be real numbers")
    if matrix.ndim != 2:
        raise ValueError(f"the {name} must be a matrix, but have shape {matrix.shape}")
    return matrix


def load(path: str | os.PathLike[str], *, precision: str | None = None) -> Model:
    """Open a file that `strewn.export` wrote, or the ready model by its name, "airborne".

    This needs no PyTorch, and runs no code from the file.

    Raises OSError if the file cannot be read, and ValueError if it is not a model, is damaged, or
    is of a later format version.

    With `precision="high"`, wide layers multiply in int16, which is faster and errs by about 1e-4.
    That is the default for a model with a terrain network, and "highest" for any other.
    """
    if precision not in (None, "highest", "high"):
        raise ValueError(f"the precision is {precision!r}, but must be 'highest' or 'high'")
    return Model(_native.Model.open(path, None if precision is None else precision == "high"))
