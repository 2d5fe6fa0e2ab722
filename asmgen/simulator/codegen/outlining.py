"""Compiles a kernel as a list of calls, one for each statement.

LLVM takes long over wide vectors, and over long functions. But a kernel's statements have few
shapes, and all kernels have much the same. So here each shape is a library function, and the
variables stay in memory, in the vector's saved state:

    x = y + 5;  z = x + 7    =>    call add(place of y, 5, place of x);  call add(place of x, 7, ...

What is left has no vectors and needs no optimisation. A vector of 32 lanes fills several of the
host's registers, so its variables would hardly have stayed in them anyway.
"""

import functools
from collections import defaultdict

from asmgen.simulator.codegen import layout
from asmgen.simulator.codegen.compiler import KernelWriter
from asmgen.simulator.codegen.host import ENTRY, Effort, Unit, linker
from asmgen.simulator.codegen.statements import Setting, StatementWriter
from asmgen.simulator.codegen.writer import Term
from asmgen.simulator.program.analysis import VARYING, targets_and_operands
from asmgen.simulator.program.blocks import Ballot, Block, Program
from asmgen.simulator.program.graph import in_order
from asmgen.simulator.program.values import Value, Variable
from asmgen.simulator.trace import WARP_SIZE

# Past this, LLVM would take over a second for the kernel as one function.
_MOST_INLINE_STATEMENTS = 4000
# Past this, it would take longer than most launches do.
_MOST_NARROW_STATEMENTS = 1000
_POINTERS = ("%worker", "%table", "%state")


def _length(program: Program) -> int:
    return sum(len(block.statements) for block in in_order(program.entry, program.exit))


def prefers_warps(program: Program) -> bool:
    """A long kernel is much quicker to compile as calls, which run as fast on whole warps."""
    return _length(program) > _MOST_NARROW_STATEMENTS


def compile_program(program: Program, variant: layout.Variant) -> Unit:
    """The kernel as calls if it is wide or long, and else as one function, which runs faster."""
    as_calls = variant.lanes >= WARP_SIZE or _length(program) > _MOST_INLINE_STATEMENTS
    return (_CallWriter if as_calls else KernelWriter)(program, variant).unit()


class _Frame:
    """The variables' places in the state. Each has one as a scalar and one as a vector."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.size = 0
        # Which of its two places holds each variable's value.
        self.is_varying: dict[Variable, bool] = {}
        self._places: dict[tuple[Variable, bool], int] = {}
        self._free: dict[int, list[int]] = defaultdict(list)

    def place(self, variable: Variable, varying: bool) -> int:
        if (place := self._places.get((variable, varying))) is None:
            size = self._size_of(variable, varying)
            if self._free[size]:
                place = self._free[size].pop()
            else:
                place = self.size + -self.size % min(size, 64)
                self.size = place + size
            self._places[variable, varying] = place
        return place

    def release(self, variable: Variable) -> None:
        for varying in (False, True):
            if (place := self._places.pop((variable, varying), None)) is not None:
                self._free[self._size_of(variable, varying)].append(place)

    def _size_of(self, variable: Variable, varying: bool) -> int:
        return max(variable.bits * self.lanes // 8, 8) if varying else 8


class _Shape(StatementWriter):
    """The function for one statement. Its constants and its variables' places are parameters."""

    def __init__(self, setting: Setting, frame: _Frame) -> None:
        super().__init__(setting)
        self.frame = frame
        self.numbers: list[int] = []

    def number(self, number: int) -> str:
        self.numbers.append(number)
        return f"%number{len(self.numbers) - 1}"

    def evaluate(self, value: Value, known: dict[Value, Term]) -> Term:
        if value.opcode == "constant" and value.bits > 1:
            return self.constant(value.detail, value.bits)
        return super().evaluate(value, known)

    def constant(self, number: int, bits: int) -> Term:
        text = self.number(number)
        return Term(text if bits == 64 else self.emit(f"trunc i64 {text} to i{bits}"), bits)

    def read(self, variable: Variable) -> Term:
        if variable not in self.terms:
            varying = self.frame.is_varying[variable]
            address = self._address(variable, varying)
            self.terms[variable] = self.load_term(address, variable.bits, varying)
        return self.terms[variable]

    def write(self, variable: Variable, term: Term) -> None:
        self.frame.is_varying[variable] = term.varying
        self.store(variable, term, term.varying)

    def store(self, variable: Variable, term: Term, varying: bool) -> None:
        value, address = self.typed(term, varying), self._address(variable, varying)
        self.lines.append(f"store {value}, ptr {address}, align 1")

    def _address(self, variable: Variable, varying: bool) -> str:
        return self.field("%state", self.number(self.frame.place(variable, varying)))

    def symbol(self) -> str:
        self.lines = [*self.scratch_space(), *self.lines, "ret void"]
        numbers = (f"i64 %number{index}" for index in range(len(self.numbers)))
        parameters = ", ".join((*(f"ptr {name}" for name in _POINTERS), *numbers))
        return _shape_symbol(self.function(f"void {ENTRY}({parameters})"))


