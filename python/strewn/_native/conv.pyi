from numpy import ndarray

from strewn._native.coords import KernelMap

def convolve(
    input: ndarray,
    kernel: ndarray,
    bias: ndarray | None,
    map: KernelMap,
    groups: int,
    transpose: bool,
    out: ndarray,
) -> None: ...
def weight_gradient(
    input: ndarray, gradient: ndarray, map: KernelMap, groups: int, out: ndarray
) -> None: ...
