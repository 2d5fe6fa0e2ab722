"""A tiled schedule, as data.

+--------+--------+      A block computes a tile of the result. Its warps divide that, and
| warp 0 | warp 1 |      each warp's part is a grid of *fragments*, of the core's size.
+--------+--+--+--+
| warp 2 |  |  |  |      The block takes the terms `depth` at a time. In each such *step*, it
|        +--+--+--+      has a tile of each factor in shared memory.
+--------+--+--+--+
"""

from dataclasses import dataclass
from functools import cached_property

from asmgen.frontend.schedule.cores import ACROSS, DOWN, Core, Pattern, along
from asmgen.frontend.schedule.nest import is_access, volume
from asmgen.frontend.schedule.tiles.product import Factor, Product
from asmgen.frontend.shuffle import WARP_SIZE

# Shared memory serves a line in each cycle, from banks of one word. This many units fill a line.
UNIT_BYTES, UNITS_IN_LINE, WORD_BYTES = 16, 8, 4


@dataclass(frozen=True)
class Tile:
    """A factor's tile in shared memory, and how the block's threads fill it.

    The tile is stored in *rows*, which run in the direction that the core reads. If the factor lies
    the other way in memory, it is *turned* on its way in. Each thread brings small *patches*, here
    marked with its number, each of which it loads as vectors:

        as it lies    0 0 0 0 1 1 1 1        turned    0 2 4 6        memory runs down
                      2 2 2 2 3 3 3 3                  0 2 4 6
                                                       1 3 5 7
                                                       1 3 5 7
    """

    factor: Factor
    # Down and across.
    shape: tuple[int, int]
    threads: int
    core: Core

    @cached_property
    def itemsize(self) -> int:
        return self.factor.value.dtype.itemsize

    @cached_property
    def direction(self) -> int:
        if self.core.factors is None:
            return DOWN
        # Only matrices of 16-bit elements can be transposed as they are loaded.
        is_free = self.factor.chip.loads_matrices and self.itemsize == 2
        return self.factor.direction if is_free else ACROSS

    @property
    def is_turned(self) -> bool:
        return self.direction != self.factor.direction

    @property
    def unit(self) -> int:
        return UNIT_BYTES // self.itemsize

    @cached_property
    def padding(self) -> tuple[int, int]:
        """So many elements are left out after each so many rows.

        A unit after each line puts any 8 rows in different banks, and keeps a line's writers apart.
        A turned tile is written down its rows too, and has a unit after each.
        """
        units = self.shape[self.direction] // self.unit
        if units == 1 or (self.core.factors is None and not self.is_turned):
            return 0, 1
        return self.unit, 1 if self.is_turned else max(UNITS_IN_LINE // units, 1)

    @cached_property
    def size(self) -> int:
        """The elements of one stage, with their padding."""
        rows, (gap, period) = self.shape[1 - self.direction], self.padding
        return rows * self.shape[self.direction] + rows // period * gap

    @cached_property
    def is_copied(self) -> bool:
        """Whether it goes from memory to the tile without passing through registers."""
        run = 1 if self.is_turned else self.factor.width
        is_plain = is_access(self.factor.value) and run * self.itemsize >= WORD_BYTES
        return is_plain and self.factor.chip.copies_asynchronously

    @property
    def share(self) -> int:
        """How many elements a thread brings in each step."""
        return max(self.shape[DOWN] * self.shape[ACROSS] // self.threads, self.patch_size)

    @cached_property
    def patch(self) -> tuple[int, int]:
        """A thread brings patches of so many rows, of so many elements each."""
        rows, length = self.shape[1 - self.direction], self.shape[self.direction]
        if not self.is_turned:
            return 1, min(self.factor.width, self.unit, length)
        if self.is_copied:
            return 1, 1
        height = min(self.factor.width, 4, rows, length // self.unit)
        if self.itemsize >= WORD_BYTES:
            return height, 1
        # Narrow elements are packed, so that whole words are stored.
        run = max(rows * length // (self.threads * height), WORD_BYTES // self.itemsize)
        return height, min(run, self.unit)

    @property
    def patch_size(self) -> int:
        return self.patch[0] * self.patch[1]

    @property
    def vector(self) -> int:
        """How many elements one load brings."""
        return self.patch[0 if self.is_turned else 1]

    @property
    def patches(self) -> Pattern:
        """Where the patches lie. The threads take the first ones, and then come round again."""
        height, run = self.patch
        rows = along(1 - self.direction, self.shape[1 - self.direction] // height, height)
        runs = along(self.direction, self.shape[self.direction] // run, run)
        if not self.is_turned:
            lanes = WARP_SIZE.bit_length() - 1
            return runs[:lanes] + rows + runs[lanes:]
        # The lanes that are served together write one line: parts of 8 rows, in different banks.
        first, second = (n.bit_length() - 1 for n in (8 // height, height * self.unit // run))
        return rows[:first] + runs[:second] + rows[first:] + runs[second:]


@dataclass(frozen=True)
class Tiling:
    product: Product
    core: Core
    # Down and across: the warps of a block, and the fragments of a warp.
    warps: tuple[int, int]
    fragments: tuple[int, int]
    depth: int
    # How many steps' tiles shared memory holds: one in use, and the others on their way.
    stages: int

    @property
    def threads(self) -> int:
        return self.warps[DOWN] * self.warps[ACROSS] * WARP_SIZE

    @property
    def rows(self) -> int:
        return self.warps[DOWN] * self.fragments[DOWN] * self.core.rows

    @property
    def columns(self) -> int:
        return self.warps[ACROSS] * self.fragments[ACROSS] * self.core.columns

    @property
    def sums(self) -> int:
        """How many results a thread has."""
        return self.rows * self.columns // self.threads

    @cached_property
    def tiles(self) -> tuple[Tile, Tile]:
        return (
            Tile(self.product.left, (self.rows, self.depth), self.threads, self.core),
            Tile(self.product.right, (self.columns, self.depth), self.threads, self.core),
        )

    @property
    def shared_bytes(self) -> int:
        return self.stages * sum(tile.size * tile.itemsize for tile in self.tiles)

    @cached_property
    def most_blocks(self) -> int:
        rows, columns = (-(-volume(each.factor.outputs) // each.shape[DOWN]) for each in self.tiles)
        return rows * columns * volume(self.product.batch)
