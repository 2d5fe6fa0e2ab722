"""Makes the `Trace` of a warp, by compiling the kernel's own program with records in it.

It needs a program with a `Record` before each instruction, and adds one for each named register
that the instruction writes and each element that it loads or stores:

    step 14;  t = load [a];  r = t    =>    step 14;  t = load [a];  record a, t;  r = t;  record r

Only the instructions that can be among the first steps are compiled.
"""

import ctypes
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from asmgen.errors import LimitError
from asmgen.simulator.codegen.layout import Shape
from asmgen.simulator.codegen.log import Entry, Log
from asmgen.simulator.faults import Quotation, ThreadFaultError, TimeLimitError
from asmgen.simulator.memory import host_buffer
from asmgen.simulator.program.blocks import (
    Assign,
    Atomic,
    Ballot,
    Block,
    Commit,
    LateStore,
    Load,
    Program,
    Record,
    Space,
    Statement,
    Store,
    Wait,
)
from asmgen.simulator.program.graph import Flow, before_barriers, in_order, rewrite
from asmgen.simulator.program.values import TRUE, Value, Variable
from asmgen.simulator.runtime.deadline import time_limit
from asmgen.simulator.runtime.executable import Executable, Extents, Launch
from asmgen.simulator.trace import MAX_STEPS, WARP_SIZE, Lanes, Step, Trace, Transfer, Write

# The warp's own steps are counted, but it may wait for another that never ends.
_MOST_SECONDS = 20


class Register(NamedTuple):
    """What the assembly calls a variable."""

    name: str
    is_scalar: bool = False


class Subject(NamedTuple):
    """What a front end supplies. `identity` and `quote` are those of an `Executable`."""

    program: Program
    registers: Mapping[Variable, Register]
    identity: str
    quote: Callable[[int], Quotation]
    # Applied once the records are in, so that it removes nothing that they read.
    finish: Callable[[Program], Program] = lambda program: program


class _Element(NamedTuple):
    """A part of an access, `start` bytes after its address."""

    is_store: bool
    space: Space
    start: int
    is_late: bool


_Meaning = Register | _Element | Commit | Wait | None


class _Note(NamedTuple):
    """What the records with one tag hold. With no meaning, it is the address of an access."""

    bits: int
    meaning: _Meaning


def trace_warp(
    subject: Subject, launch: Launch, block_index: Shape, warp: int, max_steps: int
) -> Trace:
    """Runs one block, and leaves the launch's memory as it was."""
    name, (width, height, _), count = subject.program.name, launch.grid, math.prod(launch.block)
    if not 0 < max_steps <= MAX_STEPS:
        raise LimitError(f"a trace has 1 to {MAX_STEPS} steps, not {max_steps}")
    if not all(0 <= at < size for at, size in zip(block_index, launch.grid, strict=True)):
        raise LimitError(f"{name} has no block {block_index} in its grid of {launch.grid}")
    if not 0 <= warp * WARP_SIZE < count:
        raise LimitError(f"{name} has no warp {warp} in its block of {count} threads")

    recorder = _Recorder(subject)
    program = _first_steps(subject.program, max_steps)
    program = subject.finish(rewrite(program, recorder.with_records))
    program.warp_size = WARP_SIZE
    identity = f"{subject.identity} trace {max_steps}"
    executable = Executable(program, identity, subject.quote, may_check=False)

    start, data = host_buffer((max_steps + 1) * recorder.most_in_step * ctypes.sizeof(Entry))
    log, fault, is_late = Log(warp, max_steps, start), None, False
    x, y, z = block_index
    try:
        with time_limit(_MOST_SECONDS):
            executable.rehearse(launch, x + width * (y + height * z), ctypes.addressof(log))
    except TimeLimitError:
        is_late = True
    except ThreadFaultError as error:
        fault = str(error)
    is_cut = is_late or log.steps_left < 0

    numbers = np.arange(count)[warp * WARP_SIZE :][:WARP_SIZE]
    indices = np.transpose(np.unravel_index(numbers, launch.block, order="F")).tolist()
    reader = _Reader(recorder.notes, len(numbers), launch.extents, subject.quote)
    for offset in range(0, log.end - start, ctypes.sizeof(Entry)):
        reader.read(Entry.from_buffer(data, offset))
    threads = tuple((x, y, z) for x, y, z in indices)
    initial, *steps = reader.steps
    return Trace(threads, initial.writes, tuple(steps), is_cut, None if is_cut else fault)


