import numpy as np
import pytest

from strewn import strided
from strided_layouts import (
    DTYPES,
    assert_same,
    describe,
    pick,
    random_array,
    random_shape,
    scattered,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def cases(name, count):
    """An array, an axis argument and keepdims, `count` times for each dtype."""
    rng = np.random.default_rng(list(name.encode()))
    for dtype in DTYPES * count:
        a = random_array(rng, random_shape(rng), dtype)
        axes = [int(axis - a.ndim * rng.integers(2)) for axis in rng.permutation(a.ndim)]
        some = axes[:1] if name.startswith("arg") else [tuple(axes[: rng.integers(a.ndim + 1)])]
        yield a, pick(rng, [None, *axes[:1], *some, *some]), bool(rng.integers(2))


@pytest.mark.parametrize("name", ["min", "max", "all", "any", "argmin", "argmax"])
def test_exact_reductions_agree_with_numpy(name):
    for a, axis, keepdims in cases(name, 20):
        try:
            expected = getattr(np, name)(a, axis, keepdims=keepdims)
        except ValueError:
            with pytest.raises(ValueError, match="needs an element"):
                getattr(strided, name)(a, axis, keepdims=keepdims)
            continue
        ours = getattr(strided, name)(a, axis, keepdims=keepdims)
        if expected.dtype.kind == "f":
            # NumPy's choice between two zeros depends on the processor.
            ours, expected = ours + ours.dtype.type(0), expected + ours.dtype.type(0)
        assert_same(ours, expected, f"{describe(a)} over {axis}")


@pytest.mark.parametrize("name", ["sum", "mean"])
def test_sums_are_as_accurate_as_their_dtype_allows(name):
    for a, axis, keepdims in cases(name, 20):
        ours, expected = (getattr(it, name)(a, axis, keepdims=keepdims) for it in (strided, np))
        note = f"{describe(a)} over {axis}"
        if expected.dtype.kind == "f":
            assert (type(ours), ours.dtype) == (type(expected), expected.dtype)
            wide = a.astype(np.float64)
            exact, scale = (
                getattr(np, name)(x, axis, keepdims=keepdims) for x in (wide, abs(wide))
            )
            info, finite = np.finfo(ours.dtype), np.isfinite(exact.astype(ours.dtype))
            allowed = abs(exact) * float(info.eps) + scale * 1e-12 + float(info.smallest_subnormal)
            assert (abs(ours - exact) <= allowed)[finite].all(), note
            assert_same(ours[~finite], exact.astype(ours.dtype)[~finite], note)
        else:
            assert_same(ours, expected, note)


def test_products_agree_with_numpy():
    rng = np.random.default_rng(0)
    for a, axis, keepdims in cases("prod", 12):
        # Signs and a few twos are exact in any order, and odd integers never wrap to 0.
        if a.dtype.kind == "f":
            a = scattered(rng, np.where(a < 0, -1, 1).astype(a.dtype))
            a.flat[rng.integers(a.size, size=8) if a.size else []] = 2
        elif a.dtype.kind != "b":
            a = scattered(rng, np.asarray(a | a.dtype.type(1)))
        ours, expected = (it.prod(a, axis, keepdims=keepdims) for it in (strided, np))
        assert_same(ours, expected, f"{describe(a)} over {axis}")


def test_a_product_is_taken_in_order():
    assert strided.prod(np.arange(400_000.0)) == 0
    assert strided.prod(np.tile([2.0**1000, 2.0**-1000], 200_000)) == 1


@pytest.mark.parametrize(
    "shape", [(500_000,), (150_001, 3), (3, 150_001), (20_000, 20), (700, 900)]
)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("winner", [7, np.nan, -np.inf])
def test_the_first_of_equal_extremes_is_found(shape, order, winner):
    a = np.full(shape, -np.inf, np.float32, order)
    a[np.random.default_rng(0).random(shape) < 1e-4] = winner
    for axis in [None, *range(a.ndim)]:
        assert_same(strided.argmax(a, axis), a.argmax(axis))
        assert_same(strided.argmin(-a, axis), a.argmax(axis))


def test_a_float32_sum_of_4e7_values_is_accurate_and_repeatable(at_thread_counts):
    a = np.random.default_rng(0).random(4 * 10**7, np.float32)
    sums = at_thread_counts(lambda: strided.sum(a))
    assert sums[0].dtype == np.float32 and sums == [sums[0]] * 3
    assert abs(float(sums[0]) / a.sum(dtype=np.float64) - 1) < 1e-6
    columns = a.reshape(-1, 4)
    np.testing.assert_allclose(
        strided.sum(columns, 0), [c.sum(dtype="f8") for c in columns.T], 1e-6
    )


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((10**6,), 0),
        ((300_001, 3), 0),
        ((3, 300_001), 1),
        ((900, 1100), 0),
        ((7, 9001, 20), 1),
        ((90, 100, 110), (0, 2)),
    ],
)
def test_float64_sums_have_the_same_bits_at_any_thread_count(at_thread_counts, shape, axis):
    a = np.random.default_rng(0).standard_normal(shape)
    first, *others = at_thread_counts(lambda: strided.sum(a, axis))
    assert [other.tobytes() for other in others] == [first.tobytes()] * 2
    np.testing.assert_allclose(first, a.sum(axis), atol=1e-9)


