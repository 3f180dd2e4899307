from numpy import ndarray

class PackedWeights: ...

def pack_weights(
    kernel: ndarray | tuple[ndarray], groups: int, transpose: bool, int16: bool = False
) -> PackedWeights: ...
