import itertools
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import point_reference as ref
from strewn import points

torch = pytest.importorskip("torch")

PTR, KEY_PTR = [0, 1, 1, 8, 80, 150, 700, 703], [0, 5, 9, 9, 200, 201, 300, 400]


def random(*shape, dtype=torch.float64):
    return torch.randn(
        shape, generator=torch.Generator().manual_seed(sum(shape)), dtype=torch.float64
    ).to(dtype)


def dense(q, k, v, ptr, key_ptr, scale):
    parts = []
    for rows, keys in zip(
        *(itertools.starmap(slice, itertools.pairwise(each)) for each in (ptr, key_ptr)),
        strict=True,
    ):
        weights = (torch.einsum("qhd,khd->hqk", q[rows], k[keys]) * scale).softmax(2)
        parts.append(torch.einsum("hqk,khd->qhd", weights, v[keys]))
    return torch.cat(parts)


def with_gradients(function, *operands):
    operands = [each.detach().requires_grad_() for each in operands]
    out = function(*operands)
    return out, *torch.autograd.grad(
        out, operands, random(*out.shape, dtype=torch.bfloat16).to(out.dtype)
    )


@pytest.mark.parametrize(
    ("dtype", "error"),
    [(torch.float64, 1e-13), (torch.float32, 3e-6), (torch.float16, 2e-3), (torch.bfloat16, 2e-2)],
)
@pytest.mark.parametrize(("heads", "width", "value_width"), [(2, 16, 16), (1, 5, 3), (3, 72, 9)])
@pytest.mark.parametrize("key_ptr", [None, KEY_PTR], ids=["own keys", "other keys"])
def test_attention_and_its_gradients(key_ptr, heads, width, value_width, dtype, error):
    keys = key_ptr or PTR
    q, k = (
        random(PTR[-1], 2, heads, width, dtype=dtype)[:, 1],
        random(keys[-1], heads, width, dtype=dtype),
    )
    v = random(value_width, heads, keys[-1], dtype=dtype).permute(2, 1, 0)
    ours = with_gradients(partial(points.window_attention, ptr=PTR, key_ptr=key_ptr), q, k, v)
    exact = with_gradients(
        partial(dense, ptr=PTR, key_ptr=keys, scale=width**-0.5), q.double(), k.double(), v.double()
    )
    for found, expected in zip(ours, exact, strict=True):
        assert found.dtype is dtype
        assert (found - expected).norm() <= error * expected.norm()


def test_attention_passes_gradcheck():
    operands = [
        each.requires_grad_() for each in (random(7, 2, 3), random(6, 2, 3), random(6, 2, 2))
    ]
    attend = partial(points.window_attention, ptr=[0, 2, 3, 7], key_ptr=[0, 3, 3, 6], scale=0.7)
    assert torch.autograd.gradcheck(attend, operands)


def test_large_scores_do_not_overflow_and_a_nan_stays_in_its_window(call):
    q, k, v = random(3, PTR[-1], 2, 8, dtype=torch.float32)
    q[100, 0, 0] = k[3, 1, 0] = torch.nan
    ours = call(points.window_attention, q.numpy(), k.numpy(), v.numpy(), PTR, scale=-40.0)
    assert_allclose(ours, dense(q.double(), k.double(), v.double(), PTR, PTR, -40.0), atol=1e-3)


@pytest.mark.rust_only
def test_attention_has_the_same_bits_at_any_thread_count(at_thread_counts):
    attend = partial(points.window_attention, ptr=PTR)
    first, *others = at_thread_counts(
        lambda: with_gradients(attend, *random(3, PTR[-1], 2, 16).float())
    )
    torch.testing.assert_close(others, [first] * 2, rtol=0, atol=0)


def test_autocast_narrows_attention():
    with torch.autocast("cpu", torch.bfloat16):
        assert points.window_attention(*random(3, 4, 1, 2).float(), None).dtype is torch.bfloat16


def test_attention_of_nothing():
    for shape in ((0, 2, 4), (3, 0, 4)):
        found = with_gradients(partial(points.window_attention, ptr=None), *random(3, *shape))
        assert [each.shape for each in found] == [shape] * 4


def test_the_portable_back_end_cuts_its_work_without_changing_it(monkeypatch):
    from strewn import backends

    own, (q, k, v) = torch.from_numpy(ref.cloud("lattice", PTR[-1])), random(3, PTR[-1], 2, 4)

    def work():
        attended = with_gradients(partial(points.window_attention, ptr=PTR), q, k, v)
        return points.knn(own, own, 9, PTR, PTR), points.radius(own, own, 1, PTR, PTR, 7), attended

    expected = work()
    monkeypatch.setattr("strewn.backends.portable.points.PAIRS_AT_ONCE", 6000)
    monkeypatch.setattr("strewn.backends.portable.attention.SCORES_AT_ONCE", 50_000)
    with backends.forced("portable"):
        torch.testing.assert_close(work(), expected)


