"""Rules that one instruction can break by itself."""

import re
from collections.abc import Iterator

from asmgen_targets.rdna.binary import Encoding, Instruction, Kind, Operand
from asmgen_targets.rdna.binary.operand import EXEC, EXEC_LO, M0, NULL, TTMP0, VCC_LO
from asmgen_targets.rdna.checker.flow import Kernel, Step
from asmgen_targets.rdna.checker.registers import names, needed_reads, register_set
from asmgen_targets.rdna.checker.report import Report, Rule, fault

MATRIX_PREFIXES = ("v_wmma_", "v_swmmac_")

_Problems = Iterator[tuple[Rule, str]]

_WIDE_SHIFTS = ("v_lshlrev_b64", "v_lshrrev_b64", "v_ashrrev_i64")
_WIDE_MADS = ("v_mad_u64_u32", "v_mad_i64_i32")
_LANE_EXCHANGES = ("ds_swizzle_b32", "ds_permute_b32", "ds_bpermute_b32", "ds_nop")
# These name registers or code at run time, or use counters in ways that are not modelled.
_UNCHECKED = ("flat_", "s_movrel", "v_movrel", "v_swaprel", "s_call", "s_swappc", "s_rfe")
# A scalar operand must lie within one of these.
_SCALAR_RANGES = (
    range(VCC_LO),
    range(VCC_LO, TTMP0),
    range(TTMP0, NULL),
    range(M0, EXEC_LO),
    range(EXEC_LO, EXEC_LO + 2),
)
_VECTOR = frozenset({Kind.VGPR})
_SCALAR = frozenset(Kind) - _VECTOR
_LANE = _SCALAR - {Kind.LITERAL}
_MASK = frozenset({Kind.SGPR, Kind.NULL})
# What each source may be, where the encoding has room for more. The first match counts.
_SOURCE_KINDS = {
    "v_readfirstlane_": (_VECTOR,),
    "v_readlane_": (_VECTOR, _LANE),
    "v_writelane_": (_SCALAR, _LANE),
    "v_permlane16_b32": (_VECTOR, _SCALAR, _SCALAR),
    "v_permlanex16_b32": (_VECTOR, _SCALAR, _SCALAR),
    "v_permlane": (_VECTOR, _VECTOR),
    "v_swap_": (_VECTOR,),
    "v_s_": (_SCALAR,),
    "v_wmma_": (_VECTOR, _VECTOR, _VECTOR | {Kind.INLINE}),
    "v_swmmac_": (_VECTOR, _VECTOR, _VECTOR),
}
_RESTRICTED = tuple(_SOURCE_KINDS)
_BANKS = 4
# For these the checker assumes the worst of values that it does not know.
_ASSUMED = (Rule.UNCHECKED, Rule.SCRATCH_SWIZZLE)
# Nor can an instruction with an operand of 64 bits or more.
_WITHOUT_DPP = re.compile(r".*lane|v_(swap|s_|pk_(?!fmac)|dot[48]_[iu]|mul_(lo|hi)_.32$)")


def accesses_lds(instruction: Instruction) -> bool:
    return instruction.encoding is Encoding.DS and instruction.mnemonic not in _LANE_EXCHANGES


def check_operands(kernel: Kernel) -> Iterator[Report]:
    vgprs = min(kernel.descriptor.vgprs, 256)
    for step in kernel.steps:
        instruction = step.instruction
        problems = list(_register_problems(instruction, vgprs))
        if step.is_valu:
            problems += _source_problems(instruction)
            yield from _check_overlap(step, kernel)
            if instruction.dpp:
                problems += _dpp_problems(instruction, kernel)
        elif not step.is_salu:
            problems += _memory_problems(instruction, kernel)
        if instruction.mnemonic.startswith(_UNCHECKED) or instruction.modifiers.get("gds"):
            problems.append((Rule.UNCHECKED, "the checker cannot follow this instruction"))
        for rule, message in problems:
            yield fault(rule, instruction, message, is_certain=rule not in _ASSUMED)


