"""A schedule, as data: which thread computes which outputs, and which terms of each reduction.

A block is `height` rows of `depth` members of `across` lanes, and the lanes count fastest:

    across    neighbours have neighbouring outputs, in the space `columns`
    depth     the members of a team share outputs, and each takes a part of every reduction
    height    the teams have different outputs, in the space `rows`

So an elementwise kernel is all across, sums of rows have depth and height, and sums of columns are
across and deep. Outputs on which no reduction depends, as the columns of a softmax, form the space
`sweep`. A team deals those out among its members, once it has its sums.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from tinygrad.uop.ops import UOp

from asmgen.frontend.schedule.nest import Axes, extent, folded
from asmgen.frontend.shuffle import WARP_SIZE

# A value for each of some axes.
Point = dict[UOp, UOp]


@dataclass(frozen=True)
class Space:
    """Some axes, cut into tiles that are numbered in one row. One thread takes a whole tile.

    With one row of numbers there is one ragged edge, however many axes have odd lengths.
    """

    # The first counts fastest.
    axes: Axes = ()
    # A tile's length along an axis, which divides the axis's, if it is not 1.
    tile: Mapping[UOp, int] = field(default_factory=dict)

    @property
    def tile_size(self) -> int:
        return math.prod(map(self._side, self.axes))

    @property
    def count(self) -> UOp:
        """The number of tiles, which may be symbolic."""
        return folded(math.prod(map(self._tiles_along, self.axes), start=UOp.const(1)))

    @property
    def most(self) -> int:
        """The largest that `count` can be."""
        return math.prod(extent(axis) // self._side(axis) for axis in self.axes)

    def points(self, number: UOp) -> list[Point]:
        """The points in a tile."""
        places = digits(number, [self._tiles_along(axis) for axis in self.axes])
        values = [
            [folded(place * side + offset) for offset in range(side)]
            for place, side in zip(places, map(self._side, self.axes), strict=True)
        ]
        backwards = itertools.product(*reversed(values))
        return [dict(zip(reversed(self.axes), each, strict=True)) for each in backwards]

    def _side(self, axis: UOp) -> int:
        return self.tile.get(axis, 1)

    def _tiles_along(self, axis: UOp) -> UOp:
        return folded(axis.src[0] // self._side(axis))


class Team(NamedTuple):
    """The threads that share a reduction: `size` of them, whose numbers are `spacing` apart."""

    size: int
    spacing: int

    def member(self, thread: UOp) -> UOp:
        return thread // self.spacing % self.size

    @property
    def within_warp(self) -> "Team":
        """The members that are in one warp."""
        return Team(min(self.size, max(WARP_SIZE // self.spacing, 1)), self.spacing)


@dataclass(frozen=True)
class Layout:
    """`across`, `depth` and `height` are powers of two."""

    columns: Space
    rows: Space
    sweep: Space
    # The terms of each reduction.
    terms: Mapping[UOp, Space]
    across: int
    depth: int
    height: int
    # How many tiles of `columns` a thread takes, `across` apart.
    repeats: int = 1

    @property
    def threads(self) -> int:
        return self.across * self.depth * self.height

    @property
    def grid(self) -> list[UOp]:
        """The number of blocks along `columns`, and along `rows`."""
        return [
            divide_up(self.columns.count, self.across * self.repeats),
            divide_up(self.rows.count, self.height),
        ]

    @property
    def most_blocks(self) -> int:
        return math.prod(int(count.vmax) for count in self.grid)

    def team(self, reduction: UOp) -> Team:
        """All the threads of a block that need the same results of `reduction`."""
        if any(axis in reduction.ranges for axis in self.columns.axes):
            return Team(self.depth, self.across)
        if any(axis in reduction.ranges for axis in self.rows.axes):
            return Team(self.depth * self.across, 1)
        return Team(self.threads, 1)

    def results(self, reduction: UOp) -> int:
        """How many results of `reduction` one thread works on."""
        tile = {**self.columns.tile, **self.rows.tile}
        return self.repeats * math.prod(tile.get(axis, 1) for axis in reduction.ranges)


def block_number(blocks: UOp) -> UOp:
    # tinygrad takes at most one block for exactly one, which would load from an empty tensor.
    return cast(UOp, UOp.special(blocks * 2 if blocks.vmin < blocks.vmax == 1 else blocks, "gidx0"))


def kernel_name(blocks: UOp, threads: int, outputs: int, lengths: list[UOp]) -> str:
    """As tinygrad's: the blocks, the threads, a thread's outputs, and each sum's length."""
    sizes = [blocks, UOp.const(threads), UOp.const(outputs), *lengths]
    words = [str(size.vmax) if size.vmin == size.vmax else "n" for size in sizes]
    return "_".join(["r" if lengths else "E", *(word for word in words if word != "1")])


def digits(number: UOp, radices: list[UOp]) -> list[UOp]:
    """The digits of a number that is less than the product of `radices`, the lowest first."""
    found = []
    for radix in radices[:-1]:
        divisor = folded(radix.maximum(1))
        found.append(number % divisor)
        number = number // divisor
    return [*found, number] if radices else []


def divide_up(count: UOp, divisor: int) -> UOp:
    return folded((count + (divisor - 1)) // divisor)
