"""A kernel's schedule in words: each choice, and the stride or size that decided it.

Needs: the kernel as it was before it was scheduled. It is planned once more, since a program that
comes from a cache has no record of that. A reason is given only where it holds of this kernel.

    y[i] = sum(x[i, k] for k < 768)      Lanes   Neighbouring lanes take neighbouring terms, along k
                                         why     data1 is contiguous along k
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tinygrad.helpers import EMULATED_DTYPES, NOLOCALS, NOOPT, ansistrip
from tinygrad.renderer import Renderer
from tinygrad.uop import Ops
from tinygrad.uop.ops import KernelInfo, UOp

from asmgen.frontend.schedule import chip_for, left_to_tinygrad, schedule_kernel
from asmgen.frontend.schedule.facts import ChipFacts
from asmgen.frontend.schedule.layout import Layout, Space
from asmgen.frontend.schedule.nest import (
    Nest,
    by_stride,
    is_unscheduled,
    largest,
    loads,
    loads_in,
    read_nest,
    simplified,
    stride,
    volume,
)
from asmgen.frontend.schedule.planning import UNROLLED_TERMS, plan
from asmgen.frontend.schedule.tiles.windows import sum_over_taps
from asmgen.frontend.shuffle import WARP_SIZE

_REDUCTIONS = {Ops.ADD: "sum", Ops.MAX: "maximum", Ops.MUL: "product"}
_OPTIONS = {
    "TC": "uses the tensor cores",
    "UPCAST": "gives each thread {} outputs",
    "UNROLL": "writes out {} terms of a reduction",
    "LOCAL": "gives a block {} threads along an axis",
    "GROUP": "shares a reduction among {} threads",
    "GROUPTOP": "shares a reduction among {} threads",
    "PADTO": "pads an axis to a multiple of {}",
}


class Choice(NamedTuple):
    """In its sentences, what stands between backticks is a name."""

    topic: str
    what: str
    why: str = ""


class Axis(NamedTuple):
    name: str
    length: str
    # "output", or the kind of reduction that runs along it.
    role: str


class Description(NamedTuple):
    summary: str
    choices: Sequence[Choice] = ()
    axes: Sequence[Axis] = ()
    # Each access's buffer, and its stride along each axis.
    strides: Sequence[tuple[str, Sequence[str]]] = ()
    # For each thread of a block, the number of its team. Empty if no reduction is shared.
    teams: Sequence[int] = ()


def describe(kernel: UOp | None, scheduled: KernelInfo, renderer: Renderer) -> Description:
    """`scheduled` is what the compiled program says of itself."""
    if kernel is None:
        return Description("unknown, as it was compiled before the program began")
    if kernel.op is not Ops.SINK or kernel.tag is not None or kernel.arg.opts_to_apply == ():
        why = "It was written by hand, with its own grid and block."
        return Description("its author's", [Choice("Whose", "No scheduler changed it.", why)])
    kernel, chip = simplified(kernel), chip_for(renderer)
    nest = read_nest(sum_over_taps(kernel))
    words = _Words(nest) if nest else None
    table = (words.axes(), words.strides()) if words else ((), ())
    ours = schedule_kernel(kernel, renderer)
    if ours is not None and ours.arg.name == ansistrip(scheduled.name):
        assert nest is not None and chip is not None
        if (layout := plan(nest, chip)) is None:
            return Description("tiles", (), *table)
        told = _LayoutWords(nest, layout, chip)
        return Description(told.summary(), list(told.choices()), *table, told.teams())
    if ours is None:
        cause, why = _why_left(kernel, words, renderer)
    else:
        cause, why = "by the settings", "It was compiled with other settings than those of now."
    choices = [Choice("Whose", "asmgen left this kernel to tinygrad.", why), *_options(scheduled)]
    return Description(f"tinygrad's, {cause}", choices, *table)


def _why_left(kernel: UOp, words: "_Words | None", renderer: Renderer) -> tuple[str, str]:
    """Why tinygrad schedules a kernel: in a few words, and in a sentence."""
    if getattr(renderer, "chip_facts", None) is None:
        return "as on all of this target", "The target gives no facts about its chip to plan by."
    if kernel.arg.beam or chip_for(renderer) is None:
        flags = (flag.key for flag in (NOOPT, NOLOCALS, EMULATED_DTYPES) if flag)
        setting = "BEAM" if kernel.arg.beam else next(flags, "ASMGEN_SCHEDULE=tinygrad")
        return f"under {setting}", f"`{setting}` is set."
    if kernel is left_to_tinygrad(kernel):
        return "for an edit", "`ASMGEN_OVERRIDE` holds an edit that was made under that schedule."
    if not is_unscheduled(kernel):
        return "as it was built by hand", "It has a name or options of its own."
    if words is None:
        return "as it is no plain nest", "asmgen plans only for one store and its reductions."
    nest = words.nest
    if (work := max([volume(nest.outputs), *map(nest.terms, nest.reductions)])) <= WARP_SIZE:
        things = _count(work, "term" if nest.reductions else "output")
        return "as it is so small", f"It has {things}, and one warp has {WARP_SIZE} lanes."
    if not all(map(loads_in, nest.reductions)):
        return "as it reads no memory", "A reduction reads no memory, so no stride can decide."
    if shared := words.reuse():
        return "as it shares all operands", f"{shared}, so memory does not bound it."
    return (
        "as ours would not fit",
        "asmgen's would need too much shared memory or too many threads.",
    )


def _options(scheduled: KernelInfo) -> Iterator[Choice]:
    for option in scheduled.applied_opts:
        meaning = _OPTIONS.get(option.op.name, "is applied").format(option.arg or "all")
        yield Choice(option.op.name, f"tinygrad's option on its axis {option.axis} {meaning}.")


class _Words:
    """Names for the parts of a nest."""

    def __init__(self, nest: Nest) -> None:
        self.nest = nest
        self.roles = dict.fromkeys(by_stride(nest.target, nest.outputs)[::-1], "output")
        self.names = _lettered("i", list(self.roles))
        reduced = {
            axis: _REDUCTIONS.get(each.arg[0], "reduction")
            for each in nest.reductions
            for axis in each.src[1:]
        }
        self.roles |= reduced
        self.names |= _lettered("k", list(reduced))

    def axes(self) -> list[Axis]:
        return [Axis(self.names[axis], _size(axis.src[0]), self.roles[axis]) for axis in self.names]

    def strides(self) -> list[tuple[str, tuple[str, ...]]]:
        values = (*(each.src[0] for each in self.nest.reductions), self.nest.value)
        accesses = (self.nest.target, *itertools.chain(*map(loads, values)))
        rows = ((_name(each), tuple(_stride(each, x) for x in self.names)) for each in accesses)
        return list(dict.fromkeys(rows))

    def axis(self, *axes: UOp) -> str:
        return " and ".join(f"`{self.names[each]}`" for each in axes)

    def reuse(self) -> str:
        """How often each operand of the longest reduction is used, if all are more than once."""
        if not self.nest.reductions:
            return ""
        main = max(self.nest.reductions, key=self.nest.terms)
        outputs = self.nest.outputs_of(main)
        uses = {
            _name(each): volume(axis for axis in outputs if axis not in each.ranges)
            for each in loads_in(main)
        }
        counts = ", and ".join(f"of `{name}` {count:,} times" for name, count in uses.items())
        return f"It uses each element {counts}" if min(uses.values()) > 1 else ""


class _LayoutWords(_Words):
    """The choices of `planning.py`."""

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
        return f"{_count(outputs, 'output')} a thread, with lanes along {self.axis(self.lane_axis)}"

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
        subject, step = f"`{_name(access)}`, {role},", stride(access, axis)
        if 0 < step <= 1:
            why = f"is contiguous along {self.axis(axis)}, so a warp uses whole sectors of it."
        else:
            why = f"has a stride of {_stride(access, axis)} there."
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
                why = f"No vector is sure to divide the length, {_size(axis.src[0])}."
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
            size = side * vector.dtype.itemsize
            return (
                f"Those are {size} bytes in a row of `{_name(vector)}`, which suits wide accesses."
            )
        if shared is not None:
            return f"They all use the same element of `{_name(shared)}`, which is loaded once."
        return "An axis this short is written out, so its indices are constants."

    def reductions(self, main: UOp) -> Iterator[Choice]:
        layout, kind = self.layout, _REDUCTIONS.get(main.arg[0], "reduction")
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
            what = f"{self.team} threads share one {kind}: {length:,} terms, at most {each:,} each."
            yield Choice("A team", what, " ".join(self.why_team(results)))
            shuffles = team.within_warp.size.bit_length() - 1
            ways = [f"by {_count(shuffles, 'shuffle')}"] * (shuffles > 0)
            warps = self.team // team.within_warp.size
            ways += ["through shared memory"] * (warps > 1)
            why = f"It spans {warps} warps, and a shuffle reaches only the lanes of one."
            if warps == 1:
                why = "It lies in one warp, and each shuffle halves the number of parts."
            yield Choice("A team", f"It combines its parts {', then '.join(ways)}.", why)
        if len(self.nest.reductions) > 1 or layout.sweep.axes:
            what = f"One launch does {_count(len(self.nest.reductions), 'reduction')}"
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
                f"There {'is' if results == 1 else 'are'} only {_count(results, 'result')}, "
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
        what = f"It has {_count(layout.threads, 'thread')}"
        if self.team > 1:
            what += f", as {_count(layout.threads // self.team, 'team')}"
        elif layout.height > 1 and layout.across > 1:
            what += f", as {layout.height} rows of {layout.across}"
        blocks = _size(math.prod(layout.grid, start=UOp.const(1)))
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
                what = f"Threads past the end of {self.axis(*space.axes[::-1])} {fate}."
                length, step = _size(space.count * space.tile_size), threads * space.tile_size
                verb = "does" if space.count.vmin == space.count.vmax else "may"
                why = f"They go in steps of {step:,}, which {verb} not divide {length}."
                yield Choice("A ragged edge", what, why)


def _lettered(letter: str, axes: list[UOp]) -> dict[UOp, str]:
    return {axis: f"{letter}{at if len(axes) > 1 else ''}" for at, axis in enumerate(axes)}


def _name(access: UOp) -> str:
    return f"data{access.src[0].arg.slot}"


def _stride(access: UOp, axis: UOp) -> str:
    step = stride(access, axis)
    return "any" if math.isinf(step) else f"{step:,.0f}" if step % 1 == 0 else f"{step:.3g}"


def _size(size: UOp) -> str:
    return f"{'' if size.vmin == size.vmax else 'up to '}{size.vmax:,}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
