"""First and second derivatives, in both modes, against finite differences."""

import pytest

torch = pytest.importorskip("torch")

from torch import tensor  # noqa: E402
from torch.autograd import gradcheck, gradgradcheck  # noqa: E402

from strewn import scatter as ss  # noqa: E402

INDEX, SORTED = tensor([3, 0, 0, 3, 3, 1]), tensor([[0, 0, 2, 2, 2, 3], [1, 1, 1, 1, 3, 3]])
POINTERS = tensor([[0, 2, 2, 5, 6], [1, 1, 3, 4, 5]])
FULL = (torch.arange(24).reshape(2, 6, 2) * 7 % 11) % 4
# Each takes a source of shape (2, 6, 2) and an optional output of shape (2, 4, 2).
REDUCTIONS = {
    **{
        f"{name}-{reduce}": lambda x, out, reduce=reduce, call=call: call(x, out, reduce)
        for reduce in ("sum", "mean", "min", "max")
        for name, call in {
            "scatter": lambda x, out, reduce: ss.scatter(x, INDEX, 1, out, reduce=reduce),
            "full": lambda x, out, reduce: ss.scatter(x, FULL, -2, out, reduce=reduce),
            "coo": lambda x, out, reduce: ss.segment_coo(x, SORTED, out, reduce=reduce),
            "csr": lambda x, out, reduce: ss.segment_csr(x, POINTERS, out, reduce),
        }.items()
    },
    "mul": lambda x, out: ss.scatter_mul(x, INDEX, 1, out),
    "std": lambda x, out: ss.scatter_std(x, INDEX, 1, None if out is None else out.exp() + 0),
    "logsumexp": lambda x, out: ss.scatter_logsumexp(x, FULL, 1, out),
    "logsumexp-eps": lambda x, out: ss.scatter_logsumexp(x, INDEX, 1, out, eps=0.5),
}
# Each takes a source of shape (2, 6, 2).
MAPS = {
    "softmax": lambda x: ss.scatter_softmax(x, INDEX, 1),
    "log_softmax": lambda x: ss.scatter_log_softmax(x, FULL, 1),
    "log_softmax-eps": lambda x: ss.scatter_log_softmax(x, INDEX, 1, eps=0.5),
    "gather_coo": lambda x: ss.gather_coo(x, INDEX[None]),
    "gather_csr": lambda x: ss.gather_csr(x[:, :4], POINTERS),
    "gather_csr-out": lambda x: ss.gather_csr(x[:, :4], POINTERS, x * 2),
}


def leaf(*shape):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, dtype=torch.float64, generator=generator).requires_grad_()


def check(function, *inputs, forward=True):
    options = {"fast_mode": True, "check_batched_grad": forward}
    assert gradcheck(function, inputs, check_forward_ad=forward, **options)
    assert gradgradcheck(function, inputs, check_fwd_over_rev=forward, **options)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions(name):
    check(lambda x: REDUCTIONS[name](x, None), leaf(2, 6, 2))
    check(lambda x, out: REDUCTIONS[name](x, out.clone()), leaf(2, 6, 2), leaf(2, 4, 2))


@pytest.mark.parametrize("name", MAPS)
def test_maps(name):
    check(MAPS[name], leaf(2, 6, 2))


def test_a_product_with_zeros_has_two_derivatives():
    src = tensor([0, 2, 3, 0, 0, 5, 0, 0, 0], dtype=torch.float64, requires_grad=True)
    check(lambda x: ss.scatter_mul(x, torch.arange(9) // 3), src)


def test_a_complex_mean_has_derivatives():
    src = torch.complex(leaf(6, 2), leaf(6, 2) ** 2).detach().requires_grad_()
    check(lambda x: ss.scatter_mean(x, INDEX, 0), src, forward=False)


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("weight_shape", [(6,), (6, 2), (6, 2, 3)])
def test_message_passing(reduce, weight_shape):
    sources, inputs = tensor([0, 1, 4, 4, 2, 0]), (leaf(5, 2, 3), leaf(*weight_shape))
    plan = ss.EdgePlan(sources, INDEX, 5, 4)
    check(lambda x, w: ss.gather_scatter(x, sources, INDEX, w, 4, reduce), *inputs, forward=False)
    check(lambda x, w: plan.gather_scatter(x, w, reduce), *inputs, forward=False)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize(
    "name", ["scatter-mean", "full-max", "csr-min", "mul", "std", "softmax", "edges"]
)
def test_torch_func_agrees_with_autograd(name):
    functions = {**MAPS, **{key: lambda x, f=f: f(x, None) for key, f in REDUCTIONS.items()}}
    functions["edges"] = lambda x: ss.gather_scatter(x, INDEX % 2, INDEX, x[0, :, 0], 4, "mean")
    function, src = functions[name], leaf(2, 6, 2).detach()
    expected = torch.autograd.functional.jacobian(function, src)
    torch.testing.assert_close(torch.func.jacrev(function)(src), expected)
    torch.testing.assert_close(torch.func.jacfwd(function)(src), expected)
    batch = torch.stack([src, src.flip(1), -src], 2)
    each = torch.stack([function(one) for one in batch.unbind(2)])
    torch.testing.assert_close(torch.vmap(function, 2)(batch), each)


def test_vmap_over_indices():
    src, indices = leaf(3, 6).detach(), torch.stack([INDEX, SORTED[0]])
    result = torch.vmap(lambda index: ss.scatter_max(src, index, 1, dim_size=4))(indices)
    for at, index in enumerate(indices):
        values, where = ss.scatter_max(src, index, 1, dim_size=4)
        assert torch.equal(result[0][at], values) and torch.equal(result[1][at], where)
