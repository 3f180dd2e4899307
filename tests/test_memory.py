"""The memory that large outputs reuse."""

import random

import numpy as np
import pytest

import strewn
from strewn import _native


def test_live_blocks_never_overlap_and_outlast_an_emptied_cache():
    draw, live = random.Random(0), {}
    for step in range(1, 250):
        block = _native.allocate(draw.choice([1, 1000, 1 << 20, 9 << 20, 70 << 20]) + step)
        assert block.ctypes.data % 64 == 0
        assert not any(np.may_share_memory(block, other) for other in live.values())
        block[[0, -1]], live[step] = step, block
        if len(live) > 8:
            del live[draw.choice(list(live))]
        if step % 50 == 0:
            strewn.empty_cache()
        assert all(each[0] == each[-1] == mark for mark, each in live.items())


def test_freed_neighbours_serve_a_larger_block():
    whole = _native.allocate(1 << 30)
    start = whole.ctypes.data
    del whole
    halves = [_native.allocate(1 << 29), _native.allocate(1 << 29)]
    assert [half.ctypes.data for half in halves] == [start, start + (1 << 29)]
    del halves
    assert _native.allocate(1 << 30).ctypes.data == start
    strewn.empty_cache()


@pytest.mark.parametrize("size", [1 << 62, (1 << 64) - 1])
def test_an_absurd_size_is_a_memory_error(size):
    with pytest.raises(MemoryError):
        _native.allocate(size)
