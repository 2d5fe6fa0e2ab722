"""A factor's way from memory into its tile, and from there into a warp's registers.

    fetch    starts the loads of a step that lies ahead
    stash    computes the factor from them, once for each element, and stores it in the tile
    read     loads a warp's fragments from the tile

The multiplications of an earlier step go between the first two, and hide the wait for memory.
Terms past the end of the sum are zeros. Rows and columns past an edge are copies of others.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple, cast

from tinygrad.dtype import AddrSpace
from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from asmgen.frontend.hints import as_matrices
from asmgen.frontend.schedule.cores import ACROSS, DOWN, Fragment, Pattern, along, down, locate
from asmgen.frontend.schedule.instances import Instances, key
from asmgen.frontend.schedule.layout import Point, Space
from asmgen.frontend.schedule.nest import Axes, folded, is_access, loads, masked
from asmgen.frontend.schedule.tiles.statements import Statements
from asmgen.frontend.schedule.tiles.tiling import WORD_BYTES, Tile


class Span:
    """The rows, or the columns, of one block.

    At a ragged edge the last block moves back until it is whole, and leaves the results that it
    then repeats to its neighbour. So no load needs a guard, or an address of its own.
    """

    def __init__(self, axes: Axes, length: int, block: UOp) -> None:
        self.axes, self.count, self.own = axes, Space(axes).count, block * length
        # This divides every place at which a vector starts.
        self.grain = math.gcd(axes[0].src[0].const_factor(), length)
        self.is_moved, self.start = self.count.vmin >= length, self.own
        self.is_ragged = self.count.const_factor() % length != 0
        if self.is_moved and self.is_ragged:
            own, last = (each // self.grain for each in (self.own, self.count - length))
            self.start = folded((own < last).where(own, last)) * self.grain

    def point(self, place: UOp, offset: UOp, width: int) -> Point:
        """The axes at element `offset` of the vector that starts `place` into the block."""
        number = self.start + place
        inside = number if self.is_moved else self.is_own(place).where(number // width, 0) * width
        return _point(self.axes, inside, offset, width)

    def is_own(self, place: UOp) -> UOp:
        if not self.is_ragged:
            return cast(UOp, UOp.const(True))
        number = self.start + place
        return folded(number >= self.own if self.is_moved else number < self.count)


def _point(axes: Axes, number: UOp, offset: UOp, width: int) -> Point:
    first, *_ = Space(axes, {axes[0]: width}).points(folded(number // width))
    return first | {axes[0]: first[axes[0]] + offset}


class _Element(NamedTuple):
    """One of the elements that a thread brings."""

    number: UOp
    place: UOp
    point: Point
    is_term: UOp


class Stager:
    def __init__(
        self, code: Statements, tile: Tile, stages: int, thread: UOp, span: Span, batch: Point
    ) -> None:
        self.code, self.tile, self.stages, self.thread = code, tile, stages, thread
        self.factor, self.span, self.batch = tile.factor, span, batch
        self.shared = code.array(stages * tile.size, self.factor.value.dtype, AddrSpace.LOCAL)
        self.fetched = {each: code.array(tile.share, each.dtype) for each in self.factor.accesses}
        # For each step down the tile, the step that it is in the factor, if that differs.
        self.order: dict[int, int] = {}

    def fetch(self, step: UOp) -> None:
        with self._elements(step) as element:
            for access, array in self.fetched.items():
                # Unmasked, what is the same for all terms can be loaded outside the loop.
                is_fixed = all(axis not in access.ranges for axis in self.factor.terms)
                is_free = is_fixed and access is not self.factor.value
                mask = UOp.const(True) if is_free else element.is_term
                value = Instances().access(access, element.point, mask).load()
                if self.tile.is_copied:
                    self._store(element, value)
                else:
                    self.code.assign(array, element.number, value)

    def stash(self, step: UOp) -> None:
        if self.tile.is_copied:
            return
        with self._elements(step) as element:
            instances = Instances()
            for access, array in self.fetched.items():
                instances.known[key(access, element.point)] = self.code.load(array, element.number)
            value = instances.value(self.factor.value, element.point)
            if not is_access(self.factor.value):
                value = element.is_term.where(value, value.const_like(0))
            self._store(element, value)

    def read(
        self, step: UOp, corner: tuple[UOp, UOp], fragment: Fragment, side: int, count: int
    ) -> UOp:
        """An array of `count` fragments, which lie `side` apart down the tile from `corner`."""
        code, tile = self.code, self.tile
        array = code.array(count * fragment.size, self.shared.dtype)
        together = min(max(tile.unit // fragment.size, 1), count)
        elements = fragment.elements + down(together, side)
        with code.unrolled(count // together) as group:

            def element(*placings: tuple[UOp | int, Pattern]) -> UOp:
                row, term = locate((group, down(count // together, side * together)), *placings)
                place = self._place(step, corner[DOWN] + row, corner[ACROSS] + term)
                return code.element(self.shared, place)

            own, places = (self.thread, fragment.lanes), range(1 << len(elements))
            values = [element(own, (at, elements)).load() for at in places]
            if tile.core.factors and self.factor.chip.loads_matrices:
                # Each of a lane's words is from another matrix, and 8 lanes name a matrix's rows.
                words = elements[(WORD_BYTES // tile.itemsize).bit_length() - 1 :]
                row = element((self.thread, along(1 - tile.direction, 8) + words))
                whole = as_matrices(values, row, is_transposed=tile.direction == DOWN)
                values = [whole.index(at) for at in places]
            code.assign(array, group * len(values), *values)
        return array

    @contextlib.contextmanager
    def _elements(self, step: UOp) -> Iterator[_Element]:
        """A loop over the elements that this thread brings for `step`."""
        code, tile, (height, run) = self.code, self.tile, self.tile.patch
        bits = tile.threads.bit_length() - 1
        with (
            code.unrolled(tile.share // tile.patch_size) as patch,
            code.unrolled(height) as row,
            code.unrolled(run) as within,
        ):
            rows, runs = (
                (row, along(1 - tile.direction, height)),
                (within, along(tile.direction, run)),
            )
            # A vector runs as the factor lies in memory. The other side of a patch is plain steps.
            other, vector = (runs, rows) if tile.is_turned else (rows, runs)
            starts = [(self.thread, tile.patches[:bits]), (patch, tile.patches[bits:]), other]
            place = self._place(step, *locate(*starts, vector))
            # Where that vector starts in the factor, whose outputs may be in another order.
            output, term = locate(*((number, self._ordered(steps)) for number, steps in starts))
            offsets = [(UOp.const(0), 1), (UOp.const(0), 1)]
            offsets[self.factor.direction] = vector[0], tile.vector
            term, is_term = self._term(step, term)
            point = self.span.point(output, *offsets[DOWN])
            point |= _point(self.factor.terms, term, *offsets[ACROSS])
            yield _Element(
                (patch * height + row) * run + within, place, self.batch | point, is_term
            )

    def _ordered(self, pattern: Pattern) -> Pattern:
        return tuple((self.order.get(output, output), term) for output, term in pattern)

    def _term(self, step: UOp, within: UOp) -> tuple[UOp, UOp]:
        """A term that it is safe to load, and whether it is the one that was asked for."""
        count, depth = Space(self.factor.terms).count, self.tile.shape[ACROSS]
        if count.op is Ops.CONST and count.val % depth == 0 and not self.tile.is_copied:
            # A step past the last fetches the first again, which costs less than a mask.
            return (step < count.val // depth).where(step, 0) * depth + within, UOp.const(True)
        term = step * depth + within
        is_term = folded(term < count)
        # A mask would not reach a load inside an index.
        is_gather = any(loads(access.src[1]) for access in self.factor.accesses)
        return is_term.where(term, 0) if is_gather else term, is_term

    def _place(self, step: UOp, output: UOp, term: UOp) -> UOp:
        tile, (gap, period) = self.tile, self.tile.padding
        row, within = (output, term) if tile.direction == ACROSS else (term, output)
        start = step % self.stages * tile.size + row * tile.shape[tile.direction]
        return folded(start + row // period * gap + within)

    def _store(self, element: _Element, value: UOp) -> None:
        has_patch = folded(self.thread < 1 << len(self.tile.patches))
        self.code.do(self.code.element(self.shared, masked(element.place, has_patch)).store(value))
