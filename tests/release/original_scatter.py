"""Calls that run on torch_scatter 2.1.2 and on `strewn.scatter`. Some groups are empty."""

import torch

from release.arrays import integers, normal
from release.tensors import leaf, with_gradients

REDUCTIONS = ["sum", "mean", "min", "max"]
CASES = [
    *(f"scatter_{name}" for name in [*REDUCTIONS, "mul", "std"]),
    *(f"scatter_{name}" for name in ("softmax", "log_softmax", "logsumexp")),
    *(f"segment_{name}_{form}" for name in REDUCTIONS for form in ("coo", "csr")),
    "gather_coo",
    "gather_csr",
]


def index(*shape):
    """Numbers below 6, but never 2, and each of them several times along the second axis."""
    labels = torch.tensor([0, 1, 3, 4, 5]).repeat(4)
    return labels[
        torch.from_numpy(integers(0, 1000, *shape)).argsort(dim=min(len(shape) - 1, 1), stable=True)
    ]


def calls(case):
    """The source's shape, and the other arguments, for each way to call a function."""
    if case.startswith("scatter"):
        return {
            "vector": [(20, 3), index(20), 0],
            "middle axis": [(2, 20, 2), index(20), 1],
            "broadcast": [(2, 20, 2), index(2, 20), 1],
            "elementwise": [(2, 20, 2), index(2, 20, 2), 1],
        }
    keys = index(20).sort().values
    if case.endswith("csr"):
        keys = torch.searchsorted(keys, torch.arange(7))
    length = 6 if case.startswith("gather") else 20
    return {"vector": [(length, 3), keys], "batched": [(2, length, 2), keys.repeat(2, 1)]}


def results(scatter, case):
    function, found = getattr(scatter, case), {}
    for name, (shape, *arguments) in calls(case).items():
        values = function(src := leaf(normal(1, *shape)), *arguments)
        values, positions = values if isinstance(values, tuple) else (values, None)
        found[name] = with_gradients(values, src=src) | {"positions": positions}
    if case.split("_")[1] in REDUCTIONS:
        shape, *arguments = calls(case)["vector"]
        # Distinct, so that no extreme is tied.
        whole = torch.from_numpy(normal(2, *shape)).flatten().argsort().reshape(shape) - 30
        found["integers"] = function(whole, *arguments)
    return found
