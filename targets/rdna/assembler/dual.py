"""VOPD: two vector instructions, X and Y, that issue together.

  63  56 55      49 48    41 40   32 31    26 25 22 21 17 16     9 8     0
  | dstX | dstY / 2 | vsrc1Y | src0Y | 110010 | opX | opY | vsrc1X | src0X |

The two share the ports of the register file, which has four banks: a VGPR's number modulo 4.
"""

from collections.abc import Sequence
from typing import NamedTuple

from asmgen.errors import CompileError
from asmgen_targets.rdna.assembler.opcodes import Opcode
from asmgen_targets.rdna.assembler.operands import (
    FIRST_VGPR,
    Modifiers,
    Operand,
    Read,
    expect_count,
    literal_operand,
    source,
    trailing_literal,
    vgpr,
)
from asmgen_targets.rdna.assembler.vector import IMPLIED_VCC

_X_OPCODES = 16  # opX has a bit fewer than opY.


class _Fields(NamedTuple):
    result: int
    sources: int  # src0 and vsrc1, as they lie in the word.
    ports: tuple[int | None, int | None, int | None]  # The VGPR that each of the three reads.


class DualHalf:
    def __init__(self, opcode: Opcode) -> None:
        self.name, self.number, self.sources = opcode.name, opcode.number, opcode.sources
        self.generation = opcode.generation
        self.literal_position = 2 if "fmamk" in self.name else 3 if "fmaak" in self.name else None
        self.accumulates = "fmac" in self.name or "acc" in self.name
        self.reads_vcc = "cndmask" in self.name
        self.count = 1 + len(self.sources) + bool(self.literal_position)

    def encode(self, operands: Sequence[Operand], modifiers: Modifiers) -> bytes:
        raise CompileError("it is half of a pair, and needs `::` and another v_dual instruction")

    def fields(self, operands: Sequence[Operand], reads: list[Read]) -> _Fields:
        expect_count(operands, self.count)
        rest = list(operands)
        if self.literal_position:
            literal_operand(rest.pop(self.literal_position), self.sources[0], reads)
        if self.reads_vcc:
            reads.append(IMPLIED_VCC)
        result, code = vgpr(rest[0]), source(rest[1], self.sources[0], reads)
        first = code - FIRST_VGPR if code >= FIRST_VGPR else None
        second = vgpr(rest[2]) if len(rest) > 2 else None
        sources = code | (second or 0) << 9
        if self.literal_position == 2:  # The addend of fmamk comes through the third port.
            return _Fields(result, sources, (first, None, second))
        return _Fields(result, sources, (first, second, result if self.accumulates else None))


def encode_pair(
    x: DualHalf, x_operands: Sequence[Operand], y: DualHalf, y_operands: Sequence[Operand]
) -> bytes:
    if x.number >= _X_OPCODES:
        raise CompileError(f"{x.name} can only be the second of a pair")
    reads: list[Read] = []
    left, right = x.fields(x_operands, reads), y.fields(y_operands, reads)
    if left.result % 2 == right.result % 2:
        raise CompileError("one result of a pair must be an even VGPR, and the other an odd one")
    # RDNA4 takes the second source of two moves through the third port.
    if not (x.generation == 4 and x.name == y.name == "v_dual_mov_b32"):
        _check_ports(left, right)
    word = 0b110010 << 26 | x.number << 22 | y.number << 17 | left.sources
    word |= left.result << 56 | right.result >> 1 << 49 | right.sources << 32
    code = word.to_bytes(8, "little")
    return code + trailing_literal(reads, most_scalars=2) if reads else code


def _check_ports(left: _Fields, right: _Fields) -> None:
    for port, (a, b) in enumerate(zip(left.ports, right.ports, strict=True)):
        if a is None or b is None or (a - b) % 2:
            continue
        if port == 2:
            raise CompileError(f"src{port} of a pair must be one even and one odd: v{a}, v{b}")
        if (a - b) % 4 == 0:
            raise CompileError(f"src{port} of a pair must be in different banks: v{a}, v{b}")
