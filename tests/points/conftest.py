import importlib.util

import numpy as np
import pytest

HAS_TORCH = importlib.util.find_spec("torch") is not None


@pytest.fixture(params=["arrays", "tensors"][: 1 + HAS_TORCH])
def call(request):
    """Calls a function with its arrays as they are or as tensors, and returns arrays."""
    if request.param == "arrays":
        if request.config.getoption("backend"):
            pytest.skip("arrays have no other back end")
        return lambda function, *arguments, **keywords: function(*arguments, **keywords)
    import torch

    def with_tensors(function, *arguments, **keywords):
        made = {
            id(each): torch.from_numpy(each) for each in arguments if isinstance(each, np.ndarray)
        }
        found = function(*(made.get(id(each), each) for each in arguments), **keywords)
        return tuple(map(torch.Tensor.numpy, found)) if isinstance(found, tuple) else found.numpy()

    return with_tensors
