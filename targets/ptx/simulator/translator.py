"""Turns the syntax tree of a kernel into a program for the engine."""

import dataclasses
from collections.abc import Iterator, Sequence

from asmgen.errors import LimitError
from asmgen.simulator.costs import Cost
from asmgen.simulator.program.blocks import Array, Assign, Block, Program, Record, Space
from asmgen.simulator.program.graph import reachable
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
    wmma,
)
from asmgen_targets.ptx.simulator.context import WARP_SIZE, Decoder, Translation
from asmgen_targets.ptx.simulator.costs import costs_of
from asmgen_targets.ptx.simulator.datatypes import FLOATS, HALVES
from asmgen_targets.ptx.simulator.parser import MAX_INSTRUCTIONS
from asmgen_targets.ptx.simulator.symbols import Scope, Storage
from asmgen_targets.ptx.simulator.syntax import (
    Body,
    Declaration,
    Function,
    Group,
    Instruction,
    Label,
    Module,
    Name,
    Operand,
    Targets,
    error_at,
    names,
)

# The most that any chip offers of each space. The limit of a given chip is for its driver to check.
MAX_BYTES = {"param": 32764, "shared": 256 << 10, "local": 512 << 10}
MAX_CALL_DEPTH = 12

_ACROSS_LANES = warp.INSTRUCTIONS | matrices.INSTRUCTIONS | wmma.INSTRUCTIONS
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


def _with_callees(entry: Function, module: Module) -> list[Instruction]:
    """The instructions of a kernel and of all that it may call, in the order of the text."""

    def callees(name: str) -> Iterator[str]:
        calls = (each for each in functions[name].body.instructions() if each.opcode == "call")
        return (word for call in calls for word in names(*call.operands) if word in functions)

    functions = module.functions | {entry.name: entry}
    bodies = (functions[name].body for name in reachable([entry.name], callees))
    return sorted((each for body in bodies for each in body.instructions()), key=lambda x: x.line)


