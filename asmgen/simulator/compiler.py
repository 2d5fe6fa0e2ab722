"""Compiles a program to the LLVM function that runs one vector of its threads.

    i32 entry(ptr worker, ptr lane_table, ptr saved_state, i32 place_to_resume)

Within a block a variable is just the name of its latest value. Between blocks it lives in a stack
slot, a scalar or a vector as the analysis says, and LLVM turns the slots into registers.
"""

import ctypes
from typing import NamedTuple

from asmgen.errors import LimitError
from asmgen.simulator import layout, scheduler
from asmgen.simulator.access import Access, access_symbol
from asmgen.simulator.analysis import VARYING, Facts, most_live, pointer_fact, sole_pointer
from asmgen.simulator.divergence import vectorise
from asmgen.simulator.host import ENTRY, Unit
from asmgen.simulator.log import record_symbol
from asmgen.simulator.monitor import watch_symbol
from asmgen.simulator.program import (
    ACTIVE,
    BLOCK_INDEX,
    BLOCK_SIZE,
    GRID_SIZE,
    PRESENT,
    SLOT,
    THREAD_INDEX,
    Assign,
    Ballot,
    Block,
    Load,
    Program,
    Record,
    Space,
    Statement,
    Store,
    Trap,
    Watch,
)
from asmgen.simulator.scheduler import Region, Worker
from asmgen.simulator.trace import WARP_SIZE
from asmgen.simulator.values import TRUE, Value, Variable, compare, intrinsic
from asmgen.simulator.writer import Term, Writer

_REGION_BYTES = ctypes.sizeof(Region)
# Live variables are spilled to the host's stack, which a huge kernel must not overflow.
_STACK_BYTES = 1 << 20


class Needs(NamedTuple):
    """What a launch must know about the compiled code."""

    # The room for one vector's variables while it waits at a barrier.
    state_bytes: int
    statements: int
    # A bit for each pointer argument through which the kernel may store.
    written_pointers: int


class _Input(NamedTuple):
    """Where a variable's first value lies."""

    pointer: str
    offset: int
    fact: int = 0


def compile_program(program: Program, variant: layout.Variant) -> Unit:
    return _KernelWriter(program, variant).unit()


def _prologue(program: Program, variant: layout.Variant) -> tuple[Block, dict[Variable, _Input]]:
    """The block that sets up a thread, and the inputs that it and the program read."""

    def row(index: int, varying: bool) -> _Input:
        return _Input("%table", 4 * index * variant.lanes, VARYING if varying else 0)

    owner, present, blocks, *team = (Variable(32) for _ in range(6))
    inputs = {
        owner: row(layout.BLOCK_ROW, True),
        present: row(layout.PRESENT_ROW, True),
        SLOT: row(layout.SLOT_ROW, True),
        blocks: _Input("%worker", Worker.blocks_per_team.offset),
    }
    for axis in range(3):
        inputs[THREAD_INDEX[axis]] = row(axis, variant.varying_axes[axis])
        inputs[BLOCK_SIZE[axis]] = _Input("%worker", Worker.block_size.offset + 8 * axis)
        inputs[GRID_SIZE[axis]] = _Input("%worker", Worker.grid_size.offset + 8 * axis)
        inputs[team[axis]] = _Input("%worker", Worker.team_index.offset + 8 * axis)
    pointers = {offset: pointer_fact(i) for i, offset in enumerate(program.pointer_offsets)}
    start = ctypes.sizeof(Worker) + _REGION_BYTES * len(pointers)
    for (offset, bits), variable in program.arguments.items():
        inputs[variable] = _Input("%worker", start + offset, pointers[offset] if bits == 64 else 0)

    index: list[Value] = list(team)
    if (packed := variant.packed_axis) is not None:
        index[packed] = intrinsic("umin", team[packed] * blocks + owner, GRID_SIZE[packed] - 1)
    setup = Assign((*BLOCK_INDEX, PRESENT, ACTIVE), (*index, compare("ne", present, 0), TRUE))
    return Block([setup], (program.entry,)), inputs


