"""How a warp multiplies two small matrices, and which lane holds which of their elements.

Every size here is a power of two, so each bit of a lane's number moves it by a fixed step. A list
of such steps is a *pattern*. These 8 lanes lie 4 across, 2 apart, and then 2 down:

    across(4, 2) + down(2)  ==  ((0, 2), (0, 4), (1, 0))          0 . 1 . 2 . 3 .
                                                                  4 . 5 . 6 . 7 .

A step of 0 means that the lanes which differ in that bit hold the same element.
"""

from typing import NamedTuple

from tinygrad.uop.ops import UOp

Pattern = tuple[tuple[int, int], ...]
DOWN, ACROSS = 0, 1


def along(direction: int, count: int, step: int = 1) -> Pattern:
    distances = (step << bit for bit in range(count.bit_length() - 1))
    return tuple((0, each) if direction == ACROSS else (each, 0) for each in distances)


def down(count: int, step: int = 1) -> Pattern:
    return along(DOWN, count, step)


def across(count: int, step: int = 1) -> Pattern:
    return along(ACROSS, count, step)


def locate(*placings: tuple[UOp | int, Pattern]) -> tuple[UOp, UOp]:
    """How far down and across some numbers lead together, each by its own pattern."""
    place = [UOp.const(0), UOp.const(0)]
    for number, pattern in placings:
        first = 0
        for bit, step in enumerate(pattern, 1):
            # Bits whose steps double are one digit, and cost one shift and one mask.
            if pattern[bit : bit + 1] != ((step[0] * 2, step[1] * 2),):
                digit = number // 2**first % 2 ** (bit - first)
                place = [old + digit * by for old, by in zip(place, pattern[first], strict=True)]
                first = bit
    return place[DOWN], place[ACROSS]


class Fragment(NamedTuple):
    """A warp's matrix: where each lane starts, and where its elements lie from there."""

    lanes: Pattern
    elements: Pattern

    @property
    def size(self) -> int:
        return 1 << len(self.elements)


class Core(NamedTuple):
    """A warp's `sums += left @ right.T`, of `rows` by `columns` sums that take `depth` terms each.

    In both factors the terms go across.
    """

    rows: int
    columns: int
    depth: int
    left: Fragment
    right: Fragment
    sums: Fragment
    # Multiply-adds a cycle, in one multiprocessor.
    rate: int
    # What a tensor core multiplies, as in "f16". None for the lanes' own arithmetic.
    factors: str | None = None


def outer_product(run: int, lanes_down: int, lanes_across: int) -> Core:
    """Ordinary multiply-adds: each lane takes `run` neighbouring rows by `run` columns."""
    rows, columns = down(lanes_down, run), down(lanes_across, run)
    return Core(
        lanes_down * run,
        lanes_across * run,
        depth=1,
        left=Fragment(down(lanes_across, 0) + rows, down(run)),
        right=Fragment(columns + down(lanes_down, 0), down(run)),
        sums=Fragment(across(lanes_across, run) + rows, across(run) + down(run)),
        rate=128,
    )
