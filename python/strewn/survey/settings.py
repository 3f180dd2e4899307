"""What a training run is asked to do, checked before any file is read."""

import hashlib
import math
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from strewn import features as ft

StrPath = str | os.PathLike[str]
Classes = Mapping[str, int | Sequence[int]] | Sequence[str] | str

# For a run that starts afresh. One that starts from a model has its voxels and planes.
STEPS, VOXEL_SIZE, PLANES = 3000, 0.4, [16, 24, 32, 48]
READY_STEPS = 1500
GROUND = 2
LABELS = "classification"


@dataclass
class Settings:
    """All that decides a run's weights. Files are pairs of a name and a digest of the contents."""

    classes: dict[str, list[int]]
    steps: int
    voxel_size: float
    features: list[str] | None
    seed: int
    units: str | None
    ignore_class: list[int]
    planes: list[int]
    read: dict[str, Any]
    processes: int
    inputs: list[tuple[str, str]]
    validate: list[tuple[str, str]]
    init: list[tuple[str, str]]
    attribute: str = LABELS
    """The attribute that holds the true classes."""
    covers_classes: bool = True
    """Whether further areas are set aside for rare classes. Not in a checkpoint of format 1."""

    def __post_init__(self) -> None:
        self.steps, self.seed = operator.index(self.steps), operator.index(self.seed)
        self.voxel_size = float(self.voxel_size)
        if self.attribute.lower() in map(str.lower, attributes_read(self.features or [])):
            raise ValueError(f"'{self.attribute}' holds the answers, so it cannot be a feature")
        self.ignore_class = sorted(set(map(operator.index, self.ignore_class)))
        for code in self.ignore_class:
            if not 0 <= code < 1 << 16:
                raise ValueError(f"the class {code} to ignore is not in 0..65535")
            if any(code in codes for codes in self.classes.values()):
                raise ValueError(f"the code {code} is both ignored and in a class")
        if self.steps < 1:
            raise ValueError(f"the number of steps is {self.steps}, but must be at least 1")
        if not 0 <= self.seed < 2**63:
            raise ValueError(f"the seed is {self.seed}, but must be from 0 to 2^63 - 1")
        if not 0 < self.voxel_size < math.inf:
            raise ValueError(
                f"the voxel size is {self.voxel_size}, but must be positive and finite"
            )

    def ground_class(self) -> int | None:
        """The place of the class that has the code of ground."""
        return next((n for n, codes in enumerate(self.classes.values()) if GROUND in codes), None)

    def difference(self, earlier: Mapping[str, Any]) -> str | None:
        """The first way in which a checkpoint's settings differ. Files may have moved."""
        for key, now in asdict(self).items():
            then, name = earlier[key], key.replace("_", " ")
            if key in ("inputs", "validate", "init"):
                if len(then) != len(now):
                    return f"it had {len(then)} file(s) for {name}, and now has {len(now)}"
                for (old, digest), (new, found) in zip(then, now, strict=True):
                    if digest != found:
                        change = "has changed" if old == new else f"is now {new}"
                        return f"{old}, given for {name}, {change}"
            # As text, since the order of the classes counts.
            elif repr(then) != repr(now):
                return f"it had {name} {then}, and now has {now}"
        return None


def fingerprints(paths: Iterable[StrPath]) -> list[tuple[str, str]]:
    """Each file's name, and a digest of its contents."""
    found = []
    for path in paths:
        digest = hashlib.sha256()
        with open(path, "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
        found.append((os.fspath(path), digest.hexdigest()))
    return found


def checked_classes(given: Classes) -> dict[str, list[int]]:
    """Each name with its codes, from a mapping or from words such as `vegetation=5,3,4`."""
    words = given.split() if isinstance(given, str) else given
    pairs = words.items() if isinstance(words, Mapping) else map(_parse_class, words)
    classes: dict[str, list[int]] = {}
    owners: dict[int, str] = {}
    for name, listed in pairs:
        codes = np.ravel(listed)
        if (
            not len(codes)
            or codes.dtype.kind not in "iu"
            or ((codes < 0) | (codes >> 16 > 0)).any()
        ):
            raise ValueError(f"the class {name!r} has the codes {listed}, not integers in 0..65535")
        if not isinstance(name, str) or not name.strip() or not name.isprintable():
            raise ValueError(f"the name of a class must be printable text, not {name!r}")
        if name in classes:
            raise ValueError(f"the class {name!r} is given twice")
        classes[name] = list(dict.fromkeys(codes.tolist()))
        for code in classes[name]:
            if owners.setdefault(code, name) != name:
                raise ValueError(f"the code {code} is in both {owners[code]!r} and {name!r}")
    if len(classes) < 2:
        raise ValueError("there must be at least two classes, such as ground=2 other=1,3,4,5,6")
    return classes


def _parse_class(text: str) -> tuple[str, list[int]]:
    name, _, listed = text.rpartition("=")
    codes = [code.strip() for code in listed.split(",")]
    if not name or not all(code.isdecimal() for code in codes):
        raise ValueError(f"the class {text!r} is not NAME=CODE[,CODE...]")
    return name.strip(), [int(code) for code in codes]


def checked_features(given: Sequence[ft.Feature | str]) -> list[str]:
    """Features in the one spelling that a model gives them."""
    texts = [ft.text(feature) for feature in ft._parsed(given)]
    if not texts:
        raise ValueError("there must be at least one feature")
    if LABELS in map(str.lower, attributes_read(texts)):
        raise ValueError(f"'{LABELS}' holds the answers, so it cannot be a feature")
    return texts


def attributes_read(features: Sequence[str]) -> list[str]:
    """The names of the attributes that features are made from."""
    names = (text.partition(":")[0] for text in features)
    return [name for name in names if name not in ("height", "constant")]