ROWS = np.array([[0, 4, -1], [-1, -1, -1], [2, 2, 3]])


def test_grouping_and_weighted_sums_take_padding_as_zeros(call):
    features, weights = random(5, 2, 3).numpy(), np.where(ROWS < 0, np.inf, random(3, 3).numpy())
    grouped = features[ROWS] * (ROWS >= 0)[..., None, None]
    assert_array_equal(call(points.group, features, ROWS), grouped)
    expected = np.einsum("mkab,mk->mab", grouped, np.where(ROWS < 0, 0, weights))
    assert_allclose(call(points.weighted_sum, features, ROWS, weights), expected)
    assert call(points.group, features[:, :0], ROWS).shape == (*ROWS.shape, 0, 3)


def test_interpolation_weighs_by_inverse_distance(call):
    own, features = np.array([[0.0], [4], [9], [50]]), np.array([[1.0], [5], [7], [3]])
    found = call(
        points.interpolate,
        own,
        np.array([[1.0], [9], [0], [0]]),
        features,
        2,
        [0, 3, 4, 4],
        [0, 2, 3, 4],
    )
    assert_allclose(found[:, 0], [2, 7, 3, 0], rtol=1e-7)


def test_features_pass_gradcheck():
    features, weights, rows = (
        random(5, 2).requires_grad_(),
        random(3, 3).requires_grad_(),
        torch.from_numpy(ROWS),
    )
    own = random(5, 3).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: points.group(x, rows), features)
    assert torch.autograd.gradcheck(
        lambda x, w: points.weighted_sum(x, rows, w), (features, weights)
    )
    assert torch.autograd.gradcheck(lambda x: points.interpolate(own, own[:2] + 1, x), features)


def test_a_mistake_is_named():
    q = random(4, 2, 3)
    for row in (-2, 4):
        with pytest.raises(IndexError, match=f"a row is {row}"):
            points.group(q, torch.tensor([0, row]))
    with pytest.raises(TypeError, match="all tensors or all NumPy"):
        points.group(q, ROWS)
    with pytest.raises(ValueError, match="ptr ends at 3, but there are 4"):
        points.window_attention(q, q, q, [0, 3])
    with pytest.raises(ValueError, match="ptr has 2 windows, but key_ptr has 1"):
        points.window_attention(q, q, q, [0, 3, 4], [0, 4])
    with pytest.raises(ValueError, match="the same heads"):
        points.window_attention(q, q[:, :1], q[:, :1], None)
    with pytest.raises(TypeError, match="one dtype"):
        points.window_attention(q, q.float(), q, None)


@pytest.mark.rust_only
def test_a_compiled_function_may_call_them():
    def layer(x):
        near = points.group(x, points.knn(x, x, 3)[0])
        return points.window_attention(near, near, near, [0, 4, 9]).sin()

    compiled = torch.compile(layer, backend="eager")
    torch.testing.assert_close(
        with_gradients(compiled, random(9, 3)), with_gradients(layer, random(9, 3))
    )


@pytest.mark.parametrize("is_weighted", [False, True])
def test_rows_may_be_overwritten_before_the_backward_pass(is_weighted):
    torch = pytest.importorskip("torch")
    features, rows = torch.ones(3, 1, requires_grad=True), torch.tensor([[0, 2]]).int()
    if is_weighted:
        out = points.weighted_sum(features, rows, torch.ones(1, 2))
    else:
        out = points.group(features, rows)
    rows.fill_(1)
    out.sum().backward()
    assert features.grad.flatten().tolist() == [1, 0, 1]


@pytest.mark.parametrize("rise", [-60, 0.5, 60])
def test_attention_follows_scores_that_rise_or_fall_along_a_window(rise):
    queries, keys, values = torch.randn(3, 300, 2, 16, generator=torch.Generator().manual_seed(0))
    queries[..., 0], keys[..., 0] = 4, torch.linspace(0, rise, 300)[:, None]
    found = points.window_attention(queries, keys, values, torch.tensor([0, 300]))
    heads = (each.double().transpose(0, 1) for each in (queries, keys, values))
    exact = torch.nn.functional.scaled_dot_product_attention(*heads).transpose(0, 1)
    torch.testing.assert_close(found.double(), exact, rtol=0, atol=1e-4)
