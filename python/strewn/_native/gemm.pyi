from numpy import ndarray

class PackedWeights: ...

def pack_weights(
    kernel: ndarray | tuple[ndarray], groups: int, transpose: bool
) -> PackedWeights: ...
