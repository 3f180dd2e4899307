"""What torch_scatter's users rely on, what differs on purpose, and what is refused."""

from math import inf, isnan, log, nan

import pytest

torch = pytest.importorskip("torch")

from torch import tensor  # noqa: E402

from strewn import scatter as ss  # noqa: E402
from unaligned_tensors import unaligned  # noqa: E402

REDUCTIONS = ["sum", "mean", "min", "max"]


def lists(pair):
    return [part.tolist() for part in pair]


def gradient(function, values, *arguments, **options):
    src = tensor(values, requires_grad=True)
    result = function(src, *arguments, **options)
    result = result[0] if isinstance(result, tuple) else result
    return torch.autograd.grad(result, src, torch.ones_like(result))[0].tolist()


def test_the_default_size_is_the_greatest_index_plus_one():
    assert ss.scatter_sum(tensor([1, 2]), tensor([3, 0])).tolist() == [2, 0, 0, 1]
    assert ss.scatter_sum(tensor([1, 2]), tensor([1, 0]), dim_size=tensor(3)).tolist() == [2, 1, 0]
    assert ss.segment_coo(torch.ones(2, 2), tensor([[0, 2], [0, 1]])).shape == (2, 3)
    assert ss.scatter_sum(
        torch.ones(2), tensor([0, 0]), out=torch.ones(1), dim_size=9
    ).tolist() == [3]


def test_one_index_covers_a_whole_axis():
    for index in (tensor(1), tensor([1])):
        assert ss.scatter_mean(tensor([[1.0, 3.0], [5.0, 9.0]]), index).tolist() == [[0, 2], [0, 7]]


def test_the_first_group_of_a_sorted_index_starts_from_its_own_slot_of_out():
    out = tensor([100.0, 200.0, 300.0, 400.0])
    ss.segment_coo(tensor([1.0, 2.0, 4.0]), tensor([2, 2, 3]), out)
    assert out.tolist() == [100, 200, 303, 404]


def test_a_group_after_an_empty_one_has_its_own_arguments():
    src, expected = tensor([5.0, 1.0, 2.0, 7.0]), [[5, 0, 7], [0, 4, 3]]
    assert lists(ss.scatter_max(src, tensor([0, 0, 2, 2]))) == expected
    assert lists(ss.segment_max_coo(src, tensor([0, 0, 2, 2]))) == expected
    assert lists(ss.segment_max_csr(src, tensor([0, 2, 2, 4]))) == expected


def test_one_element_of_a_tie_gets_the_gradient_and_out_wins_ties():
    assert gradient(ss.scatter_max, [3.0, 3.0, 1.0], tensor([0, 0, 0])) == [1, 0, 0]
    tied = ss.scatter_min(tensor([3.0, 1.0]), tensor([0, 1]), out=tensor([3.0, 3.0, 3.0]))
    assert lists(tied) == [[3, 1, 3], [2, 1, 2]]


def test_a_maximum_of_only_negative_infinity_selects_nothing():
    src, lowest = tensor([4.0, -inf]), torch.finfo(torch.float32).min
    assert lists(ss.scatter_max(src, tensor([0, 1]))) == [[4, 0], [0, 2]]
    assert lists(ss.segment_max_coo(src, tensor([0, 1]))) == [[4, 0], [0, 2]]
    assert lists(ss.segment_max_csr(src, tensor([0, 1, 2, 2]))) == [[4, lowest, 0], [0, 2, 2]]
    assert lists(ss.segment_min_csr(-src, tensor([0, 1, 2]))) == [[-4, -lowest], [0, 2]]
    assert gradient(ss.segment_max_csr, [4.0, -inf], tensor([0, 1, 2])) == [1, 0]


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.int32, torch.int64])
def test_the_finite_extreme_of_a_dtype_is_selected(dtype):
    limits = (torch.finfo if dtype.is_floating_point else torch.iinfo)(dtype)
    for function, value in ((ss.scatter_max, limits.min), (ss.scatter_min, limits.max)):
        assert lists(function(tensor([value], dtype=dtype), tensor([0]))) == [[value], [0]]


