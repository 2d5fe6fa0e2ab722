"""The vector ALU's formats. A literal may follow any of them.

The short ones (`_e32`) are one word, and only their first source can be other than a VGPR:

        31      25 24      17 16       9 8        0
  VOP2  | 0 | op  |   vdst   |  vsrc1   |   src0   |
  VOP1  | 0111111 |   vdst   |    op    |   src0   |
  VOPC  | 0111110 |    op    |  vsrc1   |   src0   |

The long ones (`_e64`) are two words, with modifiers:

          63  61 60     59 58  50 49  41 40  32 31    26 25 16  15  14    11 10     8 7    0
  VOP3    | neg |  omod   | src2 | src1 | src0 | 110101 | op | clamp | op_sel |  abs   | vdst |
  VOP3SD  | neg |  omod   | src2 | src1 | src0 | 110101 | op | clamp |      sdst       | vdst |
  VOP3P   | neg | sel_hi  | src2 | src1 | src0 | 110011 | op | clamp | op_sel | neg_hi | vdst |

In VOP3P the top bit of that op_sel field is the third bit of op_sel_hi.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from asmgen.errors import CompileError
from asmgen_targets.rdna.assembler.opcodes import Opcode
from asmgen_targets.rdna.assembler.operands import (
    CONSTANT,
    EXEC_LO,
    FIRST_VGPR,
    SGPR,
    VCC_LO,
    VGPR,
    Modifiers,
    Operand,
    Read,
    Slot,
    expect_count,
    expect_modifiers,
    flag,
    literal_operand,
    sgpr,
    source,
    trailing_literal,
    vgpr,
)

# A read of VCC that the opcode implies. As in LLVM, it counts apart from a source that names VCC.
IMPLIED_VCC: Read = (VCC_LO, 2, None)
_SOURCE_SHIFTS = (32, 41, 50)
_ABS, _OP_SEL, _CLAMP, _OMOD, _NEG = 8, 11, 15, 59, 61
_OUTPUT_MODIFIERS = {("mul", 1): 0, ("div", 1): 0, ("mul", 2): 1, ("mul", 4): 2, ("div", 2): 3}
_WIDE_SHIFTS = ("v_lshlrev_b64", "v_lshrrev_b64", "v_ashrrev_i64")
_SATURATING = re.compile(
    r"v_((add|sub|subrev)_(nc|co|co_ci)_|mad_|m?q?sad_|mul_[iu]32_[iu]24|(min3|max3|med3)_[iu]16)"
)
_WITHOUT_OP_SEL = re.compile(
    r"v_(align|s_|minmax|maxmin|m..imum_|(min|max|mul_lo|.sh.rev|and|or|xor|cndmask)_[biu]16)"
)
# Conversions of 8-bit floats, which pick a byte or a half of a register.
_FROM_BYTE = ("v_cvt_f32_fp8", "v_cvt_f32_bf8")
_FROM_BYTES = ("v_cvt_pk_f32_fp8", "v_cvt_pk_f32_bf8")
_TO_BYTES = ("v_cvt_pk_fp8_f32", "v_cvt_pk_bf8_f32")
_BYTE_SELECTORS = {0: 0b00, 1: 0b10, 2: 0b01, 3: 0b11}


def _most_scalars(opcode: Opcode) -> int:
    return 1 if opcode.name in _WIDE_SHIFTS else 2


def _is_half(slot: Slot) -> bool:
    return slot.number in ("i16", "f16", "bf16")


def _sources(opcode: Opcode) -> list[Slot]:
    """Where LLVM reads a constant as another type than AMD's table has, LLVM's type."""
    sources = opcode.sources
    if opcode.name.startswith("v_align"):
        sources[2] = replace(sources[2], number="i32")
    elif opcode.name.startswith("v_fma_mix"):
        sources = [replace(slot, number="f16") for slot in sources]
    elif opcode.name in ("v_sat_pk_u8_i16", "v_sad_u16"):
        sources = [replace(slot, number="i32") for slot in sources]
    elif opcode.name.endswith("class_f16") and opcode.format == "VOP3":
        sources[1] = replace(sources[1], number="i32")
    elif opcode.name.startswith("v_wmma"):
        sources[2] = replace(sources[2], number="accumulator")
    return sources


class ShortVector:
    """VOP1, VOP2 and VOPC."""

    def __init__(self, opcode: Opcode) -> None:
        name = opcode.name
        self.word = {
            "VOP1": 0b0111111 << 25 | opcode.number << 9,
            "VOP2": opcode.number << 25,
            "VOPC": 0b0111110 << 25 | opcode.number << 17,
        }[opcode.format]
        self.result, self.sources = opcode.slots.get("vdst"), _sources(opcode)
        if name == "v_readfirstlane_b32":
            self.sources = [Slot(VGPR)]
        self.most_scalars = _most_scalars(opcode)
        self.reads_vcc = "_co_ci_" in name or name == "v_cndmask_b32"
        # The text spells out where VCC is written and read, though no field holds it.
        self.vcc_positions = [-1] if self.reads_vcc else []
        if "_co_ci_" in name or name.startswith("v_cmp_"):
            self.vcc_positions.append(1 if self.result else 0)
        self.first_source = bool(self.result) + sum(each >= 0 for each in self.vcc_positions)
        self.literal_position = 2 if "fmamk" in name else 3 if "fmaak" in name else None
        # An instruction on halves takes the top bit of a VGPR's number to mean its high half.
        slots = [self.result, *self.sources] if self.result else self.sources
        self.half_positions = [position for position, slot in enumerate(slots) if _is_half(slot)]
        if name == "v_sat_pk_u8_i16":
            self.half_positions = [0]
        # So do these, though LLVM 19 does not know it, and picks this form for any VGPR.
        self.reads_bytes = name in _FROM_BYTES
        if self.reads_bytes:
            self.half_positions = [1]
        self.count = len(slots) + len(self.vcc_positions) + bool(self.literal_position)

    def encode(self, operands: Sequence[Operand], modifiers: Modifiers) -> bytes:
        if modifiers or len(operands) != self.count:
            expect_count(operands, self.count)
            expect_modifiers(modifiers)
        word, rest = self.word, list(operands)
        reads = [IMPLIED_VCC] if self.reads_vcc else []
        for position in self.vcc_positions:
            if sgpr(mask := rest.pop(position)) != VCC_LO:
                raise CompileError(f"in place of {mask.text} the _e32 form needs vcc_lo")
        if self.literal_position:
            literal_operand(rest.pop(self.literal_position), self.sources[0], reads)
        for position in self.half_positions:
            if rest[position].code >= FIRST_VGPR + 128:
                raise CompileError(
                    f"a 16-bit _e32 form reaches only v0 to v127, not {rest[position].text}"
                )
            if (half := rest[position]).high:
                rest[position] = replace(half, code=half.code + 128, high=False)
        if result := self.result:
            encode_result = vgpr if result.kinds == VGPR else sgpr
            word |= encode_result(rest.pop(0), result.dwords) << 17
        if rest:
            word |= source(rest[0], self.sources[0], reads)
            if len(rest) > 1:
                word |= vgpr(rest[1], self.sources[1].dwords) << 9
        code = word.to_bytes(4, "little")
        return code + trailing_literal(reads, self.most_scalars) if reads else code


class LongVector:
    """VOP3 and VOP3SD."""

    def __init__(self, opcode: Opcode) -> None:
        name, slots = opcode.name, opcode.slots
        self.word = 0b110101 << 26 | opcode.number << 16
        self.result, self.has_carry = slots.get("vdst"), opcode.format == "VOP3SD"
        if name.startswith("v_cmpx"):
            self.word, self.result = self.word | EXEC_LO, None
        self.sources = _sources(opcode)
        if name == "v_readlane_b32":
            self.sources[0] = Slot(VGPR)
        self.first_source = bool(self.result) + self.has_carry
        self.count = self.first_source + len(self.sources)
        self.most_scalars = _most_scalars(opcode)
        self.reads_vcc = name.startswith("v_div_fmas")
        self.is_permutation = "permlane" in name
        self.is_scalar_math = name.startswith("v_s_")
        # For each source: its slot, its field, and whether it takes neg and abs.
        self.places = [
            (slot, shift, self._is_modifiable(name, slot))
            for slot, shift in zip(self.sources, _SOURCE_SHIFTS, strict=False)
        ]
        self.allowed = self._allowed_modifiers(opcode)
        # The bit of op_sel for each operand that can be written as `v1.h`, by its position.
        places = {self.first_source + at: (at, slot) for at, slot in enumerate(self.sources)}
        places |= {0: (3, self.result)} if self.result else {}
        self.halves = {
            position: bit
            for position, (bit, slot) in places.items()
            if opcode.format == "VOP3" and (_is_half(slot) or name.endswith("class_f16"))
        }

    def _is_modifiable(self, name: str, slot: Slot) -> bool:
        return slot.is_float or (name.startswith("v_cndmask") and slot.kinds != SGPR)

    def _allowed_modifiers(self, opcode: Opcode) -> list[str]:
        name, result = opcode.name, self.result
        slots = [*self.sources, result] if result else self.sources
        if name in _FROM_BYTE + _FROM_BYTES + _TO_BYTES:
            return ["byte_sel" if name in _FROM_BYTE else "op_sel"]
        allowed = []
        is_long_only = opcode.number >= 0x200
        has_halves = is_long_only and any(map(_is_half, slots)) and not _WITHOUT_OP_SEL.match(name)
        if has_halves or self.is_permutation:
            allowed.append("op_sel")
        if name.startswith("v_dot2") or "class" in name:
            return allowed
        if _SATURATING.match(name) or any(slot.is_float for slot in slots):
            allowed.append("clamp")
        if result and result.is_float:
            allowed += ["mul", "div"]
        return allowed

    def encode(self, operands: Sequence[Operand], modifiers: Modifiers) -> bytes:
        if len(operands) != self.count:
            expect_count(operands, self.count)
        operands, high_bits = self._take_halves(operands) if self.halves else (operands, 0)
        if modifiers:
            expect_modifiers(modifiers, [*self.allowed, "op_sel"] if high_bits else self.allowed)
        word = self.word | self._modifier_bits(modifiers) | high_bits << _OP_SEL
        if result := self.result:
            word |= (vgpr if result.kinds == VGPR else sgpr)(operands[0], result.dwords)
            if result.kinds == SGPR and operands[0].code >= EXEC_LO and self.is_scalar_math:
                raise CompileError("it cannot write exec")
        if self.has_carry:
            word |= sgpr(operands[1]) << 8
        reads = [IMPLIED_VCC] if self.reads_vcc else []
        for index, (slot, shift, modifiable) in enumerate(self.places):
            operand = operands[self.first_source + index]
            word |= source(operand, slot, reads, modifiable) << shift
            if operand.negated:
                word |= 1 << _NEG + index
            if operand.absolute:
                if self.has_carry:
                    raise CompileError("it has no abs: its scalar result takes those bits")
                word |= 1 << _ABS + index
        code = word.to_bytes(8, "little")
        return code + trailing_literal(reads, self.most_scalars) if reads else code

    def _take_halves(self, operands: Sequence[Operand]) -> tuple[list[Operand], int]:
        whole, bits = list(operands), 0
        for position, bit in self.halves.items():
            if whole[position].high:
                whole[position], bits = replace(whole[position], high=False), bits | 1 << bit
        return whole, bits

    def _modifier_bits(self, modifiers: Modifiers) -> int:
        if not modifiers:
            return 0
        bits = flag(modifiers, "clamp") << _CLAMP
        if scalings := [(name, modifiers[name]) for name in ("mul", "div") if name in modifiers]:
            if len(scalings) > 1 or scalings[0] not in _OUTPUT_MODIFIERS:
                raise CompileError("a result can be scaled by one of mul:2, mul:4 and div:2")
            bits |= _OUTPUT_MODIFIERS[scalings[0]] << _OMOD
        if "op_sel" in modifiers:
            bits |= self._op_sel(modifiers) << _OP_SEL
        if "byte_sel" in modifiers:
            if modifiers["byte_sel"] not in _BYTE_SELECTORS:
                raise CompileError("byte_sel must be a whole number from 0 to 3")
            bits |= _BYTE_SELECTORS[modifiers["byte_sel"]] << _OP_SEL
        return bits

    def _op_sel(self, modifiers: Modifiers) -> int:
        if self.is_permutation:
            return _bit_list(modifiers, "op_sel", 2, 0)  # The two options of v_permlane16.
        count = len(self.sources)
        chosen = _bit_list(modifiers, "op_sel", count + 1, 0)
        if chosen & 3 and self.sources[0].number.startswith("2x"):
            raise CompileError("op_sel cannot choose a half of a packed source")
        # The result's bit comes after the sources' in the text, and is always the fourth.
        return chosen & (1 << count) - 1 | chosen >> count << 3


class PackedVector(LongVector):
    """VOP3P: packed halves, mixed precision, dot products and matrix products."""

    def __init__(self, opcode: Opcode) -> None:
        self.is_mixed = opcode.name.startswith("v_fma_mix")
        super().__init__(opcode)
        self.word = 0b11001100 << 24 | opcode.number << 16

    def _is_modifiable(self, name: str, slot: Slot) -> bool:
        return self.is_mixed  # The others have neg_lo and neg_hi in these bits.

    def _allowed_modifiers(self, opcode: Opcode) -> list[str]:
        name = opcode.name
        if self.is_mixed:
            return ["op_sel", "op_sel_hi", "clamp"]
        if "_iu" in name:  # neg_lo marks a source as signed.
            return ["neg_lo", "clamp"]
        if name.endswith(("fp8", "bf8")):
            return []
        if name.startswith("v_wmma"):
            packs_result = opcode.generation == 3 and not name.startswith("v_wmma_f32")
            return ["neg_lo", "neg_hi", *["op_sel"] * packs_result]
        selects = ["op_sel", "op_sel_hi"] if name.startswith(("v_pk", "v_dot2")) else []
        return [*selects, *["neg_lo", "neg_hi"] * name.endswith("f16"), "clamp"]

    def _modifier_bits(self, modifiers: Modifiers) -> int:
        count = len(self.sources)
        high = _bit_list(modifiers, "op_sel_hi", count, 0 if self.is_mixed else 0b111)
        high |= (count < 3) << 2
        negated = _bit_list(modifiers, "neg_lo", count, 0)
        if negated >> 2 and "neg_hi" not in self.allowed:
            raise CompileError("neg_lo marks only the two factors as signed")
        return (
            flag(modifiers, "clamp") << _CLAMP
            | _bit_list(modifiers, "op_sel", count, 0) << _OP_SEL
            | (high & 3) << _OMOD
            | high >> 2 << _OP_SEL + 3
            | negated << _NEG
            | _bit_list(modifiers, "neg_hi", count, 0) << _ABS
        )


class ShortOrLong:
    """A mnemonic with no suffix, which means the short form if its operands allow."""

    def __init__(self, short: ShortVector, long: LongVector) -> None:
        self.short, self.long = short, long

    def encode(self, operands: Sequence[Operand], modifiers: Modifiers) -> bytes:
        for operand in operands:
            # LLVM would fold it into the constant in one form, and set a bit in the other.
            if operand.kind == CONSTANT and (operand.negated or operand.absolute):
                raise CompileError(f"{operand.text} needs the suffix _e64, or a plain constant")
        if self.short.reads_bytes and operands and operands[-1].code >= FIRST_VGPR + 128:
            raise CompileError(f"{operands[-1].text} needs the suffix _e64")
        try:
            return self.short.encode(operands, modifiers)
        except CompileError:
            return self.long.encode(operands, modifiers)


def _bit_list(modifiers: Modifiers, name: str, count: int, default: int) -> int:
    if name not in modifiers:
        return default
    bits = modifiers[name]
    if not isinstance(bits, tuple) or len(bits) > count or not set(bits) <= {0, 1}:
        raise CompileError(f"{name} takes a list of {count} zeros and ones")
    return sum(bit << index for index, bit in enumerate(bits))
