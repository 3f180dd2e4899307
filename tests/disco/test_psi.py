import pickle

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from sphere_reference import BASES, dense_psi, distance, make_layer, stored_psi  # noqa: E402
from strewn.disco import get_filter_basis, preprocess_psi  # noqa: E402

pytestmark = [pytest.mark.rust_only, pytest.mark.filterwarnings("ignore:the basis 'morlet'")]

SHAPES = [
    *(("piecewise linear", shape) for shape in [(3, 1), (4, 1), (5, 3), (4, 4)]),
    ("harmonic", (2, 3)),
    ("morlet", (3, 2)),
    ("zernike", (4, 0)),
    ("fourier-bessel", (3, 2)),
]


@pytest.mark.parametrize(("basis", "shape"), SHAPES)
@pytest.mark.parametrize("mode", ["nodal", "mean", "modal", "support", "geometric", "none"])
@pytest.mark.parametrize("transposed", [False, True])
def test_psi_is_what_its_definition_says(basis, shape, mode, transposed):
    pairs = [("lobatto", "legendre-gauss"), ("equiangular", "equiangular-trapezoidal")]
    # The second pair shares points, where this basis has no defined bearing.
    for grids in pairs[: 1 if basis == "piecewise linear" and shape[1] > 1 else 2]:
        grids = grids[::-1] if transposed else grids
        settings = {"basis_norm_mode": mode, "grid_in": grids[0], "grid_out": grids[1]}
        layer = make_layer(
            (1, 1), (11, 18), (6, 9), transposed, shape, basis, theta_cutoff=0.9, **settings
        )
        sizes = (layer.nlat_in, layer.nlon_in), (layer.nlat_out, layer.nlon_out)
        stored = stored_psi(layer, 1).bool().numpy() if basis == "piecewise linear" else None
        expected = dense_psi(*sizes, shape, basis, mode, grids, 0.9, transposed, stored)
        assert distance(stored_psi(layer), expected) < 1e-8


@pytest.mark.parametrize("cutoff", [1e-9, 0.05, 1.6, 3.2, 50.0])
def test_exactly_the_points_within_the_cutoff_are_stored_in_order(cutoff):
    layer = make_layer((1, 1), (19, 70), (10, 35), False, 1, "zernike", theta_cutoff=cutoff)
    expected = dense_psi(
        (19, 70), (10, 35), (1, 0), "zernike", "none", ["equiangular"] * 2, cutoff, False
    )
    assert torch.equal(layer.psi_idx, expected.flatten(2).nonzero().T)
    assert layer.psi_roff_idx.tolist() == [0, *expected.flatten(2).count_nonzero(2).cumsum(1)[0]]
    assert layer.psi_vals.dtype == torch.float64


@pytest.mark.parametrize(("alias", "mode"), [("individual", "nodal"), ("area ratio", "geometric")])
def test_older_names_of_modes_work(alias, mode):
    layers = [make_layer((1, 1), (7, 12), (7, 12), False, basis_norm_mode=m) for m in (alias, mode)]
    assert torch.equal(*(layer.psi_vals for layer in layers))


@pytest.mark.parametrize(("name", "shape"), SHAPES)
def test_a_basis_samples_itself_at_any_points(name, shape):
    r, phi = np.random.default_rng(0).random((2, 5, 7)) * [[[0.4]], [[6.28]]]
    basis = pickle.loads(pickle.dumps(get_filter_basis(shape, name)))
    indices, values = basis.compute_support_vals(torch.tensor(r), torch.tensor(phi), 0.3)
    expected, supports, isotropic = zip(*BASES[name](*shape, r / 0.3, phi), strict=True)
    support = np.stack([each & (r <= 0.3) for each in supports])
    assert (basis.kernel_size, basis.isotropic_mask) == (len(expected), list(isotropic))
    np.testing.assert_array_equal(indices, np.argwhere(support))
    np.testing.assert_allclose(values, np.stack(expected)[support], atol=1e-8)


