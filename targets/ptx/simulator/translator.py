"""Turns the syntax tree of a kernel into a program for the engine."""

from collections.abc import Iterator

from asmgen.errors import LimitError
from asmgen.simulator.costs import Cost
from asmgen.simulator.program.blocks import Array, Block, Program, Record, Space
from asmgen.simulator.program.values import TRUE, Value, Variable, constant
from asmgen_targets.ptx.simulator import (
    comparison,
    concurrency,
    control,
    conversion,
    floating,
    integer,
    matrices,
    movement,
    warp,
)
from asmgen_targets.ptx.simulator.context import WARP_SIZE, Decoder, Translation
from asmgen_targets.ptx.simulator.costs import costs_of
from asmgen_targets.ptx.simulator.datatypes import FLOATS, HALVES
from asmgen_targets.ptx.simulator.symbols import Scope, Storage
from asmgen_targets.ptx.simulator.syntax import (
    Body,
    Declaration,
    Entry,
    Instruction,
    Label,
    error_at,
)

# The most that any chip offers of each space. The limit of a given chip is for its driver to check.
MAX_BYTES = {"param": 32764, "shared": 256 << 10, "local": 512 << 10}

_ACROSS_LANES = warp.INSTRUCTIONS | matrices.INSTRUCTIONS
_GENERAL = {
    **comparison.INSTRUCTIONS,
    **concurrency.INSTRUCTIONS,
    **control.INSTRUCTIONS,
    **conversion.INSTRUCTIONS,
    **movement.INSTRUCTIONS,
    **_ACROSS_LANES,
}
# Some opcodes have one meaning for floats and another for integers.
FOR_FLOATS = integer.INSTRUCTIONS | floating.INSTRUCTIONS | _GENERAL
FOR_INTEGERS = floating.INSTRUCTIONS | integer.INSTRUCTIONS | _GENERAL
_FLOAT_TYPES = frozenset(FLOATS + HALVES)


def _instructions(body: Body) -> Iterator[Instruction]:
    for statement in body.statements:
        if isinstance(statement, Body):
            yield from _instructions(statement)
        elif isinstance(statement, Instruction):
            yield statement


class Translator:
    """Translates one kernel.

    The addresses of the module's global variables are passed after the kernel's own arguments, as
    64-bit words from `statics_offset` on. Every `.extern .shared` array starts after the others,
    and has `dynamic_bytes`.
    """

    def __init__(
        self,
        entry: Entry,
        variables: list[Declaration],
        dynamic_bytes: int,
        marks_steps: bool = False,
    ) -> None:
        self.program = Program(entry.name)
        # The line of each instruction.
        self.lines: list[int] = []
        self._marks_steps = marks_steps
        self._scopes: list[Scope] = []
        self._used = dict.fromkeys(MAX_BYTES, 0)
        self._dynamic_arrays: list[Declaration] = []
        self._dynamic_start = Variable(64)
        generic_spaces = {
            modifier
            for instruction in _instructions(entry.body)
            if instruction.opcode == "cvta" and "to" not in instruction.modifiers
            for modifier in instruction.modifiers
        }
        self._translation = Translation(self.program, self.program.entry, generic_spaces)

        module_scope = Scope()
        kernel_scope = Scope(module_scope)
        self.parameter_offsets = [self._allocate(each, kernel_scope) for each in entry.parameters]
        self.parameter_bytes = self._used["param"]
        self.statics_offset = offset = -(-self.parameter_bytes // 8) * 8
        for variable in variables:
            if variable.space == "shared":
                self._allocate(variable, module_scope)
            else:
                storage = Storage(variable, self.program.argument(offset, 64))
                module_scope.define(variable.line, variable.name, storage)
                offset += 8

        self._translate_body(entry.body, kernel_scope)
        self._translation.continue_in(self.program.exit)
        self.static_shared_bytes = self.program.shared_bytes = self._used["shared"]
        self._place_dynamic_arrays(dynamic_bytes)
        self.program.local_bytes = self._used["local"]

    def registers(self) -> Iterator[tuple[str, Variable]]:
        return (register for scope in self._scopes for register in scope.registers())

    def _place_dynamic_arrays(self, size: int) -> None:
        arrays = self._dynamic_arrays
        start = self.static_shared_bytes
        start += -start % max((each.alignment for each in arrays), default=1)
        if start + size > MAX_BYTES["shared"]:
            raise LimitError(f"{self.program.name}: no chip has {start + size} bytes of .shared")
        self.program.shared_bytes = start + size
        if arrays:
            self._dynamic_start.detail = start
            array = Array(arrays[0].name, Space.SHARED, start, size)
            self.program.arrays[self._dynamic_start] = array

    def _allocate(self, variable: Declaration, scope: Scope) -> int:
        if variable.is_dynamic:
            self._dynamic_arrays.append(variable)
            scope.define(variable.line, variable.name, Storage(variable, self._dynamic_start))
            return 0
        space = variable.space
        offset = -(-self._used[space] // variable.alignment) * variable.alignment
        self._used[space] = offset + variable.size
        if self._used[space] > MAX_BYTES[space]:
            raise error_at(variable.line, f"no chip has over {MAX_BYTES[space]} bytes of .{space}")
        address: Value = constant(offset, 64)
        if space != "param":
            # As a variable, it can be followed to the accesses that are made through it.
            address = Variable(64, offset)
            self.program.arrays[address] = Array(variable.name, Space(space), offset, variable.size)
        scope.define(variable.line, variable.name, Storage(variable, address))
        return offset

    def _translate_body(self, body: Body, outer: Scope) -> None:
        scope = Scope(outer)
        self._scopes.append(scope)
        labels = {each: Block() for each in body.statements if isinstance(each, Label)}
        for statement in body.statements:
            if isinstance(statement, Label):
                scope.define(statement.line, statement.name, labels[statement])
        costs = costs_of(body.statements) if self._marks_steps else {}
        for place, statement in enumerate(body.statements):
            if isinstance(statement, Instruction):
                self._translate_instruction(statement, scope, costs.get(place))
            elif isinstance(statement, Label):
                self._translation.continue_in(labels[statement])
            elif isinstance(statement, Body):
                self._translate_body(statement, scope)
            elif statement.space == "reg":
                scope.declare_registers(statement)
            else:
                self._allocate(statement, scope)

    def _translate_instruction(
        self, instruction: Instruction, scope: Scope, cost: Cost | None
    ) -> None:
        """With a `cost`, a step is marked."""
        self.lines.append(instruction.line)
        self._translation.block.line = instruction.line
        decoder = Decoder(instruction, scope, self._translation)
        if cost is not None:
            applies = decoder.guard or TRUE
            decoder.emit(Record(instruction.line, applies, starts_step=True, cost=cost))
        table = FOR_INTEGERS if _FLOAT_TYPES.isdisjoint(instruction.modifiers) else FOR_FLOATS
        if instruction.opcode not in table:
            raise decoder.error("the simulator does not know this instruction")
        table[instruction.opcode](decoder)
        decoder.finish()
        if instruction.opcode in _ACROSS_LANES:
            self.program.warp_size = WARP_SIZE
