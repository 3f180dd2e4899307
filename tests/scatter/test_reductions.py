"""Random layouts against a naive loop, and large inputs against PyTorch."""

import numpy as np
import pytest

import scatter_reference as reference

torch = pytest.importorskip("torch")

from strewn import scatter as ss  # noqa: E402

DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int32, torch.int64]
REDUCTIONS = ["sum", "mean", "min", "max"]


def scrambled(rng, array, dtype):
    """A tensor of these values, often with other strides."""
    tensor = torch.tensor(array).to(dtype)
    return torch.stack([tensor, tensor], -1)[..., 0] if rng.random() < 0.4 else tensor


def check(function, rng, src, index, loop_index, dim, size, reduction, form):
    dtype = DTYPES[rng.integers(len(DTYPES))]
    src = src.astype(np.float64 if dtype.is_floating_point else np.int64)
    held = None
    if rng.random() < 0.4:
        held = rng.integers(-2, 3, (*src.shape[:dim], size, *src.shape[dim + 1 :]))
    takes_part = held if form != "csr" or not src.size else None
    expected = reference.reduce(src, loop_index, dim, size, reduction, takes_part, form == "index")
    out = None if held is None else scrambled(rng, held, dtype)
    index = scrambled(rng, index, torch.int32 if rng.random() < 0.5 else torch.int64)
    result = function(scrambled(rng, src, dtype), index, out)
    if reduction in ("min", "max"):
        result, arguments = result
        assert torch.equal(arguments, torch.tensor(expected[1]))
    assert out is None or result is out
    torch.testing.assert_close(result, torch.tensor(expected[0]).to(dtype))


@pytest.mark.parametrize("reduction", [*REDUCTIONS, "mul"])
def test_scatter_agrees_with_a_loop(reduction):
    rng, function = np.random.default_rng(1), getattr(ss, f"scatter_{reduction}")
    for _ in range(100):
        shape, dim, index_shape = reference.random_layout(rng)
        src, index = rng.integers(-2, 3, shape), rng.integers(0, 4, index_shape)
        if rng.random() < 0.2:
            index = reference.broadcast(index, tuple(shape), dim)
        axis = dim - len(shape) * int(rng.integers(2))

        def call(src, index, out, axis=axis):
            return function(src, index, axis, out, 5)

        check(call, rng, src, index, index, dim, 5, reduction, "index")


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_segments_agree_with_a_loop(reduction):
    rng = np.random.default_rng(2)
    coo, csr = (getattr(ss, f"segment_{reduction}_{form}") for form in ("coo", "csr"))
    for _ in range(80):
        shape, dim, index_shape = reference.random_layout(rng, trailing=False)
        src, index = rng.integers(-9, 9, shape), np.sort(rng.integers(0, 4, index_shape))
        check(lambda *given: coo(*given, 5), rng, src, index, index, dim, 5, reduction, "coo")
        size = int(rng.integers(0, 5))
        pointers = np.sort(rng.integers(0, shape[dim] + 1, [*index_shape[:-1], size + 1]))
        index = reference.index_of_pointers(pointers, shape[dim])
        check(csr, rng, src, pointers, index, dim, size, reduction, "csr")


def test_gathers_agree_with_indexing():
    rng = np.random.default_rng(3)
    for _ in range(80):
        shape, dim, index_shape = reference.random_layout(rng, trailing=False)
        src = rng.normal(size=(*shape[:dim], 4, *shape[dim + 1 :]))
        index = rng.integers(0, 4, index_shape)
        expected = np.take_along_axis(src, reference.broadcast(index, shape, dim), dim)
        result = ss.gather_coo(scrambled(rng, src, torch.float64), torch.tensor(index))
        assert torch.equal(result, torch.tensor(expected))

        pointers = np.sort(rng.integers(0, shape[dim] + 1, [*index_shape[:-1], 5]))
        index = reference.broadcast(reference.index_of_pointers(pointers, shape[dim]), shape, dim)
        rows, is_covered = np.take_along_axis(src, index % 4, dim), (index >= 0) & (index < 4)
        out = scrambled(rng, np.full(shape, 7), torch.float64)
        assert ss.gather_csr(torch.tensor(src), torch.tensor(pointers), out) is out
        assert torch.equal(out, torch.tensor(np.where(is_covered, rows, 7)))
        fresh = torch.tensor(np.where(is_covered, rows, 0)).narrow(dim, 0, pointers.max(initial=0))
        assert torch.equal(ss.gather_csr(torch.tensor(src), torch.tensor(pointers)), fresh)