def _starts_step(statement: Statement) -> bool:
    return isinstance(statement, Record) and statement.starts_step


def _first_steps(program: Program, max_steps: int) -> Program:
    """A copy that ends where no path can arrive within `max_steps`, except for one step more.

    The way to a barrier stays, since another warp may take longer to get there.
    """
    program = rewrite(program, lambda block: block.statements)
    blocks = in_order(program.entry, program.exit)
    kept = before_barriers(blocks)
    starts = {
        block: [at for at, each in enumerate(block.statements) if _starts_step(each)]
        for block in blocks
    }
    fewest = Flow[int](blocks, min)
    for block, steps in fewest.run([program.entry], 0):
        fewest.send(block.successors, steps + len(starts[block]))
    for block, steps in fewest.at_start.items():
        if block not in kept and (extra := starts[block][max(max_steps - steps, 0) :]):
            del block.statements[extra[0] + 1 :]
            block.condition, block.successors = None, (program.exit,)
    return program


class _Recorder:
    def __init__(self, subject: Subject) -> None:
        self.registers = subject.registers
        self.notes: list[_Note] = []
        self.most_in_step = 1
        self._is_set = subject.program.inputs

    def with_records(self, block: Block) -> Iterator[Statement]:
        first_note, is_setup = len(self.notes), True
        for statement in block.statements:
            if _starts_step(statement):
                first_note, is_setup = len(self.notes), False
            yield statement
            match statement:
                case Assign():
                    for target, value in zip(statement.targets, statement.values, strict=True):
                        is_garbage = isinstance(value, Variable) and value not in self._is_set
                        if not (is_setup and is_garbage):
                            yield from self._record_write(target)
                case Ballot():
                    yield from self._record_write(statement.target)
                case Load():
                    yield from self._record_access(statement, statement.targets, False)
                case Atomic(target=old):
                    yield from self._record_access(statement, (old,), False)
                    new = statement.update(old, *statement.values)
                    yield from self._record_access(statement, (new,), True)
                case Store():
                    yield from self._record_access(statement, statement.values, True)
                case Commit() | Wait():
                    yield self._record(TRUE, statement, statement.guard)
            self.most_in_step = max(self.most_in_step, len(self.notes) - first_note + 1)

    def _record(self, value: Value, meaning: _Meaning, guard: Value | None = None) -> Record:
        self.notes.append(_Note(value.bits, meaning))
        return Record(len(self.notes) - 1, value, guard=guard)

    def _record_write(self, target: Variable) -> Iterator[Record]:
        if target in self.registers:
            yield self._record(target, self.registers[target])

    def _record_access(
        self, access: Load | Store, values: tuple[Value, ...], is_store: bool
    ) -> Iterator[Record]:
        yield self._record(access.address, None, access.guard)
        for index, value in enumerate(values):
            start = access.offset + index * value.bits // 8
            element = _Element(is_store, access.space, start, isinstance(access, LateStore))
            yield self._record(value, element, access.guard)


