"""Comparisons with torch-harmonics 0.9.3, where it is installed."""

import copy
import inspect
import itertools
import pickle

import pytest

torch = pytest.importorskip("torch")
original = pytest.importorskip("torch_harmonics", minversion="0.9.3", exc_type=ImportError)

from sphere_reference import distance, random_input, value_and_gradients  # noqa: E402
from strewn import disco  # noqa: E402

pytestmark = [pytest.mark.rust_only, pytest.mark.filterwarnings("ignore")]

NAMES = ["DiscreteContinuousConvS2", "DiscreteContinuousConvTransposeS2"]
GRIDS = ["equiangular", "legendre-gauss", "lobatto", "equiangular-trapezoidal"]
MODES = ["nodal", "mean", "modal", "support", "geometric", "none"]
BASES = [
    *(("piecewise linear", shape) for shape in (3, 4, (5, 4))),
    ("harmonic", (3, 2)),
    ("morlet", 2),
    ("zernike", 3),
    ("fourier-bessel", (2, 2)),
]


@pytest.mark.parametrize("name", NAMES)
def test_arguments_and_defaults_are_the_same(name):
    ours, theirs = (
        inspect.signature(getattr(m, name)).parameters.values() for m in (disco, original)
    )
    assert [(p.name, p.default) for p in ours] == [(p.name, p.default) for p in theirs]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("basis", "shape"), BASES)
def test_every_basis_mode_and_grid_matches(name, basis, shape):
    sizes = [(12, 16), (7, 8)][:: -1 if "Transpose" in name else 1]
    for mode, grid in itertools.product(MODES, GRIDS):
        is_rounding_case = shape == (5, 4) and mode in ("modal", "support")
        if is_rounding_case:
            continue
        arguments = (4, 2, *sizes, shape, basis, mode, 2, grid, grid)
        ours, theirs = (getattr(module, name)(*arguments) for module in (disco, original))
        ours.load_state_dict(theirs.state_dict())
        x = random_input(ours)
        results = (value_and_gradients(layer, x, layer) for layer in (ours, theirs))
        assert max(map(distance, *results)) < 1e-5, (mode, grid)
        if basis != "piecewise linear":
            assert torch.equal(ours.psi_idx, theirs.psi_idx)
            assert torch.equal(ours.psi_roff_idx, theirs.psi_roff_idx)


@pytest.mark.parametrize("optimized", [True, False])
def test_conversion_keeps_even_the_rounding_cases(optimized):
    settings = {"basis_norm_mode": "support", "optimized_kernel": optimized}
    theirs = torch.nn.Sequential(
        original.DiscreteContinuousConvS2(2, 3, (9, 16), (5, 8), (4, 4), **settings),
        original.DiscreteContinuousConvTransposeS2(3, 2, (5, 8), (9, 16), 2, "morlet", **settings),
    )
    ours = disco.convert(copy.deepcopy(theirs))
    assert [type(layer) for layer in ours] == [getattr(disco, name) for name in NAMES]
    assert b"torch_harmonics" not in pickle.dumps(ours)
    x = random_input(ours[0])
    assert max(map(distance, *(value_and_gradients(m, x, m) for m in (ours, theirs)))) < 1e-5
    for a, b in zip(ours, theirs, strict=True):
        points = torch.rand(3, 3).double(), torch.rand(3, 3).double(), 0.9
        torch.testing.assert_close(*(c.filter_basis.compute_support_vals(*points) for c in (a, b)))
