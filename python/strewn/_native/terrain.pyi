from typing import ClassVar

import numpy as np

def simulate_scan(
    seed: int, side: float, density: float, landscape: str | None, flaws: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]: ...

class Terrain:
    FEATURES: ClassVar[int]
    ATTRIBUTES: ClassVar[list[str]]
    def __init__(self, positions: np.ndarray, numbers: np.ndarray, counts: np.ndarray) -> None: ...
    def cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
    def describe(
        self, chances: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
