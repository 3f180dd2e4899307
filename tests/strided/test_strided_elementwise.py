import itertools
import subprocess
import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from strewn import strided
from strided_layouts import (
    DTYPES,
    assert_same,
    describe,
    pick,
    random_array,
    random_operand,
    random_shape,
    random_values,
    scattered,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
needs_numpy_2 = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="older NumPy has other result dtypes"
)

EXACT = [
    "negative", "abs", "sqrt", "floor", "ceil", "round", "trunc", "isnan", "isinf", "isfinite",
    "logical_not",
]  # fmt: skip
BINARY = [
    "add", "subtract", "multiply", "divide", "minimum", "maximum", "equal", "not_equal", "less",
    "less_equal", "greater", "greater_equal", "logical_and", "logical_or", "logical_xor",
]  # fmt: skip
REFUSED = [("negative", np.dtype(bool)), ("subtract", np.dtype(bool))]


def cases(name, count):
    """A generator, a shape and a dtype, for `count` shapes in each dtype that `name` takes."""
    rng = np.random.default_rng(list(name.encode()))
    for dtype in DTYPES * count:
        if (name, dtype) not in REFUSED:
            yield rng, random_shape(rng), dtype


def native(array):
    return array.astype(array.dtype.newbyteorder("="))


@needs_numpy_2
@pytest.mark.parametrize("name", EXACT)
def test_unary_operations_give_numpys_bits(name):
    for rng, shape, dtype in cases(name, 4):
        a = random_array(rng, shape, dtype)
        assert_same(getattr(strided, name)(a), getattr(np, name)(native(a)), describe(a))


@pytest.mark.parametrize("name", ["exp", "sin", "cos"])
def test_elementary_functions_agree_with_numpy(name):
    for rng, shape, dtype in cases(name, 3):
        a = random_array(rng, shape, dtype)
        ours, expected = getattr(strided, name)(a), getattr(np, name)(a)
        assert (ours.dtype, ours.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(ours, expected, 5 * np.finfo(ours.dtype).eps, 1e-44)


@pytest.mark.parametrize("name", ["exp", "sin", "cos"])
def test_float32_functions_are_within_two_units_in_the_last_place(name):
    spread = np.arange(0, 2**32, 4099).astype(np.uint32).view(np.float32)
    quarter_turns = (np.arange(700_000) * (np.pi / 2)).astype(np.float32)
    a = np.concatenate([spread, quarter_turns, np.float32([-0.0, np.inf, -np.inf, 88.72, 88.73])])
    ours, exact = getattr(strided, name)(a), getattr(np, name)(a.astype(np.float64))
    rounded = exact.astype(np.float32)
    ordinary = np.isfinite(rounded) & (exact != 0)
    assert_same(ours[~ordinary], rounded[~ordinary])
    assert (np.abs(ours - exact) / np.spacing(np.abs(rounded)))[ordinary].max() < 2


@pytest.mark.parametrize("name", BINARY)
def test_binary_operations_give_numpys_bits(name):
    for rng, shape, dtype in cases(name, 5):
        a, b = (random_operand(rng, shape, dtype) for _ in range(2))
        ours, expected = getattr(strided, name)(a, b), getattr(np, name)(a, b)
        if name in ("minimum", "maximum") and dtype.kind == "f":
            # NumPy's choice between two zeros depends on the processor.
            ours, expected = ours + dtype.type(0), expected + dtype.type(0)
        assert_same(ours, expected, describe(a, b))


def test_an_output_may_have_any_layout_and_nothing_around_it_changes():
    for rng, shape, dtype in cases("out", 12):
        a, b = (random_operand(rng, shape, dtype) for _ in range(2))
        out = scattered(rng, np.zeros(shape, pick(rng, [dtype, np.float64])))
        assert strided.add(a, b, out=out) is out
        assert_same(out, np.add(a, b, out=np.empty(shape, out.dtype)), describe(a, b, out))
        out[...] = 0
        assert not out.base.any()


def test_where_and_fill_broadcast():
    for rng, shape, dtype in cases("where", 6):
        x, y = (random_operand(rng, shape, dtype) for _ in range(2))
        condition = random_operand(rng, shape, pick(rng, [DTYPES[0], dtype]))
        assert_same(strided.where(condition, x, y), np.where(condition, native(x), native(y)))
        out = scattered(rng, np.zeros(shape, dtype))
        strided.fill(out, x)
        assert_same(out, np.broadcast_to(x, shape).astype(out.dtype), describe(x, out))
        strided.fill(out, 1)
        assert (out == 1).all()


def test_a_copy_is_c_ordered_and_cast_as_by_astype():
    rng = np.random.default_rng(0)
    for source, target in [*itertools.product(DTYPES, DTYPES), *((it, None) for it in DTYPES * 20)]:
        a = random_array(rng, random_shape(rng), source)
        if source.kind == "f" and target is not None and target.kind in "iu":
            a = scattered(rng, np.asarray(np.abs(np.nan_to_num(a, posinf=127, neginf=0.9))))
        ours = strided.copy(a, target)
        assert ours.flags.c_contiguous and not np.shares_memory(ours, a)
        assert_same(ours, a.astype(a.dtype if target is None else target), describe(a))


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
def test_records_of_every_small_width_transpose_both_ways(dtype):
    for width in range(1, 35):
        a = random_values(np.random.default_rng(width), (3001, width), np.dtype(dtype))
        columns = strided.copy(a.T)
        assert_same(columns, a.T)
        assert_same(strided.copy(columns.T), a)
        assert_same(strided.add(a, a[:, :1]), a + a[:, :1])
        assert_same(strided.copy(a[:, 1:]), a[:, 1:])


def test_floats_become_integers_by_truncating_and_wrapping():
    a = np.array([-1.9, 300.5, np.nan, np.inf])
    assert strided.copy(a, "u1").tolist() == [255, 44, 0, 0]
    assert strided.copy(a, "i4").tolist() == [-1, 300, -(2**31), -(2**31)]
    assert strided.copy([2.0**63, 1e19, -1.0], "u8").tolist() == [2**63, 10**19, 2**64 - 1]


def test_float64_is_rounded_to_float16_once():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    ties = (halves[1:] + halves[:-1]) / 2
    a = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9), [1e300, -1e-300]])
    assert_same(strided.copy(a, np.float16), a.astype(np.float16))


