"""Point-cloud files as NumPy columns: LAS, LAZ, PLY, PCD, KITTI and nuScenes `.bin`, and text."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from strewn import _native

__all__ = ["Cloud", "FileWarning", "read", "write"]

_TEXT = "text"
# A column of strings may always be padded to this many characters in all.
_FREE_PADDING = 1 << 22


class FileWarning(UserWarning):
    """Part of a file was not read, part of a cloud was not written, or a file is odd."""


class Cloud(dict[str, np.ndarray]):
    """A dict of columns: `"positions"`, float64 of shape (points, 3), and one for each attribute.

    `metadata` is whatever else the file held, such as a LAS header and its coordinate system.
    `write` puts it back. Its keys and contents may change between releases.
    """

    def __init__(
        self, columns: Mapping[str, ArrayLike], metadata: Mapping[str, bytes] | None = None
    ) -> None:
        super().__init__({name: np.asarray(values) for name, values in columns.items()})
        self.metadata = dict(getattr(columns, "metadata", {}) if metadata is None else metadata)

    @property
    def omissions(self) -> list[str]:
        """What its file held that it does not. With any, `write` will not replace that file."""
        return self.metadata.get("source.omissions", b"").decode().splitlines()

    def copy(self) -> "Cloud":
        """The same arrays and metadata in another dict."""
        return Cloud(self)

    def __or__(self, columns: Mapping[str, ArrayLike]) -> "Cloud":  # type: ignore[override]
        return Cloud({**self, **columns}, self.metadata)

    def select(self, rows: np.ndarray | Sequence[int] | slice) -> "Cloud":
        """The points that a mask, indices or a slice pick, with the same metadata."""
        picked = {name: np.asarray(values)[rows] for name, values in self.items()}
        return Cloud(picked, self.metadata)


def read(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    columns: Sequence[str] | str | None = None,
    skip: int = 0,
) -> Cloud:
    """Read every row and every attribute of a file, each attribute in the file's own type.

    The options settle a file that is ambiguous, and a message names the one that is needed:

    - `format`: las, laz, ply, pcd, kitti, nuscenes, xyz, pts, csv or tsv;
    - `delimiter`: the character between columns of text; a space stands for any run of blanks;
    - `decimal`: the decimal mark of text, "." or ",";
    - `columns`: the name of each column of text or of a `.bin` file, as a list or as
      "x,y,z,intensity"; a column named "_" is left out;
    - `skip`: the number of lines to ignore at the top of text.

    Raises OSError if the file cannot be read, and ValueError if it is corrupt or ambiguous.
    Whatever is not taken from it gives a `FileWarning`, and is listed in `Cloud.omissions`.
    """
    reading = _reading(format, delimiter, decimal, columns, skip)
    positions, attributes, metadata, messages = _native.read_cloud(path, reading)
    _warn(messages)
    count = len(positions) // 3
    cloud = Cloud({"positions": positions.reshape(count, 3)}, metadata)
    for name, dtype, width, stored in attributes:
        if dtype == _TEXT:
            cloud[name] = _string_array(stored, width)
        else:
            values = stored.view(dtype)[: count * width]
            cloud[name] = values if width == 1 else values.reshape(count, width)
    return cloud


def _reading(
    format: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    columns: Sequence[str] | str | None = None,
    skip: int = 0,
) -> dict[str, Any]:
    """The options of `read`, as Rust takes them."""
    for option, mark in (("delimiter", delimiter), ("decimal", decimal)):
        if mark is not None and len(mark) != 1:
            raise ValueError(f"{option} is {mark!r}, but must be one character")
    if skip < 0:
        raise ValueError(f"skip is {skip}, but must not be negative")
    names = columns.split(",") if isinstance(columns, str) else columns
    listed = None if names is None else list(names)
    return {
        "format": format,
        "delimiter": delimiter,
        "decimal": decimal,
        "columns": listed,
        "skip": skip,
    }


def _string_array(strings: list[str], width: int) -> np.ndarray:
    """NumPy's own strings, unless padding them all to the longest would waste much memory."""
    padded = width * len(strings)
    if padded > _FREE_PADDING and padded > 4 * sum(map(len, strings)) + 32 * len(strings):
        return np.array(strings, object)
    return np.array(strings, str)


def write(
    path: str | os.PathLike[str],
    cloud: Mapping[str, ArrayLike],
    *,
    format: str | None = None,
    encoding: str | None = None,
    raw_values: bool = False,
    point_format: int | None = None,
) -> None:
    """Write `"positions"` and every other column, in the format that the extension names.

    A `Cloud` that `read` returned also brings its file's metadata. The file appears when it is
    complete, so `path` may be the file that was read, unless reading or writing leaves out
    something that it held. Whatever the format leaves out gives a `FileWarning`.

    - `format`: as for `read`, in place of the extension;
    - `encoding`: binary or ascii, big_endian for PLY, or compressed for PCD. The default is binary,
      but ascii for a PCD whose positions need float64. A file that is replaced keeps its own;
    - `raw_values`: leave colours and scan angles their numbers. By default those that were read
      from another format are rescaled, to mean the same in this one;
    - `point_format`: 6, 7 or 8 for LAS or LAZ, in place of the source's.

    Raises OSError if it cannot be written, and ValueError if its format cannot hold the cloud.
    """
    positions = _positions(cloud)
    columns = [_column(name, np.asarray(cloud[name])) for name in cloud if name != "positions"]
    metadata = cloud.metadata if isinstance(cloud, Cloud) else {}
    flat = positions.reshape(-1)
    options = format, encoding, raw_values, point_format
    _warn(_native.write_cloud(path, flat, columns, metadata, *options))


def _warn(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, FileWarning, stacklevel=3)


def _positions(cloud: Mapping[str, ArrayLike]) -> np.ndarray:
    if "positions" not in cloud:
        raise ValueError("the cloud has no 'positions'")
    positions = np.require(cloud["positions"], np.float64, ["C", "A"])
    if positions.shape[1:] != (3,):
        raise ValueError(f"positions have shape {positions.shape}, but must have (points, 3)")
    return positions


def _column(name: str, values: np.ndarray) -> tuple[str, str, int, np.ndarray | list[bytes]]:
    kind = values.dtype.kind
    if kind == "U" or (kind in "OT" and all(isinstance(value, str) for value in values.flat)):
        if values.ndim != 1:
            raise ValueError(f"{name!r} has shape {values.shape}, not a string for each point")
        return name, _TEXT, 1, [text.encode("utf-8", "surrogateescape") for text in values.tolist()]
    is_text = values.dtype.kind == "S"
    if not is_text and values.dtype.kind not in "biuf":
        raise TypeError(f"{name!r} is of {values.dtype}, not of real numbers or strings")
    if values.ndim != 1 and (values.ndim != 2 or is_text):
        raise ValueError(f"{name!r} has shape {values.shape}, not a value or a row for each point")
    values = np.require(values, values.dtype.newbyteorder("="), ["C", "A"])
    width = values.itemsize if is_text else int(np.prod(values.shape[1:]))
    return name, _TEXT if is_text else values.dtype.name, width, values.reshape(-1).view(np.uint8)
