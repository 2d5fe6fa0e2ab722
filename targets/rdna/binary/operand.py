"""An operand of a decoded instruction, and the 9-bit code that names it in machine code."""

import enum
import functools
import math
import struct
from dataclasses import dataclass

from asmgen_targets.rdna.binary.dpp import DPP

# The numbers of the special registers, which follow s0 to s105.
VCC_LO, VCC_HI, TTMP0, NULL, M0, EXEC_LO, EXEC_HI = 106, 107, 108, 124, 125, 126, 127
SCC_CODE, LITERAL_CODE, FIRST_VGPR_CODE = 253, 255, 256

_ZERO_CODE, _LAST_POSITIVE_CODE, _LAST_NEGATIVE_CODE = 128, 192, 208
_FLOATS = dict(enumerate((0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0.5 / math.pi), 240))
# The chip's 1/(2 pi) is one unit in the last place below the nearest double.
_INVERSE_TWO_PI_CODE, _INVERSE_TWO_PI_F64 = 248, 0x3FC45F306DC9C882
_NAMES = {VCC_LO: "vcc_lo", VCC_HI: "vcc_hi", M0: "m0", EXEC_LO: "exec_lo", EXEC_HI: "exec_hi"}
_PAIR_NAMES = {VCC_LO: "vcc", EXEC_LO: "exec"}


class Kind(enum.Enum):
    SGPR = enum.auto()  # Also VCC, EXEC, M0 and the TTMPs, by their numbers.
    VGPR = enum.auto()
    SCC = enum.auto()
    NULL = enum.auto()  # Reads as zero, and discards what is written.
    OFF = enum.auto()  # A part of an address that is left out.
    INLINE = enum.auto()  # A constant that has a code of its own.
    LITERAL = enum.auto()  # A constant in the word after the instruction.
    IMMEDIATE = enum.auto()  # A field of the instruction, such as `simm16`, without sign.


@dataclass(frozen=True, slots=True)
class Operand:
    """A run of registers or a constant, as one instruction uses it."""

    kind: Kind
    # The first register; an inline constant's code; a literal's 32 bits as stored.
    index: int = 0
    # AMD's name for the format, such as "f32", "i16", "pk2_f16" or "any". A lane mask is "mask".
    type: str = "b32"
    bits: int = 32
    # A constant's bits, as the instruction sees them before `neg` and `abs`.
    value: int = 0
    neg: bool = False
    abs: bool = False
    high: bool = False  # A 16-bit operand in the upper half of its register.
    dpp: DPP | None = None  # A first source that comes from another lane.

    @property
    def count(self) -> int:
        """How many registers it spans."""
        return (self.bits + 31) // 32

    @property
    def registers(self) -> range:
        """The numbers of its SGPRs or VGPRs. Other operands have none."""
        if self.kind is Kind.SGPR or self.kind is Kind.VGPR:
            return range(self.index, self.index + self.count)
        return range(0)

    def __str__(self) -> str:
        text = f"|{self._name()}|" if self.abs else self._name()
        if not self.neg:
            return text
        is_bare_constant = self.kind in (Kind.INLINE, Kind.LITERAL) and not self.abs
        return f"neg({text})" if is_bare_constant else f"-{text}"

    def _name(self) -> str:
        match self.kind:
            case Kind.VGPR:
                return _run("v", self.index, self.count)
            case Kind.SGPR if self.count == 2 and self.index in _PAIR_NAMES:
                return _PAIR_NAMES[self.index]
            case Kind.SGPR if self.count == 1 and self.index in _NAMES:
                return _NAMES[self.index]
            case Kind.SGPR if TTMP0 <= self.index < NULL:
                return _run("ttmp", self.index - TTMP0, self.count)
            case Kind.SGPR:
                return _run("s", self.index, self.count)
            case Kind.INLINE if self.index == _INVERSE_TWO_PI_CODE:
                return "0.15915494309189532" if self.bits == 64 else "0.15915494"
            case Kind.INLINE:
                return str(_FLOATS.get(self.index) or _inline_integer(self.index))
            case Kind.LITERAL:
                return hex(self.value if self.bits == 16 else self.index)
            case Kind.IMMEDIATE:
                return str(self.value) if self.value < 10 else hex(self.value)
            case Kind.SCC:
                return "src_scc"
        return self.kind.name.lower()


def _run(prefix: str, first: int, count: int) -> str:
    return f"{prefix}{first}" if count == 1 else f"{prefix}[{first}:{first + count - 1}]"


VCC = Operand(Kind.SGPR, VCC_LO, "mask")
EXEC = Operand(Kind.SGPR, EXEC_LO, "mask")
SCC = Operand(Kind.SCC, SCC_CODE)
OFF = Operand(Kind.OFF)


class EncodingError(Exception):
    """The bits are no instruction that we know. The decoder adds where they are."""


@functools.cache
def operand_for(code: int, type_name: str, bits: int) -> Operand:
    """The register or inline constant with this code."""
    if code >= FIRST_VGPR_CODE:
        return Operand(Kind.VGPR, code - FIRST_VGPR_CODE, type_name, bits)
    if code < _ZERO_CODE:
        return Operand(Kind.NULL if code == NULL else Kind.SGPR, code, type_name, bits)
    if code == SCC_CODE:
        return Operand(Kind.SCC, code, type_name, bits)
    # A constant stands for every element of a matrix.
    width = 32 if type_name.startswith("wmma") else min(bits, 64)
    if code <= _LAST_NEGATIVE_CODE:
        return Operand(Kind.INLINE, code, type_name, bits, _inline_integer(code) % 2**width)
    if code in _FLOATS:
        value = _inline_float(code, type_name, width) % 2**width
        return Operand(Kind.INLINE, code, type_name, bits, value)
    raise EncodingError(f"operand code {code} is reserved or not supported")


def literal(word: int, type_name: str, bits: int) -> Operand:
    """A literal is the high half of a double, and is extended by its type to a 64-bit integer."""
    value = word
    if type_name == "f64":
        value = word << 32
    elif type_name == "i64":
        value = signed(word, 32) % 2**64
    return Operand(Kind.LITERAL, word, type_name, bits, value % 2**bits)


def signed(value: int, bits: int) -> int:
    return value - (value >> bits - 1 << bits)


def _inline_integer(code: int) -> int:
    return code - _ZERO_CODE if code <= _LAST_POSITIVE_CODE else _LAST_POSITIVE_CODE - code


def _inline_float(code: int, type_name: str, width: int) -> int:
    """A packed operand gets its constant in the low half, and an integer one gets an f32."""
    if width == 64 and code == _INVERSE_TWO_PI_CODE:
        return _INVERSE_TWO_PI_F64
    element = type_name.rpartition("_")[2]
    layout = "<d" if width == 64 else "<e" if element == "f16" else "<f"
    value = int.from_bytes(struct.pack(layout, _FLOATS[code]), "little")
    return value >> 16 if element == "bf16" else value
