"""The path by which pickles of version 0.1 name `TensorField`."""

from strewn.minkowski.sparse_tensor import TensorField as TensorField
