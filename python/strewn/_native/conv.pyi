from numpy import ndarray

from strewn._native.coords import KernelMap
from strewn._native.gemm import PackedWeights

def convolve(
    input: ndarray,
    kernel: ndarray | tuple[ndarray],
    bias: ndarray | None,
    map: KernelMap,
    groups: int,
    transpose: bool,
    out: ndarray,
    int16: bool = False,
) -> None: ...
def convolve_packed(
    input: ndarray,
    weights: PackedWeights,
    map: KernelMap,
    bias: ndarray | None,
    residual: ndarray | None,
    relu: bool,
    out: ndarray,
    norm: ndarray | None = None,
) -> None: ...
def weight_gradient(
    input: ndarray,
    gradient: ndarray,
    map: KernelMap,
    groups: int,
    out: ndarray,
    int16: bool = False,
) -> None: ...
