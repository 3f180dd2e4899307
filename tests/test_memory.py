"""The memory that large outputs reuse."""

import gc
import mmap
import random
import sys
from pathlib import Path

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


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def written(megabytes):
    block = _native.allocate(int(megabytes * 2**20))
    block[:: mmap.PAGESIZE] = 1
    return block


def kept_beside_passing(draw, held):
    for _ in range(60):
        passing = written(draw.uniform(10, 100))
        held.append(written(1))
        yield passing.nbytes
        del passing


def doubling_sizes_of_which_few_are_kept(draw, held):
    for megabytes in (1, 2, 4, 8, 16, 32):
        passing = [written(megabytes + 0.01) for _ in range(64 // megabytes)]
        held.extend(written(1) for _ in range(2))
        yield sum(block.nbytes for block in passing)
        del passing[1::2]
        held.extend(passing[::4])
        del passing


def kept_behind_growing(draw, held):
    for megabytes in range(33, 64, 2):
        passing = written(megabytes)
        filler = [written(1) for _ in range(32)]
        yield passing.nbytes + sum(block.nbytes for block in filler)
        held.extend(filler[::16])
        del passing, filler


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux takes pages back")
@pytest.mark.parametrize(
    "pattern", [kept_beside_passing, doubling_sizes_of_which_few_are_kept, kept_behind_growing]
)
def test_resident_memory_stays_within_twice_what_was_alive(pattern):
    gc.collect()
    strewn.empty_cache()
    held, start, peak, grown = [], resident(), 0, 0
    for passing in pattern(random.Random(0), held):
        peak = max(peak, passing + sum(block.nbytes for block in held))
        grown = max(grown, resident() - start)
    assert grown < 2 * peak
    assert all(block[:: mmap.PAGESIZE].all() for block in held)
    strewn.empty_cache()
    assert resident() - start < 1.2 * sum(block.nbytes for block in held) + 2**23


def test_repeated_steps_find_their_pages_as_they_left_them():
    strewn.empty_cache()
    sizes = [20 << 20, 3 << 20, 70 << 20, 9 << 20, 40 << 20]
    for step in range(4):
        blocks = [_native.allocate(size)[:: mmap.PAGESIZE] for size in sizes]
        assert step < 2 or all(block.all() for block in blocks)
        for block in blocks:
            block[:] = 1
        del blocks, block
