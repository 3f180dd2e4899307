"""Where a layer with a kernel writes, and which rows it connects."""

import functools

from strewn._sparse.arguments import per_axis
from strewn._sparse.plans import Window
from strewn.minkowski.enums import RegionType
from strewn.minkowski.kernels import KernelGenerator
from strewn.minkowski.keys import Name
from strewn.minkowski.store import MapStore


def output_stride(kernel: KernelGenerator, source: Name, transposed: bool) -> tuple[int, ...]:
    """The tensor stride of a layer's output."""
    kernel._check_input(source.stride)
    return _scaled(source.stride, tuple(kernel.kernel_stride), transposed)


@functools.lru_cache(256)
def _scaled(stride: tuple[int, ...], factors: tuple[int, ...], transposed: bool) -> tuple[int, ...]:
    pairs = list(zip(stride, factors, strict=True))
    if transposed and any(given % factor or not given for given, factor in pairs):
        raise ValueError(
            f"a transposed layer's stride {list(factors)} must divide its input's tensor "
            f"stride, which is {list(stride)}"
        )
    strides = [given // factor if transposed else given * factor for given, factor in pairs]
    return per_axis(strides, len(strides), "the output's tensor stride", 0)


def output_name(store: MapStore, kernel: KernelGenerator, source: Name, transposed: bool) -> Name:
    """The map that a layer picks for its output."""
    stride = output_stride(kernel, source, transposed)
    if kernel.expand_coordinates:
        region = kernel.region(stride if transposed else source.stride)
        return store.expanded(source, region, stride, transposed)
    if transposed:
        return store.refined(source, kernel.region(stride), stride)
    return source if stride == source.stride else store.strided(source, kernel.kernel_stride)


def window_between(
    store: MapStore, kernel: KernelGenerator, source: Name, target: Name, transposed: bool
) -> Window:
    """A kernel between two maps. Its offsets are on the grid of the finer."""
    region = kernel.region((target if transposed else source).stride)
    return Window(store.sites(source), store.sites(target), region, transposed)


def pools_cells(kernel: KernelGenerator) -> bool:
    """In pooling, a cube as large as its stride covers exactly one coarse cell."""
    is_cube = kernel.region_type == RegionType.HYPER_CUBE
    return is_cube and kernel.kernel_size == kernel.kernel_stride