def _register_problems(instruction: Instruction, vgprs: int) -> _Problems:
    for operand in instruction.destinations + instruction.sources:
        if operand.kind is Kind.VGPR:
            if operand.index + operand.count > vgprs:
                yield Rule.REGISTER_RANGE, f"{operand} is beyond the descriptor's {vgprs} VGPRs"
        elif operand.kind is Kind.SGPR and operand.count > 1:
            first, last = operand.registers[0], operand.registers[-1]
            alignment = 2 if operand.count == 2 else 4
            if not any(first in each and last in each for each in _SCALAR_RANGES):
                yield Rule.REGISTER_RANGE, f"{operand} runs into registers of another kind"
            elif first % alignment:
                yield Rule.SGPR_ALIGNMENT, f"{operand} must start at a multiple of {alignment}"
    for operand in instruction.destinations:
        if operand.kind is Kind.SGPR and TTMP0 <= operand.index < NULL:
            yield Rule.REGISTER_RANGE, f"only the trap handler can write {operand}"


def _source_problems(instruction: Instruction) -> _Problems:
    mnemonic = instruction.mnemonic
    # EXEC is free as the mask of active lanes, but not as data.
    implicit = tuple(each for each in instruction.implicit_reads if each is not EXEC)
    scalars = {
        (each.kind, each.index, each.count)
        for each in instruction.sources + implicit
        if each.kind in (Kind.SGPR, Kind.SCC, Kind.LITERAL)
    }
    limit = 1 if mnemonic in _WIDE_SHIFTS else 2
    if len(scalars) > limit:
        yield Rule.SCALAR_LIMIT, f"it reads {len(scalars)} SGPRs and literals; the limit is {limit}"

    if mnemonic.startswith(_RESTRICTED):
        allowed = next(kinds for each, kinds in _SOURCE_KINDS.items() if mnemonic.startswith(each))
        for source, kinds in zip(instruction.sources, allowed, strict=False):
            if source.kind not in kinds:
                yield Rule.OPERAND_KIND, f"{source} is not a kind of operand allowed in its place"
    for source in instruction.sources:
        if source.type == "mask" and source.kind not in _MASK:
            yield Rule.OPERAND_KIND, f"the lane mask {source} is not in an SGPR"


def _dpp_problems(instruction: Instruction, kernel: Kernel) -> _Problems:
    is_wide = any(each.count > 1 for each in instruction.destinations + instruction.sources)
    if is_wide or _WITHOUT_DPP.match(instruction.mnemonic):
        yield Rule.DPP, "this instruction cannot take DPP"
    for source in instruction.sources[1:2]:
        if source.kind is not Kind.VGPR and not kernel.chip.has_scalars_with_dpp:
            yield Rule.DPP, f"with DPP, this chip needs a VGPR in place of {source}"


def _check_overlap(step: Step, kernel: Kernel) -> Iterator[Report]:
    """Instructions that write part of their result before they have read all their sources."""
    instruction = step.instruction
    if instruction.mnemonic in _WIDE_MADS and kernel.chip.has_wide_mad_fault:
        if shared := register_set(instruction.destinations[:1]) & step.reads:
            message = f"the result shares {names(shared)} with a source"
            is_certain = bool(shared & needed_reads(instruction))
            yield fault(Rule.MAD_OVERLAP, instruction, message, is_certain=is_certain)
    elif instruction.mnemonic.startswith(MATRIX_PREFIXES):
        a, b, c = (register_set([source]) for source in instruction.sources)
        if step.writes & (a | b):
            yield fault(Rule.WMMA_OVERLAP, instruction, "the result overlaps A or B")
        elif step.writes & c and step.writes != c:
            message = "the result overlaps the third source without being it"
            yield fault(Rule.WMMA_OVERLAP, instruction, message)


