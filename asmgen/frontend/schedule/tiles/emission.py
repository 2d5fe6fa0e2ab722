"""Writes out the UOps of one thread of a tiled product.

Needs: a tiling that was planned for the nest's one reduction.
Guarantees: ordinary UOps, in which every thread reaches every barrier. What computes a factor, and
what finishes a result, stay the expressions that the user wrote.

    for m, n:                          fetch(0); stash(0); barrier
      y[m, n] = relu(sum(              for step:
        a[m, k] * b[k, n] for k))        fetch(step + 1)
                                         for each k of the step:
                                           read fragments of both tiles
                                           sums += left fragment @ right fragment
                                         stash(step + 1); barrier
                                       y[...] = relu(sums)

One barrier a step is enough, since the tiles that are written are not the ones that are read.
"""

import math

from tinygrad.uop import Ops
from tinygrad.uop.ops import KernelInfo, UOp

from asmgen.frontend.hints import UNROLLED, Lag
from asmgen.frontend.schedule.cores import ACROSS, DOWN, across, down, locate
from asmgen.frontend.schedule.instances import Instances, key
from asmgen.frontend.schedule.layout import Space, block_number, digits, divide_up, kernel_name
from asmgen.frontend.schedule.nest import Nest, folded
from asmgen.frontend.schedule.tiles.staging import Span, Stager
from asmgen.frontend.schedule.tiles.statements import Statements
from asmgen.frontend.schedule.tiles.tiling import Tiling
from asmgen.frontend.shuffle import WARP_SIZE, butterfly

# Blocks that run together cover this many rows of tiles, and so share more in the L2 cache.
_BAND = 8


def emit_tiles(nest: Nest, tiling: Tiling) -> UOp:
    """The scheduled kernel."""
    return _Thread(nest, tiling).kernel()


