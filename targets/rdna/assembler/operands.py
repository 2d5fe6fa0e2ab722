"""Registers and constants, and the rules for putting one in a place of an instruction.

The chip numbers all sources in one space: 0 to 127 are scalar registers, 128 to 248 constants that
cost nothing ("inline"), 255 a 32-bit literal that follows the instruction, and 256 to 511 VGPRs.
"""

import functools
import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from asmgen.errors import CompileError
from asmgen_targets.rdna.chips import MAX_SGPRS, MAX_VGPRS

# The kinds of operand. They are bits, so that a slot can hold a set of them.
VGPR, SGPR, INLINE, LITERAL, OFF, LABEL, FIELDS = (1 << bit for bit in range(7))
CONSTANT = INLINE | LITERAL
_KIND_NAMES = {VGPR: "a VGPR", SGPR: "an SGPR", INLINE: "an inline constant", LITERAL: "a literal"}

VCC_LO, FIRST_TTMP, NULL, M0, EXEC_LO, SCC = 106, 108, 124, 125, 126, 253
LITERAL_CODE, FIRST_VGPR = 255, 256
# For each prefix of a register's name: its kind, its first code and how many there are.
REGISTER_FILES = {
    "v": (VGPR, FIRST_VGPR, MAX_VGPRS),
    "s": (SGPR, 0, MAX_SGPRS),
    "ttmp": (SGPR, FIRST_TTMP, 16),
}
ANY_WIDTH = 0


@dataclass(frozen=True, slots=True)
class Operand:
    text: str
    kind: int
    code: int = 0  # Of a register, in the space of sources.
    dwords: int = 1
    value: Any = None  # A constant's int or float, or the (name, arguments) pairs of FIELDS.
    negated: bool = False
    absolute: bool = False
    high: bool = False  # The upper half of a VGPR, as in `v1.h`.


# What follows the operands: `glc` has the value None, `offset:4` an int, `op_sel:[0,1]` a tuple,
# and `scope:SCOPE_SE` a string.
Modifiers = Mapping[str, Any]


class Format(Protocol):
    """One encoding of one opcode."""

    def encode(self, operands: Sequence[Operand], modifiers: Modifiers) -> bytes: ...


@dataclass(frozen=True, slots=True)
class Slot:
    """A place for an operand."""

    kinds: int
    dwords: int = 1
    number: str = "i32"  # How a constant is read there: a key of _NUMBERS.

    @property
    def is_float(self) -> bool:
        return self.number in ("f16", "bf16", "f32", "f64")


def register(prefix: str, first: int, count: int = 1) -> Operand:
    """`count` registers of the file v, s or ttmp."""
    kind, base, size = REGISTER_FILES[prefix]
    text = f"{prefix}{first}" if count == 1 else f"{prefix}[{first}:{first + count - 1}]"
    if count < 1 or first < 0 or first + count > size:
        raise CompileError(f"{text} is not a range within {prefix}0 to {prefix}{size - 1}")
    if prefix == "ttmp" and count & count - 1:
        raise CompileError(f"{text} is not 1, 2, 4, 8 or 16 registers")
    alignment = 1 if kind == VGPR else count if count < 3 else 4
    if first % alignment:
        raise CompileError(f"{text} must start at a multiple of {alignment}")
    return Operand(text, kind, base + first, count)


def constant(value: int | float) -> Operand:
    return Operand(str(value), CONSTANT, value=value)


def expect_count(operands: Sequence[Operand], count: int) -> None:
    if len(operands) != count:
        raise CompileError(f"it takes {count} operands, not {len(operands)}")


def expect_modifiers(modifiers: Modifiers, allowed: Sequence[str] = ()) -> None:
    for name in modifiers:
        if name not in allowed:
            others = f"only {', '.join(allowed)}" if allowed else "none"
            raise CompileError(f"it has no modifier {name!r}; it has {others}")


def flag(modifiers: Modifiers, name: str) -> bool:
    if modifiers.get(name) is not None:
        raise CompileError(f"{name} takes no value")
    return name in modifiers