@pytest.mark.parametrize("length", [3, 500])
def test_nan_is_not_hidden(length):
    src, index = torch.arange(float(length)), torch.zeros(length, dtype=torch.int64)
    src[1:3] = nan
    for value, where in (ss.scatter_min(src, index), ss.segment_max_coo(src, index)):
        assert isnan(value) and where == 1
    assert isnan(ss.scatter_logsumexp(src, index))


def test_integer_means_floor_in_scatter_and_truncate_in_segments():
    src, index = tensor([-1, -2]), tensor([0, 0])
    assert ss.scatter_mean(src, index) == -2
    assert ss.segment_mean_coo(src, index) == ss.segment_mean_csr(src, tensor([0, 2])) == -1


def test_narrow_types_are_summed_wide():
    ones, index = torch.ones(10**6, dtype=torch.float16), torch.zeros(10**6, dtype=torch.int64)
    assert ss.scatter_mean(ones, index) == ss.segment_mean_coo(ones, index) == 1
    assert ss.segment_mean_csr(ones, tensor([0, 10**6])) == 1
    ss.scatter_mean(ones.requires_grad_(), index).backward(tensor([1000.0]).half())
    assert ones.grad[0] == tensor(0.001).half()
    assert ss.scatter_mean(torch.full((300,), 100, dtype=torch.int8), index[:300]) == 100


def test_a_product_has_a_gradient_at_zero():
    assert gradient(ss.scatter_mul, [0.0, 3.0], tensor([0, 0])) == [3, 0]
    assert gradient(ss.scatter_mul, [0.0, 3.0, 0.0], tensor([0, 0, 0])) == [0, 0, 0]


def test_an_empty_product_is_one_unless_src_is_empty():
    assert ss.scatter_mul(tensor([3.0]), tensor([1])).tolist() == [1, 3]
    assert ss.scatter_mul(torch.ones(0), torch.ones(0).long(), dim_size=2).tolist() == [0, 0]


def test_booleans_and_complex_numbers_have_sums():
    flags, index = tensor([True] * 256 + [False]), tensor([0] * 256 + [1])
    assert ss.scatter_sum(flags, index).tolist() == [True, False]
    assert ss.scatter_mean(tensor([1 + 2j, 3 - 4j]).conj(), tensor([1, 1])).tolist() == [0, 2 + 1j]
    with pytest.raises(TypeError, match="only a sum and a mean"):
        ss.scatter_max(tensor([1j]), tensor([0]))


def test_logsumexp_at_the_infinities():
    src, index = tensor([-inf, -inf, inf, 1.0, -inf, 2.0]), tensor([0, 0, 1, 1, 3, 3])
    assert ss.scatter_logsumexp(src, index).tolist() == [-inf, inf, 0, 2]
    assert ss.scatter_logsumexp(torch.ones(0), torch.ones(0).long()).shape == (0,)
    assert gradient(ss.scatter_logsumexp, [-inf, -inf, 2.0], tensor([0, 1, 1])) == [0, 0, 1]


def test_logsumexp_joins_out_and_keeps_untouched_slots():
    out = tensor([1.0, -7.0, -inf, -inf])
    assert ss.scatter_logsumexp(tensor([1.0, 5.0]), tensor([0, 2]), out=out) is out
    assert out.tolist() == pytest.approx([1 + log(2), -7, 5, -inf])


def test_softmax_of_masked_values():
    src, index = tensor([-inf, -inf, 3.0]), tensor([0, 1, 1])
    softmax = ss.scatter_softmax(src, index)
    assert isnan(softmax[0]) and softmax[1:].tolist() == [0, 1]
    assert ss.scatter_log_softmax(src, index).tolist() == [-inf, -inf, 0]


def test_a_constant_group_has_no_deviation_and_no_gradient():
    for count in (1, 3, 1001):
        values, index = [0.1] * count, torch.zeros(count, dtype=torch.int64)
        assert ss.scatter_std(tensor(values), index) == 0
        assert gradient(ss.scatter_std, values, index) == [0] * count


