from collections.abc import Sequence

from numpy import ndarray

class SphereGrid:
    def __new__(cls, name: str, size: tuple[int, int]) -> SphereGrid: ...
    @property
    def colatitudes(self) -> ndarray: ...
    @property
    def weights(self) -> ndarray: ...
    @property
    def spacing(self) -> float | None: ...

class SphereBasis:
    def __new__(cls, family: str, a: int, b: int) -> SphereBasis: ...
    @property
    def isotropic(self) -> list[bool]: ...
    @property
    def divisors(self) -> ndarray: ...
    def norms(self, radii: int, angles: int) -> ndarray: ...
    def evaluate(self, radii: ndarray, angles: ndarray) -> tuple[ndarray, ndarray]: ...

_Filter = tuple[SphereBasis, float, str, bool, SphereGrid, SphereGrid]

def psi_footprint(filter: _Filter) -> int: ...
def sample_psi(filter: _Filter) -> tuple[list[ndarray], ndarray]: ...
def preprocess_psi(
    size: int, latitudes: int, psi: Sequence[ndarray], values: ndarray
) -> ndarray: ...
def psi_taps(
    psi: Sequence[ndarray],
    size: int,
    input: tuple[int, int],
    output: tuple[int, int],
    transposed: bool,
) -> list[ndarray]: ...
def sphere_convolve(
    input: ndarray,
    weights: ndarray,
    bias: ndarray | None,
    groups: int,
    plan: tuple[ndarray, ...],
    out: ndarray,
) -> None: ...
def sphere_weight_gradient(
    input: ndarray, gradient: ndarray, groups: int, plan: tuple[ndarray, ...], out: ndarray
) -> None: ...
def sphere_convolve_and_weight_gradient(
    input: ndarray,
    weights: ndarray,
    gradient: ndarray,
    groups: int,
    plan: tuple[ndarray, ...],
    out: ndarray,
    of_weights: ndarray,
) -> None: ...