@pytest.mark.rust_only
def test_an_expanded_index_gives_the_bits_of_its_vector():
    torch.manual_seed(0)
    src, index = torch.randn(2, 5000, 12), torch.randint(9, (5000,))
    expanded = index[None, :, None].expand_as(src)
    for same in (expanded, expanded.contiguous(), index[None]):
        assert torch.equal(ss.scatter_sum(src, same, 1), ss.scatter_sum(src, index, 1))


def test_statistics_agree_with_dense_functions():
    rng = np.random.default_rng(4)
    for _ in range(60):
        shape, dim, index_shape = reference.random_layout(rng)
        src, index = rng.normal(size=shape) * 5 + 100, rng.integers(0, 3, index_shape)
        dtype, tolerance = [(torch.float32, 1e-4), (torch.float64, 1e-10)][rng.integers(2)]
        given = scrambled(rng, src, dtype), torch.tensor(index), dim
        softmax, log_softmax = ss.scatter_softmax(*given), ss.scatter_log_softmax(*given)
        total, std = ss.scatter_logsumexp(*given, dim_size=4), ss.scatter_std(*given, dim_size=4)
        biased = ss.scatter_std(*given, dim_size=4, unbiased=False)
        found, expected = [], []
        for place, positions, values in reference.groups_of(src, index, dim, 4):
            members, count = (*place[:dim], positions, *place[dim + 1 :]), len(values)
            log_sum = np.logaddexp.reduce(values) if count else 0
            squares = values.var() * count if count else 0
            found += [
                total[place],
                std[place],
                biased[place],
                *softmax[members],
                *log_softmax[members],
            ]
            expected += [
                log_sum,
                *(np.sqrt(squares / (max(n, 1) + 1e-6)) for n in (count - 1, count)),
            ]
            expected += [*np.exp(values - log_sum), *(values - log_sum)]
        np.testing.assert_allclose(found, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_statistics_are_rounded_once(dtype):
    torch.manual_seed(0)
    src, index = torch.randn(900, 3).to(dtype), torch.arange(900) % 2
    for function in (
        ss.scatter_softmax,
        ss.scatter_log_softmax,
        ss.scatter_logsumexp,
        ss.scatter_std,
    ):
        assert torch.equal(function(src, index, 0), function(src.float(), index, 0).to(dtype))


# Rows, width and groups that between them take every route through the kernels.
LARGE = [(150_000, 1, 1), (150_000, 1, 140_000), (80_000, 3, 900), (9000, 37, 4000), (9000, 64, 3)]


@pytest.mark.parametrize(("rows", "width", "groups"), LARGE)
@pytest.mark.parametrize("is_sorted", [False, True])
def test_large_inputs_are_right_and_the_same_at_any_thread_count(
    rows, width, groups, is_sorted, at_thread_counts
):
    torch.manual_seed(rows)
    src, index = torch.randn(rows, width), (torch.rand(rows) ** 3 * groups).long()
    index = index.sort().values if is_sorted else index
    pointers = torch.searchsorted(index.sort().values, torch.arange(groups + 1))

    def everything():
        results = [ss.scatter_mean(src, index, 0, dim_size=groups)]
        results += ss.scatter_max(src, index, 0, dim_size=groups)
        results += [ss.scatter_softmax(src, index, 0), ss.scatter_std(src, index, 0)]
        if is_sorted:
            results += [
                ss.segment_mean_csr(src, pointers),
                ss.segment_mean_coo(src, index, None, groups),
            ]
        return results

    first, *others = at_thread_counts(everything)
    assert all(torch.equal(a, b) for other in others for a, b in zip(first, other, strict=True))
    mean, peak, where, softmax, _, *segment_means = first
    spread, zeros = index[:, None].expand_as(src), torch.zeros(groups, width, dtype=torch.float64)
    for each in (mean, *segment_means):
        exact = zeros.scatter_reduce(0, spread, src.double(), "mean", include_self=False)
        torch.testing.assert_close(each, exact.float())
    assert torch.equal(
        peak, zeros.float().scatter_reduce(0, spread, src, "amax", include_self=False)
    )
    assert torch.equal(peak, torch.cat([src, torch.zeros(1, width)]).gather(0, where))
    powers = src.double().exp()
    exact = powers / zeros.index_add(0, index, powers)[index]
    torch.testing.assert_close(softmax, exact.float(), atol=0, rtol=1e-4)