class Translator:
    """Translates one kernel.

    The addresses of the module's global variables are passed after the kernel's own arguments, as
    64-bit words from `statics_offset` on. Every `.extern .shared` array starts after the others,
    and has `dynamic_bytes`.
    """

    def __init__(
        self, entry: Function, module: Module, dynamic_bytes: int, marks_steps: bool = False
    ) -> None:
        self.program = Program(entry.name)
        instructions = _with_callees(entry, module)
        # The line of each instruction.
        self.lines = [each.line for each in instructions]
        self._marks_steps = marks_steps
        self._functions = module.functions
        self._callers: list[Function] = []
        self._translated = 0
        self._scopes: list[Scope] = []
        self._used = dict.fromkeys(MAX_BYTES, 0)
        self._dynamic_arrays: list[Declaration] = []
        self._dynamic_start = Variable(64)
        self._storage: dict[Declaration, Storage] = {}
        generic_spaces = {
            modifier
            for instruction in instructions
            if instruction.opcode == "cvta" and "to" not in instruction.modifiers
            for modifier in instruction.modifiers
        }
        counts_arrivals = any(map(control.is_partial_barrier, instructions))
        self._translation = Translation(
            self.program, self.program.entry, generic_spaces, counts_arrivals, [self.program.exit]
        )

        self._module_scope = Scope()
        kernel_scope = Scope(self._module_scope)
        self.parameter_offsets = [self._allocate(each, kernel_scope) for each in entry.parameters]
        self.parameter_bytes = self._used["param"]
        self.statics_offset = offset = -(-self.parameter_bytes // 8) * 8
        used = {name for each in instructions for name in names(*each.operands)}
        for variable in module.variables:
            if variable.space != "shared":
                storage = Storage(variable, self.program.argument(offset, 64))
                self._module_scope.define(variable.line, variable.name, storage)
                offset += 8
            elif variable.name in used:
                self._allocate(variable, self._module_scope)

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
        self._storage[variable] = Storage(variable, address)
        scope.define(variable.line, variable.name, self._storage[variable])
        return offset

    def _translate_body(self, body: Body, outer: Scope) -> None:
        scope = Scope(outer)
        self._scopes.append(scope)
        labels = {each: Block() for each in body.statements if isinstance(each, Label)}
        for statement in body.statements:
            if isinstance(statement, Label):
                scope.define(statement.line, statement.name, labels[statement])
            elif isinstance(statement, Targets):
                scope.define(statement.line, statement.name, statement)
        costs = costs_of(body.statements) if self._marks_steps else {}
        for place, statement in enumerate(body.statements):
            if isinstance(statement, Instruction):
                self._translate_instruction(statement, scope, costs.get(place))
            elif isinstance(statement, Label):
                self._translation.continue_in(labels[statement])
            elif isinstance(statement, Body):
                self._translate_body(statement, scope)
            elif isinstance(statement, Declaration):
                self._declare(statement, scope)

    def _declare(self, declaration: Declaration, scope: Scope) -> None:
        if declaration.space == "reg":
            scope.declare_registers(declaration)
        elif declaration.space == "param":
            self._allocate(dataclasses.replace(declaration, space="local"), scope)
        elif declaration in self._storage:  # Every call of a function has the same variables.
            scope.define(declaration.line, declaration.name, self._storage[declaration])
        else:
            self._allocate(declaration, scope)

    def _translate_instruction(
        self, instruction: Instruction, scope: Scope, cost: Cost | None
    ) -> None:
        """With a `cost`, a step is marked."""
        self._translated += 1
        self._translation.block.line = instruction.line
        decoder = Decoder(instruction, scope, self._translation)
        if cost is not None:
            applies = decoder.guard or TRUE
            decoder.emit(Record(instruction.line, applies, starts_step=True, cost=cost))
        table = FOR_INTEGERS if _FLOAT_TYPES.isdisjoint(instruction.modifiers) else FOR_FLOATS
        handler = (
            self._inline_call if instruction.opcode == "call" else table.get(instruction.opcode)
        )
        if handler is None:
            raise decoder.error("the simulator does not know this instruction")
        handler(decoder)
        decoder.finish()
        if instruction.opcode in _ACROSS_LANES:
            self.program.warp_size = WARP_SIZE

    def _inline_call(self, decoder: Decoder) -> None:
        decoder.flag("uni")
        function, results, arguments = self._callee(decoder)
        translation, after, end = self._translation, Block(), Block()
        if decoder.guard:
            translation.branch(after, ~decoder.guard)
        scope, returned = Scope(self._module_scope), []
        self._scopes.append(scope)
        formals = (*function.results, *function.parameters)
        for formal, actual in zip(formals, (*results, *arguments), strict=True):
            if formal.space == "param":
                storage = decoder.lookup(actual) if isinstance(actual, Name) else None
                if not isinstance(storage, Storage) or storage.declaration.size < formal.size:
                    raise decoder.error(f"the simulator needs a .param for {formal.name}")
                scope.define(formal.line, formal.name, storage)
                continue
            register = Variable(formal.type.bits)
            scope.define(formal.line, formal.name, register)
            if formal in function.results:
                returned.append(Assign((decoder.register(actual, register.bits),), (register,)))
            else:
                decoder.emit(Assign((register,), (decoder.read(actual, formal.type),)))
        self._callers.append(function)
        translation.returns.append(end)
        self._translate_body(function.body, scope)
        self._callers.pop()
        translation.continue_in(translation.returns.pop())
        end.statements += returned
        translation.continue_in(after)

    def _callee(self, decoder: Decoder) -> tuple[Function, Sequence[Operand], Sequence[Operand]]:
        """The function that is called, and the operands for its results and its arguments."""
        operands, nothing = decoder.instruction.operands, Group(())
        operands = operands if operands and isinstance(operands[0], Group) else [nothing, *operands]
        match (*operands, nothing)[: max(len(operands), 3)]:
            case Group(results), Name(name), Group(arguments) if name in self._functions:
                function = self._functions[name]
            case _:
                callee = next(names(*operands[1:2]), "it")[:100]
                raise decoder.error(f"the simulator cannot call {callee}, which has no body here")
        if (len(results), len(arguments)) != (len(function.results), len(function.parameters)):
            raise decoder.error(f"{name} has other numbers of results and parameters")
        if function in self._callers:
            raise decoder.error("the simulator does not support recursion")
        if len(self._callers) >= MAX_CALL_DEPTH or self._translated > MAX_INSTRUCTIONS:
            limits = f"{MAX_CALL_DEPTH} deep, to {MAX_INSTRUCTIONS} instructions"
            raise decoder.error(f"the simulator inlines calls at most {limits}")
        return function, results, arguments
