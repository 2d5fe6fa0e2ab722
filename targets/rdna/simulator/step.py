"""What the translation of one instruction works with: its operands, and tables of handlers."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from asmgen.errors import CompileError
from asmgen.simulator.codegen import floats
from asmgen.simulator.program.blocks import Assign, Ballot, Block, Program, Site, Space, Statement
from asmgen.simulator.program.values import (
    Value,
    Variable,
    constant,
    join,
    permute,
    resize,
    select,
    split,
)
from asmgen_targets.rdna.binary import CodeObject, Instruction, Kind, Operand
from asmgen_targets.rdna.binary.dpp import DPP
from asmgen_targets.rdna.simulator.registers import (
    WAVE_SIZE,
    Registers,
    Scalar,
    ScalarRegister,
    from_word,
)

FORMATS = {16: floats.HALF, 32: floats.SINGLE, 64: floats.DOUBLE}
_KEEPS_SOURCES, _KEEPS_RESULTS = 1, 2

_Function = TypeVar("_Function", bound=Callable[..., object])


class Table(dict[str, _Function]):
    """Functions by a pattern of mnemonics. The pattern's groups are passed on as arguments."""

    def __init__(self) -> None:
        self._found: dict[str, tuple[_Function, tuple[str, ...]] | None] = {}

    def define(self, pattern: str) -> Callable[[_Function], _Function]:
        def add(function: _Function) -> _Function:
            self[pattern] = function
            return function

        return add

    def find(self, mnemonic: str) -> tuple[_Function, tuple[str, ...]] | None:
        if mnemonic not in self._found:
            matches = ((each, re.fullmatch(pattern, mnemonic)) for pattern, each in self.items())
            found = ((each, match.groups("")) for each, match in matches if match)
            self._found[mnemonic] = next(found, None)
        return self._found[mnemonic]


# A handler takes a `Step`. A formula takes the sources' values and gives the result.
Handlers = Table[Callable[..., None]]
Formulas = Table[Callable[..., Value]]