@needs_numpy_2
@pytest.mark.parametrize("name", BINARY)
def test_python_scalars_take_the_dtype_of_the_array(name):
    arrays = [np.array([0, 1, 100]).astype(dtype) for dtype in DTYPES]
    for a, scalar in itertools.product([*arrays, 2, 0.5, True], [True, 3, -1, 256, 2**40, 0.1]):
        for operands in [(a, scalar), (scalar, a)]:
            try:
                expected = getattr(np, name)(*operands)
            except (OverflowError, TypeError) as error:
                with pytest.raises(TypeError if isinstance(error, TypeError) else OverflowError):
                    getattr(strided, name)(*operands)
            else:
                assert_same(getattr(strided, name)(*operands), expected, operands)


def test_where_takes_python_scalars():
    flags = np.array([True, False])
    assert_same(strided.where(flags, np.float32([1, 2]), 0), np.float32([1, 0]))
    assert_same(strided.where(flags, np.int8([1, 2]), 0.5), np.array([1, 0.5]))
    assert_same(strided.where(flags, 1, 2.5), np.array([1, 2.5]))


@pytest.mark.parametrize("decimals", [-2, -1, 1, 3])
@pytest.mark.parametrize("dtype", ["i4", "u2", "f2", "f4", "f8"])
def test_round_takes_decimals(dtype, decimals):
    a = (np.random.default_rng(0).random(500) * 60).astype(dtype)
    assert_same(strided.round(a, decimals), np.round(a, decimals))
    assert_same(strided.round(a[0], decimals), np.round(a[0], decimals))


def test_any_non_zero_byte_is_true():
    a, b = np.uint8([0, 2, 128, 1]).view(bool), np.uint8([0, 1, 3, 0]).view(bool)
    assert strided.logical_and(a, b).view(np.uint8).tolist() == [0, 1, 1, 0]
    assert strided.equal(a, b).tolist() == [True, True, True, False]
    assert (strided.sum(a), strided.argmax(a)) == (3, 1)


