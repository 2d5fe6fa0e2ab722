"""tinygrad's tables of AMD's encodings, in the form that a decoder needs.

tinygrad generates them from AMD's machine-readable ISA. They are imported for one generation at a
time, when it is first decoded.
"""

import functools
import importlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from asmgen_targets.rdna.binary.instruction import Encoding

_PACKAGE = "tinygrad.runtime.autogen.amd"
_RDNA4_CLASSES = {"GLOBAL": "VGLOBAL", "SCRATCH": "VSCRATCH", "FLAT": "VFLAT", "MUBUF": None}
# One name for the fields that the generations or the formats name differently.
_FIELD_NAMES = {
    "ssrc0": "src0",
    "vsrc0": "src0",
    "ssrc1": "src1",
    "vsrc1": "src1",
    "vaddr": "addr",
    "vsrc": "data",
    "ioffset": "offset",
    "clmp": "clamp",
    "opsel": "op_sel",
}
# LLVM gives these no `_e32`.
_ONE_FORM = re.compile(r"v_(nop|pipeflush|readfirst|fma[am]k|swap|permlane64|pk_fmac|dot2acc)")
# The tables have these opcodes, but not their operands.
_UNDESCRIBED = ("S_SUBVECTOR_LOOP", "S_GET_BARRIER_STATE", "S_BARRIER_INIT", "S_BARRIER_JOIN")


@dataclass(frozen=True)
class Opcode:
    mnemonic: str
    suffix: str
    # The type and the bits of the operand in each field.
    operands: Mapping[str, tuple[str, int]]
    has_scalar_result: bool  # Its `vdst` field names an SGPR.


@dataclass(frozen=True)
class Format:
    """One encoding: how to recognise it by its first word, its fields, and its opcodes."""

    encoding: Encoding
    mask: int
    match: int
    size: int  # In bytes, without a literal.
    fields: Mapping[str, tuple[int, int]]  # The lowest bit and the mask of each.
    opcodes: Mapping[int, Opcode]

    def split(self, bits: int) -> dict[str, int]:
        return {name: bits >> low & mask for name, (low, mask) in self.fields.items()}


@functools.cache
def formats(generation: int) -> tuple[Format, ...]:
    """The formats of a generation. Those that fix more bits come first."""
    classes = importlib.import_module(f"{_PACKAGE}.rdna{generation}.ins")
    operands = importlib.import_module(f"{_PACKAGE}.rdna{generation}.operands").OPERANDS
    renamed = _RDNA4_CLASSES if generation == 4 else {}
    found = []
    for encoding in Encoding:
        if name := renamed.get(encoding.name, encoding.name):
            opcodes = {
                op.value: _opcode(op, operands)
                for op in getattr(classes, f"{name}Op")
                if not op.name.startswith(_UNDESCRIBED)
            }
            found.append(_format(encoding, getattr(classes, name), opcodes))
    return tuple(sorted(found, key=lambda each: -each.mask.bit_count()))


def _format(encoding: Encoding, layout: Any, opcodes: dict[int, Opcode]) -> Format:
    mask = match = 0
    fields = {}
    for name, field in layout._fields:
        if name in ("encoding", "seg"):
            mask |= field.mask << field.lo
            match |= field.default << field.lo
        else:
            fields[_FIELD_NAMES.get(name, name)] = (field.lo, field.mask)
    return Format(encoding, mask, match, layout._size(), fields, opcodes)


def _opcode(op: Any, operands: Mapping[Any, Any]) -> Opcode:
    name = op.name.lower()
    mnemonic = name.removesuffix("_e32").removesuffix("_e64")
    described = operands.get(op, {})
    types = {}
    for field, (data_format, bits, _) in described.items():
        type_name = data_format.name.lower().removeprefix("fmt_").removeprefix("num_")
        # The tables give lane masks the width that they have in wave64.
        types[_FIELD_NAMES.get(field, field)] = (
            ("mask", 32) if type_name == "m64" else (type_name, bits)
        )
    if mnemonic in ("v_cvt_f32_fp8", "v_cvt_f32_bf8"):
        types["src0"] = ("b32", 32)  # A modifier picks the byte.
    has_scalar_result = "vdst" in described and described["vdst"][2].name != "OPR_VGPR"
    if "_atomic_cmpswap_" in mnemonic and "vdst" in types:
        # RDNA3's table gives the result the width of both inputs.
        types["vdst"] = ("any", 64 if mnemonic.endswith("64") else 32)
    is_long_carry = name.startswith("v_") and name.endswith("_co_ci_u32")
    suffix = "_e64" if is_long_carry else name[len(mnemonic) :]
    return Opcode(mnemonic, "" if _ONE_FORM.match(mnemonic) else suffix, types, has_scalar_result)
