"""Bytes, shorts and bfloat16s, as fields of a word.

Each is taken out of its word when it is loaded. But some readers can take it where it lies, and if
all do, that instruction dies:

    %1, %2 = read %0              %5 = ld.global.nc.b32 %0
    %3 = shl %1, 16               %3 = shl.b32 %5, 16
    %4 = shl %2, 16               %4 = and.b32 %5, 0xffff0000
"""

from collections.abc import Sequence

from asmgen.compiler.ir import (
    F32,
    I32,
    Access,
    AssemblyInstruction,
    Constant,
    Opcode,
    Operand,
    Register,
    ops,
)
from asmgen.compiler.selection import Selector
from asmgen_targets.ptx.codegen.mnemonics import mnemonic, plain_mnemonic

_TO_BFLOATS = mnemonic("cvt.rn.bf16x2.f32", "a and b as bfloat16s, a in the upper half")
_EXTRACT = mnemonic("bfe.u32", "c bits of a, from bit b on")
# Each hexadecimal digit of `prmt`'s selector picks a byte, or with 8 added, copies of its sign.
_PERMUTE = mnemonic("prmt.b32", "bytes picked from two words")
_SIGNED_FIELDS = {8: (0x8880, 0x9991, 0xAAA2, 0xBBB3), 16: (0x9910, 0xBB32)}
_JOINS = {8: 0x0040, 16: 0x5410}
_Recipe = tuple[Opcode, tuple[Operand, ...]]


class Fields:
    def __init__(self, selector: Selector) -> None:
        self.selector = selector
        # The word that each row of fields, or pair of halves, came out of.
        self.wholes: dict[tuple[Operand, ...], Register] = {}
        # How to get a value of 16 bits in the upper half of a word, without the value itself.
        self.raised: dict[Operand, _Recipe] = {}

    def split(self, word: Register, values: Sequence[Register], access: Access) -> None:
        """Take `values` out of the word that they fill."""
        builder, number = self.selector.builder, self._number
        self.wholes[tuple(values)] = word
        for at, value in enumerate(values):
            op, inputs = _EXTRACT, (word, number(at * access.bits), number(access.bits))
            if access.signed:  # ptxas makes two instructions of a signed `bfe`.
                op, inputs = _PERMUTE, (word, number(0), number(_SIGNED_FIELDS[access.bits][at]))
            builder.append(AssemblyInstruction(op, (value,), inputs, None, builder.source))
        if access.bits == 16:
            low, high = values
            self.raised[low] = plain_mnemonic(ops.SHL, I32, I32), (word, number(16))
            self.raised[high] = plain_mnemonic(ops.AND, I32, I32), (word, number(0xFFFF0000))

    def round_to_bfloat(self, instruction: AssemblyInstruction) -> None:
        """PTX converts two at once, so the result can be had in either half, beside a 0."""
        (single,), zero = instruction.inputs, self.selector.kernel.constant(F32, 0)
        self.raised[instruction.outputs[0]] = _TO_BFLOATS, (single, zero)
        instruction.op, instruction.inputs = _TO_BFLOATS, (zero, single)
        self.selector.builder.append(instruction)

    def shift_in_place(self, shift: AssemblyInstruction) -> bool:
        """Select the left shift that makes an f32 of a bfloat16, if a shorter way is known."""
        value, count = shift.inputs
        if value not in self.raised or not count.low == count.high == 16:
            return False
        shift.op, shift.inputs = self.raised[value]
        self.selector.builder.append(shift)
        return True

    def words(self, values: Sequence[Operand], bits: int) -> tuple[Operand, ...]:
        """`values` side by side in words, as a wide access or a tensor core takes them."""
        count = 32 // bits
        rows = (tuple(values[at : at + count]) for at in range(0, len(values), count))
        return tuple(self.wholes.get(row) or self._join(row, bits) for row in rows)

    def _join(self, row: Sequence[Operand], bits: int) -> Operand:
        if len(row) == 1:
            return row[0]
        if all(isinstance(each, Constant) for each in row):
            return self._number(
                sum(each.low % (1 << bits) << bits * at for at, each in enumerate(row))
            )
        half = len(row) // 2
        low, high = self._join(row[:half], bits), self._join(row[half:], bits)
        return self.selector.helper(_PERMUTE, I32, low, high, self._number(_JOINS[bits * half]))

    def _number(self, value: int) -> Operand:
        return self.selector.kernel.constant(I32, value)