def test_a_result_keeps_the_memory_order_of_its_inputs():
    a = np.ones((3, 4, 5)).transpose(2, 0, 1)
    assert strided.add(a, a[0]).strides == np.add(a, a[0]).strides


@pytest.mark.parametrize("n", [6, 700])
@pytest.mark.parametrize(
    "views",
    [
        lambda m: (m, m, m),
        lambda m: (m, m.T, m),
        lambda m: (m, m[0], m),
        lambda m: (m[:-1], m[1:], m[1:]),
        lambda m: (m[1:], m[1:], m[:-1]),
        lambda m: (m[::-1], m[:, ::-1], m),
        lambda m: (m[:, ::2], m[:, 1::2], m[:, ::2]),
    ],
)
def test_an_output_that_overlaps_an_input_gives_numpys_result(views, n):
    ours = np.random.default_rng(n).random((n, n), np.float32)
    expected = ours.copy()
    strided.subtract(*views(ours))
    np.subtract(*views(expected))
    assert_same(ours, expected)
    strided.fill(*views(ours)[2:0:-1])
    np.copyto(*views(expected)[2:0:-1])
    assert_same(ours, expected)


def test_results_do_not_depend_on_the_thread_count(at_thread_counts):
    a = np.random.default_rng(0).standard_normal((1001, 703), np.float32).T
    first, *others = at_thread_counts(lambda: strided.sin(strided.divide(a, a[0])).tobytes())
    assert others == [first, first]


def test_mixed_dtypes_are_refused_with_a_way_to_cast():
    a = np.ones(3, np.float32)
    for other in [np.ones(3), np.float64(2), np.array(2.0), [1.0, 2.0, 3.0]]:
        with pytest.raises(TypeError, match=r"float32 and float64.*copy\(x, dtype="):
            strided.add(a, other)
    with pytest.raises(TypeError, match="float32 and int8"):
        strided.where(True, a, a.astype(np.int8))


def test_bad_arguments_are_named():
    a, huge = np.ones((2, 3)), np.broadcast_to(0.0, (2**40, 1))
    frozen = np.ones((2, 3))
    frozen.flags.writeable = False
    for call, error, message in [
        (lambda: strided.add(a, a.T), ValueError, r"\[2, 3\] and \[3, 2\] do not broadcast"),
        (lambda: strided.add(a, a, np.ones(3)), ValueError, r"\[2, 3\] .* to shape \[3\]"),
        (lambda: strided.add(a, a, frozen), ValueError, r"\[2, 3\] is read-only"),
        (lambda: strided.abs(a, as_strided(a, (2, 3), (8, 8))), ValueError, r"\[2, 3\].*overlaps"),
        (lambda: strided.fill(as_strided(a, (2, 3), (0, 8)), 5), ValueError, "overlaps itself"),
        (lambda: strided.add(huge, huge.T), OverflowError, f"{2**40}, {2**40}.*overflows"),
        (lambda: strided.add(huge, huge[: 2**18].T), MemoryError, "allocate"),
        (lambda: strided.abs(as_strided(a, (5,), (2**62,))), OverflowError, "overflow"),
        (lambda: strided.add(a, a, a.astype(int)), TypeError, "float64, which a int"),
        (lambda: strided.add(a, a, [0]), TypeError, "NumPy array, not list"),
        (lambda: strided.negative(a > 0), TypeError, "logical_not"),
        (lambda: strided.subtract(a > 0, a > 0), TypeError, "logical_xor"),
        (lambda: strided.abs(a + 1j), TypeError, "complex128 is not supported"),
        (lambda: strided.abs(np.zeros(2, "u1,u1")), TypeError, "not supported"),
        (lambda: strided.abs(np.ma.masked_less(a, 2)), TypeError, "mask"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert (a == 1).all()


def test_an_output_may_interleave_its_axes_if_no_elements_meet():
    memory = np.zeros(8, np.int8)
    strided.fill(as_strided(memory, (3, 2), (2, 3)), [[1, 2], [3, 4], [5, 6]])
    assert memory.tolist() == [1, 0, 3, 2, 5, 4, 0, 6]


def test_torch_is_not_imported():
    code = (
        "import sys, strewn.strided as s; assert s.sum([1, 2]) == 3 and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
