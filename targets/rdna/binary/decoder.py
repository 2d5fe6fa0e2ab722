"""Decodes the compute instructions of RDNA3, 3.5 and 4, for waves of 32 lanes.

An instruction that is well formed but breaks a rule, say with a misaligned pair of SGPRs, is
decoded as it stands: judging it is the checker's job. Image, buffer, export and interpolation
instructions are refused.
"""

import functools
from dataclasses import replace

from asmgen.errors import CompileError
from asmgen_targets.rdna.binary.dpp import DPP, DPP_CODES
from asmgen_targets.rdna.binary.forms import FORMS, Fields
from asmgen_targets.rdna.binary.implicit import implicit_operands
from asmgen_targets.rdna.binary.instruction import (
    SHORT_VECTOR_ALU,
    VECTOR_ALU,
    Encoding,
    Instruction,
)
from asmgen_targets.rdna.binary.operand import (
    FIRST_VGPR_CODE,
    EncodingError,
    Kind,
    signed,
)
from asmgen_targets.rdna.binary.tables import Format, Opcode, formats

_WORD = 4
_LONGEST = 3 * _WORD
# The bits of the first word that tell the formats apart, and hold a VOP3's opcode.
_FORMAT_BITS = 0xFFFF0000
_ADD_LOW = ("s_add_u32", "s_add_co_u32")
_ADD_HIGH = ("s_addc_u32", "s_add_co_ci_u32")


def decode(code: bytes, generation: int, address: int = 0) -> list[Instruction]:
    """The instructions in `code`, whose first byte is at `address`. Raises CompileError."""
    instructions: list[Instruction] = []
    position = 0
    while position < len(code):
        window = code[position : position + _LONGEST]
        try:
            instruction = _decode(int.from_bytes(window, "little"), generation, address + position)
            if instruction.size > len(window):
                raise EncodingError("the code ends in the middle of it")
        except EncodingError as error:
            raise CompileError(
                f"cannot decode the RDNA{generation} instruction at {address + position:#x} "
                f"(bytes {window.hex(' ', -_WORD)}): {error}"
            ) from None
        if instruction.mnemonic == "s_setpc_b64":
            instruction = replace(instruction, target=_far_target(instruction, instructions))
        instructions.append(instruction)
        position += instruction.size
    return instructions


@functools.cache
def _format_of(word: int, generation: int) -> Format:
    matching = [each for each in formats(generation) if word & each.mask == each.match]
    if not matching:
        raise EncodingError("it is in no encoding that compute kernels use")
    # VOP3 and VOP3SD differ only in their opcodes.
    for each in matching:
        if each.encoding is Encoding.VOP3SD and each.split(word)["op"] in each.opcodes:
            return each
    return matching[0]


def _opcode(layout: Format, number: int) -> Opcode:
    if number not in layout.opcodes:
        raise EncodingError(f"{layout.encoding.name} has no opcode {number}")
    return layout.opcodes[number]


def _decode(bits: int, generation: int, address: int) -> Instruction:
    layout = _format_of(bits & _FORMAT_BITS, generation)
    values = layout.split(bits)
    next_word = bits >> 8 * layout.size & 0xFFFFFFFF
    if layout.encoding is not Encoding.VOPD:
        fields = Fields(layout, _opcode(layout, values["op"]), values, next_word)
        has_dpp = layout.encoding in VECTOR_ALU and values["src0"] in DPP_CODES
        return (_build_with_dpp if has_dpp and fields.present("src0") else _build)(fields, address)

    # Y's destination is stored without its lowest bit, which is the opposite of X's.
    values["vdsty"] = values["vdsty"] << 1 | ~values["vdstx"] & 1
    x, y = (_build(_half(layout, values, half, next_word), address) for half in "xy")
    return Instruction(
        address,
        max(x.size, y.size),
        "v_dual",
        Encoding.VOPD,
        x.destinations + y.destinations,
        x.sources + y.sources,
        x.implicit_reads + y.implicit_reads,
        implicit_writes=(),
        modifiers={},
        halves=(x, y),
    )


