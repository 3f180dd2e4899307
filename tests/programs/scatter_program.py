"""Uses torch_scatter in the ways that other libraries do."""

import importlib
import io

import torch
import torch_scatter
import torch_scatter.segment_csr as called_by_its_path
from torch_scatter import gather_csr, scatter_add, segment_csr
from torch_scatter.composite.softmax import scatter_softmax
from torch_scatter.testing import devices, dtypes, tensor
from torch_scatter.utils import broadcast

# PyTorch 2.16 has no TorchScript, so there the same code runs eagerly.
script = getattr(torch.jit, "script", lambda code: code)


@script
class Rows:
    """Compiled on import, with `out` by position and integer data."""

    def __init__(self, pointers: torch.Tensor):
        self.pointers = pointers

    def totals(self, values: torch.Tensor, out: torch.Tensor | None = None) -> torch.Tensor:
        return gather_csr(segment_csr(values, self.pointers, out, "sum"), self.pointers)

    def counts(self, columns: torch.Tensor) -> torch.Tensor:
        return scatter_add(torch.ones_like(columns), broadcast(columns, columns, -1), dim_size=3)


@script
def saved_with_the_original(src: torch.Tensor, index: torch.Tensor, out: torch.Tensor):
    torch.ops.torch_scatter.segment_sum_coo(src.detach(), index, out, None)
    return torch.ops.torch_scatter.scatter_max(src, index, 0, None, None)


index, pointers = torch.tensor([0, 0, 2]), torch.tensor([0, 2, 2, 3])
for dtype in dtypes:
    values = tensor([1.0, 2.0, 4.0], dtype, devices[0])
    assert called_by_its_path(values, pointers).tolist() == [3, 0, 4]
    assert Rows(pointers).totals(values).tolist() == [3, 3, 4]
assert Rows(pointers).counts(index).tolist() == [2, 0, 1]
assert scatter_softmax(torch.zeros(3), index).tolist() == [0.5, 0.5, 1]

file, out = io.BytesIO(), torch.zeros(3)
src = torch.tensor([1.0, 2.0, 4.0], requires_grad=True)
if hasattr(torch.jit, "script"):
    torch.jit.save(saved_with_the_original, file)
    saved_with_the_original = torch.jit.load(io.BytesIO(file.getvalue()))
peaks, where = saved_with_the_original(src, index, out)
peaks.sum().backward()
assert (out.tolist(), where.tolist(), src.grad.tolist()) == ([3, 0, 4], [1, 3, 2], [0, 1, 1])

for name in ("scatter", "segment_coo", "segment_csr"):
    module = importlib.import_module(f"torch_scatter.{name}")
    assert getattr(torch_scatter, name) is getattr(module, name)
importlib.import_module("torch_scatter.placeholder")
print("ran on", torch_scatter.__version__, torch.ops.torch_scatter.cuda_version())