def test_empty_axes_give_identities():
    a = np.ones((0, 2), np.float32)
    for name in ["sum", "prod", "mean", "all", "any"]:
        assert_same(getattr(strided, name)(a, 0), getattr(np, name)(a, 0))
    assert strided.all(a, 0).view(np.uint8).tolist() == [1, 1]
    assert strided.max(a, 1).shape == (0,)


@pytest.mark.parametrize("name", ["sum", "prod", "mean"])
@pytest.mark.parametrize(
    ("source", "dtype"), [("f4", "f8"), ("i1", "i1"), ("i4", "f4"), ("f8", "i8"), ("?", "i4")]
)
def test_dtype_sets_the_type_of_the_arithmetic(name, source, dtype):
    a = np.array([[2.5, 60, 7], [3.5, 50, 1]]).astype(source)
    for axis in [None, 0]:
        assert_same(*(getattr(it, name)(a, axis, dtype) for it in (strided, np)))


def test_an_output_may_be_strided_converted_or_part_of_the_input():
    rng = np.random.default_rng(0)
    a = rng.integers(100, size=(40, 50, 60)).astype(np.float32)
    for axis, dtype in [(0, "f4"), (1, "f8"), (2, "i4"), ((0, 2), "f4")] * 8:
        out = scattered(rng, np.zeros_like(a.max(axis), dtype))
        assert strided.max(a, axis, out) is out
        assert (out == a.max(axis)).all()
    out = scattered(rng, np.zeros((40, 60), np.int32))
    assert (strided.argmin(a, 1, out) == a.argmin(1)).all()
    expected = a.sum(0)
    assert_same(strided.sum(a, 0, out=a[-1, ::-1]), expected)


def test_bad_axes_and_outputs_are_named():
    a = np.ones((2, 3))
    for call, error, message in [
        (lambda: strided.sum(a, (0, -2)), ValueError, r"axis 0 of shape \[2, 3\] is repeated"),
        (lambda: strided.sum(a, 2), ValueError, r"\[2, 3\].*axis 2"),
        (lambda: strided.sum(a, -3), IndexError, r"\[2, 3\].*axis -3"),
        (lambda: strided.sum(a, 1.0), TypeError, "integer"),
        (lambda: strided.argmax(a, (0, 1)), TypeError, "one axis"),
        (lambda: strided.argmax(a, 0, a[0]), TypeError, "gives integers"),
        (lambda: strided.sum(a, 0, out=np.ones((1, 3))), ValueError, r"\[1, 3\].*\[3\]"),
        (lambda: strided.min(a[:0], 0), ValueError, r"axes \[0\] of shape \[0, 3\]"),
    ]:
        with pytest.raises(error, match=message):
            call()
