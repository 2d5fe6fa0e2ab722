"""Scheduling of loads: in batches, as large and as early as the occupancy allows.

Needs: SSA form, after selection.
Guarantees: the same values. Only loads move, with the arithmetic that they need, and never across
a branch, a barrier, or a store that could change what they read.

    %1 = load                     %1 = load
    %2 = add %1, %0               %3 = load
    %3 = load                     %2 = add %1, %0
    %4 = add %3, %2               %4 = add %3, %2

Loads in flight together cost one trip to memory, but each holds registers, and registers decide how
many waves fit on a SIMD. So the pass finds the registers that the kernel needs if every load comes
just before its first use, rounds that up to a step of the occupancy, and spends the difference.

Global loads take longest, so they choose first. In a tiled loop they rise to the top, and travel
during all of the trip. A batch of LDS loads takes only half of what is left, so that the next one
can be in flight while it is used.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable
from itertools import accumulate, groupby
from statistics import fmean

from asmgen.compiler.allocation.liveness import LiveIntervals, live_intervals
from asmgen.compiler.ir import I32, AssemblyInstruction, Kernel, Operand, ops
from asmgen.compiler.ir.effects import has_side_effect
from asmgen_targets.rdna.chips import Chip
from asmgen_targets.rdna.codegen.dual_issue.halves import PARTNER
from asmgen_targets.rdna.codegen.instructions import (
    SCC,
    Unit,
    is_boundary,
    is_load,
    is_vgpr,
    sets_flag,
    unit_of,
)
from asmgen_targets.rdna.codegen.occupancy import occupancy_steps
from asmgen_targets.rdna.codegen.staging import staged_instructions

# Registers for a batch. To have fewer than the first at any place, or than the second at most
# places, is not worth a step of the occupancy. More than the third gain nothing.
_LEAST_BATCH, _USUAL_BATCH, _MOST_BATCH, _SCALAR_BATCH = 8, 16, 96, 48
# The allocator leaves some gaps between vectors, and more in a larger batch.
_MARGIN, _USABLE = 4, 0.875
# Each mask holds an SGPR, and the chip counts only so many loads.
_MOST_MASKS, _MOST_LOADS = 32, 63
# How many instructions may come forward with one load.
_MOST_FEEDERS = 6
_FEEDER_UNITS = (None, Unit.SCALAR, Unit.VECTOR)

_Places = dict[AssemblyInstruction, int]


def schedule_loads(kernel: Kernel, chip: Chip, limit_of: Callable[[Kernel], int]) -> None:
    """Moves loads up, so that other work hides their delay."""
    first_uses = _first_uses(kernel.instructions)
    if not first_uses:
        return
    intervals = live_intervals(kernel)
    pressures = _pressures(kernel, intervals, first_uses)
    # To fetch the next tile early is worth a step of the occupancy.
    staged = staged_instructions(kernel)
    others = {load: place for load, place in first_uses.items() if load not in staged}
    wanted = pressures if others == first_uses else _pressures(kernel, intervals, others)
    usual = fmean(wanted[place] for place in first_uses.values())
    least = _MARGIN + max(max(wanted) + _LEAST_BATCH, usual + _USUAL_BATCH)
    steps = occupancy_steps(kernel, chip)
    goal = min([limit_of(kernel), *(step for step in steps if step >= least)])
    rooms = [min((goal - _MARGIN - each) * _USABLE, _MOST_BATCH) for each in pressures]
    stream: list[AssemblyInstruction] = []
    start = 0
    for is_fixed, run in groupby(kernel.instructions, is_boundary):
        block = list(run)
        end = start + len(block)
        stream += block if is_fixed else _Block(kernel, block).schedule(rooms[start:end])
        start = end
    kernel.instructions = stream


def _first_uses(instructions: list[AssemblyInstruction]) -> _Places:
    """For each load, the place of the first instruction that it must come before."""
    places: _Places = {}
    waiting: set[AssemblyInstruction] = set()
    for place, instruction in enumerate(instructions):
        if waiting:
            is_fence = has_side_effect(instruction) or is_boundary(instruction)
            due = waiting if is_fence else waiting & {x.definition for x in instruction.operands}
            for load in list(due):
                places[load] = place - _clings(instruction)
                waiting.remove(load)
        if is_load(instruction):
            waiting.add(instruction)
    # A comparison for the branch that ends the block must stay last.
    ends_in_test = any(map(sets_flag, instructions[-1:]))
    return places | dict.fromkeys(waiting, len(instructions) - ends_in_test)


def _clings(instruction: AssemblyInstruction) -> bool:
    """Whether it must follow the one before at once: it reads its flag, or is its partner."""
    return instruction.detail is PARTNER or any(each.type is SCC for each in instruction.inputs)


def _pressures(kernel: Kernel, intervals: LiveIntervals, first_uses: _Places) -> list[int]:
    """The VGPRs alive at each instruction, if these loads come no earlier than they must."""
    changes = [0] * (2 * len(kernel.instructions) + 2)
    for register, ((first, last),) in intervals.items():
        if is_vgpr(register):
            if register.definition in first_uses:
                first = min(2 * first_uses[register.definition] - 1, last)
            changes[first] += 1
            changes[last + 1] -= 1
    alive = list(accumulate(changes))
    return list(map(max, alive[::2], alive[1::2]))


def _loads_argument(instruction: AssemblyInstruction) -> bool:
    return unit_of(instruction) is Unit.SCALAR_LOAD and not is_load(instruction)


def _can_feed(instruction: AssemblyInstruction) -> bool:
    """Whether it may come forward with a load that needs it."""
    uses_flag = any(each.type is SCC for each in instruction.inputs + instruction.outputs)
    return instruction.op.pure and unit_of(instruction) in _FEEDER_UNITS and not uses_flag


class _Block:
    """A batch at a place goes before the instruction that had that place."""

    def __init__(self, kernel: Kernel, instructions: list[AssemblyInstruction]) -> None:
        self.kernel = kernel
        self.instructions = instructions
        self.due = _first_uses(instructions)
        self.origins = {instruction: place for place, instruction in enumerate(instructions)}
        # For each instruction, the first place at which a batch can read its results.
        self.ready = {each: self.due.get(each, place) + 1 for each, place in self.origins.items()}
        # The first place past the latest store that could change what a load reads.
        self.after: _Places = {}
        store = 0
        for place, instruction in enumerate(instructions):
            if instruction in self.due:
                self.after[instruction] = 0 if instruction.access.buffer.read_only else store
            elif has_side_effect(instruction):
                store = place + 1
        # What has moved to each place.
        self.arrivals: dict[int, list[AssemblyInstruction]] = defaultdict(list)

    def schedule(self, rooms: list[float]) -> list[AssemblyInstruction]:
        """`rooms` has the VGPRs that early loads may hold at each place."""
        if not self.due:
            return self.instructions
        self._place_loads(Unit.SCALAR_LOAD, [_SCALAR_BATCH] * len(rooms))
        self._place_loads(Unit.VECTOR_LOAD, rooms)
        self._place_loads(Unit.LDS, rooms, share=0.5)
        order: list[AssemblyInstruction] = []
        for place, instruction in enumerate(self.instructions):
            order += self.arrivals.get(place, ())
            if instruction not in self.due:
                order.append(instruction)
        # A feeder that came forward counts where it is first.
        return list(dict.fromkeys(order + self.arrivals[len(self.instructions)]))

    def _place_loads(self, unit: Unit, rooms: list[float], share: float = 1) -> None:
        """Place one unit's loads in the order of need, and take what they hold from `rooms`."""
        loads = [load for load in self.due if unit_of(load) is unit]
        queue = deque(sorted(loads, key=lambda each: (self.due[each], self.origins[each])))
        place, whole_rooms = 0, [room * share for room in rooms]
        while queue:
            due = self.due[queue[0]]
            batch = self._take_batch(queue, whole_rooms)
            place = self._earliest_place(batch, rooms, place, due)
            for load in batch:
                span = slice(place, self.due[load])
                rooms[span] = [room - len(load.outputs) for room in rooms[span]]
            self._issue(batch, place)

    def _take_batch(
        self, queue: deque[AssemblyInstruction], rooms: list[float]
    ) -> list[AssemblyInstruction]:
        """The loads that can be issued when the first of `queue` must be."""
        batch: list[AssemblyInstruction] = []
        masks: set[Operand | None] = {None}
        place = self.due[queue[0]]
        # The least room that is left at any place up to `reached`.
        room, reached = math.inf, place
        while queue and len(batch) < _MOST_LOADS and len(masks) <= _MOST_MASKS:
            load = queue[0]
            if self.due[load] > place:
                room = min([room, *rooms[reached : self.due[load]]]) - len(load.outputs)
                reached = self.due[load]
                if room < 0 or self._feeders(load, place)[0] > place:
                    break
                self._bring_feeders(load, place)
            batch.append(queue.popleft())
            masks.add(load.predicate)
        return batch

    def _earliest_place(
        self, batch: list[AssemblyInstruction], rooms: list[float], first: int, due: int
    ) -> int:
        """How far a batch can rise from `due` toward `first`."""
        size = sum(len(load.outputs) for load in batch)
        place = due
        while place > first and rooms[place - 1] >= size:
            # The batch may wait for an argument, and that wait should serve for all of them.
            if _loads_argument(self.instructions[place - 1]):
                break
            place -= 1
        place = max(self._feeders(load, place)[0] for load in batch) if place < due else due
        while place < due and _clings(self.instructions[place]):
            place += 1
        return place

    def _feeders(
        self, load: AssemblyInstruction, place: int
    ) -> tuple[int, list[AssemblyInstruction]]:
        """The first place from `place` on where `load` can be, and what must come there with it."""
        place = max(place, self.after[load])
        found: list[AssemblyInstruction] = []
        missing = self._missing(load, place)
        while missing:
            last = max(missing, key=lambda each: (self.ready[each], self.origins[each]))
            if not _can_feed(last) or len(found) == _MOST_FEEDERS:
                place = self.ready[last]
                break
            found.append(last)
            missing = missing - {last} | self._missing(last, place)
        return place, [each for each in reversed(found) if self.ready[each] > place]

    def _missing(self, instruction: AssemblyInstruction, place: int) -> set[AssemblyInstruction]:
        """The makers of those of its operands that are not ready at `place`."""
        makers = (operand.definition for operand in instruction.operands)
        return {maker for maker in makers if maker and self.ready.get(maker, 0) > place}

    def _bring_feeders(self, load: AssemblyInstruction, place: int) -> None:
        for feeder in self._feeders(load, place)[1]:
            self._move(feeder, place)

    def _move(self, instruction: AssemblyInstruction, place: int) -> None:
        self.arrivals[place].append(instruction)
        self.ready[instruction] = place

    def _issue(self, batch: list[AssemblyInstruction], place: int) -> None:
        # With their fallbacks set first, loads under one mask need EXEC changed only once.
        masks: dict[Operand | None, list[AssemblyInstruction]] = {None: []}
        for load in batch:
            self._bring_feeders(load, place)
            masks.setdefault(load.predicate, []).append(load)
        for load in batch:
            if load.tied:
                self.arrivals[place] += self._copy_fallbacks(load)
        for loads in masks.values():
            for load in loads:
                self._move(load, place)

    def _copy_fallbacks(self, load: AssemblyInstruction) -> list[AssemblyInstruction]:
        free = len(load.inputs) - len(load.outputs)
        copies = tuple(self.kernel.register(I32) for _ in load.outputs)
        moves = [
            AssemblyInstruction(ops.MOVE, (copy,), (fallback,), None, load.source)
            for copy, fallback in zip(copies, load.inputs[free:], strict=True)
        ]
        load.inputs = load.inputs[:free] + copies
        return moves
