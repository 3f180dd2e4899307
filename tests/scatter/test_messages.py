"""Message passing, with and without a plan."""

import copy
import pickle

import pytest

torch = pytest.importorskip("torch")

from strewn import scatter as ss  # noqa: E402
from strewn.ops.edges import Column, Edges  # noqa: E402

REDUCTIONS = {"sum": "sum", "mean": "mean", "min": "amin", "max": "amax"}


def graph(edges=60, sources=9, targets=7):
    torch.manual_seed(edges)
    return torch.randint(sources, (edges,)), torch.randint(targets, (edges,))


def dense(messages, targets, size, reduce):
    index = targets.view(-1, *[1] * (messages.dim() - 1)).expand_as(messages)
    out = messages.new_zeros(size, *messages.shape[1:])
    return out.scatter_reduce(0, index, messages, REDUCTIONS[reduce], include_self=False)


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("weight_shape", [None, (60,), (60, 1), (60, 4), (60, 1, 9), (60, 4, 9)])
def test_messages_agree_with_gathering_first(reduce, weight_shape):
    (sources, targets), src = graph(), torch.randn(9, 4, 9)
    weight = weight_shape and torch.randn(weight_shape)
    factors = 1 if weight is None else weight.view(*weight_shape, *[1] * (3 - weight.dim()))
    expected = dense(src[sources] * factors, targets, 8, reduce)
    torch.testing.assert_close(
        ss.gather_scatter(src, sources, targets, weight, 8, reduce), expected
    )
    plan = ss.EdgePlan(sources.int(), targets, 9, 8)
    torch.testing.assert_close(plan.gather_scatter(src, weight, reduce), expected)
    torch.testing.assert_close(plan.scatter(src[sources] * factors, reduce), expected)


def test_types_are_promoted_as_in_a_product():
    (sources, targets), src, weight = graph(), torch.arange(9), torch.rand(60)
    assert torch.equal(
        ss.gather_scatter(src, sources, targets), dense(src[sources], targets, 7, "sum")
    )
    for values in (src, src.bfloat16()):
        result = ss.gather_scatter(values, sources, targets, weight)
        torch.testing.assert_close(result, dense(values[sources] * weight, targets, 7, "sum"))
    assert ss.gather_scatter(src.half(), sources, targets, weight.half()).dtype is torch.float16


def test_results_and_gradients_are_the_same_at_any_thread_count(at_thread_counts):
    sources, targets = graph(60_000, 3000, 3000)
    targets = targets * targets // 3000 * (sources % 9 > 0)
    inputs = torch.randn(3000, 24, requires_grad=True), torch.randn(60_000, requires_grad=True)

    def step():
        results = [
            ss.gather_scatter(inputs[0], sources, targets, inputs[1], reduce=r) for r in REDUCTIONS
        ]
        return *results, *torch.autograd.grad(sum(results).square().sum(), inputs)

    first, *others = at_thread_counts(step)
    assert all(torch.equal(a, b) for other in others for a, b in zip(first, other, strict=True))


def test_a_plan_keeps_its_own_edges_and_survives_copying():
    (sources, targets), src = graph(), torch.randn(9, 3)
    plan, expected = (
        ss.EdgePlan(sources, targets, 9),
        ss.gather_scatter(src, sources, targets, None, 9),
    )
    backwards = ss.gather_scatter(src, targets, sources, None, 9)
    sources.zero_(), targets.zero_()
    for same in (plan, copy.deepcopy(plan), pickle.loads(pickle.dumps(plan)), plan.to("cpu")):
        assert torch.equal(same.gather_scatter(src), expected)
        assert torch.equal(same.reversed().gather_scatter(src), backwards)
    assert (plan.num_edges, plan.src_size, plan.dim_size) == (60, 9, 9)


def test_a_plan_is_not_grouped_again_under_a_default_device(monkeypatch):
    (sources, targets), src = graph(), torch.randn(9, 3)
    plan, expected = ss.EdgePlan(sources, targets, 9), dense(src[sources], targets, 9, "sum")
    monkeypatch.setattr(Edges, "__init__", lambda *_: pytest.fail("the edges were made again"))
    with torch.device("meta"):
        result = plan.gather_scatter(src)
    torch.testing.assert_close(result, expected)


def test_edges_that_come_grouped_have_a_transpose():
    edges = Edges.grouped(torch.tensor([0, 2, 2, 3]), Column(torch.tensor([1, 0, 1]), 2))
    weights, matrix = torch.tensor([[2.0], [3.0], [5.0]]), torch.tensor([[3.0, 2], [0, 0], [0, 5]])
    assert torch.equal(edges.reduce(torch.eye(2), "sum", weights), matrix)
    assert torch.equal(edges.reversed().reduce(torch.eye(3), "sum", weights), matrix.T)


def test_bad_edges_are_named():
    src, ends = torch.ones(3, 4), torch.tensor([0, 2])
    with pytest.raises(IndexError, match=r"gather_index\[1\] is 3, but must be in 0\.\.3"):
        ss.gather_scatter(src, ends + 1, ends)
    with pytest.raises(IndexError, match=r"scatter_index\[0\] is -1"):
        ss.EdgePlan(ends, ends - 1, 3)
    with pytest.raises(ValueError, match="vectors of one length"):
        ss.gather_scatter(src, ends, ends[:1])
    with pytest.raises(ValueError, match=r"weight has shape \[2, 2\]"):
        ss.gather_scatter(src, ends, ends, torch.ones(2, 2))
    with pytest.raises(ValueError, match="the plan needs 5 rows"):
        ss.EdgePlan(ends, ends, 5).gather_scatter(src)
