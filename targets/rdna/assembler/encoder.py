"""From an `Instruction` to its bytes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from asmgen.errors import CompileError
from asmgen_targets.rdna.assembler.dpp import CONTROLS, DPP
from asmgen_targets.rdna.assembler.dual import DualHalf, encode_pair
from asmgen_targets.rdna.assembler.memory import (
    CacheControl,
    ScalarLoad,
    SharedMemory,
    VectorMemory,
)
from asmgen_targets.rdna.assembler.opcodes import Opcode, find_opcodes, mnemonics
from asmgen_targets.rdna.assembler.operands import Format, Modifiers, Operand, expect_modifiers
from asmgen_targets.rdna.assembler.scalar import ScalarALU, ScalarImmediate
from asmgen_targets.rdna.assembler.vector import LongVector, PackedVector, ShortOrLong, ShortVector
from asmgen_targets.rdna.chips import Chip

_FORMATS: dict[str, Callable[[Opcode], Format]] = {
    **dict.fromkeys(("SOP1", "SOP2", "SOPC"), ScalarALU),
    **dict.fromkeys(("SOPK", "SOPP"), ScalarImmediate),
    **dict.fromkeys(("VOP1", "VOP2", "VOPC"), ShortVector),
    **dict.fromkeys(("VOP3", "VOP3SD"), LongVector),
    **dict.fromkeys(("GLOBAL", "VGLOBAL", "SCRATCH", "VSCRATCH"), VectorMemory),
    "VOP3P": PackedVector,
    "VOPD": DualHalf,
    "SMEM": ScalarLoad,
    "DS": SharedMemory,
}
_OTHER_KINDS: dict[str | tuple[str, ...], str] = {
    "flat_": "use global_, ds_ or scratch_ instructions",
    ("buffer_", "tbuffer_", "s_buffer_"): "use global_ or s_load_ instructions",
    "v_movrel": "it names a register at run time, so put the array in LDS",
    ("image_", "exp", "v_interp"): "it is for graphics",
}


@dataclass(slots=True)
class Instruction:
    """A machine instruction, with its operands in the order of LLVM's syntax."""

    mnemonic: str
    operands: Sequence[Operand] = ()
    modifiers: Modifiers = field(default_factory=dict)
    partner: Instruction | None = None  # The second of a VOPD pair.


class Encoder:
    """Encodes for one chip. It prepares the format of a mnemonic when it first meets it."""

    def __init__(self, chip: Chip) -> None:
        self.chip = chip
        self._format_of = functools.cache(self._prepare)

    def encode(self, instruction: Instruction) -> bytes:
        """The bytes, or a CompileError with the rule that the instruction breaks."""
        first = self._format_of(
            instruction.mnemonic, not CONTROLS.isdisjoint(instruction.modifiers)
        )
        if (partner := instruction.partner) is None:
            return first.encode(instruction.operands, instruction.modifiers)
        second = self._format_of(partner.mnemonic)
        if not (isinstance(first, DualHalf) and isinstance(second, DualHalf)) or partner.partner:
            raise CompileError("`::` joins two v_dual instructions")
        expect_modifiers({**instruction.modifiers, **partner.modifiers})
        return encode_pair(first, instruction.operands, second, partner.operands)

    def _prepare(self, mnemonic: str, has_dpp_control: bool = False) -> Format:
        opcodes = find_opcodes(self.chip, mnemonic)
        if not opcodes:
            for prefix, reason in _OTHER_KINDS.items():
                if mnemonic.startswith(prefix):
                    raise CompileError(f"asmgen does not take {mnemonic}: {reason}")
            from difflib import get_close_matches

            similar = get_close_matches(mnemonic, mnemonics(self.chip), n=1, cutoff=0.8)
            advice = f"; did you mean {similar[0]}?" if similar else ""
            raise CompileError(f"asmgen knows no {mnemonic} for {self.chip.name}{advice}")
        if has_dpp_control and mnemonic.endswith(("_e32", "_e64")):
            raise CompileError("with DPP, the suffix is _dpp or _e64_dpp")
        if has_dpp_control or mnemonic.endswith("_dpp"):
            return DPP(opcodes, self.chip)
        opcode = opcodes[0]
        if len(opcodes) > 1 and opcode.format in ("VOP1", "VOP2", "VOPC"):
            return ShortOrLong(ShortVector(opcode), LongVector(opcodes[1]))
        if opcode.name.startswith("s_sendmsg_rtn"):
            return ScalarImmediate(opcode)
        if opcode.format in ("SMEM", "MUBUF", "VGLOBAL") and not opcode.slots:
            return CacheControl(opcode)
        return _FORMATS[opcode.format](opcode)


encoder_for = functools.cache(Encoder)
