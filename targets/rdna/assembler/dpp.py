"""DPP, with which a vector instruction takes its first source from another lane.

DPP16 works in rows of 16. The code 250 stands in the field of that source, and one more word
follows the instruction:

  31      28 27       24   23     22     21     20        19      18 17 16      8 7     0
  | row_mask | bank_mask | abs1 | neg1 | abs0 | neg0 | bound_ctrl | fi | | control | vsrc0 |

A long form keeps its own bits for neg and abs. DPP8 has the code 233, or 234 with `fi`. Above vsrc0
it has three bits for each lane of a group of 8, which say whom that lane reads.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from asmgen.errors import CompileError
from asmgen_targets.rdna.assembler.opcodes import Opcode
from asmgen_targets.rdna.assembler.operands import (
    VGPR,
    Modifiers,
    Operand,
    expect_count,
    flag,
    in_range,
    vgpr,
)
from asmgen_targets.rdna.assembler.vector import LongVector, PackedVector, ShortVector
from asmgen_targets.rdna.chips import Chip

_DPP16, _DPP8 = 250, 233
# The code of each control, to which its number is added, and the least such number.
_NUMBERED = {
    "row_shl": (0x100, 1),
    "row_shr": (0x110, 1),
    "row_ror": (0x120, 1),
    "row_share": (0x150, 0),
    "row_xmask": (0x160, 0),
}
_MIRRORS = {"row_mirror": 0x140, "row_half_mirror": 0x141}
CONTROLS = frozenset(("quad_perm", "dpp8", *_NUMBERED, *_MIRRORS))
# The lowest bit of each other field, its largest value, and its default.
_OPTIONS = {
    "fi": (18, 1, 0),
    "bound_ctrl": (19, 1, 0),
    "bank_mask": (24, 15, 15),
    "row_mask": (28, 15, 15),
}
# By AMD's manual, and from `fmac?_dx9` on by LLVM. Nor has an instruction with a wide operand.
_WITHOUT_DPP = re.compile(
    r"(?!v_)|.*lane|v_(nop|pipeflush|swap|dual|s_|fma[am]k|pk_(?!fmac)|dot[48]_[iu]"
    r"|mul_(lo|hi)_.32$|fmac?_dx9|div_.*f32|dot2_f32_bf16)"
)
_LONG_FORMS = {"VOP3": LongVector, "VOP3SD": LongVector, "VOP3P": PackedVector}


class DPP:
    """The first of a mnemonic's encodings that takes the operands, with DPP."""

    def __init__(self, opcodes: Sequence[Opcode], chip: Chip) -> None:
        name, slots = opcodes[0].name, opcodes[0].slots.values()
        if _WITHOUT_DPP.match(name) or any(slot.dwords > 1 for slot in slots):
            raise CompileError(f"{name} cannot take DPP")
        self.forms = [_LONG_FORMS.get(each.format, ShortVector)(each) for each in opcodes]
        self.is_select = name == "v_cndmask_b32"
        self.takes_scalars = chip.has_scalars_with_dpp and opcodes[0].format != "VOP3P"

    def encode(self, operands: Sequence[Operand], modifiers: Modifiers) -> bytes:
        code, word = _dpp8(modifiers) if "dpp8" in modifiers else _dpp16(modifiers)
        others = {name: modifiers[name] for name in modifiers.keys() - CONTROLS - _OPTIONS.keys()}
        try:
            return self._encode(self.forms[0], list(operands), others, code, word)
        except CompileError:
            return self._encode(self.forms[-1], list(operands), others, code, word)

    def _encode(
        self,
        form: ShortVector | LongVector,
        operands: list[Operand],
        modifiers: Modifiers,
        source_code: int,
        word: int,
    ) -> bytes:
        expect_count(operands, form.count)
        is_short = isinstance(form, ShortVector)
        for index, slot in enumerate(form.sources[:2]):
            operand = operands[form.first_source + index]
            plain = replace(operand, negated=False, absolute=False)
            if index == 0:
                word |= vgpr(replace(plain, high=False)) | (plain.high and is_short) << 7
            elif operand.kind != VGPR and not self.takes_scalars:
                raise CompileError(f"with DPP, it needs a VGPR in place of {operand.text}")
            if is_short and source_code == _DPP16 and (slot.is_float or self.is_select):
                word |= (operand.negated | operand.absolute << 1) << 20 + 2 * index
                operands[form.first_source + index] = plain
        code, size = form.encode(operands, modifiers), 4 if is_short else 8
        if len(code) > size:
            raise CompileError("with DPP it has no room for a literal")
        # In both forms, the first source is the low 9 bits of the last word.
        last = int.from_bytes(code[-4:], "little") & ~0x1FF | source_code
        return code[:-4] + (last | word << 32).to_bytes(8, "little")


def _dpp8(modifiers: Modifiers) -> tuple[int, int]:
    """The code that stands for the first source, and the word that follows."""
    if others := modifiers.keys() & (CONTROLS | _OPTIONS.keys()) - {"dpp8", "fi"}:
        raise CompileError(f"dpp8 cannot go with {min(others)}")
    return _DPP8 + in_range(modifiers.get("fi", 0), 0, 1, "fi"), _lanes(modifiers, "dpp8", 3) << 8


def _dpp16(modifiers: Modifiers) -> tuple[int, int]:
    word = _control(modifiers) << 8
    for name, (shift, largest, default) in _OPTIONS.items():
        word |= in_range(modifiers.get(name, default), 0, largest, name) << shift
    return _DPP16, word


def _lanes(modifiers: Modifiers, name: str, bits: int) -> int:
    """A lane of its group for each lane of a group."""
    lanes, count = modifiers[name], 1 << bits
    if not isinstance(lanes, tuple) or len(lanes) != count:
        raise CompileError(f"{name} takes a list of {count} lanes")
    return sum(in_range(lane, 0, count - 1, "a lane") << bits * at for at, lane in enumerate(lanes))


def _control(modifiers: Modifiers) -> int:
    names = modifiers.keys() & CONTROLS
    if len(names) != 1:
        raise CompileError(f"DPP needs exactly one of {', '.join(sorted(CONTROLS))}")
    (name,) = names
    value = modifiers[name]
    if name in _NUMBERED:
        code, least = _NUMBERED[name]
        return code + in_range(value, least, 15, name)
    if name in _MIRRORS and flag(modifiers, name):
        return _MIRRORS[name]
    return _lanes(modifiers, name, 2)
