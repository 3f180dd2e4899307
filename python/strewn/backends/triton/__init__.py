"""The Triton back end: the portable one, with kernels for its hot functions."""
