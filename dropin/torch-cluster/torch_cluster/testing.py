"""Parameters for test suites."""

import torch

from strewn.scatter.testing import devices, dtypes, tensor

__all__ = ["devices", "dtypes", "floating_dtypes", "grad_dtypes", "tensor"]

grad_dtypes = [torch.half, torch.float, torch.double]
floating_dtypes = [*grad_dtypes, torch.bfloat16]
