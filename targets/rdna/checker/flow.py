"""A kernel's control flow, and the dataflow solver that the rules are written for.

A rule that depends on history gives a state at the entry, what one instruction does to a state, and
how the states of two paths join. It gets back the state before every instruction, true for all
paths to it, round loops too. States are immutable, so neighbours share them.
"""

import heapq
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from asmgen.errors import CompileError
from asmgen_targets.rdna.binary import CodeObject, Instruction
from asmgen_targets.rdna.binary.instruction import SCALAR_ALU, VECTOR_ALU
from asmgen_targets.rdna.checker.registers import register_set

State = TypeVar("State")

_NEVER_FALLS_THROUGH = ("s_endpgm", "s_branch", "s_setpc_b64")


class Step:
    """An instruction that can be reached, with the sets of registers that it reads and writes."""

    def __init__(self, instruction: Instruction) -> None:
        self.instruction = instruction
        self.reads, self.writes = register_set(instruction.reads), register_set(instruction.writes)
        self.is_valu = instruction.encoding in VECTOR_ALU
        self.is_salu = instruction.encoding in SCALAR_ALU
        self.index = 0  # In `Kernel.steps`.
        self.successors: list[Step] = []
        self.predecessors: list[Step] = []


def next_addresses(instruction: Instruction) -> list[int]:
    addresses = [] if instruction.target is None else [instruction.target]
    if instruction.mnemonic not in _NEVER_FALLS_THROUGH:
        addresses.append(instruction.address + instruction.size)
    return addresses


class Kernel:
    """The instructions of a code object that can be reached, in the order of their addresses."""

    def __init__(self, code_object: CodeObject) -> None:
        self.code_object = code_object
        self.chip = code_object.chip
        self.descriptor = code_object.descriptor
        # All but the padding, by address.
        self.instructions = {
            each.address: each
            for each in code_object.instructions()
            if each.mnemonic != "s_code_end"
        }
        if code_object.entry not in self.instructions:
            raise CompileError("cannot check the code object: its entry is in the padding")
        self.steps = self._reachable()

    def _reachable(self) -> list[Step]:
        entry = self.code_object.entry
        found = {entry: Step(self.instructions[entry])}
        unvisited = [found[entry]]
        while unvisited:
            step = unvisited.pop()
            for address in next_addresses(step.instruction):
                if address not in self.instructions:
                    continue
                if address not in found:
                    found[address] = Step(self.instructions[address])
                    unvisited.append(found[address])
                step.successors.append(found[address])
                found[address].predecessors.append(step)
        steps = [found[address] for address in sorted(found)]
        for index, step in enumerate(steps):
            step.index = index
        return steps

    def solve(
        self,
        start: State,
        advance: Callable[[State, Step], State],
        join: Callable[[State, State], State],
        cross: Callable[[State, Step, Step], State] | None = None,
    ) -> list[State]:
        """The state before each step. `cross` adjusts a state for the way that a branch goes."""
        before = {0: start}
        # Taking the lowest address first settles an inner loop before the code that follows it.
        waiting = [0]
        while waiting:
            index = heapq.heappop(waiting)
            if waiting and waiting[0] == index:
                continue
            step = self.steps[index]
            after = advance(before[index], step)
            for successor in step.successors:
                state = after
                if cross and len(step.successors) > 1:
                    state = cross(state, step, successor)
                known = before.get(successor.index)
                if known is not None:
                    state = join(known, state)
                if state != known:
                    before[successor.index] = state
                    heapq.heappush(waiting, successor.index)
        return [before[index] for index in range(len(self.steps))]


class Cause(NamedTuple):
    instruction: Instruction | None
    is_certain: bool


_Test = Callable[[Step], object]


def find_cause(step: Step, is_cause: _Test, holds_after: _Test) -> Cause:
    """The nearest cause before `step`, on a path along which the danger holds throughout.

    Two branches on one condition allow only two of their four paths, and we do not know conditions.
    So the danger is certain only if no path is free of it, or one with it takes no such branch.
    """
    region = list(_walk_back(step, lambda each: holds_after(each) and not is_cause(each)))
    causes = [each for each in region if holds_after(each) and is_cause(each)]
    has_clean_path = not all(map(holds_after, region))
    straight = _walk_back(step, lambda each: holds_after(each) and not _skips_ahead(each))
    is_certain = not has_clean_path or not set(causes).isdisjoint(straight)
    return Cause(causes[0].instruction if causes else None, is_certain)


def _skips_ahead(step: Step) -> bool:
    """Whether it is a scalar condition's branch, and not the one that repeats a loop."""
    branch = step.instruction
    is_scalar = branch.mnemonic.startswith(("s_cbranch_scc", "s_cbranch_vcc"))
    return is_scalar and (branch.target or 0) > branch.address


def _walk_back(step: Step, passes: _Test) -> Iterator[Step]:
    """The steps before `step`, the nearest first, up to and with those that it cannot pass."""
    seen = set(step.predecessors)
    unvisited = deque(step.predecessors)
    while unvisited:
        yield (earlier := unvisited.popleft())
        if passes(earlier):
            unvisited.extend(each for each in earlier.predecessors if each not in seen)
            seen.update(earlier.predecessors)
