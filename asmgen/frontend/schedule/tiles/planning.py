"""Chooses a product's tiles, by a formula for their time.

Needs: a product. Guarantees: a tiling that fits the chip's registers and shared memory.

A large tile loads each element for many results, and a small one leaves more blocks to fill the
chip, with less waste at the edges. `cycles` weighs these for each of a few dozen shapes. Nothing
is compiled or run to choose among them.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

from asmgen.frontend.schedule.cores import ACROSS, DOWN, Core, outer_product
from asmgen.frontend.schedule.facts import ChipFacts
from asmgen.frontend.schedule.nest import volume
from asmgen.frontend.schedule.tiles.product import Product
from asmgen.frontend.schedule.tiles.tiling import (
    UNIT_BYTES,
    UNITS_IN_LINE,
    WORD_BYTES,
    Tile,
    Tiling,
)
from asmgen.frontend.shuffle import WARP_SIZE

# A thread's registers: the most in all, for its sums, and about how many hold addresses.
_MOST_REGISTERS, _MOST_SUMS, _ADDRESSES = 248, 128, 24
_MOST_WARPS = 8
# In one step, a thread brings at most so many bytes, and does at most so many multiply-adds.
_MOST_BYTES, _MOST_MULTIPLY_ADDS = 128, 1024
# A multiprocessor starts so many warps' instructions a cycle.
_ISSUE_SLOTS = 4
# Rough counts of instructions: a step's barrier and addresses, finishing and storing a result, and
# taking one index apart into its axes.
_STEP, _FINISH, _DIGITS = 16, 4, 5
# Arithmetic, traffic and waits overlap. Their times are added as powers: 1 would mean no overlap.
_OVERLAP = 1.5
# In cycles.
_MEMORY_LATENCY, _LAUNCH = 500, 4000


def plan_tiles(product: Product, chip: ChipFacts) -> Tiling | None:
    # Threads are numbered in 32 bits.
    fitting = (each for each in _tilings(product, chip) if each.most_blocks * each.threads < 2**31)
    return min(fitting, key=lambda tiling: cycles(tiling, chip), default=None)


def best_parts(product: Product, chip: ChipFacts) -> int:
    """Into how many parts to cut the sum, each for blocks of its own. A second launch adds them."""
    terms, choices = volume(product.left.terms), [(math.inf, 1)]
    results = volume((*product.left.outputs, *product.right.outputs, *product.batch))
    for tiling in _tilings(product, chip):
        choices.append((cycles(tiling, chip), 1))
        for blocks in (chip.multiprocessors, 2 * chip.multiprocessors, 4 * chip.multiprocessors):
            if (parts := min(blocks // tiling.most_blocks, terms // (4 * tiling.depth))) > 1:
                moved = 2 * parts * results * product.dtype.itemsize
                second = _LAUNCH + moved / (chip.multiprocessors * chip.memory_rate)
                choices.append((cycles(tiling, chip, parts) + second, parts))
    return min(choices)[1]


def _tilings(product: Product, chip: ChipFacts) -> Iterator[Tiling]:
    run = UNIT_BYTES // product.left.value.dtype.itemsize
    cores = [product.core] if product.core else [outer_product(run, 4, 8), outer_product(run, 8, 4)]
    for core in cores:
        most = _MOST_SUMS * WORD_BYTES // (core.sums.size * product.dtype.itemsize)
        for rows, columns in itertools.product(
            _counts(volume(product.left.outputs), core.rows),
            _counts(volume(product.right.outputs), core.columns),
        ):
            for warps in _counts(min(_MOST_WARPS, rows * columns), 1):
                if rows * columns <= most * warps:
                    tiling = _deepened(_divided(product, core, (rows, columns), warps), chip)
                    if _fits(tiling, chip):
                        yield tiling


def _counts(length: int, side: int) -> list[int]:
    """Powers of two, up to the first that covers `length` with parts of `side`."""
    return [n for n in (1, 2, 4, 8, 16, 32) if n == 1 or n * side < 2 * min(length, 256)]


def _divided(product: Product, core: Core, fragments: tuple[int, int], count: int) -> Tiling:
    """Halve the block's tile among `count` warps, so that each has as square a part as it can."""
    (rows, columns), warps = fragments, [1, 1]
    while math.prod(warps) < count:
        if columns == 1 or (rows > 1 and rows * core.rows >= columns * core.columns):
            rows, warps[DOWN] = rows // 2, warps[DOWN] * 2
        else:
            columns, warps[ACROSS] = columns // 2, warps[ACROSS] * 2
    depth = max(core.depth, UNITS_IN_LINE)  # A turned tile's writers span so many rows.
    return Tiling(product, core, (warps[DOWN], warps[ACROSS]), (rows, columns), depth, stages=2)