def _half(layout: Format, values: dict[str, int], half: str, next_word: int) -> Fields:
    """One half of a VOPD, with its fields named as those of a VOP2."""
    opcode = _opcode(layout, values[f"op{half}"])
    names = {"vdst": "vdst{}", "src0": "src{}0", "src1": "vsrc{}1"}
    # The tables describe every opcode as a Y.
    types = {
        name: opcode.operands[field.format("y")]
        for name, field in names.items()
        if field.format("y") in opcode.operands
    }
    own = {name: values[field.format(half)] for name, field in names.items()}
    return Fields(layout, Opcode(opcode.mnemonic, "", types, False), own, next_word)


def _build(fields: Fields, address: int) -> Instruction:
    mnemonic, encoding = fields.opcode.mnemonic, fields.format.encoding
    destinations, sources, modifiers = FORMS[encoding](fields)
    reads, writes, reads_destination = implicit_operands(mnemonic)
    if reads_destination:
        reads = (destinations[0], *reads)
    if mnemonic.startswith("v_swap_"):
        writes = (sources[0],)
    size = fields.format.size + _WORD * fields.has_literal
    target = None
    if mnemonic.startswith(("s_branch", "s_cbranch_")):
        target = address + size + _WORD * signed(sources[0].value, 16)
    return Instruction(
        address,
        size,
        mnemonic,
        encoding,
        tuple(destinations),
        tuple(sources),
        reads,
        writes,
        modifiers,
        fields.opcode.suffix,
        target=target,
    )


def _build_with_dpp(fields: Fields, address: int) -> Instruction:
    """The next word has the first source's VGPR, and for a short form the bits of neg and abs."""
    word, encoding = fields.next_word, fields.format.encoding
    dpp = DPP.unpack(fields.values["src0"], word)
    fields.values["src0"] = FIRST_VGPR_CODE + (word & 0xFF)
    plain = _build(fields, address)
    if dpp.is_reserved:
        raise EncodingError(f"the DPP control {dpp.control:#x} is reserved")
    if fields.has_literal:
        raise EncodingError("it has both DPP and a literal")
    sources, suffix = [replace(plain.sources[0], dpp=dpp), *plain.sources[1:]], "_e64_dpp"
    if encoding in SHORT_VECTOR_ALU:
        suffix = "" if encoding is Encoding.VOPC else "_dpp"
    if encoding in SHORT_VECTOR_ALU and not dpp.is_dpp8:
        sources[:2] = [
            replace(source, neg=bool(word >> bit & 1), abs=bool(word >> bit & 2))
            for source, bit in zip(sources, (20, 22), strict=False)
        ]
    return replace(plain, size=plain.size + _WORD, sources=tuple(sources), suffix=suffix)


def _far_target(jump: Instruction, before: list[Instruction]) -> int | None:
    """Where `jump` goes, if it ends the sequence for a branch too long for 16 bits:

    s_getpc_b64 s[0:1]; s_add_u32 s0, s0, low; s_addc_u32 s1, s1, high; s_setpc_b64 s[0:1]
    """
    pair = jump.sources[0].index
    # RDNA4 needs waits in between, and sign-extends the 48 bits of the address.
    steps = [
        each
        for each in before[-8:]
        if each.mnemonic not in ("s_wait_alu", "s_waitcnt_depctr", "s_delay_alu", "s_sext_i32_i16")
    ][-3:]
    if len(steps) < 3 or steps[0].mnemonic != "s_getpc_b64":
        return None
    start, low, high = steps
    distance = 0
    for half, (step, mnemonics) in enumerate(((low, _ADD_LOW), (high, _ADD_HIGH))):
        if step.mnemonic not in mnemonics:
            return None
        register, constant = step.sources
        is_in_place = step.destinations[0].index == register.index == pair + half
        if not is_in_place or constant.kind not in (Kind.INLINE, Kind.LITERAL):
            return None
        distance |= constant.value << 32 * half
    if start.destinations[0].index != pair:
        return None
    return start.address + start.size + signed(distance, 64)
