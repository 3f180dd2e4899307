"""Where a layer with a kernel writes, and which rows it connects."""

from dataclasses import dataclass

from strewn._native import Region
from strewn.minkowski.arguments import per_axis
from strewn.minkowski.enums import RegionType
from strewn.minkowski.kernels import KernelGenerator
from strewn.minkowski.keys import Name
from strewn.minkowski.store import MapStore
from strewn.ops.convolution import Neighbours
from strewn.ops.edges import Edges


def output_stride(kernel: KernelGenerator, source: Name, transposed: bool) -> tuple[int, ...]:
    """The tensor stride of a layer's output."""
    kernel._check_input(source.stride)
    pairs = list(zip(source.stride, kernel.kernel_stride, strict=True))
    if transposed and any(given % factor or not given for given, factor in pairs):
        raise ValueError(
            f"a transposed layer's stride {kernel.kernel_stride} must divide its input's tensor "
            f"stride, which is {list(source.stride)}"
        )
    strides = [given // factor if transposed else given * factor for given, factor in pairs]
    return per_axis(strides, len(strides), "the output's tensor stride", 0)


@dataclass(frozen=True)
class Window:
    """A kernel between two maps. A transposed one has the pairs of the layer that it undoes."""

    store: MapStore
    kernel: KernelGenerator
    source: Name
    target: Name
    transposed: bool

    @staticmethod
    def place(
        store: MapStore,
        kernel: KernelGenerator,
        source: Name,
        target: Name | None,
        transposed: bool,
    ) -> "Window":
        """The window of a layer, which picks its own output map unless `target` is given."""
        if target is None:
            stride = output_stride(kernel, source, transposed)
            if kernel.expand_coordinates:
                region = kernel.region(stride if transposed else source.stride)
                target = store.expanded(source, region, stride, transposed)
            elif transposed:
                target = store.refined(source, kernel.region(stride), stride)
            else:
                target = store.strided(source, kernel.kernel_stride)
        return Window(store, kernel, source, target, transposed)

    def _forward(self) -> tuple[Name, Name, Region]:
        ends = (self.target, self.source) if self.transposed else (self.source, self.target)
        return *ends, self.kernel.region(ends[0].stride)

    def neighbours(self) -> Neighbours:
        """The pairs, for a convolution."""
        pairs = self.store.neighbours(*self._forward())
        return pairs.reversed() if self.transposed else pairs

    def edges(self, for_max: bool = False) -> Edges:
        """The pairs, for a reduction."""
        edges = self.store.window_edges(*self._forward(), for_max)
        return edges.reversed() if self.transposed else edges

    def pooling_edges(self, for_max: bool) -> Edges:
        """As `edges`, but a cube as large as its stride covers exactly one coarse cell."""
        kernel = self.kernel
        if (
            kernel.region_type != RegionType.HYPER_CUBE
            or kernel.kernel_size != kernel.kernel_stride
        ):
            return self.edges(for_max)
        edges = self.store.cell_edges(*self._forward()[:2])
        return edges.reversed() if self.transposed else edges