def in_range(value: object, low: int, high: int, what: str) -> int:
    if isinstance(value, str):
        raise CompileError(f"{value} is no symbol that an earlier line sets")
    if not isinstance(value, int) or not low <= value <= high:
        raise CompileError(f"{what} must be a whole number from {low} to {high}")
    return value


def immediate(operand: Operand, low: int, high: int) -> int:
    """A constant that goes into a field of the instruction itself."""
    if operand.negated or operand.absolute:
        raise _no_modifiers(operand)
    return in_range(operand.value, low, high, operand.text)


def vgpr(operand: Operand, dwords: int = 1) -> int:
    """The number of a plain VGPR, for a field of 8 bits."""
    if operand.kind != VGPR or operand.dwords != dwords:
        raise _misfit(operand, VGPR, dwords)
    if operand.negated or operand.absolute or operand.high:
        raise _no_modifiers(operand)
    return operand.code - FIRST_VGPR


def sgpr(operand: Operand, dwords: int = 1) -> int:
    """The code of a plain scalar register, for a field of 7 bits."""
    fits = operand.dwords == dwords or (operand.code == NULL and dwords <= 2)
    if operand.kind != SGPR or not fits:
        raise _misfit(operand, SGPR, dwords)
    if operand.negated or operand.absolute or operand.high:
        raise _no_modifiers(operand)
    return operand.code


# A scalar value that an instruction reads: its code, its width, and its bits if it is a literal.
Read = tuple[int, int, int | None]


def source(operand: Operand, slot: Slot, reads: list[Read], modifiable: bool = False) -> int:
    """The code of a source. A scalar register or a literal is also added to `reads`."""
    kind = operand.kind
    if ((operand.negated or operand.absolute) and not modifiable) or operand.high:
        raise _no_modifiers(operand)
    if kind == CONSTANT:
        # repr tells 0.0 from -0.0 and from 0, which the cache would take for one.
        code, literal = _encode_constant(operand.value, repr(operand.value), slot.number)
        if not slot.kinds & (INLINE if literal is None else LITERAL):
            raise _misfit(operand, slot.kinds, slot.dwords)
        if literal is not None:
            reads.append((code, slot.dwords, literal))
        return code
    if not kind & slot.kinds or (
        operand.dwords != slot.dwords and (operand.dwords != ANY_WIDTH or slot.dwords > 2)
    ):
        raise _misfit(operand, slot.kinds, slot.dwords)
    if kind == SGPR and operand.code != NULL:
        reads.append((operand.code, operand.dwords, None))
    return operand.code


def literal_operand(operand: Operand, slot: Slot, reads: list[Read]) -> None:
    """The K of `fmaak` and `fmamk`, which is a literal whatever its value."""
    if operand.kind != CONSTANT or operand.negated or operand.absolute:
        raise _misfit(operand, LITERAL, 1)
    reads.append((LITERAL_CODE, 1, _bits(operand.value, slot.number)))


def trailing_literal(reads: list[Read], most_scalars: int) -> bytes:
    """Check all that an instruction reads, and give the bytes that follow it."""
    literal = None
    for _, _, bits in reads:
        if bits is not None:
            if literal not in (None, bits):
                raise CompileError(
                    f"it has two literals, {literal:#x} and {bits:#x}, and room for one"
                )
            literal = bits
    if len(reads) > most_scalars and (count := len(set(reads))) > most_scalars:
        raise CompileError(
            f"it reads {count} scalar values (SGPRs, VCC or a literal), and may read {most_scalars}"
        )
    return b"" if literal is None else literal.to_bytes(4, "little")


def _misfit(operand: Operand, kinds: int, dwords: int) -> CompileError:
    wanted = " or ".join(name for kind, name in _KIND_NAMES.items() if kind & kinds)
    note = ", and no earlier line sets a symbol of that name" * (operand.kind == LABEL)
    return CompileError(
        f"in place of {operand.text} it needs {wanted}, {32 * dwords} bits wide{note}"
    )


