"""Writes out the UOps of one thread, from a nest and its layout.

Needs: a layout that was planned for the nest.
Guarantees: ordinary UOps, in which every thread reaches every barrier. What loads an operand, and
what finishes a result, stay the expressions that the user wrote.

    for i < 1000:                       row = block * 4 + thread // 32
      y[i] = sum(x[i, k]                for trip < 6:
                 for k < 768)             k = (trip * 32 + thread % 32) * 4
                                          part += x[row, k] + ... + x[row, k + 3]
                                        whole = the sum of the team's parts
                                        if thread % 32 == 0: y[row] = whole

A thread that is past a ragged edge works on the first tile instead, so no load needs a guard. Its
terms are then left out of the sum, and its stores are masked.
"""

import itertools
import math
from typing import NamedTuple

from tinygrad.dtype import AddrSpace
from tinygrad.uop import Ops
from tinygrad.uop.ops import AxisType, KernelInfo, UOp, identity_element

from asmgen.frontend.schedule.instances import Instances, key
from asmgen.frontend.schedule.layout import (
    Layout,
    Point,
    Space,
    Team,
    block_number,
    digits,
    divide_up,
    kernel_name,
)
from asmgen.frontend.schedule.nest import Nest, folded
from asmgen.frontend.schedule.planning import UNROLLED_TERMS
from asmgen.frontend.schedule.teams import combine, fold


class _Tile(NamedTuple):
    points: list[Point]
    # False in a thread that is past the edge.
    is_inside: UOp


class _Walk(NamedTuple):
    """The tiles of a space that one member takes: one in each trip of a loop, and then the rest."""

    loop: UOp | None
    looped: list[_Tile]
    rest: list[_Tile]


def emit(nest: Nest, layout: Layout) -> UOp:
    """The scheduled kernel."""
    return _Thread(nest, layout).kernel()


class _Thread:
    def __init__(self, nest: Nest, layout: Layout) -> None:
        self.nest, self.layout = nest, layout
        self.blocks = folded(math.prod(layout.grid, start=UOp.const(1)))
        self.number = UOp.special(layout.threads, "lidx0")
        self.slots = itertools.count()
        self.loops = itertools.count()
        self.instances = Instances()

    def kernel(self) -> UOp:
        tiles = self.output_tiles()
        for reduction in self.nest.reductions:
            self.reduce(reduction, [point for tile in tiles for point in tile.points])
        layout = self.layout
        walk = self.walk(layout.sweep, Team(layout.depth, layout.across), len(tiles[0].points))
        effects = self.stores(tiles, walk.rest)
        if walk.loop is not None:
            effects.append(UOp.group(*self.stores(tiles, walk.looped)).end(walk.loop))
        # The tag tells tinygrad that the kernel has its schedule.
        return UOp(Ops.SINK, src=tuple(effects), arg=KernelInfo(self.name()), tag=1)

    def name(self) -> str:
        layout = self.layout
        outputs = layout.columns.tile_size * layout.rows.tile_size * layout.repeats
        lengths = [space.count * space.tile_size for space in layout.terms.values()]
        return kernel_name(self.blocks, layout.threads, outputs, lengths)

    def output_tiles(self) -> list[_Tile]:
        layout = self.layout
        column_block, row_block = digits(block_number(self.blocks), layout.grid)
        lane, team = self.number % layout.across, self.number // (layout.across * layout.depth)
        rows = _tile(layout.rows, row_block * layout.height + team)
        firsts = (column_block * layout.repeats + repeat for repeat in range(layout.repeats))
        return [_product(rows, _tile(layout.columns, at * layout.across + lane)) for at in firsts]

    def walk(self, space: Space, team: Team, copies: int) -> _Walk:
        """Deal out the tiles of `space` to a team. Each point will be written `copies` times."""
        member, count = team.member(self.number), space.count

        def tile(step: UOp | int) -> _Tile:
            return _tile(space, member + step * team.size)

        steps = -(-space.most // team.size)
        is_short = steps == 1 or steps * space.tile_size * copies <= UNROLLED_TERMS
        if count.vmin > 0 and is_short:
            return _Walk(None, [], [tile(step) for step in range(steps)])
        if count.op is Ops.CONST:  # Only the last step can be ragged, so it leaves the loop.
            whole = space.most // team.size
            if whole == 1:
                return _Walk(None, [], [tile(step) for step in range(steps)])
            trips, rest = UOp.const(whole), [tile(step) for step in range(whole, steps)]
        else:
            trips, rest = divide_up(count, team.size), []
            if steps == 1:
                # The same number with looser bounds. tinygrad moves other code into a loop that
                # it knows to run at most once, though it may not run at all.
                trips = (count < 1).where(count * 2, 1)
        loop = UOp.range(trips, next(self.loops), AxisType.REDUCE)
        return _Walk(loop, [tile(loop)], rest)

    def reduce(self, reduction: UOp, points: list[Point]) -> None:
        """Compute `reduction` at each of the thread's outputs."""
        op, team = reduction.arg[0], self.layout.team(reduction)
        identity = UOp.const(identity_element(op, reduction.dtype), reduction.dtype)
        outputs = {key(reduction, point): point for point in points}

        def add(start: list[UOp], output: Point, tiles: list[_Tile]) -> UOp:
            for tile in tiles:
                terms = [self.instances.value(reduction.src[0], output | x) for x in tile.points]
                terms = [term.cast(reduction.dtype) for term in terms]
                if not start and op is Ops.MAX and team.size > 1:
                    # A maximum keeps a NaN on its left and drops one on its right. A member that
                    # began with one would lose all its terms.
                    terms[0] = terms[0].ne(terms[0]).where(identity, terms[0])
                total = fold(op, start + terms)
                if not tile.is_inside.vmin:
                    total = tile.is_inside.where(total, start[0] if start else identity)
                start = [total]
            return start[0]

        walk = self.walk(self.layout.terms[reduction], team, len(outputs))
        starts: list[list[UOp]] = [[] for _ in outputs]
        if walk.loop is not None:
            sums = UOp.placeholder((len(outputs),), identity.dtype, next(self.slots), AddrSpace.REG)
            places = range(len(outputs))
            running = sums.after(*(sums.index(at).store(identity) for at in places), walk.loop)
            updates = [
                running.index(at).store(add([running.index(at).load()], output, walk.looped))
                for at, output in enumerate(outputs.values())
            ]
            finished = sums.after(UOp.group(*updates).end(walk.loop))
            starts = [[finished.index(at).load()] for at in places]
        parts = [add(*each, walk.rest) for each in zip(starts, outputs.values(), strict=True)]
        results = combine(op, parts, team, self.number, next(self.slots))
        self.instances.known.update(zip(outputs, results, strict=True))

    def stores(self, tiles: list[_Tile], swept: list[_Tile]) -> list[UOp]:
        return [
            self.instances.store(self.nest, point, tile.is_inside)
            for tile in itertools.starmap(_product, itertools.product(tiles, swept))
            for point in tile.points
        ]


def _tile(space: Space, number: UOp) -> _Tile:
    number = folded(number)
    is_inside = folded(number < space.count)
    return _Tile(space.points(folded(is_inside.where(number, 0))), is_inside)


def _product(outer: _Tile, inner: _Tile) -> _Tile:
    points = [first | second for first in outer.points for second in inner.points]
    return _Tile(points, outer.is_inside & inner.is_inside)
