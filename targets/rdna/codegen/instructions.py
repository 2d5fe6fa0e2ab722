"""RDNA's instructions and register files, as the code generator holds them.

After selection every register is 32 bits wide. A uniform one is an SGPR and any other a VGPR. A
bool is an SGPR too, with one bit for each lane. A wider value is a vector of these.
"""

import enum
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from asmgen.compiler.ir import (
    BOOL,
    F16,
    F32,
    F64,
    Access,
    AssemblyInstruction,
    Constant,
    Effects,
    Opcode,
    Operand,
    Register,
    Type,
    ops,
)
from asmgen.compiler.ir.effects import has_side_effect
from asmgen.compiler.ir.opcode import CONTROL, PURE, READS, WRITES
from asmgen.compiler.machine import RegisterFile
from asmgen_targets.rdna.codegen.meanings import meaning_of

# The scalar unit's condition bit. Most scalar instructions overwrite it, so the instruction that
# reads it follows the one that writes it, with only moves and spills between.
SCC = Type("scc", 1)

SGPRS, VGPRS, SCC_FILE = RegisterFile("s"), RegisterFile("v"), RegisterFile("scc")


class Unit(enum.IntEnum):
    """The part of the chip that runs an instruction, which decides its waits and hazards."""

    SCALAR = enum.auto()
    VECTOR = enum.auto()
    TRANSCENDENTAL = enum.auto()
    MATRIX = enum.auto()
    SCALAR_LOAD = enum.auto()
    VECTOR_LOAD = enum.auto()
    VECTOR_STORE = enum.auto()
    LDS = enum.auto()
    CONTROL = enum.auto()


VECTOR_ALU = frozenset((Unit.VECTOR, Unit.TRANSCENDENTAL, Unit.MATRIX))
# What a scheduler may reorder, given the registers that each instruction names.
ARITHMETIC = (Unit.SCALAR, Unit.VECTOR, Unit.TRANSCENDENTAL)
# The effects of a unit's instructions, unless one states its own. Those of LDS must.
_EFFECTS = {
    **dict.fromkeys(ARITHMETIC, PURE),
    Unit.MATRIX: ops.MMA.effects,
    Unit.SCALAR_LOAD: READS,
    Unit.VECTOR_LOAD: READS,
    Unit.VECTOR_STORE: WRITES,
    Unit.CONTROL: CONTROL,
}
# gfx1100 to gfx1103 need this of the wide multiply-adds, and it costs the others little.
_EARLY_CLOBBERS = ("v_mad_u64_u32", "v_mad_co_u64_u32")


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class MachineOp(Opcode):
    """One instruction in one shape.

    `widths` groups the outputs and inputs into operands, and `layout` formats those and the
    instruction's `offset`. An operand that `layout` leaves out is implicit. One that names EXEC
    has the effect `control`.
    """

    unit: Unit = Unit.CONTROL
    widths: tuple[int, ...] = ()
    layout: str = ""

    def __repr__(self) -> str:
        return self.name if self.widths else f"{self.name} {self.layout}".rstrip()


@cache
def machine_op(
    name: str,
    unit: Unit,
    widths: tuple[int, ...] = (),
    layout: str | None = None,
    effects: Effects | None = None,
) -> MachineOp:
    """The one object for an instruction in this shape. By default it prints every operand."""
    if layout is None:
        layout = ", ".join(f"{{{at}}}" for at in range(len(widths)))
    return _shared_op(name, unit, widths, layout, effects or _EFFECTS[unit])


@cache
def _shared_op(
    name: str, unit: Unit, widths: tuple[int, ...], layout: str, effects: Effects
) -> MachineOp:
    return MachineOp(
        name,
        meaning_of(name),
        effects=effects,
        # The chip can do DPP in place. tinygrad's emulator, which goes lane by lane, cannot.
        early_clobber=name in _EARLY_CLOBBERS or name.endswith("_dpp"),
        unit=unit,
        widths=widths,
        layout=layout,
    )


