"""Finds reads of registers that hold garbage.

A register is set if the descriptor asks for it or every path has written it. Lanes and halves are
not told apart: a write under any EXEC, to one lane or to 16 bits sets the whole VGPR.
"""

import operator
from collections.abc import Iterator

from asmgen_targets.rdna.binary.operand import EXEC_LO, FIRST_VGPR_CODE, TTMP0
from asmgen_targets.rdna.checker.flow import Kernel, Step
from asmgen_targets.rdna.checker.registers import VGPRS, names, needed_reads
from asmgen_targets.rdna.checker.report import Report, Rule, fault

# RDNA4 puts the index of the block in x, y and z in these.
_BLOCK_INDEX_TTMPS = (9, 7, 7)
_WAVE_INDEX_TTMP = 8


def _set_at_entry(kernel: Kernel) -> int:
    descriptor, generation = kernel.descriptor, kernel.chip.generation
    codes = {FIRST_VGPR_CODE, EXEC_LO, EXEC_LO + 1, *descriptor.system_sgprs(generation).values()}
    codes.update(*descriptor.user_sgprs().values())
    if generation >= 4:
        codes.add(TTMP0 + _WAVE_INDEX_TTMP)
        codes.update(TTMP0 + _BLOCK_INDEX_TTMPS[axis] for axis in descriptor.block_index_axes)
    return sum(1 << code for code in codes)


def _write(registers: int, step: Step) -> int:
    return registers | step.writes


def check_reads(kernel: Kernel) -> Iterator[Report]:
    start = _set_at_entry(kernel)
    on_some_path = kernel.solve(start, _write, operator.or_)

    def cross(registers: int, branch: Step, successor: Step) -> int:
        # To skip code because no lane is active is the same, for VGPRs, as to run it.
        is_taken = successor.instruction.address == branch.instruction.target
        if branch.instruction.mnemonic == ("s_cbranch_execz" if is_taken else "s_cbranch_execnz"):
            return registers | on_some_path[successor.index] & VGPRS
        return registers

    on_every_path = kernel.solve(start, _write, operator.and_, cross)
    for step, registers in zip(kernel.steps, on_every_path, strict=True):
        if garbage := step.reads & ~registers:
            never_set = garbage & ~on_some_path[step.index]
            paths = "every path" if never_set == garbage else "some path"
            message = f"garbage is in {names(garbage)} on {paths} to here"
            is_certain = bool(never_set & needed_reads(step.instruction))
            yield fault(Rule.UNSET_REGISTER, step.instruction, message, is_certain=is_certain)