@pytest.mark.parametrize(("name", "shape"), [("zernike", 12), ("fourier-bessel", (5, 9))])
def test_large_bases_stay_orthonormal(name, shape):
    nodes, weights = np.polynomial.legendre.leggauss(40)
    r, phi = torch.tensor(nodes + 1)[:, None] / 2, torch.arange(32).double() * torch.pi / 16
    values = get_filter_basis(shape, name).compute_support_vals(r, phi, 1.0)[1].view(-1, 40, 32)
    gram = (
        torch.einsum("arp,brp,r->ab", values, values, r[:, 0] * torch.tensor(weights))
        * torch.pi
        / 32
    )
    torch.testing.assert_close(gram, torch.eye(len(gram)).double(), atol=1e-10, rtol=0)


@pytest.mark.parametrize(
    ("name", "size"),
    [("piecewise linear", 2), ("harmonic", 9), ("zernike", 6), ("fourier-bessel", 13)],
)
def test_one_number_is_a_kernel_shape(name, size):
    assert {get_filter_basis(shape, name).kernel_size for shape in (3, (3,), [3], np.int64(3))} == {
        size
    }


def entries(ker, row, dtype=torch.float64):
    values = (1 + torch.arange(len(ker)).double() * 2**-40).to(dtype)
    return [torch.tensor(ker).long(), torch.tensor(row).long(), torch.arange(len(ker)), values]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_preprocessing_sorts_stably_in_place_and_keeps_every_bit(dtype, at_thread_counts):
    ker = torch.randint(7, (100_000,), generator=torch.Generator().manual_seed(0))
    given = [
        ker,
        torch.arange(100_000) // 1000,
        torch.arange(100_000),
        torch.randn(100_000, dtype=dtype),
    ]
    expected = [each[ker.argsort(stable=True)] for each in given]
    counts = (expected[0] * 100 + expected[1]).unique_consecutive(return_counts=True)[1]

    def run():
        arrays = [each.clone() for each in given]
        return preprocess_psi(7, 100, *arrays), arrays

    for runs, arrays in at_thread_counts(run):
        assert runs.tolist() == [0, *counts.cumsum(0).tolist()]
        assert all(map(torch.equal, arrays, expected))


def test_a_run_ends_with_its_basis_function():
    assert preprocess_psi(2, 3, *entries([1, 0, 1, 0], [2, 2, 2, 2])).tolist() == [0, 2, 4]


def test_no_entries_give_no_runs():
    runs = preprocess_psi(2, 3, *entries([], []))
    assert (runs.tolist(), runs.dtype) == ([0], torch.int64)


def test_strided_narrow_and_repeated_arrays_are_sorted_in_place():
    table, values = torch.tensor([[1, 5], [0, 6], [1, 7]], dtype=torch.int32), torch.arange(3.0)
    shared = torch.tensor([1, 0, 2])
    assert preprocess_psi(2, 3, table[:, 0], shared, shared, values).tolist() == [0, 1, 2, 3]
    assert (table[:, 0].tolist(), shared.tolist()) == ([0, 1, 1], [0, 1, 2])
    assert values.tolist() == [1, 0, 2]


@pytest.mark.parametrize(
    ("ker", "row", "error", "message"),
    [
        ([1, 2, 0], [0, 0, 0], IndexError, r"ker_idx\[1\] is 2"),
        ([1, -1, 0], [0, 0, 0], IndexError, r"ker_idx\[1\] is -1"),
        ([1, 0, 0], [0, 0, 2], IndexError, r"row_idx\[2\] is 2"),
        ([1, 0, 0, 0, 0], [0, 0, 1, 0, 1], ValueError, "5 runs"),
        ([1, 0, 0], [0, 0], ValueError, "row_idx has 2 entries"),
    ],
)
def test_bad_entries_are_refused_and_left_untouched(ker, row, error, message):
    arrays = entries(ker, row)
    with pytest.raises(error, match=message):
        preprocess_psi(2, 2, *arrays)
    assert all(map(torch.equal, arrays, entries(ker, row)))
