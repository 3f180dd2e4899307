import math

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from sphere_reference import latitudes  # noqa: E402
from strewn.disco import precompute_latitudes, precompute_longitudes, quadrature  # noqa: E402

pytestmark = pytest.mark.rust_only

EXACT_BELOW = {
    "equiangular": lambda n: n,
    "legendre-gauss": lambda n: 2 * n,
    "lobatto": lambda n: 2 * n - 2,
    "equiangular-trapezoidal": lambda n: 2,
}


@pytest.mark.parametrize("grid", EXACT_BELOW)
@pytest.mark.parametrize("count", [2, 3, 8, 33, 721])
def test_quadrature_is_exact_on_polynomials(grid, count):
    angles, weights = (each.numpy() for each in precompute_latitudes(count, grid))
    moments = weights @ np.polynomial.legendre.legvander(
        np.cos(angles), EXACT_BELOW[grid](count) - 1
    )
    np.testing.assert_allclose(moments, np.r_[2, np.zeros(len(moments) - 1)], atol=1e-12)
    assert (np.diff(angles) > 0).all()
    assert (weights > 0).all()


@pytest.mark.parametrize("grid", EXACT_BELOW)
@pytest.mark.parametrize("count", [5, 12])
def test_latitudes_lie_where_their_name_says(grid, count):
    np.testing.assert_allclose(
        precompute_latitudes(count, grid), latitudes(count, grid), atol=1e-12
    )


def test_longitudes_leave_out_the_full_turn():
    assert precompute_longitudes(4).tolist() == [0, math.pi / 2, math.pi, 1.5 * math.pi]


@pytest.mark.parametrize("name", ["clenshaw_curtiss", "legendre_gauss", "lobatto", "trapezoidal"])
def test_rules_scale_to_an_interval(name):
    nodes, weights = getattr(quadrature, f"{name}_weights")(5, 1.0, 4.0)
    assert (nodes.diff() > 0).all()
    assert [weights.sum().item(), (weights @ nodes).item()] == pytest.approx([3, 7.5])


def test_a_periodic_rule_leaves_out_the_end():
    nodes, weights = quadrature.trapezoidal_weights(4, 0, 2, periodic=True)
    assert nodes.tolist() == pytest.approx([0, 0.5, 1, 1.5])
    assert weights.tolist() == [0.5] * 4


@pytest.mark.filterwarnings("error")
def test_the_default_cutoff_is_the_widest_gap_and_warns_where_it_once_differed():
    assert quadrature.compute_theta_cutoff(181, scale=2) == pytest.approx(math.pi / 90)
    with pytest.warns(UserWarning, match=r"theta_cutoff=0\.7853"):
        cutoff = quadrature.compute_theta_cutoff(5, "equiangular-trapezoidal")
    assert cutoff == pytest.approx(math.pi / 3)
