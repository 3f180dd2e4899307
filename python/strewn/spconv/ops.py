"""The extents of layers' outputs."""

from collections.abc import Sequence

__all__ = ["get_conv_output_size", "get_deconv_output_size"]

_Axes = Sequence[int]


def get_conv_output_size(
    input_size: _Axes, kernel_size: _Axes, stride: _Axes, padding: _Axes, dilation: _Axes
) -> list[int]:
    """That of a regular convolution or a pooling. A kernel size of -1 covers its whole axis."""
    axes = zip(input_size, kernel_size, stride, padding, dilation, strict=True)
    return [1 if k == -1 else (n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes]


def get_deconv_output_size(
    input_size: _Axes,
    kernel_size: _Axes,
    stride: _Axes,
    padding: _Axes,
    dilation: _Axes,
    output_padding: _Axes,
) -> list[int]:
    """That of a transposed convolution. As in spconv, a dilation does not widen it."""
    axes = zip(input_size, kernel_size, stride, padding, output_padding, strict=True)
    return [(n - 1) * s - 2 * p + k + extra for n, k, s, p, extra in axes]
