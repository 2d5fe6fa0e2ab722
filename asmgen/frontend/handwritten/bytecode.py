"""Where Python can go from the instruction that a frame is at, and which names it reads there.

This is liveness analysis, on Python's own bytecode. That is always at hand, while the source of a
function that was typed at a prompt is not.
"""

import bisect
import dis
import functools
import re
from collections.abc import Callable, Iterator
from types import CodeType
from typing import NamedTuple

_ENDS_A_PATH = ("JUMP", "RETURN_VALUE", "RETURN_CONST", "RAISE", "RERAISE")
# Newer Pythons join two of these in one instruction. A comprehension's saving of a name is no read.
_ACCESS = re.compile(r"(LOAD|STORE)_(?:FAST(?!_AND_CLEAR)|DEREF|CLOSURE)")


class Step(NamedTuple):
    """One instruction. Its successors are positions in the list of all."""

    name: str
    line: int | None
    successors: list[int]
    reads: set[str]
    binds: set[str]


class Bytecode:
    def __init__(self, code: CodeType) -> None:
        instructions = list(dis.get_instructions(code))
        self._offsets = [each.offset for each in instructions]
        self.steps = [self._step(at, each) for at, each in enumerate(instructions)]

    def position(self, offset: int) -> int:
        return bisect.bisect_right(self._offsets, offset) - 1

    def is_live(self, name: str, at: int) -> bool:
        """Whether some path from `at` reads `name` before it binds that anew."""
        ends = self._first(at, lambda step: name in step.reads or name in step.binds)
        return any(name in step.reads for step in ends)

    def starts_for_statement(self, at: int) -> bool:
        """Whether a `for` is taking the iterator here, and not `enumerate` or a comprehension."""
        following = next(self._first(at + 1, lambda step: step.name != "EXTENDED_ARG"))
        return (self.steps[at].name, following.name) == ("GET_ITER", "FOR_ITER")

    def is_loop_target(self, name: str) -> bool:
        """Whether some `for` binds `name`."""
        heads = (at + 1 for at, step in enumerate(self.steps) if step.name == "FOR_ITER")
        for at in heads:
            while (step := self.steps[at]).name.startswith(("UNPACK", "STORE")):
                if name in step.binds:
                    return True
                at += 1
        return False

    def line_of_jump(self, at: int) -> int | None:
        """If a `with` is being left here by `break`, `continue` or `return`, the line of that.

        Each way out has its own copy of the call to `__exit__`. The copy for an exception shows
        where the statement's end leads.
        """
        line = self.steps[at].line

        def is_elsewhere(step: Step) -> bool:
            return step.line not in (line, None)

        def next_lines(start: int) -> set[int | None]:
            return {step.line for step in self._first(start, is_elsewhere)}

        for handler, step in enumerate(self.steps):
            is_handler = (step.name, step.line) == ("WITH_EXCEPT_START", line)
            if is_handler and next_lines(handler) != next_lines(at):
                earlier = next(filter(is_elsewhere, reversed(self.steps[:at])), step)
                return max(earlier.line or 0, line or 0)
        return None

    def _first(self, start: int, is_wanted: Callable[[Step], bool]) -> Iterator[Step]:
        """On each path from `start`, the first step that is wanted."""
        pending, seen = [start], set()
        while pending:
            if (at := pending.pop()) not in seen and at < len(self.steps):
                seen.add(at)
                if is_wanted(step := self.steps[at]):
                    yield step
                else:
                    pending += step.successors

    def _step(self, at: int, instruction: dis.Instruction) -> Step:
        name, argument = instruction.opname, instruction.argval
        successors = [] if name.startswith(_ENDS_A_PATH) else [at + 1]
        if instruction.opcode in dis.hasjrel:
            successors += [self.position(argument)] + [at + 1] * name.startswith("JUMP_IF")
        step = Step(
            name, instruction.positions and instruction.positions.lineno, successors, set(), set()
        )
        names = argument if isinstance(argument, tuple) else (argument,)
        for kind, each in zip(_ACCESS.findall(name), names, strict=False):
            if each not in step.binds:
                (step.reads if kind == "LOAD" else step.binds).add(each)
        return step


bytecode_of = functools.lru_cache(maxsize=64)(Bytecode)
