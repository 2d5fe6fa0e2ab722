"""Chooses a kernel's layout, by formula, from its strides and sizes.

Needs: a nest. Guarantees: a layout that fits the chip, or None for a kernel that memory does
not bound: one that uses all its operands many times, or has less work than a warp has lanes.

1. Lanes go along the axis in which the largest operand is contiguous, with a vector each.
2. A thread takes several outputs that share an operand, and loads that once.
3. A team is as small as fills a cache line, and grows until the chip has enough threads.
4. No block shrinks to divide a length. A ragged edge is guarded.
"""

import math
from collections.abc import Iterable

from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from asmgen.frontend.schedule.facts import ChipFacts
from asmgen.frontend.schedule.layout import Layout, Space
from asmgen.frontend.schedule.nest import (
    MOST_REUSE,
    Axes,
    Nest,
    alignment,
    by_stride,
    extent,
    largest,
    loads,
    loads_in,
    stride,
    volume,
)
from asmgen.frontend.schedule.tiles.product import products
from asmgen.frontend.shuffle import WARP_SIZE

# A thread writes out this many terms with no loop, and so keeps them in registers.
UNROLLED_TERMS = 32
# A thread takes at least this many tiles of a sum, so that as many loads are in flight.
_LEAST_STEPS = 4
# The usual number of outputs that a thread takes, and the longest axis that it takes whole.
_FEW = 4


def plan(nest: Nest, chip: ChipFacts) -> Layout | None:
    work = max(map(nest.terms, nest.reductions), default=0)
    if max(work, volume(nest.outputs)) <= WARP_SIZE or not all(map(loads_in, nest.reductions)):
        return None
    if any(_reuse(nest, reduction) > MOST_REUSE for reduction in nest.reductions):
        return None
    if products(nest, chip):
        return None
    layout = _plan_reduction(nest, chip) if nest.reductions else _plan_elementwise(nest, chip)
    # Threads are numbered in 32 bits.
    is_numbered = layout.most_blocks * layout.threads < 2**31
    return layout if is_numbered and _shared_bytes(layout) <= chip.shared_bytes else None