def test_deviation_accumulates_in_out_and_takes_integers():
    out = tensor([7.0])
    result = ss.scatter_std(tensor([1.0, 3.0]), tensor([0, 0]), out=out)
    assert out == 9 and result.item() == pytest.approx(3)
    assert ss.scatter_std(tensor([1, 3]), tensor([0, 0]), unbiased=False).item() == pytest.approx(1)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_one_pointer_gives_an_empty_result(reduce):
    src = torch.ones(3, 2, requires_grad=True)
    result = ss.segment_csr(src, tensor([0]), reduce=reduce)
    result.sum().backward()
    assert result.shape == (0, 2) and not src.grad.any()


@pytest.mark.parametrize(
    ("reduce", "value", "expected"),
    [("sum", 6, [1, 1]), ("mean", 3, [0.5, 0.5]), ("min", 2, [1, 0]), ("max", 4, [0, 1])],
)
def test_pointers_may_leave_rows_out(reduce, value, expected):
    values, pointers = [1.0, 2.0, 4.0, 8.0], tensor([1, 3])
    assert ss.segment_csr(tensor(values), pointers, reduce=reduce) == value
    assert gradient(ss.segment_csr, values, pointers, reduce=reduce) == [0, *expected, 0]


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("shape", [(0,), (0, 4), (3, 0), (0, 0, 5)])
def test_zero_rows_and_zero_columns(reduce, shape):
    src, index = torch.ones(shape, requires_grad=True), torch.zeros(shape[0], dtype=torch.int64)
    results = [
        ss.scatter(src, index, 0, dim_size=2, reduce=reduce),
        ss.segment_coo(src, index, dim_size=2, reduce=reduce),
        ss.segment_csr(src, tensor([0, 0, shape[0]]), reduce=reduce),
        ss.gather_scatter(src, index, index, torch.ones(shape[0]), 2, reduce),
        ss.scatter_std(src, index, 0, dim_size=2),
        ss.scatter_logsumexp(src, index, 0, dim_size=2),
    ]
    for result in results:
        assert result.shape == (2, *shape[1:]) and not result.any()
        assert torch.autograd.grad(result.sum(), src)[0].shape == shape
    assert ss.scatter_softmax(src, index, 0).shape == shape


def test_empty_pointers_describe_no_segments():
    src, nothing = torch.ones(0, 4, requires_grad=True), torch.ones(0).long()
    for function in (ss.segment_csr, ss.gather_csr, ss.segment_mean_csr, ss.gather_coo):
        result = function(src, nothing)
        assert result.shape == torch.autograd.grad(result.sum(), src)[0].shape == (0, 4)


def test_out_may_overlap_the_source():
    values = torch.arange(100_000.0)
    ss.scatter_sum(values, torch.arange(100_000).flip(0), out=values)
    assert (values == 99_999).all()


def test_writing_out_is_seen_by_autograd():
    weight, out = torch.ones(2, requires_grad=True), torch.ones(2)
    product = (weight * out).sum()
    ss.scatter_sum(torch.ones(2), tensor([0, 1]), out=out)
    with pytest.raises(RuntimeError, match="inplace"):
        product.backward()


@pytest.mark.parametrize(
    ("function", "index", "error", "message"),
    [
        (ss.scatter_sum, [0, 1, -1], IndexError, r"index\[2\] is -1, but must be in 0\.\.3"),
        (ss.scatter_max, [0, 3, 9], IndexError, r"index\[1\] is 3, but must be in 0\.\.3"),
        (ss.scatter_mean, [0, 1, 2**32], IndexError, r"index\[2\] is 4294967296"),
        (ss.scatter_std, [0, 1, 3], IndexError, r"index\[2\] is 3"),
        (ss.scatter_logsumexp, [0, 1, 3], IndexError, r"index\[2\] is 3"),
        (ss.segment_coo, [-2, 0, 1], IndexError, r"index\[0\] is -2"),
        (ss.segment_coo, [0, 1, 5], IndexError, r"index\[2\] is 5"),
        (ss.segment_coo, [0, 2, 1], ValueError, r"index\[2\] is 1, below the 2 before it"),
        (ss.gather_coo, [0, 1, 3], IndexError, r"index\[2\] is 3"),
        (ss.segment_csr, [0, 2, 1, 3], ValueError, r"indptr\[2\] is 1, below the 2 before it"),
        (ss.segment_csr, [0, 1, 2, 4], IndexError, r"indptr\[3\] is 4, but must be in 0\.\.4"),
        (ss.segment_csr, [0, 3], ValueError, "indptr has 1 groups, but needs 3"),
        (ss.gather_csr, [-1, 1, 2, 3], IndexError, r"indptr\[0\] is -1"),
        (ss.scatter_sum, [0, 1], ValueError, r"shape \[2\], which does not broadcast to \[3\]"),
        (ss.scatter_sum, [0.0, 1.0, 2.0], TypeError, "must hold integers"),
    ],
)
@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_bad_index_is_refused_before_out_changes(function, index, error, message, requires_grad):
    out = torch.full((3,), 7.0)
    with pytest.raises(error, match=message):
        function(torch.ones(3, requires_grad=requires_grad), tensor(index), out=out)
    assert (out == 7).all()


