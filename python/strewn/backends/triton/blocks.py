"""The size of the block of sums that one program computes: a fixed table.

A tuner at run time, or the card's own figures, would let the bits change between runs.
`benchmarks/gpu.py` times the alternatives.
"""

from typing import Literal, NamedTuple

Arithmetic = Literal["half", "tf32", "ieee"]


class Block(NamedTuple):
    """A block's extents, and what computes it."""

    rows: int
    """Targets in a tile; for a weight gradient, pairs in a step."""
    inputs: int
    outputs: int
    stages: int
    """Triton shares these between the loads of indices and of the rows they name."""
    parts: int = 1
    """How many runs of the offsets are sorted and summed apart."""

    @property
    def warps(self) -> int:
        """Above 64 sums to a thread, registers run short."""
        return 8 if max(self.rows, self.inputs) * self.outputs > 8192 else 4


LARGE_MAP = 1 << 15
"""Below this many targets, tiles of 128 would leave multiprocessors idle."""
ENOUGH_PROGRAMS = 128
"""What a small map's offsets are split toward."""

_SMALL: dict[Arithmetic, Block] = {
    "half": Block(64, 64, 64, 5),
    "tf32": Block(64, 32, 64, 5),
    "ieee": Block(64, 32, 64, 5),
}
_LARGE: dict[Arithmetic, Block] = {
    "half": Block(128, 64, 128, 5),
    "tf32": Block(128, 32, 64, 5),
    "ieee": Block(128, 16, 64, 5),
}
_GRADIENT: dict[Arithmetic, Block] = {
    "half": Block(64, 128, 128, 5),
    "tf32": Block(32, 64, 64, 5),
    "ieee": Block(16, 64, 64, 5),
}
_SPLIT_DEPTH: dict[Arithmetic, int] = {"half": 27 * 256, "tf32": 27 * 128, "ieee": 27 * 32}
"""From this many terms to a sum, the empty rows that split masks spare outweigh partial sums."""
_LEAST_PART = 256
"""Fewer terms are not worth a program."""


def _side(channels: int, most: int) -> int:
    """A block's extent along some channels. Tensor cores take no fewer than 16."""
    return min(max(1 << (channels - 1).bit_length(), 16), most)


def for_product(
    arithmetic: Arithmetic, targets: int, volume: int, groups: int, depth: int, width: int
) -> Block:
    """The block of a convolution whose groups each take `depth` channels to `width`."""
    rows, inputs, outputs, stages, _ = (_SMALL if targets < LARGE_MAP else _LARGE)[arithmetic]
    # Slices of 64 channels only where they pad no more than slices of 32.
    inputs = _side(depth, min(inputs, 32) if 0 < depth % 64 <= 32 else inputs)
    outputs, terms = _side(width, outputs), volume * depth
    programs = -(-targets // rows) * groups * -(-width // outputs)
    parts = 1
    if volume > 8 and terms >= _SPLIT_DEPTH[arithmetic] and targets < 1 << 28:
        parts = 4 if volume > 64 else 2
    while programs * parts < ENOUGH_PROGRAMS and 2 * parts <= min(volume, terms // _LEAST_PART, 8):
        parts *= 2
    return Block(rows, inputs, outputs, stages, parts)


def for_gradient(arithmetic: Arithmetic, depth: int, width: int) -> Block:
    """The block of that convolution's weight gradient."""
    block = _GRADIENT[arithmetic]
    return block._replace(inputs=_side(depth, block.inputs), outputs=_side(width, block.outputs))