def _memory_problems(instruction: Instruction, kernel: Kernel) -> _Problems:
    if instruction.encoding is Encoding.SMEM and instruction.destinations:
        yield from _scalar_load_problems(instruction)
    elif instruction.encoding is Encoding.SCRATCH:
        yield from _scratch_problems(instruction, kernel)
    elif accesses_lds(instruction) and not kernel.descriptor.lds_bytes:
        yield Rule.LDS_SIZE, "the descriptor asks for no LDS"


def _access_bytes(instruction: Instruction) -> int:
    """The size of a load or store, which ends its mnemonic, as in `_b128` or `_u8`."""
    words = (word for word in instruction.mnemonic.split("_") if word[0] in "biu")
    return next(int(word[1:]) for word in words if word[1:].isdigit()) // 8


def _scalar_load_problems(instruction: Instruction) -> _Problems:
    offset, result = instruction.modifiers["offset"], instruction.destinations[0]
    if result.kind is Kind.SGPR and result.index >= M0:
        yield Rule.OPERAND_KIND, f"a scalar load cannot write {result}"
    alignment = min(_access_bytes(instruction), 4)
    if offset < 0 and instruction.sources[1].kind is Kind.NULL:
        yield Rule.SCALAR_OFFSET, "the offset is negative"
    elif offset % alignment:
        yield Rule.SCALAR_OFFSET, f"the offset is not a multiple of {alignment}"


def _scratch_problems(instruction: Instruction, kernel: Kernel) -> _Problems:
    size, offset = kernel.descriptor.scratch_bytes, instruction.modifiers["offset"]
    addresses = (instruction.sources[0], instruction.sources[-1])
    registers = sum(each.kind is not Kind.OFF for each in addresses)
    if not (kernel.descriptor.scratch_enabled and size):
        yield Rule.SCRATCH_SIZE, "the descriptor does not enable scratch, or asks for none"
    elif registers == 0 and not 0 <= offset <= size - _access_bytes(instruction):
        yield Rule.SCRATCH_SIZE, f"it is outside the descriptor's {size} bytes of scratch"
    if registers == 2 and kernel.chip.generation == 3:
        yield Rule.SCRATCH_SWIZZLE, "a carry out of bit 1 of the VGPR plus the SGPR would be lost"


def _ports(half: Instruction) -> dict[int, Operand]:
    """The VGPR that half of a VOPD reads through each of the three ports."""
    operands = dict(enumerate(half.sources))
    if half.implicit_reads[0].kind is Kind.VGPR:
        operands[2] = half.implicit_reads[0]
    return {port: each for port, each in operands.items() if each.kind is Kind.VGPR}


def check_dual_issue(kernel: Kernel) -> Iterator[Report]:
    """The halves of a VOPD read at once, and each bank of VGPRs has one port for each source."""
    is_rdna4 = kernel.chip.generation >= 4
    for step in kernel.steps:
        if not step.instruction.halves:
            continue
        x, y = step.instruction.halves
        if is_rdna4 and register_set(x.destinations) & register_set(y.reads):
            message = f"X writes {x.destinations[0]}, which Y reads"
            yield fault(Rule.VOPD_OVERWRITE, step.instruction, message, is_certain=False)
        if is_rdna4 and x.mnemonic == y.mnemonic == "v_dual_mov_b32":
            continue  # Y then reads through the third port.
        x_ports, y_ports = _ports(x), _ports(y)
        for port in sorted(x_ports.keys() & y_ports.keys()):
            first, second = x_ports[port], y_ports[port]
            distance = first.index - second.index
            pair = f"{first} and {second}, both source {port},"
            if port == 2:
                if distance % 2 == 0:
                    yield fault(Rule.VOPD_BANKS, step.instruction, f"{pair} have the same parity")
            elif distance % _BANKS == 0 and not (is_rdna4 and distance == 0):
                yield fault(Rule.VOPD_BANKS, step.instruction, f"{pair} are in the same bank")
            elif distance % 2 == 0 and not is_rdna4:
                message = f"{pair} have the same parity"
                yield fault(Rule.VOPD_PARITY, step.instruction, message, is_certain=False)
