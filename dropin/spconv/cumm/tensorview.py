"""What spconv's voxel generators take and give."""

import numpy as np

__all__ = ["Tensor", "from_numpy"]


class Tensor:
    """A NumPy array."""

    def __init__(self, array: np.ndarray) -> None:
        self._array, self.shape, self.ndim = array, list(array.shape), array.ndim

    def dim(self, axis: int) -> int:
        """The length of an axis."""
        return self.shape[axis]

    def cpu(self) -> "Tensor":
        """The tensor itself."""
        return self

    def numpy(self) -> np.ndarray:
        """A copy."""
        return self._array.copy()

    def numpy_view(self) -> np.ndarray:
        """The array itself."""
        return self._array


def from_numpy(array: np.ndarray) -> Tensor:
    """Wrap an array, with no copy."""
    return Tensor(np.asarray(array))