def _deepened(tiling: Tiling, chip: ChipFacts) -> Tiling:
    """Take as many terms in a step as fit, since each step costs a barrier."""
    terms, itemsize = volume(tiling.product.left.terms), tiling.tiles[0].itemsize
    deepest = _MOST_BYTES * tiling.threads // ((tiling.rows + tiling.columns) * itemsize)
    if tiling.core.factors is None:
        deepest = min(deepest, _MOST_MULTIPLY_ADDS // tiling.sums)
    depth = tiling.depth
    # The last step is padded with zeros, and those are kept to an eighth of the work.
    while 2 * depth <= min(deepest, chip.line_bytes // itemsize) and -terms % (2 * depth) <= max(
        terms // 8, -terms % depth
    ):
        depth *= 2
    while True:
        deeper = replace(tiling, depth=depth, stages=min(-(-terms // depth), 2))
        if deeper.stages == 2 and terms > 2 * depth and any(x.is_copied for x in deeper.tiles):
            deeper = replace(deeper, stages=3)
        if depth == tiling.depth or _fits(deeper, chip):
            return deeper
        depth //= 2


def _fits(tiling: Tiling, chip: ChipFacts) -> bool:
    return tiling.shared_bytes <= chip.shared_bytes and _registers(tiling) <= _MOST_REGISTERS


def _registers(tiling: Tiling) -> int:
    held = tiling.sums * tiling.product.dtype.itemsize + _fragment_bytes(tiling)
    for tile in tiling.tiles:
        loads = tile.share // tile.vector
        if not tile.is_copied:  # Even a narrow load takes a whole register.
            sizes = (tile.vector * access.dtype.itemsize for access in tile.factor.accesses)
            held += loads * max(*sizes, WORD_BYTES)
        held += loads * WORD_BYTES * _has_digits(tile)
    return held // WORD_BYTES + _ADDRESSES


def _fragment_bytes(tiling: Tiling) -> int:
    """What a lane reads from the tiles, for one round of the core over the warp's fragments."""
    (rows, columns), core = tiling.fragments, tiling.core
    return (rows * core.left.size + columns * core.right.size) * tiling.tiles[0].itemsize


def _has_digits(tile: Tile) -> bool:
    """Whether each load needs arithmetic of its own, where a plain matrix has constant offsets."""
    return len(tile.factor.outputs) > 1 or len(tile.factor.terms) > 1


def cycles(tiling: Tiling, chip: ChipFacts, parts: int = 1) -> float:
    """About how long the busiest multiprocessor takes."""
    core, warps = tiling.core, tiling.threads // WARP_SIZE
    steps = -(-volume(tiling.product.left.terms) // (parts * tiling.depth))
    blocks = tiling.most_blocks * parts
    turns = -(-blocks // chip.multiprocessors)
    by_registers = chip.registers // (_registers(tiling) * tiling.threads)
    resident = max(min(turns, by_registers, chip.all_shared_bytes // tiling.shared_bytes), 1)

    # What one warp does in one step.
    rounds, multiply_adds = tiling.depth // core.depth, tiling.sums * tiling.depth
    read = rounds * _fragment_bytes(tiling) // UNIT_BYTES
    instructions = _STEP + read + sum(map(_instructions, tiling.tiles))
    instructions += rounds * math.prod(tiling.fragments) if core.factors else multiply_adds
    brought = sum(tile.share * tile.itemsize for tile in tiling.tiles) * WARP_SIZE
    # A warp's 16 bytes a lane are four lines, or two where lanes read the same bytes.
    banks = read * (4 if core.factors else 2) + sum(_lines(tile, chip) for tile in tiling.tiles)

    finish = _FINISH * tiling.sums
    issue = max(
        steps * instructions + finish, steps * multiply_adds * _ISSUE_SLOTS * WARP_SIZE / core.rate
    )
    arithmetic = turns * warps * issue / min(_ISSUE_SLOTS, resident * warps)
    fetched = max(
        blocks * warps * steps * brought / chip.cache_rate, tiling.product.bytes / chip.memory_rate
    )
    memory = max(turns * warps * steps * banks, fetched / chip.multiprocessors)
    step = max(instructions, _MEMORY_LATENCY / max(tiling.stages - 1, 1))
    waiting = -(-turns // resident) * (steps * step + finish + _MEMORY_LATENCY)
    return math.pow(sum(each**_OVERLAP for each in (arithmetic, memory, waiting)), 1 / _OVERLAP)


def _lines(tile: Tile, chip: ChipFacts) -> float:
    """The cycles that a warp's share of a tile takes, in the L1 cache and in shared memory."""
    run = tile.shape[tile.factor.direction] * tile.itemsize
    size = tile.share * tile.itemsize * WARP_SIZE
    return size / min(run, chip.line_bytes) + size / chip.line_bytes


def _instructions(tile: Tile) -> int:
    """What it takes a thread to bring its share of a tile."""
    loads = tile.share // tile.vector * (1 + _DIGITS * _has_digits(tile))
    stores = 0 if tile.is_copied else tile.share // tile.patch[1]
    return loads + stores + tile.share * tile.factor.work
