"""`convert`, on stand-ins with the names and attributes of torch-harmonics' layers."""

import pytest

torch = pytest.importorskip("torch")

from sphere_reference import (  # noqa: E402
    dense_convolution,
    distance,
    make_layer,
    random_input,
)
from strewn import disco  # noqa: E402

ATTRIBUTES = [
    "weight",
    "bias",
    "groups",
    "groupsize",
    "kernel_shape",
    "theta_cutoff",
    "filter_basis",
]
ATTRIBUTES += ["nlat_in", "nlon_in", "nlat_out", "nlon_out"]


def stand_in(transposed=False, prefix=""):
    """A layer whose psi is not the one that strewn would build."""
    ours = make_layer((2, 2), (9, 16), (5, 8), transposed)
    kind = type(
        prefix + type(ours).__name__, (torch.nn.Module,), {"__module__": "torch_harmonics.x"}
    )
    layer, kept = kind(), torch.rand(len(ours.psi_vals)) < 0.7
    for name in ATTRIBUTES:
        setattr(layer, name, getattr(ours, name))
    for name in ("psi_ker_idx", "psi_row_idx", "psi_col_idx", "psi_vals"):
        layer.register_buffer(name, getattr(ours, name)[kept], persistent=False)
    return layer


@pytest.mark.filterwarnings("error")
def test_layers_keep_their_identity_psi_parameters_and_hooks():
    down, up, calls = stand_in(), stand_in(transposed=True), []
    model = torch.nn.Sequential(down, torch.nn.Sequential(up), down).eval()
    up.register_forward_hook(lambda module, *_: calls.append(module))
    x, parameters, keys = random_input(down), list(model.parameters()), list(model.state_dict())
    expected = dense_convolution(down, dense_convolution(up, dense_convolution(down, x)))

    assert disco.convert(model) is model
    assert (type(down), type(up)) == (
        disco.DiscreteContinuousConvS2,
        disco.DiscreteContinuousConvTransposeS2,
    )
    assert distance(model(x), expected) < 1e-6
    assert list(map(id, model.parameters())) == list(map(id, parameters))
    assert (list(model.state_dict()), calls, down.training) == (keys, [up], False)
    assert distance(disco.convert(model)(x), expected) < 1e-6


def test_split_and_subclassed_layers_are_left_and_named():
    split, special, plain = stand_in(prefix="Distributed"), stand_in(), stand_in()
    special.__class__ = type("Special", (type(special),), {})
    with pytest.warns(UserWarning, match=r"a \(it is split across ranks\); b \(its class, Special"):
        disco.convert(torch.nn.ModuleDict({"a": split, "b": special, "c": plain}))
    is_ours = [isinstance(each, disco.DiscreteContinuousConv) for each in (split, special, plain)]
    assert is_ours == [False, False, True]


@pytest.mark.parametrize(
    ("column", "error", "message"),
    [(144, IndexError, r"col_idx\[1\] is 144"), (None, ValueError, "same indices")],
)
def test_a_damaged_psi_leaves_the_whole_model_as_it_was(column, error, message):
    good, bad = stand_in(), stand_in()
    bad.psi_col_idx[1] = column or bad.psi_col_idx[0]
    with pytest.raises(error, match=message):
        disco.convert(torch.nn.Sequential(good, bad))
    assert not isinstance(good, disco.DiscreteContinuousConv)
    assert len(list(good.buffers())) == 4