class Step:
    """Translates the instructions of a kernel, one at a time, into `block`.

    Writes wait for `commit`, so an instruction reads all its sources as they were before it.
    """

    instruction: Instruction

    def __init__(self, code: CodeObject, program: Program) -> None:
        self.code = code
        self.program = program
        self.registers = Registers()
        self.block: Block = program.entry
        self._writes: dict[Variable, Value] = {}
        # These bring the other views of the written registers up to date.
        self._updates: list[Statement] = []

    def error(self, cause: str) -> CompileError:
        instruction = self.instruction
        return CompileError(
            f"cannot simulate kernel {self.code.name}: {cause}\n"
            f"  at {instruction.address:#x}: {instruction}"
        )

    def emit(self, statement: Statement) -> None:
        self.block.statements.append(statement)

    def site(self, action: str, space: Space | None = None, size: int = 0, align: int = 1) -> int:
        return self.program.add_site(Site(self.instruction.address, action, space, size, align))

    def commit(self) -> None:
        if self._writes:
            self.emit(Assign(tuple(self._writes), tuple(self._writes.values())))
            self.block.statements += self._updates
            self._writes, self._updates = {}, []

    # Reading

    @property
    def active(self) -> Variable:
        """The lane's bit of EXEC."""
        return self.registers.exec.bit

    def scalars(self, operand: Operand) -> list[Scalar]:
        """Both views of each word of an operand that is not a VGPR."""
        if operand.kind is Kind.SGPR:
            return [Scalar(*self.registers.scalars[number]) for number in operand.registers]
        if operand.kind is Kind.VGPR:
            raise self.error(f"{operand} is not a scalar")
        return [from_word(word) for word in self.words(operand)]

    def words(self, operand: Operand) -> Sequence[Value]:
        match operand.kind:
            case Kind.VGPR:
                words = [self.vgpr(number) for number in operand.registers]
                return [self._fetch(each, operand.dpp) for each in words] if operand.dpp else words
            case Kind.SGPR:
                return [self.registers.scalars[number].word for number in operand.registers]
            case Kind.SCC:
                return split(resize(self.registers.scc, 32 * operand.count), 32)
        return [constant(operand.value >> 32 * at, 32) for at in range(operand.count)]

    def _has_source(self, dpp: DPP) -> Value:
        in_row = _in_lanes(lambda lane: dpp.source_of(lane) is not None)
        return in_row if dpp.fetch_inactive else in_row & _from_source(self.active, dpp)

    def _fetch(self, word: Value, dpp: DPP) -> Value:
        return select(self._has_source(dpp), _from_source(word, dpp), 0)

    def vgpr(self, number: int) -> Variable:
        if number >= self.code.descriptor.vgprs:
            raise self.error(f"its descriptor asks for only {self.code.descriptor.vgprs} VGPRs")
        return self.registers.vectors[number]

    def read(self, operand: Operand) -> Value:
        """An operand with its modifiers. Of a mask, that is the lane's bit."""
        if operand.type == "mask":
            return self.scalars(operand)[0].bit
        value = join(self.words(operand))
        if operand.bits == 16:
            value = split(value, 16)[operand.high]
        if operand.abs:
            value = floats.magnitude(value)
        return floats.negate(value) if operand.neg else value

    def sources(self) -> list[Value]:
        """The sources of arithmetic, in which the float mode may turn denormals to zero."""
        return [
            self.flush_source(self.read(each)) if is_float(each) else self.read(each)
            for each in self.instruction.sources
        ]

    def flush_source(self, value: Value) -> Value:
        return self._flush(value, _KEEPS_SOURCES)

    def _flush(self, value: Value, keeps: int) -> Value:
        mode = self.code.descriptor.denormal_modes[value.bits != 32]
        return value if mode & keeps else floats.flush(value, FORMATS[value.bits])

    def flush_result(self, value: Value) -> Value:
        return self._flush(value, _KEEPS_RESULTS)

    # Writing

    @property
    def _is_written(self) -> Value:
        """Whether the lane takes the result. DPP can leave out more lanes than EXEC does."""
        if (dpp := self.instruction.dpp) is None:
            return self.active
        enabled = self.active & _in_lanes(dpp.enables)
        return enabled if dpp.bound_ctrl else enabled & self._has_source(dpp)

    def write(self, operand: Operand, value: Value) -> None:
        """Writes a register. A VGPR changes only in active lanes, and a mask is 0 in the others."""
        if operand.kind is Kind.NULL:
            return
        if operand.kind is Kind.VGPR:
            if value.bits == 16:
                old = self.vgpr(operand.index)  # `v_swap_b16` may write both its halves.
                value = with_half(self._writes.get(old, old), value, operand.high)
            self.write_vgprs(operand.index, split(value, 32))
        elif operand.kind is not Kind.SGPR:
            raise self.error(f"{operand} cannot be written")
        elif value.bits == 1:
            register = self.registers.scalars[operand.index]
            self._writes[register.bit] = value & self._is_written
            self._updates.append(Ballot(register.word, register.bit))
        else:
            self.write_words(operand, split(resize(value, 32 * operand.count), 32))

    def write_words(self, operand: Operand, words: Sequence[Value]) -> None:
        self.write_scalars(operand, [from_word(word) for word in words])

    def write_scalars(self, operand: Operand, scalars: Sequence[Scalar]) -> None:
        if operand.kind is not Kind.NULL:
            for number, scalar in zip(operand.registers, scalars, strict=True):
                self.set(self.registers.scalars[number], scalar)

    def write_vgprs(self, first: int, words: Sequence[Value]) -> None:
        for number, word in enumerate(words, first):
            register = self.vgpr(number)
            self._writes[register] = select(self._is_written, word, register)
            for lane, view in self.registers.lanes.get(number, {}).items():
                self._updates.append(Assign(view, from_word(in_lane(register, lane))))

    def set(self, register: ScalarRegister, scalar: Scalar) -> None:
        self._writes.update(zip(register, scalar, strict=True))

    def assign(self, variable: Variable, value: Value) -> None:
        self._writes[variable] = value

    def set_scc(self, value: Value) -> None:
        self._writes[self.registers.scc] = value

    def result(self, *values: Value) -> None:
        for destination, value in zip(self.instruction.destinations, values, strict=False):
            self.write(destination, value)


def is_float(operand: Operand) -> bool:
    return operand.type in ("f16", "f32", "f64")


def with_half(word: Value, half: Value, high: bool) -> Value:
    """A 16-bit result leaves the other half of its VGPR as it was."""
    return word & 0xFFFF | resize(half, 32) << 16 if high else word & ~0xFFFF | resize(half, 32)


def _in_lanes(holds: Callable[[int], bool]) -> Value:
    return from_word(constant(sum(holds(lane) << lane for lane in range(WAVE_SIZE)), 32)).bit


def _from_source(value: Value, dpp: DPP) -> Value:
    return permute(value, [dpp.source_of(lane) or 0 for lane in range(WAVE_SIZE)])


def in_lane(value: Value, lane: int) -> Value:
    return permute(value, [lane] * WAVE_SIZE)