class _Reader:
    """Turns the log's entries into steps. The first of those stands for the hardware's set-up."""

    def __init__(
        self, notes: list[_Note], lanes: int, extents: Extents, quote: Callable[[int], Quotation]
    ) -> None:
        self.notes = notes
        self.lanes = lanes
        self.extents = extents
        self.quote = functools.cache(quote)
        self.present = (1 << lanes) - 1
        self.steps = [Step(0, None, "", self.present, (), ())]
        self.addresses = np.zeros(lanes, np.uint64)
        # Each lane's closed groups, and the late stores in flight with their group in each lane.
        self.groups = [0] * lanes
        self.in_flight: list[tuple[Transfer, list[int]]] = []

    def read(self, entry: Entry) -> None:
        if entry.starts_step:
            text, position, line, *_ = self.quote(entry.tag)
            mask = int.from_bytes(entry.data[:8], "little") & entry.mask & self.present
            self.steps.append(Step(position or 0, line, text, mask, (), ()))
            return
        (bits, meaning), step = self.notes[entry.tag], self.steps[-1]
        values = self._values(entry, bits)
        if meaning is None:
            self.addresses = np.array(values, np.uint64)
        elif isinstance(meaning, _Element):
            transfers = tuple(self._transfers(meaning, bits, values, entry.mask))
            if meaning.is_late:
                self.in_flight += [(each, self.groups) for each in transfers]
            else:
                self.steps[-1] = step._replace(transfers=step.transfers + transfers)
        elif isinstance(meaning, Commit):
            self.groups = [n + (entry.mask >> lane & 1) for lane, n in enumerate(self.groups)]
        elif isinstance(meaning, Wait):
            self.steps[-1] = step._replace(transfers=tuple(self._land(meaning, entry.mask)))
        elif meaning.is_scalar or step.mask:
            written = (values[0],) if meaning.is_scalar else _only(values, step.mask)
            others = (each for each in step.writes if each.register != meaning.name)
            write = Write(meaning.name, bits, written, meaning.is_scalar)
            self.steps[-1] = step._replace(writes=(*others, write))

    def _land(self, wait: Wait, mask: int) -> Iterator[Transfer]:
        """The late stores that a wait in the lanes of `mask` completes."""
        in_flight, self.in_flight = self.in_flight, []
        for transfer, groups in in_flight:
            lanes = [lane for lane, at in enumerate(transfer.offsets) if at is not None]
            is_due = [
                now - group > wait.allowed for now, group in zip(self.groups, groups, strict=True)
            ]
            due = mask & sum(is_due[lane] << lane for lane in lanes)
            if due:
                yield _in_lanes(transfer, due)
            if left := sum(1 << lane for lane in lanes) & ~due:
                self.in_flight.append((_in_lanes(transfer, left), groups))

    def _values(self, entry: Entry, bits: int) -> list[int]:
        if bits == 1:
            flags = int.from_bytes(entry.data[:8], "little")
            return [flags >> lane & 1 for lane in range(self.lanes)]
        values: list[int] = np.frombuffer(entry.data, f"<u{bits // 8}", self.lanes).tolist()
        return values if entry.is_varying else values[:1] * self.lanes

    def _transfers(
        self, element: _Element, bits: int, values: list[int], mask: int
    ) -> Iterator[Transfer]:
        """One for each buffer that the lanes reach. The arguments lie in none."""
        is_store, space, start, _ = element
        addresses = self.addresses + np.uint64(start % 2**64)
        areas = enumerate(self.extents) if space is Space.GLOBAL else [(None, (0, 2**63))]
        for buffer, (base, size) in areas:
            offsets = addresses - np.uint64(base)
            inside = np.packbits(offsets < size, bitorder="little").tobytes()
            if lanes := mask & int.from_bytes(inside, "little"):
                places = _only(offsets.tolist(), lanes)
                yield Transfer(is_store, space.value, buffer, bits, places, _only(values, lanes))
                mask &= ~lanes


def _in_lanes(transfer: Transfer, mask: int) -> Transfer:
    offsets, values = _only(transfer.offsets, mask), _only(transfer.values, mask)
    return transfer._replace(offsets=offsets, values=values)


def _only(values: Sequence[int | None], mask: int) -> Lanes:
    if mask == (1 << len(values)) - 1:
        return tuple(values)
    return tuple([value if mask >> lane & 1 else None for lane, value in enumerate(values)])
