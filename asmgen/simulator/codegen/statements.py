"""Writes statements as LLVM IR, in a function that has `%worker` and `%table`."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from asmgen.simulator.codegen import copies, scheduler
from asmgen.simulator.codegen.access import Access, access_symbol
from asmgen.simulator.codegen.atomics import atomic_symbol
from asmgen.simulator.codegen.barriers import arrive_symbol
from asmgen.simulator.codegen.log import record_symbol
from asmgen.simulator.codegen.monitor import watch_symbol
from asmgen.simulator.codegen.scheduler import Region, Worker
from asmgen.simulator.codegen.tally import tally_symbol
from asmgen.simulator.codegen.writer import Term, Writer
from asmgen.simulator.program.analysis import sole_pointer
from asmgen.simulator.program.blocks import (
    Arrive,
    Assign,
    Atomic,
    Ballot,
    Commit,
    LateStore,
    Load,
    Record,
    Site,
    Space,
    Statement,
    Store,
    Trap,
    Wait,
    Watch,
)
from asmgen.simulator.program.values import Value, Variable, resize
from asmgen.simulator.trace import WARP_SIZE

REGION_BYTES = ctypes.sizeof(Region)


class Setting(NamedTuple):
    """What the statements of one kernel need to know of the whole."""

    lanes: int
    sites: Sequence[Site]
    # The row of the lane table that says which copy of a space each lane has.
    owner_rows: Mapping[Space, int]
    # The fact of each access's address.
    addresses: Mapping[Statement, int]


class StatementWriter(Writer, ABC):
    """A subclass says where the variables are kept."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting.lanes)
        self.setting = setting

    @abstractmethod
    def write(self, variable: Variable, term: Term) -> None: ...

    def number(self, number: int) -> str:
        """An i64 that differs between statements which are otherwise alike."""
        return str(number)

    def scratch_space(self) -> list[str]:
        """The function's first lines: room for what is passed to the library in memory."""
        return [
            f"%operands = alloca [{max(4 * self.lanes, WARP_SIZE)} x i64]",
            f"%answers = alloca [{self.lanes} x i32]",
        ]

    def call_library(self, symbol: str, pointers: Sequence[str], *words: int | str) -> None:
        arguments = [("ptr", name) for name in pointers] + [("i64", str(word)) for word in words]
        self.lines.append(self.call_text(symbol, "void", arguments))

    def field(self, pointer: str, offset: int | str) -> str:
        return self.compute(f"getelementptr i8, ptr {pointer}, i64 {offset}")

    def load_term(self, address: str, bits: int, varying: bool) -> Term:
        text = self.emit(f"load {self.type_of(bits, varying)}, ptr {address}, align 1")
        return Term(text, bits, varying)

    # Masks

    def _lane_bits(self, guard: Term | None) -> str:
        """A 64-bit word with a bit for each lane in which the guard holds."""
        every_lane = (1 << self.lanes) - 1
        if guard is None:
            return str(every_lane)
        if not guard.varying:
            return self.compute(f"select {self.typed(guard, False)}, i64 {every_lane}, i64 0")
        bits = self.compute(f"bitcast {self.typed(guard, True)} to i{self.lanes}")
        return bits if self.lanes == 64 else self.compute(f"zext i{self.lanes} {bits} to i64")

    def in_any_lane(self, guard: Term) -> str:
        if not guard.varying:
            return self.spell(guard, False)
        return self.compute(f"icmp ne i64 {self._lane_bits(guard)}, 0")

    # Statements

    def write_statement(self, statement: Statement) -> None:
        known: dict[Value, Term] = {}
        words: tuple[int | str, ...]
        guard = self.evaluate(statement.guard, known) if statement.guard else None
        match statement:
            case Assign():
                terms = [self.evaluate(value, known) for value in statement.values]
                for target, term in zip(statement.targets, terms, strict=True):
                    self.write(
                        target, self.choose(guard, term, self.read(target)) if guard else term
                    )
            case Atomic():
                self._write_atomic(statement, guard, known)
            case LateStore():
                self._write_late_store(statement, guard, known)
            case Commit():
                words = (self.lanes, self._lane_bits(guard))
                self.call_library(copies.commit_symbol(), ["%worker"], *words)
            case Wait():
                words = (self.lanes, self._lane_bits(guard), self.number(statement.allowed))
                self.call_library(copies.wait_symbol(), ["%worker"], *words)
            case Load(length=Value() as length):
                self._write_fetch(statement, length, guard, known)
            case Load() | Store():
                self._write_access(statement, guard, known)
            case Arrive():
                self._pass_rows((statement.barrier, statement.threads), known)
                words = (self._lane_bits(guard), self.number(statement.site), int(statement.waits))
                self.call_library(arrive_symbol(), ["%worker", "%operands"], *words)
            case Ballot():
                word, bits = self._lane_bits(guard), statement.target.bits
                word = word if bits == 64 else self.compute(f"trunc i64 {word} to i{bits}")
                self.write(statement.target, Term(word, bits))
            case Trap():
                words = (self._lane_bits(guard), self.number(statement.site), 0)
                self.call_library(scheduler.fault_symbol(), ["%worker"] * 2, *words)
            case Watch():
                self._write_watch(statement, guard, known)
            case Record():
                self._write_record(statement, guard, self.evaluate(statement.value, known))

    def _write_record(self, record: Record, guard: Term | None, term: Term) -> None:
        data = self.typed(term, term.varying, term.floating) if term.bits > 1 else None
        self.lines.append(f"store {data or f'i64 {self._lane_bits(term)}'}, ptr %operands, align 8")
        words = (
            self.number(record.tag),
            int(record.starts_step),
            int(term.varying),
            self._lane_bits(guard),
        )
        arguments = [("ptr", "%worker"), ("ptr", "%operands"), *(("i64", str(w)) for w in words)]
        symbol = tally_symbol() if record.is_tallied else record_symbol()
        self.lines.append(self.call_text(symbol, "void", arguments))

    def _row(self, row: int) -> str:
        return self.field("%operands", 8 * self.lanes * row)

    def _pass_rows(self, values: Sequence[Value], known: dict[Value, Term]) -> None:
        """Puts each value in a row of `%operands`, with a 64-bit word for each lane."""
        for row, value in enumerate(values):
            operand = self.typed(self.evaluate(resize(value, 64), known), True)
            self.lines.append(f"store {operand}, ptr {self._row(row)}, align 8")

    def _call_on_rows(
        self, symbol: str, access: Load | Store, guard: Term | None, *more_pointers: str
    ) -> None:
        pointers = ("%worker", *more_pointers, self._region(access), "%operands")
        self.call_library(symbol, pointers, self._lane_bits(guard), self.number(access.site))

    def _write_atomic(self, atomic: Atomic, guard: Term | None, known: dict[Value, Term]) -> None:
        self._pass_rows((atomic.address + atomic.offset, *atomic.values), known)
        self._call_on_rows(atomic_symbol(atomic, self.lanes), atomic, guard, "%table")
        words = Variable(64)
        self.terms[words] = self.load_term("%operands", 64, True)
        self.write(atomic.target, self.evaluate(resize(words, atomic.target.bits), known))

    def _write_fetch(
        self, load: Load, length: Value, guard: Term | None, known: dict[Value, Term]
    ) -> None:
        count, bits = len(load.targets), load.targets[0].bits
        kind = f"<{count * self.lanes} x i{bits}>"
        self._pass_rows((load.address + load.offset, length), known)
        self.lines.append(f"store {kind} zeroinitializer, ptr {self._row(2)}, align 8")
        self._call_on_rows(copies.fetch_symbol(self.lanes, count * bits // 8), load, guard)
        data = self.emit(f"load {kind}, ptr {self._row(2)}, align 8")
        for index, target in enumerate(load.targets):
            column = self.rearrange(kind, data, "poison", range(index, count * self.lanes, count))
            self.write(target, Term(column, bits, True))

    def _write_late_store(
        self, store: LateStore, guard: Term | None, known: dict[Value, Term]
    ) -> None:
        self._pass_rows((store.address + store.offset,), known)
        parts = [self.spell(self.evaluate(value, known), True) for value in store.values]
        count, length = len(parts), self.lanes
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [self.rearrange(f"<{length} x i32>", *x, range(2 * length)) for x in pairs]
            length *= 2
        kind = f"<{length} x i32>"
        by_lane = (at % count * self.lanes + at // count for at in range(length))
        data = self.rearrange(kind, parts[0], "poison", by_lane)
        self.lines.append(f"store {kind} {data}, ptr {self._row(1)}, align 8")
        self._call_on_rows(copies.start_symbol(self.lanes, 4 * count), store, guard)

    def _write_watch(self, watch: Watch, guard: Term | None, known: dict[Value, Term]) -> None:
        self._pass_rows((watch.phase, watch.address, watch.data), known)
        words = (self._lane_bits(guard), self.number(watch.site), watch.size)
        pointers = ("%worker", "%table", "%operands", "%answers")
        self.call_library(watch_symbol(watch.event), pointers, self.lanes, *words)
        if watch.unset:
            self.write(watch.unset, self.load_term("%answers", 32, True))

    def _region(self, statement: Load | Store) -> str:
        if statement.space is not Space.GLOBAL:
            return self.field("%worker", getattr(Worker, statement.space.value).offset)
        pointer = sole_pointer(self.setting.addresses[statement])
        if pointer is not None:
            offset = ctypes.sizeof(Worker) + REGION_BYTES * pointer
        else:
            offset = Worker.recent.offset + REGION_BYTES * statement.site % Worker.recent.size
        return self.field("%worker", self.number(offset))

    def _write_access(
        self, statement: Load | Store, guard: Term | None, known: dict[Value, Term]
    ) -> None:
        """Calls the library. An access on which all lanes agree is made once, as one lane."""
        stores = isinstance(statement, Store)
        elements = statement.values if isinstance(statement, Store) else statement.targets
        operands = [self.evaluate(statement.address, known)]
        if (row := self.setting.owner_rows.get(statement.space)) is not None:
            operands.append(self.load_term(self.field("%table", 4 * row * self.lanes), 32, True))
        if stores:
            operands += [self.evaluate(element, known) for element in elements]
        varying = any(operand.varying for operand in operands)
        lanes, bits = self.lanes if varying else 1, elements[0].bits
        alignment, masked = self.setting.sites[statement.site].alignment, guard is not None
        access = Access(stores, lanes, bits, len(elements), alignment, masked, row is not None)

        values = ["%worker", self._region(statement), self.number(statement.offset)]
        values += [self._lane_bits(guard), self.number(statement.site)]
        values += [self.spell(operand, varying) for operand in operands]
        arguments = list(zip(access.parameter_types, values, strict=True))
        call = self.call_text(access_symbol(access), access.result_type, arguments)
        if isinstance(statement, Store):
            self.lines.append(call)
            return
        loaded = self.emit(call)
        for index, target in enumerate(statement.targets):
            element = self.emit(f"extractvalue {access.result_type} {loaded}, {index}")
            self.write(target, Term(element, bits, varying))