class _Thread:
    def __init__(self, nest: Nest, tiling: Tiling) -> None:
        self.nest, self.tiling, self.product, self.core = nest, tiling, tiling.product, tiling.core
        self.code = code = Statements()
        self.number = UOp.special(tiling.threads, "lidx0")
        self.sums = code.array(tiling.sums, self.product.dtype)

        tiles, batch = tiling.tiles, Space(self.product.batch)
        rows, columns = (divide_up(Space(x.factor.outputs).count, x.shape[DOWN]) for x in tiles)
        band = UOp.const(math.gcd(rows.const_factor(), _BAND))
        self.blocks = folded(rows * columns * batch.count)
        radices = [band, columns, folded(rows // band), batch.count]
        row, column, bands, matrix = digits(block_number(self.blocks), radices)
        (self.batch,) = batch.points(matrix)
        self.stagers = [
            Stager(code, tile, tiling.stages, self.number, span, self.batch)
            for tile, block in zip(tiles, (bands * band + row, column), strict=True)
            for span in [Span(tile.factor.outputs, tile.shape[DOWN], block)]
        ]
        warps = across(tiling.warps[ACROSS], tiling.columns // tiling.warps[ACROSS])
        warps += down(tiling.warps[DOWN], tiling.rows // tiling.warps[DOWN])
        self.corner = locate((self.number // WARP_SIZE, warps))

        # Where each bit of a lane's number, and of a sum's, leads in the warp's part of the result.
        self.lanes, self.elements = self.core.sums
        self.elements += across(tiling.fragments[ACROSS], self.core.columns)
        self.elements += down(tiling.fragments[DOWN], self.core.rows)
        if self.core.factors is None:
            self.interleave_columns()

    def kernel(self) -> UOp:
        code, tiling = self.code, self.tiling
        terms, ahead = Space(self.product.left.terms).count, max(tiling.stages - 1, 1)
        lag = Lag(ahead - 1) if any(tile.is_copied for tile in tiling.tiles) else None
        with code.unrolled(tiling.sums) as each:
            code.assign(self.sums, each, UOp.const(0, self.product.dtype))
        with code.loop(ahead) as step:
            self.fetch(step)
            self.stash(step)
            code.barrier(lag)
        if tiling.stages == 1:
            self.multiply(UOp.const(0))
        else:
            with code.loop(divide_up(terms, tiling.depth)) as step:
                self.fetch(step + ahead)
                self.multiply(step)
                self.stash(step + ahead)
                code.barrier(lag)
        self.pair_up_lanes()
        self.store()
        name = kernel_name(self.blocks, tiling.threads, tiling.sums, [terms])
        # The tag tells tinygrad that the kernel has its schedule.
        return UOp(Ops.SINK, src=code.done, arg=KernelInfo(name), tag=1)

    def fetch(self, step: UOp) -> None:
        for stager in self.stagers:
            stager.fetch(step)

    def stash(self, step: UOp) -> None:
        for stager in self.stagers:
            stager.stash(step)

    def multiply(self, step: UOp) -> None:
        code, core, (rows, columns) = self.code, self.core, self.tiling.fragments
        with code.loop(self.tiling.depth // core.depth, UNROLLED) as round_:
            corners = [(start, round_ * core.depth) for start in self.corner]
            left = self.stagers[0].read(step, corners[DOWN], core.left, core.rows, rows)
            right = self.stagers[1].read(step, corners[ACROSS], core.right, core.columns, columns)
            with code.unrolled(rows) as row, code.unrolled(columns) as column:
                firsts = row * core.left.size, column * core.right.size
                first = (row * columns + column) * core.sums.size
                multiply = self.on_tensor_core if core.factors else self.in_lanes
                multiply((left, right, self.sums), (*firsts, first))

    def on_tensor_core(self, arrays: tuple[UOp, ...], firsts: tuple[UOp, ...]) -> None:
        code, core = self.code, self.core
        left, right, sums = (
            UOp.stack(*(code.load(array, first + at) for at in range(fragment.size)))
            for array, first, fragment in zip(
                arrays, firsts, (core.left, core.right, core.sums), strict=True
            )
        )
        sums = UOp.wmma(left, right, sums, (core.columns, core.rows, core.depth), "", WARP_SIZE)
        code.assign(self.sums, firsts[-1], *map(sums.index, range(core.sums.size)))

    def in_lanes(self, arrays: tuple[UOp, ...], firsts: tuple[UOp, ...]) -> None:
        code, run = self.code, self.core.left.size
        with code.unrolled(run) as row, code.unrolled(run) as column:
            offsets = row, column, row * run + column
            places = [first + offset for first, offset in zip(firsts, offsets, strict=True)]
            left, right, total = map(code.load, arrays, places)
            term = (left * right).cast(self.product.wrapped).cast(total.dtype)
            code.assign(self.sums, places[-1], total + term)

    def interleave_columns(self) -> None:
        """Where a lane's run of results cannot be stored as a vector, its neighbours take turns.

        The lane still reads a run from the tile, whose columns are put in another order. With two
        lanes and runs of four, the tile has the columns 0 2 4 6 1 3 5 7.
        """
        right, run = self.stagers[1], self.core.right.size
        if (width := right.span.grain) < run:
            places = [step for _, step in across(self.core.columns // width, width)]
            within = (run // width).bit_length() - 1
            right.order = dict(zip(places[within:] + places[:within], places, strict=True))
            self.lanes, self.elements = (
                tuple((row, right.order.get(column, column)) for row, column in pattern)
                for pattern in (self.lanes, self.elements)
            )

    def pair_up_lanes(self) -> None:
        """Where a fragment's row is less than a sector, two lanes trade halves of two fragments.

        a0 a1 | b0 b1        becomes        a0 a1 | a2 a3
        a2 a3 | b2 b3                       b0 b1 | b2 b3
        """
        code, size, chip = self.code, self.core.sums.size, self.product.left.chip
        is_short = self.core.columns * self.nest.target.dtype.itemsize < chip.sector_bytes
        has_room = self.tiling.fragments[ACROSS] > 1 and self.stagers[1].span.grain >= 4
        if not (is_short and has_room and self.lanes[0] == (0, 2) and self.core.factors):
            return
        with code.unrolled(self.tiling.sums // (2 * size)) as pair, code.unrolled(size) as at:
            places = [(pair * 2 + which) * size + at for which in range(2)]
            first, second = (code.load(self.sums, place) for place in places)
            is_even = self.number % 2 < 1
            got = butterfly(is_even.where(second, first), 1)
            values = is_even.where(first, got), is_even.where(got, second)
            code.do(
                *(code.element(self.sums, x).store(y) for x, y in zip(places, values, strict=True))
            )
        bit = len(self.core.sums.elements)
        self.lanes, self.elements = (
            (self.elements[bit], *self.lanes[1:]),
            (*self.elements[:bit], self.lanes[0], *self.elements[bit + 1 :]),
        )

    def store(self) -> None:
        code, (rows, columns) = self.code, (stager.span for stager in self.stagers)
        run = 1
        while (0, run) in self.elements and run < columns.grain:
            run *= 2
        others = tuple(step for step in self.elements if step not in across(run))
        # `locate` can also find a sum's number, if each bit's step down is its weight in that.
        numbers = {step: (1 << bit, 0) for bit, step in enumerate(self.elements)}
        with code.unrolled(self.tiling.sums // run) as vector, code.unrolled(run) as offset:
            row, column = locate((self.number, self.lanes), (vector, others))
            row, column = row + self.corner[DOWN], column + self.corner[ACROSS]
            point = rows.point(row, UOp.const(0), 1) | columns.point(column, offset, run)
            point |= self.batch
            number, _ = locate(
                (vector, tuple(numbers[step] for step in others)),
                (offset, tuple(numbers[step] for step in across(run))),
            )
            instances, reduction = Instances(), self.product.reduction
            total = code.load(self.sums, number).cast(reduction.dtype)
            instances.known[key(reduction, point)] = total
            code.do(instances.store(self.nest, point, rows.is_own(row) & columns.is_own(column)))
