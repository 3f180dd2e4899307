"""strewn gives the outputs and gradients that the originals gave, with none of them installed."""

import pytest

pytest.importorskip("torch")

from release import original_disco, original_minkowski, original_scatter, original_spconv
from release.arrays import assert_as_kept
from strewn import backends, disco, minkowski, scatter, spconv


@pytest.fixture(autouse=True, params=["cpu", "portable"])
def _backend(request):
    with backends.forced(request.param):
        yield


@pytest.mark.parametrize("case", original_minkowski.CASES)
def test_networks_match_minkowski_engine(case):
    assert_as_kept("MinkowskiEngine", case, original_minkowski.results(minkowski, case))


@pytest.mark.parametrize("case", original_scatter.CASES)
def test_functions_match_torch_scatter(case):
    assert_as_kept("torch_scatter", case, original_scatter.results(scatter, case), 1e-5)


@pytest.mark.filterwarnings("ignore:.*(theta_cutoff|morlet)")
@pytest.mark.parametrize("case", original_disco.CASES)
def test_layers_match_torch_harmonics(case):
    assert_as_kept("torch_harmonics", case, original_disco.results(disco, case), 1e-5)


@pytest.mark.parametrize("case", original_spconv.CASES)
def test_networks_match_spconv(case):
    assert_as_kept("spconv", case, original_spconv.results(spconv, case))