# Stands for the chip writing a register before the first instruction.
FILLED = Opcode("filled", "set by the chip at launch", effects=READS)
# Stands for two loads into the halves of one VGPR. It reads each one's offset register and base.
LOAD_HALVES = MachineOp(
    "load_halves",
    "read two halves into one word",
    effects=READS,
    early_clobber=True,
    unit=Unit.VECTOR_LOAD,
)
LOAD_LOWER, LOAD_UPPER = (
    machine_op(f"global_load_{kind}", Unit.VECTOR_LOAD, (1, 1, 2), "{0}, {1}, {2}{offset}")
    for kind in ("u16", "d16_hi_b16")
)
# Waits for all results of the vector unit.
DRAIN_VECTOR_UNIT = machine_op("s_waitcnt_depctr", Unit.CONTROL, (), "0xfff")


class HalvesLoad(AssemblyInstruction):
    """A `LOAD_HALVES`. Its own detail and source are the lower half's."""

    __slots__ = ("upper",)

    def __init__(
        self, word: Register, lower: AssemblyInstruction, upper: AssemblyInstruction
    ) -> None:
        inputs = lower.inputs + upper.inputs
        super().__init__(LOAD_HALVES, (word,), inputs, None, lower.source, lower.access)
        self.upper = upper


def file_of(register: Register) -> RegisterFile:
    if register.type is SCC:
        return SCC_FILE
    return SGPRS if register.uniform or register.type is BOOL else VGPRS


def place_of(register: Register) -> int:
    """One number for each real register: an SGPR's own, then the VGPRs'. SCC has none."""
    type_ = register.type
    if type_ is SCC:
        return -1
    return register.number if register.uniform or type_ is BOOL else register.number + 256


def places_of(operands: Iterable[Operand]) -> set[int]:
    return {place_of(operand) for operand in operands if isinstance(operand, Register)}


def label_name(marker: AssemblyInstruction) -> str:
    """The label that a region's branch goes to: the top of a loop, or the end of an `if`."""
    name = marker.label.name.replace("$", ".")
    return f".L{name}" if marker.op in (ops.LOOP, ops.END_LOOP) else f".Lafter_{name}"


def is_boundary(instruction: AssemblyInstruction) -> bool:
    """Whether a scheduler must move nothing past it."""
    op = instruction.op
    return op.effects.control if isinstance(op, MachineOp) else op is not ops.MOVE


def unit_of(instruction: AssemblyInstruction) -> Unit | None:
    """None for what is not yet the chip's own, such as a move or a barrier."""
    return instruction.op.unit if isinstance(instruction.op, MachineOp) else None


def is_load(instruction: AssemblyInstruction) -> bool:
    """Whether it reads memory and does nothing else, so that a scheduler may move it."""
    return isinstance(instruction.detail, Access) and not has_side_effect(instruction)


def sets_flag(instruction: AssemblyInstruction) -> bool:
    return any(each.type is SCC for each in instruction.outputs)


def is_vgpr(operand: Operand) -> bool:
    return not operand.uniform and not operand.type.is_flag


_INLINE_FLOATS = {
    type_: {type_.encode(number): repr(number) for number in (0.5, 1.0, 2.0, 4.0)}
    | {type_.encode(-number): repr(-number) for number in (0.5, 1.0, 2.0, 4.0)}
    for type_ in (F16, F32, F64)
}


def inline_spelling(constant: Constant) -> str | None:
    """How to write a constant that fits in an operand's own field, and so needs no literal."""
    type_, value = constant.type, constant.value
    if type_ is BOOL:
        return str(-value)
    if -16 <= value <= 64:
        return str(value)
    floats = _INLINE_FLOATS[type_ if type_.is_float else F32 if type_.bits == 32 else F64]
    return floats.get(type_.unsigned(value))
