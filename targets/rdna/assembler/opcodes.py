"""The opcodes of a chip and the types of their operands, read from tinygrad's tables.

Those tables come from AMD's machine-readable specification. tinygrad's classes of bit fields are
not used, since they import three instruction sets and take 100 ms; the formats' modules have the
layouts.
"""

import functools
import importlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from asmgen_targets.rdna.assembler.aliases import spellings
from asmgen_targets.rdna.assembler.operands import CONSTANT, INLINE, SGPR, VGPR, Slot
from asmgen_targets.rdna.chips import Chip

_ALU_FORMATS = "SOP1 SOP2 SOPC SOPK SOPP VOP1 VOP2 VOPC VOP3SD VOP3 VOP3P VOPD"
_FORMATS = {
    3: f"{_ALU_FORMATS} SMEM DS GLOBAL SCRATCH MUBUF".split(),
    4: f"{_ALU_FORMATS} SMEM DS VGLOBAL VSCRATCH".split(),
}
# What only graphics, trap handlers, other chips or a later LLVM's syntax have a use for.
_LEFT_OUT = re.compile(
    r"^buffer_(?!gl[01]_inv)|_lds_|_gws_|_gs_reg|_bvh_stack|ordered_count|_block$|_atc_probe"
    r"|prefetch_(data|inst)|^s_buffer_|subvector|alloc_vgpr|barrier_(init|join|leave|state)"
    r"|^v_swmmac|^v_movrel|^v_cvt_sr_|^s_version|^s_rfe|ordered_ps"
    r"|^v_dual_dot2acc_f32_bf16|^ds_bpermute_fi"
)
_SUFFIXED = re.compile(r"(v_.*?)(_e32|_e64|_dpp|_e64_dpp)")
_READS_OTHER_LANES = re.compile("permlane|readlane|wmma")
_SCALAR_FLOAT = re.compile(r"s_.*_f(16|32)")
_FIELD_NAMES = {
    "vsrc0": "src0",
    "vsrc1": "src1",
    "srcy0": "src0",
    "vsrcy1": "src1",
    "ssrc0": "src0",
    "ssrc1": "src1",
    "vaddr": "addr",
    "vsrc": "data",
}
_KINDS = {
    "OPR_SRC": VGPR | SGPR | CONSTANT,
    "OPR_VGPR": VGPR,
    "OPR_SRC_VGPR": VGPR,
    "OPR_SRC_VGPR_OR_INLINE": VGPR | INLINE,
    "OPR_SSRC": SGPR | CONSTANT,
    "OPR_SSRC_LANESEL": SGPR | INLINE,
    "OPR_SSRC_BARRIER_ID": SGPR | INLINE,
    "OPR_SREG_LITERAL": SGPR | CONSTANT,
}


@dataclass(frozen=True)
class Opcode:
    name: str  # With no _e32 or _e64.
    format: str
    number: int
    generation: int
    slots: Mapping[str, Slot]

    @property
    def sources(self) -> list[Slot]:
        return [self.slots[name] for name in ("src0", "src1", "src2") if name in self.slots]


def tinygrad_table(generation: int, module: str) -> Any:
    return importlib.import_module(f"tinygrad.runtime.autogen.amd.rdna{generation}.{module}")


def _mnemonic(member: Enum) -> str:
    return member.name.lower().removesuffix("_e32").removesuffix("_e64")


@functools.cache
def _members(generation: int) -> dict[str, list[Enum]]:
    """The encodings of each mnemonic, the shortest first."""
    enums = tinygrad_table(generation, "enum")
    members: dict[str, list[Enum]] = {}
    for format_name in _FORMATS[generation]:
        for member in getattr(enums, f"{format_name}Op"):
            members.setdefault(_mnemonic(member), []).append(member)
    if generation == 4:
        # RDNA4 has a wait for each counter in place of the first. LLVM 19 lacks the second.
        del members["s_waitcnt"], members["v_dual_dot2acc_f32_f16"]
    return members


def _is_offered(chip: Chip, name: str) -> bool:
    return not _LEFT_OUT.search(name) and (chip.has_scalar_floats or not _SCALAR_FLOAT.match(name))


def mnemonics(chip: Chip) -> list[str]:
    return [name for name in _members(chip.generation) if _is_offered(chip, name)]


def find_opcodes(chip: Chip, mnemonic: str) -> list[Opcode]:
    """The encodings that `mnemonic` can mean, the shortest first. A suffix picks one."""
    suffixed = _SUFFIXED.fullmatch(mnemonic)
    name, suffix = suffixed.groups() if suffixed else (mnemonic, "")
    known = _members(chip.generation)
    name = next((each for each in spellings(name, chip.generation) if each in known), "")
    members = known[name] if name and _is_offered(chip, name) else []
    opcodes = [_describe(member, chip.generation) for member in members]
    if name == "v_readfirstlane_b32":
        del opcodes[1:]  # LLVM has no VOP3 form of it.
    if suffix:
        return [each for each in opcodes if each.format.startswith("VOP3") == ("_e64" in suffix)]
    return opcodes


def _describe(member: Enum, generation: int) -> Opcode:
    operands = tinygrad_table(generation, "operands").OPERANDS.get(member, {})
    slots = {
        _FIELD_NAMES.get(field, field): _slot(number.name, bits, kind.name)
        for field, (number, bits, kind) in operands.items()
    }
    name, format_name = _mnemonic(member), type(member).__name__.removesuffix("Op")
    if format_name.startswith("VOP3") and not _READS_OTHER_LANES.search(name):
        # The table has the sources of the DPP forms, which take only VGPRs.
        for field in ("src0", "src1"):
            if field in slots and slots[field].kinds == VGPR:
                slots[field] = replace(slots[field], kinds=_KINDS["OPR_SRC"])
    return Opcode(name, format_name, member.value, generation, slots)


def _slot(number_format: str, bits: int, kind: str) -> Slot:
    element = number_format.rpartition("_")[2].lower()
    if element == "m64":  # A mask with a bit for each lane, of which wave32 has 32.
        return Slot(SGPR)
    if element in ("f16", "bf16", "f32", "f64"):
        number = element
    elif bits == 64 and "WMMA" not in number_format:
        number = "i64" if element == "i64" else "u64"
    else:
        number = "i16" if element in ("i16", "u16", "b16") else "i32"
    if "PK2" in number_format and number.endswith("16"):
        number = f"2x{number}"
    return Slot(_KINDS.get(kind, SGPR), -(-bits // 32), number)