def test_the_first_bad_position_of_a_long_index_is_reported():
    index, out = torch.arange(300_000) // 3, torch.zeros(100_000)
    index[[200_000, 290_000]] = -5
    for function in (ss.scatter, ss.segment_coo):
        with pytest.raises((IndexError, ValueError), match=r"index\[200000\] is -5"):
            function(torch.ones(300_000), index, out=out)
    assert not out.any()


def test_other_bad_arguments_are_named():
    src, index = torch.ones(3, 2), tensor([0, 1, 1])
    with pytest.raises(ValueError, match="reduce is 'median'"):
        ss.scatter(src, index, 0, reduce="median")
    with pytest.raises(ValueError, match="reduce is 'mul'"):
        ss.segment_csr(src, index, reduce="mul")
    with pytest.raises(IndexError, match="along axis 2, but src has 2 axes"):
        ss.scatter(src, index, 2)
    with pytest.raises(ValueError, match="dim_size is -1"):
        ss.scatter(src, index, 0, dim_size=-1)
    with pytest.raises(ValueError, match=r"out has shape \(2, 3\)"):
        ss.scatter(src, index, 0, torch.zeros(2, 3))
    with pytest.raises(TypeError, match=r"out is torch\.float64"):
        ss.scatter(src, index, 0, torch.zeros(2, 2).double())
    with pytest.raises(TypeError, match="all tensors or all NumPy arrays"):
        ss.scatter(src, index.numpy(), 0)
    with pytest.raises(ValueError, match="needs floating-point"):
        ss.scatter_softmax(index, index)


@pytest.mark.host_memory
@pytest.mark.parametrize("size", [10**14, 2**63 - 2])
def test_an_absurd_output_is_a_memory_error(size):
    src, index = torch.ones(2, 4), tensor([0, size])
    calls = [
        lambda: ss.scatter_sum(src, index, 0),
        lambda: ss.scatter_max(src, index * 0, 0, dim_size=size),
        lambda: ss.scatter_softmax(src, index, 0),
        lambda: ss.segment_coo(src, index),
        lambda: ss.gather_csr(src[:1], index),
        lambda: ss.gather_scatter(src, index * 0, index),
    ]
    for call in calls:
        with pytest.raises(MemoryError):
            call()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_unaligned_values_indices_and_outputs_give_the_same_results(dtype):
    def results(place):
        src = place(torch.arange(8.0).view(4, 2).to(dtype)).requires_grad_()
        index, pointers = place(tensor([0, 0, 1, 3])), place(tensor([0, 1, 4]).int())
        found = [
            *(ss.scatter(src, index, 0, reduce=each) for each in [*REDUCTIONS, "mul"]),
            ss.scatter(src, index, 0, place(torch.ones_like(src))),
            ss.scatter_softmax(src, index, 0),
            ss.scatter_std(src, index, 0),
            ss.segment_coo(src, index, reduce="max"),
            ss.segment_csr(src, pointers, reduce="mean"),
            ss.gather_coo(src, index, place(torch.ones_like(src))),
            ss.gather_csr(src[:2], pointers),
            ss.gather_scatter(src, index, index, src),
            ss.EdgePlan(index, index, 4).gather_scatter(src, src, "max"),
        ]
        return found, torch.autograd.grad(found, src, [place(each.detach()) for each in found])

    torch.testing.assert_close(results(unaligned), results(torch.clone))
