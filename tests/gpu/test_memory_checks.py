"""The interpreter's checks notice the faults that they are there for."""

import pytest

from triton_checks import INTERPRETED, checked_memory, torch, triton

tl = pytest.importorskip("triton.language")


@triton.jit
def _copy_one(source, target, read_step, write_step):
    tl.store(target + tl.program_id(0) * write_step, tl.load(source + tl.program_id(0) * read_step))


@pytest.mark.skipif(not INTERPRETED, reason="only the interpreter is watched")
@pytest.mark.parametrize(
    ("target", "read_step", "write_step", "fault"),
    [(4, 2, 1, "outside its arguments"), (4, 1, 0, "another wrote"), (1, 1, 1, "another wrote")],
)
def test_a_stray_or_racing_access_fails(target, read_step, write_step, fault):
    values = torch.zeros(8)
    with checked_memory(), pytest.raises(AssertionError, match=fault):
        _copy_one[(2,)](values[:2], values[target : target + 2], read_step, write_step)
