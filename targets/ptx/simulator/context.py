"""The state of a kernel's translation, and one instruction's view of it.

The function for an instruction takes its modifiers one by one from a `Decoder`, reads its
operands as values, and writes its results. A modifier that nothing took is an error.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from asmgen.errors import CompileError
from asmgen.simulator.program.blocks import (
    BLOCK_INDEX,
    BLOCK_SIZE,
    GRID_SIZE,
    THREAD_INDEX,
    Assign,
    Block,
    Program,
    Statement,
)
from asmgen.simulator.program.values import Value, Variable, constant, resize
from asmgen_targets.ptx.simulator.datatypes import PREDICATE, TYPES, Type
from asmgen_targets.ptx.simulator.symbols import ELEMENT_NAMES, Meaning, Scope, Vector, encode
from asmgen_targets.ptx.simulator.syntax import Group, Instruction, Name, Number, Operand, error_at

WARP_SIZE = 32
_THREAD = THREAD_INDEX[0] + BLOCK_SIZE[0] * (THREAD_INDEX[1] + BLOCK_SIZE[1] * THREAD_INDEX[2])
LANE = _THREAD & WARP_SIZE - 1

_VECTORS = {"tid": THREAD_INDEX, "ntid": BLOCK_SIZE, "ctaid": BLOCK_INDEX, "nctaid": GRID_SIZE}
_LANES_BELOW = (constant(1, 32) << LANE) - 1
_SPECIAL_REGISTERS: dict[str, Value] = {
    **{f"%{name}.{'xyz'[axis]}": _VECTORS[name][axis] for name in _VECTORS for axis in range(3)},
    "%laneid": LANE,
    "%lanemask_eq": _LANES_BELOW + 1,
    "%lanemask_lt": _LANES_BELOW,
    "%lanemask_le": _LANES_BELOW << 1 | 1,
    "%lanemask_ge": ~_LANES_BELOW,
    "%lanemask_gt": ~_LANES_BELOW << 1,
    "%warpid": _THREAD >> 5,
}
# Modifiers that make another instruction of one that the simulator knows.
_UNSUPPORTED = {
    *("b1", "b128", "s16x2", "u16x2", "f32x2", "pack", "xorsign", "mmio", "shared::cluster"),
    *("bulk", "mbarrier", "mbarrier_init", "proxy", "sp", "sp::ordered_metadata", "block_scale"),
}
# These tell of the chip, the time, or clusters.
_OTHER_SPECIAL_REGISTERS = re.compile(
    r"%(n?tid|n?ctaid|nwarpid|n?smid|gridid|clock|globaltimer|pm\d|envreg|n?cluster|is_explicit_cl"
    r"|\w+_smem_|current_graph)"
)


@dataclass
class Translation:
    """The program so far. Statements go to the end of `block`."""

    program: Program
    block: Block
    # The state spaces, besides global, that a generic address can point into.
    generic_spaces: Collection[str]
    # Whether only some warps meet at some barrier.
    counts_arrivals: bool
    # Where `ret` goes, in the kernel and in each function that is being translated.
    returns: list[Block]
    carry: Variable = field(default_factory=lambda: Variable(1))

    def continue_in(self, block: Block) -> None:
        self.block.successors = (*self.block.successors, block)
        self.block = block

    def branch(self, target: Block, condition: Value | None) -> None:
        self.block.successors = (target,)
        if condition is None:
            self.block = Block()
        else:
            self.block.condition, self.block.per_thread = condition, True
            self.continue_in(Block())


class Decoder:
    """One instruction, while it is translated."""

    def __init__(self, instruction: Instruction, scope: Scope, translation: Translation) -> None:
        self.instruction = instruction
        self.opcode = instruction.opcode
        self.scope = scope
        self.translation = translation
        self._modifiers = list(instruction.modifiers)
        self.refuse(*_UNSUPPORTED.intersection(self._modifiers))
        self.guard = self.read(instruction.guard, PREDICATE) if instruction.guard else None

    def error(self, message: str) -> CompileError:
        mnemonic = ".".join([self.opcode, *self.instruction.modifiers])
        return error_at(self.instruction.line, f"{mnemonic[:100]}: {message}")

    # Modifiers

    def option(self, choices: Collection[str]) -> str | None:
        """Takes the first modifier that is one of `choices`, if there is one."""
        for modifier in self._modifiers:
            if modifier in choices:
                self._modifiers.remove(modifier)
                return modifier
        return None

    def flag(self, name: str) -> bool:
        return name in self._modifiers and self.option((name,)) is not None

    def required(self, choices: Collection[str]) -> str:
        if (modifier := self.option(choices)) is None:
            raise self.error(f"expected one of {', '.join(f'.{each}' for each in choices)}")
        return modifier

    def type(self, choices: Collection[str]) -> Type:
        """Takes the next type, which must be one of `choices`."""
        name = self.option(TYPES)
        if name is None or name not in choices:
            raise self.error(f"expected a type among {', '.join(f'.{each}' for each in choices)}")
        return TYPES[name]

    def refuse(self, *modifiers: str) -> None:
        if found := self.option(modifiers):
            raise self.error(f"the simulator does not support .{found}")

    def finish(self) -> None:
        if self._modifiers:
            raise self.error(f"unknown or misplaced modifier .{self._modifiers[0]}")

    # Operands

    def operands(self, count: int) -> list[Operand]:
        operands = self.instruction.operands
        if len(operands) != count:
            raise self.error(f"expected {count} operands, found {len(operands)}")
        return operands

    def sources(self, *kinds: Type) -> list[Value]:
        """The values of all operands after the destination."""
        operands = self.operands(len(kinds) + 1)[1:]
        return [self.read(operand, kind) for operand, kind in zip(operands, kinds, strict=True)]

    def in_braces(self, operand: Operand) -> Operand:
        """A vector register as the list of its elements, and any other operand as it is."""
        found = self.scope.find(operand.text) if isinstance(operand, Name) else None
        if not (isinstance(operand, Name) and isinstance(found, Vector)):
            return operand
        suffixes = ELEMENT_NAMES[: len(found.elements)]
        return Group(tuple(Name(f"{operand.text}.{suffix}") for suffix in suffixes))

    def vector(self, operand: Operand, length: int) -> Sequence[Operand]:
        """The items of a vector in braces, or of a vector register. One item needs no braces."""
        if isinstance(operand, Name) and operand.text[1:] in _VECTORS:
            raise self.error(f"the simulator reads {operand.text} only by element")
        operand = self.in_braces(operand)
        items = operand.items if isinstance(operand, Group) and operand.braced else [operand]
        if len(items) != length:
            raise self.error(f"expected a vector of {length}, found {len(items)}")
        return items

    def constant(self, operand: Operand) -> int:
        if not isinstance(operand, Number) or operand.float_bits or operand.value < 0:
            raise self.error("expected a constant that is a whole number")
        return operand.value

    def lookup(self, name: Name) -> Meaning:
        if (meaning := self.scope.find(name.text)) is None:
            if _OTHER_SPECIAL_REGISTERS.match(name.text):
                raise self.error(f"the simulator does not support {name.text[:100]}")
            raise self.error(f"{name.text[:100]} is not declared")
        return meaning

    def read(self, operand: Operand, kind: Type, wider: bool = False) -> Value:
        """An operand's value. With `wider`, a larger register may hold it."""
        if isinstance(operand, Number):
            return constant(encode(self.instruction.line, operand, kind), kind.bits)
        if isinstance(operand, Name) and not (operand.negated and kind is not PREDICATE):
            if special := _SPECIAL_REGISTERS.get(operand.text):
                if kind.bits not in (16, 32) or operand != Name(operand.text):
                    raise self.error(f"{operand.text} is a 32-bit integer")
                return resize(special, kind.bits)
            if operand.negated:
                return ~self.register(operand._replace(negated=False), 1)
            if operand.offset and kind.form is None and kind is not PREDICATE:
                return self.read(operand._replace(offset=0), kind, wider) + operand.offset
        return resize(self.register(operand, kind.bits, wider), kind.bits)

    def register(self, operand: Operand, bits: int, wider: bool = False) -> Variable:
        if not isinstance(operand, Name) or operand.negated or operand.offset or operand.element:
            raise self.error("expected a register")
        register = self.lookup(operand)
        if not isinstance(register, Variable):
            raise self.error(f"{operand.text} is not a scalar register")
        if register.bits != bits and not (wider and register.bits > bits):
            found, wanted = (f"{n} bits" if n > 1 else "a predicate" for n in (register.bits, bits))
            raise self.error(f"{operand.text} holds {found}, not {wanted}")
        return register

    # Results

    def emit(self, statement: Statement) -> None:
        self.translation.block.statements.append(statement)

    def assign(
        self, operands: Sequence[Operand], values: Sequence[Value], extend: Type | None = None
    ) -> None:
        """Writes registers, except the sink `_`. They may be larger than the type `extend`."""
        targets, results = [], []
        for operand, value in zip(operands, values, strict=True):
            if not (isinstance(operand, Name) and operand.text == "_"):
                targets.append(self.register(operand, value.bits, extend is not None))
                results.append(resize(value, targets[-1].bits, extend.signed) if extend else value)
        self.emit(Assign(tuple(targets), tuple(results), self.guard))

    def result(self, value: Value, second: Value | None = None) -> None:
        """Writes the first operand. If that is a pair `a|b`, then `b` gets `second`."""
        destination = self.instruction.operands[0]
        if second and isinstance(destination, Group) and not destination.braced:
            self.assign(destination.items, (value, second))
        else:
            self.assign((destination,), (value,))


Handler = Callable[[Decoder], None]


class InstructionTable(dict[str, Handler]):
    """The functions that translate instructions, by opcode."""

    def define(self, *opcodes: str) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.update(dict.fromkeys(opcodes, handler))
            return handler

        return register
