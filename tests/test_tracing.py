"""`torch.jit.trace` gives the right values on other inputs, or is refused."""

import pytest

torch = pytest.importorskip("torch")

import strewn.minkowski as me  # noqa: E402
from strewn import disco, points, scatter, spconv  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::Warning")

CELLS = torch.cartesian_prod(torch.arange(1), torch.arange(4), torch.arange(4)).int()
REFUSED = {
    "spconv": lambda x: spconv.SparseMaxPool2d(2)(spconv.SparseConvTensor(x, CELLS, [4, 4], 1)),
    "minkowski": lambda x: me.MinkowskiGlobalSumPooling()(me.SparseTensor(x, CELLS)).F,
    "sampling": lambda x: x[points.farthest(x, 3)],
    "attention": lambda x: points.window_attention(*[x[:, None]] * 3, [0, 16]),
}


@pytest.mark.parametrize("name", REFUSED)
def test_work_that_the_tracer_cannot_see_is_refused(name, monkeypatch):
    x = torch.rand(16, 3)
    with pytest.raises(RuntimeError, match=r"torch\.jit\.trace cannot record"):
        if hasattr(torch.jit, "trace"):
            torch.jit.trace(REFUSED[name], x)
        else:
            monkeypatch.setattr(torch._C, "_get_tracing_state", lambda: True)
            REFUSED[name](x)


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no tracer")
def test_registered_operators_are_traced():
    layer = disco.DiscreteContinuousConvS2(2, 2, (5, 8), (5, 8), 3).requires_grad_(False)
    plan = scatter.EdgePlan(torch.tensor([0, 1, 1]), torch.tensor([1, 1, 0]), 2)

    def run(x):
        return plan.gather_scatter(scatter.scatter_max(layer(x), torch.tensor([1, 0, 1]), 0)[0])

    example, other = torch.randn(2, 3, 2, 5, 8)
    torch.testing.assert_close(torch.jit.trace(run, example)(other), run(other))
