"""The choices of `planning.py`, for a kernel that memory bounds."""

import itertools
import math
from collections.abc import Iterator

from tinygrad.uop.ops import UOp

from asmgen.frontend.schedule.description.words import (
    REDUCTIONS,
    Choice,
    Words,
    counted,
    name_of,
    spell_size,
    spell_stride,
)
from asmgen.frontend.schedule.facts import ChipFacts
from asmgen.frontend.schedule.layout import Layout, Space
from asmgen.frontend.schedule.nest import Nest, by_stride, largest, loads, loads_in, stride, volume
from asmgen.frontend.schedule.planning import UNROLLED_TERMS
from asmgen.frontend.shuffle import WARP_SIZE


class LayoutWords(Words):
    def __init__(self, nest: Nest, layout: Layout, chip: ChipFacts) -> None:
        super().__init__(nest)
        self.layout, self.chip = layout, chip
        self.main = max(nest.reductions, key=nest.terms, default=None)
        self.operands = loads(nest.value) if self.main is None else loads_in(self.main)
        self.source = largest(self.operands or [nest.target])
        self.terms = Space() if self.main is None else layout.terms[self.main]
        self.team = 1 if self.main is None else layout.team(self.main).size
        is_deep = layout.across == 1 and layout.depth > 1
        spaces = (self.terms, layout.sweep) if is_deep else (layout.columns, layout.rows)
        self.lane_axis = next(itertools.chain(*(each.axes for each in spaces), self.names))

    def summary(self) -> str:
        if self.team > 1:
            return f"teams of {self.team} threads, with lanes along {self.axis(self.lane_axis)}"
        outputs = self.layout.columns.tile_size * self.layout.rows.tile_size * self.layout.repeats
        return (
            f"{counted(outputs, 'output')} a thread, with lanes along {self.axis(self.lane_axis)}"
        )

    def teams(self) -> list[int]:
        across, depth = self.layout.across, self.layout.depth
        threads = range(self.layout.threads if self.team > 1 else 0)
        if self.team > depth:
            return [thread // self.team for thread in threads]
        return [thread // (across * depth) * across + thread % across for thread in threads]

    def choices(self) -> Iterator[Choice]:
        yield self.lanes()
        yield from self.share()
        if self.main is not None:
            yield from self.reductions(self.main)
        yield self.block()
        yield from self.edges()

    def lanes(self) -> Choice:
        axis = self.lane_axis
        things = "outputs" if axis in self.nest.outputs else "terms"
        what = f"Neighbouring lanes take neighbouring {things}, along {self.axis(axis)}."
        access, role = self.source, "the largest operand"
        if self.main is None:
            access, role = self.nest.target, "the result"
        subject, step = f"`{name_of(access)}`, {role},", stride(access, axis)
        if 0 < step <= 1:
            why = f"is contiguous along {self.axis(axis)}, so a warp uses whole sectors of it."
        else:
            why = f"has a stride of {spell_stride(access, axis)} there."
            nearest = by_stride(access, self.names)[0]
            if 0 < stride(access, nearest) < step and nearest is not axis:
                why += f" Its run along {self.axis(nearest)} is too short to share among lanes."
        return Choice("Lanes", what, f"{subject} {why}")

    def share(self) -> Iterator[Choice]:
        layout, topic = self.layout, "A thread"
        sides = {
            axis: space.tile.get(axis, 1)
            for space in (layout.columns, layout.rows, self.terms, layout.sweep)
            for axis in space.axes
        }
        for axis, side in sides.items():
            things = "output" if axis in self.nest.outputs else "term"
            if side > 1:
                what = f"It takes {side} neighbouring {things}s along {self.axis(axis)}."
                yield Choice(topic, what, self.why_tile(axis, side))
            elif axis is self.lane_axis:
                what = f"It takes one {things} at a time along {self.axis(axis)}."
                is_odd = axis.src[0].const_factor() % 2
                why = f"No vector is sure to divide the length, {spell_size(axis.src[0])}."
                yield Choice(topic, what, why if is_odd else "Its neighbours do not form a vector.")
        if layout.repeats > 1:
            what = f"It takes {layout.repeats} outputs, which are {layout.across} apart."
            yield Choice(topic, what, "With no vectors, that keeps several loads in flight.")

    def why_tile(self, axis: UOp, side: int) -> str:
        is_swept = axis in self.layout.sweep.axes
        accesses = [self.source, *self.operands]
        if self.main is None or is_swept:
            accesses = [self.nest.target] if is_swept else [*accesses, self.nest.target]
        vector = next((each for each in accesses if stride(each, axis) == 1), None)
        shared = next((each for each in accesses if axis not in each.ranges), None)
        if vector is not None and (vector is self.source or shared is not self.source):
            size, name = side * vector.dtype.itemsize, name_of(vector)
            return f"Those are {size} bytes in a row of `{name}`, which suits wide accesses."
        if shared is not None:
            return f"They all use the same element of `{name_of(shared)}`, which is loaded once."
        return "An axis this short is written out, so its indices are constants."

    def reductions(self, main: UOp) -> Iterator[Choice]:
        layout, kind = self.layout, REDUCTIONS.get(main.arg[0], "reduction")
        length, results = volume(main.src[1:]), volume(self.nest.outputs_of(main))
        if self.team == 1:
            what = f"There is none: one thread computes a whole {kind}, over {length:,} terms."
            is_full = layout.most_blocks * layout.threads >= self.chip.threads
            why = (
                f"Its {results:,} results fill the chip."
                if is_full
                else "It is too short to share."
            )
            yield Choice("A team", what, why)
        else:
            team = layout.team(main)
            each = -(-self.terms.most // self.team) * self.terms.tile_size
            what = f"{self.team} threads share a {kind}: {length:,} terms, up to {each:,} each."
            yield Choice("A team", what, " ".join(self.why_team(results)))
            shuffles = team.within_warp.size.bit_length() - 1
            ways = [f"by {counted(shuffles, 'shuffle')}"] * (shuffles > 0)
            warps = self.team // team.within_warp.size
            ways += ["through shared memory"] * (warps > 1)
            why = f"It spans {warps} warps, and a shuffle reaches only the lanes of one."
            if warps == 1:
                why = "It lies in one warp, and each shuffle halves the number of parts."
            yield Choice("A team", f"It combines its parts {', then '.join(ways)}.", why)
        if len(self.nest.reductions) > 1 or layout.sweep.axes:
            what = f"One launch does {counted(len(self.nest.reductions), 'reduction')}"
            if layout.sweep.axes:
                what += f", and deals out the outputs along {self.axis(*layout.sweep.axes)}"
            yield Choice("Joined", f"{what}.", "What a team has reduced stays in its registers.")

    def why_team(self, results: int) -> Iterator[str]:
        layout, chip = self.layout, self.chip
        lane_bytes = self.terms.tile.get(self.lane_axis, 1) * self.source.dtype.itemsize
        least = min(WARP_SIZE, -(-chip.line_bytes // lane_bytes)) if layout.across == 1 else 1
        threads = layout.columns.most * layout.rows.most * layout.depth
        swept = volume(layout.sweep.axes)
        if layout.depth <= least:
            if layout.depth == least and least * lane_bytes == chip.line_bytes:
                yield f"At {lane_bytes} bytes each, they read one cache line of {chip.line_bytes}."
        elif swept > layout.depth * UNROLLED_TERMS // 4:
            yield f"With fewer, a row of {swept:,} would not stay in their registers."
        else:
            yield (
                f"There {'is' if results == 1 else 'are'} only {counted(results, 'result')}, "
                f"and it takes {chip.threads:,} threads to keep the chip busy."
            )
        if layout.across * layout.depth >= chip.largest_block:
            yield "No block can be larger."
        elif threads >= chip.threads:
            yield f"The {threads:,} threads in all are enough to fill the chip."
        else:
            yield "A larger team would leave each member too little to do."

    def block(self) -> Choice:
        layout = self.layout
        what = f"It has {counted(layout.threads, 'thread')}"
        if self.team > 1:
            what += f", as {counted(layout.threads // self.team, 'team')}"
        elif layout.height > 1 and layout.across > 1:
            what += f", as {layout.height} rows of {layout.across}"
        blocks = spell_size(math.prod(layout.grid, start=UOp.const(1)))
        why = "That is the usual size on this chip."
        if layout.threads < self.chip.usual_block:
            why = f"There is too little work for the usual {self.chip.usual_block}."
        elif layout.threads > self.chip.usual_block:
            why = "A team must lie in one block."
        return Choice(
            "A block", f"{what}. The grid has {blocks} block{'s' * (blocks != '1')}.", why
        )

    def edges(self) -> Iterator[Choice]:
        layout = self.layout
        for space, threads, fate in (
            (layout.columns, layout.across * layout.repeats, "store nothing"),
            (layout.rows, layout.height, "store nothing"),
            (self.terms, self.team, "add nothing"),
            (layout.sweep, layout.depth, "store nothing"),
        ):
            if space.axes and space.count.const_factor() % threads:
                what = f"Threads past the end of {self.axis(*space.axes)} {fate}."
                length, step = spell_size(space.count * space.tile_size), threads * space.tile_size
                verb = "does" if space.count.vmin == space.count.vmax else "may"
                why = f"They go in steps of {step:,}, which {verb} not divide {length}."
                yield Choice("A ragged edge", what, why)
