"""The reductions on NumPy arrays, which need no PyTorch."""

import subprocess
import sys

import numpy as np
import pytest

import scatter_reference as reference
from strewn import scatter as ss

DTYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("reduction", ["sum", "mul", "mean", "min", "max"])
def test_every_dtype_agrees_with_a_loop(dtype, reduction):
    rng = np.random.default_rng(0)
    for _ in range(12):
        shape, dim, index_shape = reference.random_layout(rng)
        src, index = rng.integers(0, 3, shape).astype(dtype), rng.integers(0, 4, index_shape)
        result = ss.scatter(src, index, dim, dim_size=5, reduce=reduction)
        expected = reference.reduce(src, index, dim, 5, reduction)[0]
        assert result.dtype == src.dtype
        np.testing.assert_allclose(result, expected, rtol=1e-3 if dtype == "f2" else 1e-6)


def test_segments_and_their_gathers():
    src, pointers, index = np.array([1.0, 5.0, 2.0, 7.0]), np.array([0, 2, 2, 4]), [0, 0, 2, 2]
    assert (
        ss.segment_csr(src, pointers).tolist() == ss.segment_coo(src, index).tolist() == [6, 0, 9]
    )
    assert [part.tolist() for part in ss.segment_min_csr(src, pointers)] == [[1, 0, 2], [0, 4, 2]]
    assert ss.gather_csr(src[:3], pointers).tolist() == [1, 1, 2, 2]
    assert ss.gather_coo(src, index).tolist() == [1, 1, 2, 2]


def test_any_strides_byte_order_and_index_type():
    src = np.arange(24.0).reshape(4, 6)[::-1, ::2].astype(">f8", order="F")
    index = np.array([1, 9, 0, 9, 1, 9, 1], np.uint8)[::2]
    out = np.ones((3, 2), ">f8").T
    assert ss.scatter_sum(src, index, 0, out) is out
    np.testing.assert_array_equal(out, [src[1] + 1, src[[0, 2, 3]].sum(0) + 1])


def test_out_may_be_the_source():
    values = np.arange(100_000.0)
    ss.gather_coo(values, np.arange(len(values))[::-1], out=values)
    np.testing.assert_array_equal(values, np.arange(100_000.0)[::-1])


@pytest.mark.parametrize("reduction", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("weight_shape", [None, (30,), (30, 2), (30, 1, 3)])
def test_message_passing(reduction, weight_shape):
    rng = np.random.default_rng(1)
    src, (sources, targets) = rng.normal(size=(6, 2, 3)), rng.integers(0, 6, (2, 30))
    weight = weight_shape and rng.normal(size=weight_shape)
    messages = src[sources] * (1 if weight is None else reference.broadcast(weight, (30, 2, 3), 0))
    expected = reference.reduce(messages, targets, 0, 8, reduction)[0]
    np.testing.assert_allclose(
        ss.gather_scatter(src, sources, targets, weight, 8, reduction), expected
    )


def test_bad_operands_are_named():
    src, index = np.ones(3), np.array([0, 1, 1])
    with pytest.raises(IndexError, match=r"index\[1\] is 1, but must be in 0\.\.1"):
        ss.scatter_sum(src, index, dim_size=1)
    with pytest.raises(TypeError, match="must hold integers"):
        ss.scatter_sum(src, src)
    with pytest.raises(TypeError, match="complex128 is not supported"):
        ss.scatter_sum(src + 1j, index)
    with pytest.raises(ValueError, match="read-only"):
        ss.scatter_sum(src, index, out=np.broadcast_to(0.0, 2))
    with pytest.raises(MemoryError):
        ss.scatter_sum(src, index, dim_size=10**14)


def test_arrays_work_where_torch_is_missing():
    program = """
import sys
sys.modules["torch"] = None
import numpy as np
from strewn import scatter
assert scatter.scatter_mean(np.array([1.0, 2.0, 4.0]), np.array([0, 1, 1])).tolist() == [1, 3]
assert scatter.segment_max_csr(np.array([1, 3, 2]), np.array([0, 3]))[1].tolist() == [1]
try:
    scatter.scatter_softmax
except ModuleNotFoundError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install torch" in done.stdout, done.stderr
