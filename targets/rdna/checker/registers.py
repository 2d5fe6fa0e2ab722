"""Sets of registers, as integers with one bit for each operand code."""

import re
from collections.abc import Iterable
from dataclasses import replace

from asmgen_targets.rdna.binary import Instruction, Kind, Operand
from asmgen_targets.rdna.binary.operand import FIRST_VGPR_CODE, NULL, SCC_CODE, VCC_LO, operand_for

SGPRS = (1 << NULL) - 1  # With VCC and the TTMPs, but not M0 or EXEC.
VCC = 0b11 << VCC_LO
VGPRS = (1 << 256) - 1 << FIRST_VGPR_CODE


def register_set(operands: Iterable[Operand]) -> int:
    found = 0
    for operand in operands:
        if operand.kind is Kind.VGPR:
            found |= (1 << operand.count) - 1 << FIRST_VGPR_CODE + operand.index & VGPRS
        elif operand.kind is Kind.SGPR:
            found |= (1 << operand.count) - 1 << operand.index & (1 << 128) - 1
        elif operand.kind is Kind.SCC:
            found |= 1 << SCC_CODE
    return found


def needed_reads(instruction: Instruction) -> int:
    """What it reads, less what may well not matter.

    LLVM computes a 32-bit a * b + c with a wide multiply-add, and leaves the top of c undefined.
    """
    operands = list(instruction.reads)
    if re.match("v_mad(_co)?_[iu]64_", instruction.mnemonic):
        operands[2] = replace(operands[2], bits=32)
    return register_set(operands)


def lowest(registers: int) -> int:
    """The set that holds only the first of `registers`."""
    return registers & -registers


def names(registers: int) -> str:
    codes = (code for code in range(registers.bit_length()) if registers >> code & 1)
    return ", ".join(str(operand_for(code, "b32", 32)).removeprefix("src_") for code in codes)