def _no_modifiers(operand: Operand) -> CompileError:
    what = "be a half" if operand.high else "take neg or abs"
    return CompileError(f"{operand.text} cannot {what} in this place and encoding")


# The floats that have the codes from 240 up.
_INLINE_FLOATS = (0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0.15915494309189532)
_FIRST_INLINE_FLOAT = 240
# For each kind of number: its width, and the format in which a float stands for it.
_NUMBERS = {
    "i16": (16, ""),
    "f16": (16, "e"),
    "bf16": (16, "bf"),
    # Halves that LLVM 19 takes for integers. It would store a float literal as a float32.
    "half as i16": (16, ""),
    "half as i32": (32, "f"),
    # WMMA's addend, which cannot be a literal, nor an inline constant that is spelled as its bits.
    "accumulator": (16, ""),
    "2xi16": (32, "f"),
    "2xf16": (32, "e"),
    "2xbf16": (32, "bf"),
    "i32": (32, "f"),
    "f32": (32, "f"),
    "i64": (64, "d"),
    "u64": (64, "d"),
    "f64": (64, "d"),
}


def _float_bits(value: float, form: str) -> int:
    if form == "bf":
        single = _float_bits(value, "f")
        if single & 0xFFFF:
            raise CompileError(f"{value} is not exactly a bfloat16; write its bits")
        return single >> 16
    try:
        packed = struct.pack(f"<{form}", value)
    except OverflowError:
        raise CompileError(f"{value} is too large for this operand") from None
    (rounded,) = struct.unpack(f"<{form}", packed)
    least_normal = {"e": 2.0**-14, "f": 2.0**-126, "d": 0}[form]
    if not math.isfinite(rounded) or (rounded != value and abs(rounded) < least_normal):
        raise CompileError(f"{value} is out of this operand's range; write its bits")
    return int.from_bytes(packed, "little")


def _bits(value: int | float, number: str) -> int:
    width, form = _NUMBERS[number]
    if isinstance(value, float):
        if not form:
            raise CompileError(f"{value} cannot stand for a 16-bit integer")
        return _float_bits(value, form)
    if not -(1 << width - 1) <= value < 1 << width:
        raise CompileError(f"{value:#x} does not fit in {width} bits")
    return value & (1 << width) - 1


@functools.cache
def _inline_codes(number: str) -> dict[int, int]:
    """The code of each pattern of bits that needs no literal."""
    width, form = _NUMBERS[number]
    codes = {n & (1 << width) - 1: 128 + n if n >= 0 else 192 - n for n in range(-16, 65)}
    for code, value in enumerate(_INLINE_FLOATS if form else (), _FIRST_INLINE_FLOAT):
        codes[_float_bits(value, "f") >> 16 if form == "bf" else _float_bits(value, form)] = code
    return codes


@functools.lru_cache(maxsize=4096)
def _encode_constant(value: int | float, text: str, number: str) -> tuple[int, int | None]:
    """The code of a constant, and its literal if it needs one."""
    if isinstance(value, float) and number.startswith(("half", "accumulator")):
        if value not in _INLINE_FLOATS[:-1] and text != "0.0":
            raise CompileError(f"{text} is not an inline constant, and no other float can be here")
        number = "f32"
    bits, (width, form) = _bits(value, number), _NUMBERS[number]
    # For a 16-bit integer, LLVM takes -1 for an inline constant and 0xffff for a literal.
    if (code := _inline_codes(number).get(bits)) is not None and (form or value <= 64):
        return code, None
    if width < 64:
        return LITERAL_CODE, bits
    if isinstance(value, float):
        if number != "f64" or bits & 0xFFFFFFFF:
            raise CompileError(f"{text} needs 64 bits, and a literal gives only a double's high 32")
        return LITERAL_CODE, bits >> 32
    if number == "u64" and value < 0:
        raise CompileError(f"{text} would lose its sign: a literal here is extended with zeros")
    return LITERAL_CODE, _bits(value, "i32")
