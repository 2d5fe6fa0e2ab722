"""What is known of one kernel, as plain data. The page and the terminal view both read only this.

An instruction is a *node*: a number that stays with it from pass to pass, while its text changes.
"""

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from asmgen.compiler.limits import Shape
from asmgen.frontend.listings import CLine, UOpLine
from asmgen.frontend.schedule.description import Description


class Mark(enum.StrEnum):
    """What a pass did to a line."""

    KEPT = " "
    ADDED = "+"
    CHANGED = "~"
    MOVED = "^"
    REMOVED = "-"


class Note(NamedTuple):
    """What an instruction does, why it is there, and the nodes that the reason speaks of."""

    meaning: str
    why: str = ""
    causes: tuple[int, ...] = ()


class Line(NamedTuple):
    text: str
    node: int
    note: Note
    mark: Mark = Mark.KEPT


@dataclass
class Stage:
    """The stream after one pass, with the lines that it removed left in their places."""

    name: str
    summary: str
    lines: list[Line]
    # Pairs of a node of the stage before, and another of this stage that carries on its work.
    links: list[tuple[int, int]]

    @property
    def stream(self) -> list[Line]:
        return [line for line in self.lines if line.mark is not Mark.REMOVED]

    @property
    def changes(self) -> dict[Mark, int]:
        marks = [line.mark for line in self.lines]
        return {mark: marks.count(mark) for mark in Mark if mark is not Mark.KEPT and mark in marks}


@dataclass
class AssemblyLine:
    """A line of the final text. `place` is its instruction's index in the last stage's stream.

    The instruction that ends a kernel is the printer's own, so it has a `meaning` and no place.
    """

    text: str
    place: int | None = None
    encoding: bytes = b""
    meaning: str = ""


class RegisterFileUse(NamedTuple):
    name: str
    used: int
    limit: int | None
    spill_slots: int
    # At each instruction, how many of its registers hold a value that is wanted or just written.
    pressure: list[int]


class LiveRegister(NamedTuple):
    """A real register. In a span `(a, b)`, it holds a wanted value from instruction a to b.

    A value that the chip provides at the launch starts at -1.
    """

    name: str
    file: int
    spans: list[tuple[int, int]]
    writes: list[int]
    reads: list[int]


class Fact(NamedTuple):
    name: str
    value: str
    remark: str = ""


class Source(NamedTuple):
    """A line of the user's Python: where it is, as `model.py:12`, and what called its function."""

    place: str
    text: str
    caller: str


@dataclass
class Report:
    name: str
    source: Source | None
    schedule: Description
    target: str
    chip: str
    grid: Shape
    block: Shape
    # Unless it has the script's own, the variables are made up too, and the grid follows them.
    has_own_inputs: bool
    variables: dict[str, int]
    # A kernel that was built in Python has those lines in the place of UOps, and no C.
    is_built: bool
    uops: list[UOpLine]
    c: list[CLine]
    # tinygrad must lower the kernel again for this, which takes longer than all the rest.
    host_c: Callable[[], str | None]
    assembly: list[AssemblyLine]
    stages: list[Stage] = field(default_factory=list)
    # For each node, the UOp that it came from, if that is known.
    sources: list[int | None] = field(default_factory=list)
    files: list[RegisterFileUse] = field(default_factory=list)
    registers: list[LiveRegister] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    # One warp's steps as the page reads them, or why there are none.
    trace: dict[str, object] | str = "No steps were asked for."

    @property
    def stream(self) -> list[Line]:
        """The finished instructions."""
        return self.stages[-1].stream if self.stages else []
