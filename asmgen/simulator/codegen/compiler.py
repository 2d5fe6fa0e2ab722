"""Compiles a program to the LLVM function that runs one vector of its threads.

    i32 entry(ptr worker, ptr lane_table, ptr saved_state, i32 place_to_resume)

Within a block a variable is just the name of its latest value. Between blocks it lives in a stack
slot, a scalar or a vector as the analysis says, and LLVM turns the slots into registers.
"""

import ctypes
from typing import NamedTuple

from asmgen.errors import LimitError
from asmgen.simulator.codegen import layout, scheduler
from asmgen.simulator.codegen.divergence import vectorise
from asmgen.simulator.codegen.host import ENTRY, Effort, Unit
from asmgen.simulator.codegen.scheduler import Worker
from asmgen.simulator.codegen.statements import REGION_BYTES, Setting, StatementWriter
from asmgen.simulator.codegen.writer import Term
from asmgen.simulator.program.analysis import VARYING, Facts, most_live, pointer_fact, sole_pointer
from asmgen.simulator.program.blocks import (
    ACTIVE,
    BLOCK_INDEX,
    BLOCK_SIZE,
    GRID_SIZE,
    PRESENT,
    SLOT,
    THREAD_INDEX,
    Arrive,
    Assign,
    Block,
    Program,
    Space,
    Store,
)
from asmgen.simulator.program.values import TRUE, Value, Variable, compare, intrinsic

# Live variables are spilled to the host's stack, which a huge kernel must not overflow.
_MOST_LIVE = 16384


class Needs(NamedTuple):
    """What a launch must know about the compiled code."""

    # The room for one vector's variables while it waits at a barrier.
    state_bytes: int
    statements: int
    # A bit for each pointer argument through which the kernel may store.
    written_pointers: int


class Input(NamedTuple):
    """Where a variable's first value lies."""

    pointer: str
    offset: int
    fact: int = 0


def _prologue(program: Program, variant: layout.Variant) -> tuple[Block, dict[Variable, Input]]:
    """The block that sets up a thread, and the inputs that it and the program read."""

    def row(index: int, varying: bool) -> Input:
        return Input("%table", 4 * index * variant.lanes, VARYING if varying else 0)

    owner, present, blocks, *team = (Variable(32) for _ in range(6))
    inputs = {
        owner: row(layout.BLOCK_ROW, True),
        present: row(layout.PRESENT_ROW, True),
        SLOT: row(layout.SLOT_ROW, True),
        blocks: Input("%worker", Worker.blocks_per_team.offset),
    }
    for axis in range(3):
        inputs[THREAD_INDEX[axis]] = row(axis, variant.varying_axes[axis])
        inputs[BLOCK_SIZE[axis]] = Input("%worker", Worker.block_size.offset + 8 * axis)
        inputs[GRID_SIZE[axis]] = Input("%worker", Worker.grid_size.offset + 8 * axis)
        inputs[team[axis]] = Input("%worker", Worker.team_index.offset + 8 * axis)
    pointers = {offset: pointer_fact(i) for i, offset in enumerate(program.pointer_offsets)}
    start = ctypes.sizeof(Worker) + REGION_BYTES * len(pointers)
    for (offset, bits), variable in program.arguments.items():
        inputs[variable] = Input("%worker", start + offset, pointers[offset] if bits == 64 else 0)

    index: list[Value] = list(team)
    if (packed := variant.packed_axis) is not None:
        index[packed] = intrinsic("umin", team[packed] * blocks + owner, GRID_SIZE[packed] - 1)
    setup = Assign((*BLOCK_INDEX, PRESENT, ACTIVE), (*index, compare("ne", present, 0), TRUE))
    return Block([setup], (program.entry,)), inputs


def _counts_arrivals(block: Block) -> bool:
    return any(isinstance(statement, Arrive) for statement in block.statements)