def _plan_elementwise(nest: Nest, chip: ChipFacts) -> Layout:
    accesses = [*loads(nest.value), nest.target]
    source = largest(accesses[:-1] or accesses)
    written, *others = axes = by_stride(nest.target, nest.outputs)
    read = by_stride(source, axes)[0]
    tile = {written: _width(nest.target, written, accesses, chip)}
    is_scattered = stride(source, written) * source.dtype.itemsize >= chip.sector_bytes
    if is_scattered and stride(source, read) == 1 and extent(written) > _FEW:
        # A transpose. Each thread turns a small square, and a warp covers whole sectors both ways.
        tile = {axis: _divisor(axis, _FEW) for axis in (written, read)}
        columns, rows = Space((written,), tile), Space(by_stride(source, others), tile)
        across = min(WARP_SIZE // _FEW, _power_of_two(columns.most))
        return Layout(columns, rows, Space(), {}, across, 1, chip.usual_block // across)
    if volume(axes) >= chip.threads:
        tile = _with_whole_axes(tile, _selectors(nest.value, axes))
    return _fill_block(Space(axes, tile), Space(), Space(), {}, 1, 1, chip)


def _plan_reduction(nest: Nest, chip: ChipFacts) -> Layout:
    main = max(nest.reductions, key=nest.terms)
    operands = loads_in(main)
    source = largest(operands)
    terms = {reduction: _terms(nest, reduction, chip) for reduction in nest.reductions}
    kept = [axis for axis in nest.outputs if any(axis in each.ranges for each in nest.reductions)]
    swept = by_stride(nest.target, (axis for axis in nest.outputs if axis not in kept))
    sweep = Space(swept, {axis: _width(nest.target, axis, operands, chip) for axis in swept[:1]})

    # The outputs that share the whole of the largest operand, as a small batch does.
    tile = _with_whole_axes({}, (axis for axis in kept if not stride(source, axis)), MOST_REUSE)
    lane_axis = _lane_axis(nest, main, chip)
    if lane_axis in kept:
        # What a lesser reduction depends on must be the same in all lanes, which then share it.
        lesser = [each for each in nest.reductions if lane_axis not in each.ranges]
        outer = [axis for axis in kept if any(axis in each.ranges for each in lesser)]
        if stride(source, lane_axis) <= 1 and volume(kept) >= WARP_SIZE:
            tile[lane_axis] = _width(source, lane_axis, operands, chip)
        columns = Space(by_stride(source, (axis for axis in kept if axis not in outer)), tile)
        rows = Space(by_stride(source, outer), tile)
        lanes = _lanes_in_line(source, tile.get(lane_axis, 1), chip)
        across, depth = min(lanes, _power_of_two(columns.most)), 1
    else:
        axes = by_stride(source, kept)
        sharing = [a for a in axes if a not in tile and any(not stride(x, a) for x in operands)]
        spare = nest.terms(main) // (chip.threads * terms[main].tile_size * _LEAST_STEPS)
        for axis in sharing[:1]:
            tile[axis] = _divisor(axis, min(spare, _FEW, MOST_REUSE // math.prod(tile.values())))
        columns, rows = Space(), Space(axes, tile)
        lanes = _lanes_in_line(source, terms[main].tile.get(lane_axis, 1), chip)
        across, depth = 1, min(lanes, _power_of_two(terms[main].most))

    # A symbolic length is taken to be halfway between its bounds.
    steps = max(space.count.vmin + space.most for space in (terms[main], sweep)) // 2
    while across * depth < chip.largest_block:
        # The more warps a team has, the more work it takes to pay for adding up their parts.
        least_steps = _LEAST_STEPS * max(across * depth // (WARP_SIZE * 2), 1)
        is_idle = columns.most * rows.most * depth < chip.threads and steps > depth * least_steps
        # A row that is read again should stay in registers.
        if not is_idle and volume(swept) <= depth * UNROLLED_TERMS // 2:
            break
        depth *= 2
    return _fill_block(columns, rows, sweep, terms, across, depth, chip)


def _fill_block(
    columns: Space,
    rows: Space,
    sweep: Space,
    terms: dict[UOp, Space],
    across: int,
    depth: int,
    chip: ChipFacts,
) -> Layout:
    """Add lanes, and then teams, until the block has the usual size or there are no more."""
    across = max(across, min(chip.usual_block // depth, _power_of_two(columns.most)))
    height = min(chip.usual_block // (across * depth), _power_of_two(rows.most))
    height = max(height, WARP_SIZE // (across * depth), 1)
    # Where there are no vectors, several narrow loads are in flight instead.
    is_narrow = columns.tile_size == 1 and depth == 1 and not rows.axes
    repeats = min(_FEW, columns.most // chip.threads) if is_narrow else 1
    return Layout(columns, rows, sweep, terms, across, depth, height, max(repeats, 1))


def _lane_axis(nest: Nest, reduction: UOp, chip: ChipFacts) -> UOp:
    """The axis along which the lanes of a warp should read the terms of `reduction`."""
    source, outputs = largest(loads_in(reduction)), nest.outputs_of(reduction)
    # A run that is shorter than a sector, as a row of a pool's window, is for one lane.
    runs = [
        axis
        for axis in reduction.src[1:]
        if extent(axis) * source.dtype.itemsize >= chip.sector_bytes or not outputs
    ]
    return by_stride(source, (*outputs, *runs))[0]


def _terms(nest: Nest, reduction: UOp, chip: ChipFacts) -> Space:
    """A reduction's own axes, in tiles of a vector and of whatever is unpacked from it."""
    operands = loads_in(reduction)
    source = largest(operands)
    first, *others = axes = by_stride(source, reduction.src[1:])
    if _lane_axis(nest, reduction, chip) in nest.outputs:
        if volume(axes) <= UNROLLED_TERMS // 2:
            return Space(axes, _with_whole_axes({}, axes, UNROLLED_TERMS))
        # The lanes go another way, but an operand that they share may still come in vectors.
        is_contiguous = any(stride(operand, first) == 1 for operand in operands)
        return Space(axes, {first: _divisor(first, _FEW if is_contiguous else 1)})
    # Along these axes the same bytes are read again, as for the two halves of a byte.
    packed = [x for x in operands if x.src[0] is source.src[0] and stride(x, first) == 1]
    unpacked = [axis for axis in others if any(not stride(each, axis) for each in packed)]
    return Space(axes, _with_whole_axes({first: _width(source, first, operands, chip)}, unpacked))


def _width(access: UOp, axis: UOp, others: list[UOp], chip: ChipFacts) -> int:
    """How many neighbouring elements along `axis` a lane takes."""
    if stride(access, axis) > 1:
        return 1
    moving = [each.dtype.itemsize for each in (access, *others) if stride(each, axis) == 1]
    # A lane that took more than a sector of any operand would spread a warp over many lines.
    width = min(
        chip.vector_bytes // min(moving, default=chip.vector_bytes),
        chip.sector_bytes // max(moving, default=1),
    )
    return _divisor(axis, width if alignment(access, axis) % width == 0 else min(width, _FEW))


def _lanes_in_line(access: UOp, width: int, chip: ChipFacts) -> int:
    return min(WARP_SIZE, _power_of_two(chip.line_bytes // (width * access.dtype.itemsize)))


def _selectors(value: UOp, axes: Axes) -> list[UOp]:
    """The axes that choose between values, as in a stack. Unrolled, the choice costs nothing."""
    conditions = [uop.src[0] for uop in value.toposort() if uop.op is Ops.WHERE]
    choosing = [each for each in conditions if len(each.ranges) == 1 and not loads(each)]
    return [axis for axis in axes if any(axis in each.ranges for each in choosing)]


def _with_whole_axes(tile: dict[UOp, int], axes: Iterable[UOp], most: int = _FEW) -> dict[UOp, int]:
    """`tile` with the whole of each axis of at most this length, while it stays small."""
    for axis in axes:
        grown = {**tile, axis: extent(axis)}
        is_short = axis.src[0].op is Ops.CONST and extent(axis) <= most
        if is_short and math.prod(grown.values()) <= UNROLLED_TERMS:
            tile = grown
    return tile


def _divisor(axis: UOp, most: int) -> int:
    """The largest power of two, up to `most`, that divides an axis's length."""
    return math.gcd(axis.src[0].const_factor(), 1 << max(most, 1).bit_length() - 1)


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def _reuse(nest: Nest, reduction: UOp) -> int:
    """How many results of `reduction` use each element of its least shared operand."""
    outputs = nest.outputs_of(reduction)
    return min(
        volume(axis for axis in outputs if axis not in operand.ranges)
        for operand in loads_in(reduction)
    )


def _shared_bytes(layout: Layout) -> int:
    """What the teams that span several warps need, to add up their parts."""
    teams = {reduction: layout.team(reduction) for reduction in layout.terms}
    return sum(
        layout.threads // team.within_warp.size * layout.results(each) * each.dtype.itemsize
        for each, team in teams.items()
        if team.within_warp != team
    )


def cost(nest: Nest, layout: Layout, chip: ChipFacts) -> int:
    """A rough time for a launch: the terms and outputs that the busiest multiprocessor handles."""
    lane_axes = (*layout.columns.axes, *(layout.sweep.axes if layout.across == 1 else ()))[:1]
    scattered = chip.sector_bytes // 4  # What a load costs if no neighbour shares its sector.
    outputs = layout.columns.tile_size * layout.rows.tile_size * layout.repeats
    each_thread = outputs * _share(layout.sweep, layout.depth)
    if layout.sweep.axes and by_stride(nest.target, nest.outputs)[0] not in lane_axes:
        each_thread *= scattered
    for reduction, space in layout.terms.items():
        team = layout.team(reduction)
        lanes = layout.columns.axes[:1] if team.spacing > 1 or team.size == 1 else space.axes
        penalty = 1 if _lane_axis(nest, reduction, chip) in lanes else scattered
        each_thread += layout.results(reduction) * _share(space, team.size) * penalty
    turns = -(-layout.most_blocks // chip.multiprocessors)
    # A few threads take as long as many: they wait for memory.
    return chip.launch_terms + max(turns * layout.threads, chip.busy_threads // 2) * each_thread


def _share(space: Space, threads: int) -> int:
    return -(-space.most // threads) * space.tile_size
