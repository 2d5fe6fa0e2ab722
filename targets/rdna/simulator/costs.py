"""What an instruction costs on an RDNA chip, which issues a wave's instructions in order."""

import re
from collections.abc import Hashable, Iterable

from asmgen.simulator.costs import Cost, Unit
from asmgen_targets.rdna.binary import Encoding, Instruction, Operand
from asmgen_targets.rdna.simulator.registers import WAVE_SIZE

_FREE = re.compile("s_(wait|delay_alu|clause)")
_QUARTER_RATE = re.compile("v_(mul_(lo|hi)_[iu]32|mad_(co_)?[iu]64)")
_SPECIAL = re.compile("v_(exp|log|rcp|rsq|sqrt|sin|cos)_")
_SHUFFLE = re.compile("ds_(b?permute|swizzle)")
_ARITHMETIC = re.compile(r"v_(?:dual_)?(pk_)?(add|sub|mul|fma|dot2)\w*?_b?f(16|32|64)\w*")
_FLOPS = {"add": 1, "sub": 1, "mul": 1, "fma": 2, "dot2": 4}
_WMMA_FLOPS = 2 * 16**3 // WAVE_SIZE
# What the operand of a wait counts, under the names of RDNA3 and of RDNA4.
_COUNTERS = {
    "vmcnt": ("load",),
    "loadcnt": ("load",),
    "lgkmcnt": ("shared", "scalar"),
    "dscnt": ("shared",),
    "kmcnt": ("scalar",),
}


def cost_of(instruction: Instruction) -> Cost:
    mnemonic = instruction.mnemonic
    parts = [_work(part) for part in instruction.halves or (instruction,)]
    counts = instruction.modifiers.items()
    return Cost(
        slots=0 if _FREE.match(mnemonic) else 4 if _QUARTER_RATE.match(mnemonic) else 1,
        unit=next((unit for unit, _, _ in parts if unit), None),
        work=sum(work for _, work, _ in parts),
        flops=sum(flops for _, _, flops in parts),
        is_issued_beside=not mnemonic.startswith("v_"),
        has_lanes=not mnemonic.startswith("s_"),
        reads=_registers(instruction.reads),
        writes=_registers(instruction.writes),
        counter=_counter(instruction),
        awaits=tuple((each, count) for name, count in counts for each in _COUNTERS.get(name, ())),
    )


def _work(instruction: Instruction) -> tuple[Unit | None, float, float]:
    """The unit, and a lane's operations in it and in floating point."""
    mnemonic = instruction.mnemonic
    if mnemonic.startswith("s_"):
        return Unit.SCALAR, 0 if _FREE.match(mnemonic) else 1, 0
    if _SHUFFLE.match(mnemonic):
        return Unit.SHUFFLE, 1, 0
    if mnemonic.startswith("v_wmma_"):
        # These take half the time of halves: 4 bits on RDNA3, and 8 bits too on RDNA4.
        is_quick = len(instruction.sources[0].registers) <= 2
        return Unit.TENSOR, _WMMA_FLOPS / (2 if is_quick else 1), _WMMA_FLOPS
    if _SPECIAL.match(mnemonic):
        return Unit.SPECIAL, 1, 0
    found = _ARITHMETIC.fullmatch(mnemonic)
    flops = _FLOPS[found[2]] * (2 if found[1] else 1) if found else 0
    if "_f64" in mnemonic:
        return Unit.DOUBLE, 2, flops
    if found:
        return Unit.HALF if mnemonic.endswith("f16") else Unit.SINGLE, flops, flops
    return None, 0, 0


def _counter(instruction: Instruction) -> str | None:
    if instruction.encoding in (Encoding.GLOBAL, Encoding.SCRATCH) and instruction.destinations:
        return "load"
    return {Encoding.DS: "shared", Encoding.SMEM: "scalar"}.get(instruction.encoding)


def _registers(operands: Iterable[Operand]) -> tuple[Hashable, ...]:
    return tuple((each.kind, number) for each in operands for number in each.registers)