class KernelWriter(StatementWriter):
    effort = Effort.SOME

    def __init__(self, program: Program, variant: layout.Variant) -> None:
        self.variant = variant
        owner_rows = {Space.LOCAL: layout.SLOT_ROW}
        if variant.packed_axis is not None:
            owner_rows[Space.SHARED] = layout.BLOCK_ROW
        entry, self.inputs = _prologue(program, variant)
        facts = {variable: source.fact for variable, source in self.inputs.items()}
        self.blocks, live, self.analysis = vectorise(entry, program.exit, facts, owner_rows)
        super().__init__(Setting(variant.lanes, program.sites, owner_rows, self.analysis.addresses))
        if most_live(self.blocks, live) > _MOST_LIVE:
            raise LimitError(
                f"{program.name}: the simulator holds at most {_MOST_LIVE} live registers"
            )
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
            *self.scratch_space(),
            "switch i32 %place, label %block0 [",
            *(f"i32 {place}, label %{label}" for place, label in places),
            "]",
        ]
        text = self.function(f"i32 {ENTRY}(ptr %worker, ptr %table, ptr %state, i32 %place)")
        statements = sum(len(block.statements) for block in self.blocks)
        written = 0
        for access, fact in self.analysis.addresses.items():
            if isinstance(access, Store) and access.space is Space.GLOBAL:
                pointer = sole_pointer(fact)
                written |= -1 if pointer is None else 1 << pointer
        return Unit(text, Needs(self.state_bytes, statements, written), self.effort)

    # Variables

    def _slot(self, variable: Variable, varying: bool) -> str:
        return self.slots.setdefault((variable, varying), f"%slot{len(self.slots)}")

    def read(self, variable: Variable) -> Term:
        term = self.terms.get(variable)
        if term is None:
            varying = bool(self.facts[variable] & VARYING)
            term = self.load_term(self._slot(variable, varying), variable.bits, varying)
            self.terms[variable] = term
        return term

    def write(self, variable: Variable, term: Term) -> None:
        self.terms[variable] = term
        self.written.add(variable)

    def _read_inputs(self) -> None:
        for variable, fact in self.facts.items():
            term = Term(variable.detail, variable.bits)
            if source := self.inputs.get(variable):
                address = self.field(source.pointer, source.offset)
                term = self.load_term(address, variable.bits, bool(fact & VARYING))
            self.write(variable, term)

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
        self._write_statements(block)
        for successor in block.successors:
            self._hand_over(successor)
        if not block.successors:
            self.lines.append("br label %stop")
            return

        labels = [self._edge_label(block, successor) for successor in block.successors]
        if block.condition:
            taken = self._is_taken(block.condition)
            self.lines.append(f"br i1 {taken}, label %{labels[0]}, label %{labels[1]}")
        else:
            if block.barrier and (not self.variant.one_vector or _counts_arrivals(block)):
                self._suspend(block.successors[0])
            self.lines.append(f"br label %{labels[0]}")
        for successor in dict.fromkeys(block.successors):
            if self.position[successor] <= self.position[block]:
                self._write_backward_edge(block, successor)

    def _write_statements(self, block: Block) -> None:
        for statement in block.statements:
            self.write_statement(statement)

    def _is_taken(self, condition: Value) -> str:
        return self.in_any_lane(self.evaluate(condition, {}))

    def _edge_label(self, block: Block, successor: Block) -> str:
        source, target = self.position[block], self.position[successor]
        return f"block{target}" if target > source else f"back{source}.{target}"

    def _write_backward_edge(self, block: Block, header: Block) -> None:
        """Every loop burns fuel, so that an endless one can be stopped."""
        label, target = self._edge_label(block, header), self.position[header]
        loop = self.blocks[target : self.position[block] + 1]
        self.start_block(label)
        address = self.field("%worker", Worker.fuel.offset)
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

    def _suspend(self, successor: Block) -> None:
        """Returns to the scheduler at a barrier, and writes the way back in."""
        saved, offset = [], 0
        for variable, fact in self.analysis.at_start[successor].items():
            varying = bool(fact & VARYING)
            saved.append((self._slot(variable, varying), variable.bits, varying, offset))
            offset += -(-variable.bits * (self.lanes if varying else 1) // 8)
        self.state_bytes = max(self.state_bytes, offset)

        def copy(source: str, target: str, bits: int, varying: bool) -> None:
            value = self.typed(self.load_term(source, bits, varying), varying)
            self.lines.append(f"store {value}, ptr {target}, align 1")

        for slot, bits, varying, offset in saved:
            copy(slot, self.field("%state", offset), bits, varying)
        self._yield_turn()
        for slot, bits, varying, offset in saved:
            copy(self.field("%state", offset), slot, bits, varying)

    def _yield_turn(self) -> None:
        self.resume_labels.append(f"resume{len(self.resume_labels)}")
        self.lines.append(f"ret i32 {scheduler.START + len(self.resume_labels)}")
        self.start_block(self.resume_labels[-1])
