import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

def find_inputs(arguments: Sequence[str | os.PathLike[str]]) -> tuple[list[Path], list[str]]: ...
def parse_unit(text: str) -> tuple[str, float | None]: ...
def score_classes(truth: np.ndarray, guess: np.ndarray, names: list[str]) -> str: ...
def training_loss(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray, exclusion: tuple[int, int] | None
) -> tuple[float, np.ndarray]: ...

class Crops:
    def __init__(
        self,
        attributes: list[str],
        codes: list[int],
        units: str | None,
        ignore: list[int],
        bin: float,
        attribute: str = ...,
    ) -> None: ...
    def set_terrain(self, contents: bytes) -> None: ...
    def add(
        self, path: str | os.PathLike[str], read: dict[str, Any]
    ) -> tuple[float, list[list[float]], dict[int, int], list[tuple[str, float]], list[str]]: ...
    def anchors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
    def within(
        self, file: int, area: list[list[float]]
    ) -> tuple[np.ndarray, np.ndarray, list[tuple[str, np.ndarray]]]: ...
