from numpy import ndarray

def channel_map(
    mean: ndarray,
    variance: ndarray,
    weight: ndarray | None,
    bias: ndarray | None,
    eps: float,
    out: ndarray,
) -> None: ...
def moments(input: ndarray) -> ndarray: ...
def column_sums(input: ndarray) -> ndarray: ...
def normalize(
    input: ndarray, map: ndarray, residual: ndarray | None, relu: bool, out: ndarray
) -> None: ...
def gradient_sums(
    input: ndarray,
    gradient: ndarray,
    map: ndarray,
    relu: bool,
    gated: tuple[ndarray, ndarray] | None,
) -> ndarray: ...
def input_gradient(
    input: ndarray, gradient: ndarray, map: ndarray, slopes: ndarray, relu: bool, out: ndarray
) -> None: ...