@functools.cache
def _shape_symbol(text: str) -> str:
    return linker().library_symbol(text, Effort.SOME)


class _CallWriter(KernelWriter):
    effort = Effort.NONE

    def __init__(self, program: Program, variant: layout.Variant) -> None:
        super().__init__(program, variant)
        self.frame = _Frame(variant.lanes)
        self.taken = Variable(64)
        # These cross the edges of blocks. Any other variable gives up its place when it is done.
        self.lasting = {each for facts in self.analysis.at_start.values() for each in facts}
        self.lasting.update(*(b.condition.variables for b in self.blocks if b.condition))
        for facts in self.analysis.at_start.values():
            for variable, fact in facts.items():
                self.frame.place(variable, bool(fact & VARYING))

    def _emit_call(self, shape: _Shape) -> None:
        self.call_library(shape.symbol(), _POINTERS, *shape.numbers)
        self.state_bytes = self.frame.size + -self.frame.size % 64

    def _read_inputs(self) -> None:
        for variable, fact in self.facts.items():
            shape, varying = _Shape(self.setting, self.frame), bool(fact & VARYING)
            if source := self.inputs.get(variable):
                address = shape.field(source.pointer, shape.number(source.offset))
                term = shape.load_term(address, variable.bits, varying)
            else:
                term = shape.constant(variable.detail, variable.bits)
            shape.store(variable, term, varying)
            self._emit_call(shape)

    def _write_statements(self, block: Block) -> None:
        self.frame.is_varying = {each: bool(fact & VARYING) for each, fact in self.facts.items()}
        last_use = {}
        for statement in block.statements:
            targets, operands = targets_and_operands(statement)
            for value in (*targets, *operands, statement.guard):
                last_use.update(dict.fromkeys(value.variables if value else (), statement))
        done = defaultdict(list)
        for variable in last_use.keys() - self.lasting:
            done[last_use[variable]].append(variable)
        for statement in block.statements:
            shape = _Shape(self.setting, self.frame)
            shape.write_statement(statement)
            self._emit_call(shape)
            for variable in done.pop(statement, ()):
                self.frame.release(variable)

    def _hand_over(self, successor: Block) -> None:
        for variable, fact in self.analysis.at_start[successor].items():
            if fact & VARYING and not self.frame.is_varying[variable]:
                shape = _Shape(self.setting, self.frame)
                shape.store(variable, shape.read(variable), varying=True)
                self._emit_call(shape)

    def _is_taken(self, condition: Value) -> str:
        shape = _Shape(self.setting, self.frame)
        shape.write_statement(Ballot(self.taken, condition))
        self._emit_call(shape)
        lanes = self.load_term(self.field("%state", self.frame.place(self.taken, False)), 64, False)
        return self.emit(f"icmp ne i64 {lanes.text}, 0")

    def _suspend(self, successor: Block) -> None:
        self._yield_turn()