class _KernelWriter(Writer):
    def __init__(self, program: Program, variant: layout.Variant) -> None:
        super().__init__(variant.lanes)
        self.variant = variant
        self.sites = program.sites
        # The row of the lane table that says which copy of a space each lane has.
        self.owner_rows = {Space.LOCAL: layout.SLOT_ROW}
        if variant.packed_axis is not None:
            self.owner_rows[Space.SHARED] = layout.BLOCK_ROW
        entry, self.inputs = _prologue(program, variant)
        facts = {variable: source.fact for variable, source in self.inputs.items()}
        self.blocks, live, self.analysis = vectorise(entry, program.exit, facts, self.owner_rows)
        if most_live(self.blocks, live) > (limit := _STACK_BYTES // (8 * variant.lanes)):
            raise LimitError(f"{program.name}: the simulator holds at most {limit} live registers")
        self.position = {block: index for index, block in enumerate(self.blocks)}
        self.slots: dict[tuple[Variable, bool], str] = {}
        self.facts: Facts = {}
        self.written: set[Variable] = set()
        self.resume_labels: list[str] = []
        self.state_bytes = 0

    def unit(self) -> Unit:
        for block in self.blocks:
            self._write_block(block)
        self.lines += ["stop:", f"ret i32 {scheduler.FINISHED}"]
        places = enumerate(self.resume_labels, scheduler.START + 1)
        self.lines[:0] = [
            *(
                f"{slot} = alloca {self.type_of(variable.bits, varying)}"
                for (variable, varying), slot in self.slots.items()
            ),
            f"%operands = alloca [{max(3 * self.lanes, WARP_SIZE)} x i64]",
            f"%answers = alloca [{self.lanes} x i32]",
            "switch i32 %place, label %block0 [",
            *(f"i32 {place}, label %{label}" for place, label in places),
            "]",
        ]
        text = self.function(f"i32 {ENTRY}(ptr %worker, ptr %table, ptr %state, i32 %place)")
        statements = sum(len(block.statements) for block in self.blocks)
        return Unit(text, Needs(self.state_bytes, statements, self._written_pointers()))

    def _written_pointers(self) -> int:
        written = 0
        for access, fact in self.analysis.addresses.items():
            if isinstance(access, Store) and access.space is Space.GLOBAL:
                pointer = sole_pointer(fact)
                written |= -1 if pointer is None else 1 << pointer
        return written

    # Variables

    def _slot(self, variable: Variable, varying: bool) -> str:
        return self.slots.setdefault((variable, varying), f"%slot{len(self.slots)}")

    def _field(self, pointer: str, offset: int) -> str:
        return self.compute(f"getelementptr i8, ptr {pointer}, i64 {offset}")

    def _load_term(self, address: str, bits: int, varying: bool) -> Term:
        text = self.emit(f"load {self.type_of(bits, varying)}, ptr {address}, align 1")
        return Term(text, bits, varying)

    def read(self, variable: Variable) -> Term:
        term = self.terms.get(variable)
        if term is None:
            varying = bool(self.facts[variable] & VARYING)
            term = self._load_term(self._slot(variable, varying), variable.bits, varying)
            self.terms[variable] = term
        return term

    def _write(self, variable: Variable, term: Term) -> None:
        self.terms[variable] = term
        self.written.add(variable)

    def _read_inputs(self) -> None:
        for variable, fact in self.facts.items():
            term = Term(variable.detail, variable.bits)
            if source := self.inputs.get(variable):
                address = self._field(source.pointer, source.offset)
                term = self._load_term(address, variable.bits, bool(fact & VARYING))
            self._write(variable, term)

    def _hand_over(self, successor: Block) -> None:
        """Puts each variable in the slot where `successor` expects it."""
        for variable, fact in self.analysis.at_start[successor].items():
            if variable in self.written or (fact ^ self.facts[variable]) & VARYING:
                varying = bool(fact & VARYING)
                value = self.typed(self.read(variable), varying)
                self.lines.append(f"store {value}, ptr {self._slot(variable, varying)}")

    # Control flow

    def _write_block(self, block: Block) -> None:
        self.start_block(f"block{self.position[block]}")
        self.terms, self.written, self.facts = {}, set(), self.analysis.at_start[block]
        if block is self.blocks[0]:
            self._read_inputs()
        for statement in block.statements:
            self._write_statement(statement)
        for successor in block.successors:
            self._hand_over(successor)
        if not block.successors:
            self.lines.append("br label %stop")
            return

        labels = [self._edge_label(block, successor) for successor in block.successors]
        if block.condition:
            taken = self._any(self.evaluate(block.condition, {}))
            self.lines.append(f"br i1 {taken}, label %{labels[0]}, label %{labels[1]}")
        elif block.barrier and not self.variant.one_vector:
            self._suspend(block.successors[0], labels[0])
        else:
            self.lines.append(f"br label %{labels[0]}")
        for successor in dict.fromkeys(block.successors):
            if self.position[successor] <= self.position[block]:
                self._write_backward_edge(block, successor)

    def _edge_label(self, block: Block, successor: Block) -> str:
        source, target = self.position[block], self.position[successor]
        return f"block{target}" if target > source else f"back{source}.{target}"

    def _write_backward_edge(self, block: Block, header: Block) -> None:
        """Every loop burns fuel, so that an endless one can be stopped."""
        label, target = self._edge_label(block, header), self.position[header]
        loop = self.blocks[target : self.position[block] + 1]
        self.start_block(label)
        address = self._field("%worker", Worker.fuel.offset)
        fuel = self.emit(f"load i64, ptr {address}")
        fuel = self.emit(f"sub i64 {fuel}, {sum(len(each.statements) + 1 for each in loop)}")
        self.lines.append(f"store i64 {fuel}, ptr {address}")
        empty = self.emit(f"icmp slt i64 {fuel}, 0")
        self.lines.append(f"br i1 {empty}, label %{label}.poll, label %block{target}")
        self.start_block(f"{label}.poll")
        line = next((each.line for each in reversed(loop) if each.line), 0)
        arguments = [("ptr", "%worker"), ("i64", str(line))]
        poll = self.call_text(scheduler.poll_symbol(), "i1", arguments)
        self.lines.append(f"br i1 {self.emit(f'{poll} cold')}, label %stop, label %block{target}")

    def _suspend(self, successor: Block, label: str) -> None:
        """Returns to the scheduler at a barrier, and writes the way back in."""
        saved, offset = [], 0
        for variable, fact in self.analysis.at_start[successor].items():
            varying = bool(fact & VARYING)
            saved.append((self._slot(variable, varying), variable.bits, varying, offset))
            offset += -(-variable.bits * (self.lanes if varying else 1) // 8)
        self.state_bytes = max(self.state_bytes, offset)

        def copy(source: str, target: str, bits: int, varying: bool) -> None:
            value = self.typed(self._load_term(source, bits, varying), varying)
            self.lines.append(f"store {value}, ptr {target}, align 1")

        for slot, bits, varying, offset in saved:
            copy(slot, self._field("%state", offset), bits, varying)
        self.resume_labels.append(f"resume{len(self.resume_labels)}")
        self.lines.append(f"ret i32 {scheduler.START + len(self.resume_labels)}")
        self.start_block(self.resume_labels[-1])
        for slot, bits, varying, offset in saved:
            copy(self._field("%state", offset), slot, bits, varying)
        self.lines.append(f"br label %{label}")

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

    def _any(self, guard: Term) -> str:
        if not guard.varying:
            return self.spell(guard, False)
        return self.compute(f"icmp ne i64 {self._lane_bits(guard)}, 0")

    # Statements

    def _write_statement(self, statement: Statement) -> None:
        known: dict[Value, Term] = {}
        guard = self.evaluate(statement.guard, known) if statement.guard else None
        match statement:
            case Assign():
                terms = [self.evaluate(value, known) for value in statement.values]
                for target, term in zip(statement.targets, terms, strict=True):
                    self._write(
                        target, self.choose(guard, term, self.read(target)) if guard else term
                    )
            case Load() | Store():
                self._write_access(statement, guard, known)
            case Ballot():
                word, bits = self._lane_bits(guard), statement.target.bits
                word = word if bits == 64 else self.compute(f"trunc i64 {word} to i{bits}")
                self._write(statement.target, Term(word, bits))
            case Trap():
                words = (self._lane_bits(guard), str(statement.site), "0")
                arguments = [("ptr", "%worker")] * 2 + [("i64", word) for word in words]
                self.lines.append(self.call_text(scheduler.fault_symbol(), "void", arguments))
            case Watch():
                self._write_watch(statement, guard, known)
            case Record():
                self._write_record(statement, guard, self.evaluate(statement.value, known))

    def _write_record(self, record: Record, guard: Term | None, term: Term) -> None:
        data = self.typed(term, term.varying, term.floating) if term.bits > 1 else None
        self.lines.append(f"store {data or f'i64 {self._lane_bits(term)}'}, ptr %operands, align 8")
        words = (record.tag, int(record.starts_step), int(term.varying), self._lane_bits(guard))
        arguments = [("ptr", "%worker"), ("ptr", "%operands"), *(("i64", str(w)) for w in words)]
        self.lines.append(self.call_text(record_symbol(), "void", arguments))

    def _write_watch(self, watch: Watch, guard: Term | None, known: dict[Value, Term]) -> None:
        for row, value in enumerate((watch.phase, watch.address, watch.data)):
            operand = self.typed(self.evaluate(value, known), True)
            address = self._field("%operands", 8 * self.lanes * row)
            self.lines.append(f"store {operand}, ptr {address}, align 8")
        words = (self.lanes, self._lane_bits(guard), watch.event.value, watch.site, watch.size)
        arguments = [("ptr", name) for name in ("%worker", "%table", "%operands", "%answers")]
        arguments += [("i64", str(word)) for word in words]
        self.lines.append(self.call_text(watch_symbol(), "void", arguments))
        if watch.unset:
            self._write(watch.unset, self._load_term("%answers", 32, True))

    def _region(self, statement: Load | Store) -> str:
        if statement.space is not Space.GLOBAL:
            return self._field("%worker", getattr(Worker, statement.space.value).offset)
        pointer = sole_pointer(self.analysis.addresses[statement])
        if pointer is not None:
            return self._field("%worker", ctypes.sizeof(Worker) + _REGION_BYTES * pointer)
        offset = _REGION_BYTES * statement.site % Worker.recent.size
        return self._field("%worker", Worker.recent.offset + offset)

    def _write_access(
        self, statement: Load | Store, guard: Term | None, known: dict[Value, Term]
    ) -> None:
        """Calls the library. An access on which all lanes agree is made once, as one lane."""
        stores = isinstance(statement, Store)
        elements = statement.values if isinstance(statement, Store) else statement.targets
        operands = [self.evaluate(statement.address, known)]
        if (row := self.owner_rows.get(statement.space)) is not None:
            operands.append(self._load_term(self._field("%table", 4 * row * self.lanes), 32, True))
        if stores:
            operands += [self.evaluate(element, known) for element in elements]
        varying = any(operand.varying for operand in operands)
        lanes, bits = self.lanes if varying else 1, elements[0].bits
        alignment, masked = self.sites[statement.site].alignment, guard is not None
        access = Access(stores, lanes, bits, len(elements), alignment, masked, row is not None)

        values = ["%worker", self._region(statement), str(statement.offset)]
        values += [self._lane_bits(guard), str(statement.site)]
        values += [self.spell(operand, varying) for operand in operands]
        arguments = list(zip(access.parameter_types, values, strict=True))
        call = self.call_text(access_symbol(access), access.result_type, arguments)
        if isinstance(statement, Store):
            self.lines.append(call)
            return
        loaded = self.emit(call)
        for index, target in enumerate(statement.targets):
            element = self.emit(f"extractvalue {access.result_type} {loaded}, {index}")
            self._write(target, Term(element, bits, varying))
