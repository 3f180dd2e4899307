"""What convolutions and pools share: where they write, and what their `indice_key` means."""

from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from strewn._eager import is_exporting
from strewn._sparse.arguments import PerAxis, check_dimension, differ, per_axis
from strewn._sparse.kernels import Kernel, undone
from strewn._sparse.plans import Window
from strewn._sparse.rows import Rows, check_indices
from strewn._sparse.trace import traced
from strewn.spconv.core import ConvAlgo, IndiceData, SparseConvTensor, SparseModule
from strewn.spconv.ops import get_conv_output_size, get_deconv_output_size

_COUNT = "max_num_voxels_during_training"

Layer = TypeVar("Layer", bound="Sliding")
Placed = tuple[Window, SparseConvTensor]
"""A layer's pairs, and its output but for the features."""


class Sliding(SparseModule):
    """A layer that slides a kernel over its input."""

    subm: bool
    # Layers that spconv pickled may lack these.
    name: str | None = None
    _sparse_unique_name = ""

    def __init__(
        self,
        ndim: int,
        kernel_size: PerAxis,
        stride: PerAxis,
        padding: PerAxis,
        dilation: PerAxis,
        indice_key: Any,
        algo: ConvAlgo | None,
        record_voxel_count: bool,
        name: str | None,
    ) -> None:
        super().__init__(name)
        self.ndim, self.indice_key = check_dimension(ndim), indice_key
        self.kernel_size = list(per_axis(kernel_size, ndim, "the kernel size"))
        self.stride = list(per_axis(stride, ndim, "the stride"))
        self.padding = list(per_axis(padding, ndim, "the padding", 0))
        self.dilation = list(per_axis(dilation, ndim, "the dilation"))
        self.algo = ConvAlgo.Native if algo is None else algo
        self.record_voxel_count = record_voxel_count
        if record_voxel_count:
            self.register_buffer(_COUNT, torch.zeros(1, dtype=torch.int32))
            self.register_load_state_dict_pre_hook(_default_count)

    def get_max_num_voxels(self) -> Tensor | None:
        """The most rows of any output so far, if they are recorded."""
        return getattr(self, _COUNT, None)

    @property
    def _title(self) -> str:
        name = self.name or self._sparse_unique_name
        key = "" if self.indice_key is None else f" with indice_key {self.indice_key!r}"
        return type(self).__name__ + (f" {name!r}" if name else "") + key

    def _check(self, input: SparseConvTensor) -> None:
        if not isinstance(input, SparseConvTensor):
            raise TypeError(f"{self._title} needs a SparseConvTensor, not {type(input).__name__}")
        if len(input.spatial_shape) != self.ndim:
            raise ValueError(
                f"{self._title} has {self.ndim} axes, but its input's spatial shape is "
                f"{input._extent}"
            )

    def _kernel(self) -> Kernel:
        return Kernel(*map(tuple, (self.kernel_size, self.stride, self.padding, self.dilation)))

    def _in_place(self, input: SparseConvTensor) -> Placed:
        """The pairs of a submanifold layer."""
        if (known := input.find_indice_pair(self.indice_key)) is not None:
            if not known.is_subm:
                raise ValueError(f"{self._title}: the key belongs to a {known._kind} layer")
            self._expect("kernel size", self.kernel_size, known.ksize)
            self._expect("dilation", self.dilation, known.dilation)
            self._expect_input(input, known.spatial_shape, known._window.source.count)
            return known._window, input._moved(known._out_rows, input.spatial_shape)
        if not all(side % 2 for side in self.kernel_size):
            raise ValueError(f"{self._title}: its kernel size {self.kernel_size} must be odd")
        kernel = Kernel.centred(self.kernel_size, self.dilation)
        sites = input._checked_sites(self._title)
        window = Window(sites, sites, kernel.region(sites.stride))
        return self._recorded(
            kernel, window, input, input._moved(input._rows, input.spatial_shape), "submanifold"
        )

    def _resampled(
        self, input: SparseConvTensor, output_padding: Sequence[int] | None = None
    ) -> Placed:
        """The pairs of a regular layer, or with an `output_padding` of a transposed one."""
        if input.find_indice_pair(self.indice_key) is not None:
            raise ValueError(
                f"{self._title}: the key is in use, and only submanifold and inverse layers share "
                "one"
            )
        kernel, sites = self._kernel(), input._checked_sites(self._title)
        if output_padding is None:
            kind = "regular"
            extent = get_conv_output_size(input._extent, *kernel)
        else:
            kind = "transposed"
            extent = get_deconv_output_size(input._extent, *kernel, output_padding)
        if any(type(side) is int and side < 1 for side in extent):
            raise ValueError(
                f"{self._title}: the spatial shape {input._extent} would become {extent}, which "
                "has no cells"
            )
        window = (kernel.coarsen if output_padding is None else kernel.refine)(sites, extent)
        if (count := self.get_max_num_voxels()) is not None and not is_exporting():
            traced(lambda: count.clamp_(min=len(window.target)).shape)
        return self._recorded(
            kernel, window, input, input._moved(Rows(sites=window.target), extent), kind
        )

    def _undone(self, input: SparseConvTensor) -> Placed:
        """The pairs of an inverse layer."""
        known = input.find_indice_pair(self.indice_key)
        if known is None or known.is_subm:
            keys = [key for key, each in input.indice_dict.items() if not each.is_subm]
            raise ValueError(
                f"{self._title} has no layer to undo: the regular, transposed and pooling layers "
                f"before it have only the keys {keys}"
            )
        self._expect("kernel size", self.kernel_size, known.ksize)
        self._expect_input(input, known.out_spatial_shape, known._window.target.count)
        return undone(known._window), input._moved(known._rows, known.spatial_shape)

    def _recorded(
        self,
        kernel: Kernel,
        window: Window,
        input: SparseConvTensor,
        out: SparseConvTensor,
        kind: str,
    ) -> Placed:
        if self.indice_key is not None:
            entry = IndiceData(kernel, window, input, out, kind, self.algo)
            out.indice_dict[self.indice_key] = entry
            entry.stride, entry.padding = self.stride, self.padding
        return window, out

    def _expect_input(self, input: SparseConvTensor, extent: list[int], rows: int) -> None:
        self._expect("input's spatial shape", input._extent, extent)
        if differ(input._rows.count, rows):
            self._expect("input's number of rows", input._rows.count, rows)
        if input._rows._indices is not None:
            check_indices(input._rows._indices, self._title)
        input._check_rows(self._title, rows)

    def _expect(self, what: str, found: Any, recorded: Any) -> None:
        if found != recorded:
            raise ValueError(
                f"{self._title}: its {what} is {found}, but the key was recorded with {recorded}"
            )

    def extra_repr(self) -> str:
        sizes = f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"
        key = "" if self.indice_key is None else f", indice_key={self.indice_key!r}"
        return f"{sizes}, dilation={self.dilation}{key}"


def _default_count(module: Sliding, state: dict[str, Any], prefix: str, *_: Any) -> None:
    state.setdefault(prefix + _COUNT, torch.zeros(1, dtype=torch.int32))


def by_dimension(stem: str, base: type[Layer], most: int) -> list[type[Layer]]:
    """A subclass for each number of axes from one on."""
    members = {"__doc__": base.__doc__, "__module__": base.__module__}
    return [
        type(f"{stem}{ndim}d", (base,), members | {"_NDIM": ndim}) for ndim in range(1, most + 1)
    ]
