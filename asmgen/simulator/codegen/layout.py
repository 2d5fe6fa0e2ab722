"""How the threads of a launch are dealt to the lanes of host vectors.

A *team* is the work that one host thread takes at a time. It is one thread block, cut into as
many vectors as it needs, or several tiny blocks side by side in one vector:

    block of 20 threads   [0 1 2 3 4 5 6 7] [8 ... 15] [16 17 18 19 19 19 19 19]
    blocks of 2 threads   [0 1 0 1 0 1 0 1]

Spare lanes repeat the last thread, and so need no mask.
"""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from asmgen.simulator.memory import host_buffer

Shape = tuple[int, int, int]

# Eight 32-bit lanes fill an AVX2 register. Wider vectors only make LLVM spill.
HOST_LANES = 8

# The rows of a vector's lane table, after the three of the thread's index.
BLOCK_ROW, PRESENT_ROW, SLOT_ROW = 3, 4, 5
ROWS = 6


class Variant(NamedTuple):
    """The part of a layout that the machine code depends on."""

    lanes: int
    varying_axes: tuple[bool, ...]
    # The axis of the grid along which blocks share a vector, if they do.
    packed_axis: int | None
    # Lanes run in step, so a team of one vector has nothing to wait for at a barrier.
    one_vector: bool


@dataclass(frozen=True)
class Layout:
    """The teams of one launch."""

    variant: Variant
    team_grid: Shape
    blocks_per_team: int
    vectors: int
    # For each vector, row and lane: see ROWS.
    table: np.ndarray
    table_address: int

    def locate(self, team: int, vector: int, lane: int, grid: Shape) -> tuple[Shape, Shape]:
        """The index of the block, and of the thread in it, that a lane runs."""
        column = self.table[vector, :, lane].tolist()
        width, height, _ = self.team_grid
        block = [team % width, team // width % height, team // (width * height)]
        if (axis := self.variant.packed_axis) is not None:
            first = block[axis] * self.blocks_per_team
            block[axis] = min(first + column[BLOCK_ROW], grid[axis] - 1)
        return (block[0], block[1], block[2]), (column[0], column[1], column[2])


@functools.lru_cache(maxsize=512)
def plan(grid: Shape, block: Shape, warp_size: int | None, lockstep: int, packs: bool) -> Layout:
    """The layout of a launch. With a `warp_size`, each vector is exactly one warp.

    Blocks share a vector only if it `packs`, since the last of them may then be run twice.
    """
    threads = math.prod(block)
    lanes = warp_size or max(HOST_LANES, 1 << (min(threads, lockstep) - 1).bit_length())
    blocks = 1 if warp_size or not packs else max(1, min(lanes // threads, max(grid)))
    teams, packed_axis = list(grid), None
    if blocks > 1:
        # The axis that wastes the fewest lanes.
        packed_axis = min(range(3), key=lambda axis: -grid[axis] % blocks / grid[axis])
        teams[packed_axis] = -(-grid[packed_axis] // blocks)

    vectors = -(-threads // lanes)
    slot = np.arange(vectors * lanes).reshape(vectors, lanes)
    owner, thread = np.divmod(np.minimum(slot, blocks * threads - 1), threads)
    index = np.unravel_index(thread, block, order="F")
    address, data = host_buffer(4 * ROWS * slot.size)
    table = np.frombuffer(data, np.int32).reshape(vectors, ROWS, lanes)
    table[:] = np.stack([*index, owner, slot < blocks * threads, slot], axis=1)

    varying_axes = tuple(bool((axis != axis[:, :1]).any()) for axis in index)
    variant = Variant(lanes, varying_axes, packed_axis, vectors == 1)
    return Layout(variant, (teams[0], teams[1], teams[2]), blocks, vectors, table, address)
