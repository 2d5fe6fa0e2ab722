"""Staging: what a loaded value goes through on its way into LDS is done as late as possible.

Needs: SSA form, after selection.
Guarantees: the same values. Only arithmetic moves, downward, and never past a branch, a barrier or
a store.

    %1 = global_load_b32          %1 = global_load_b32
    %2 = v_bfe_i32 %1, 8, 8       ... work on this tile ...
    ... work on this tile ...     %2 = v_bfe_i32 %1, 8, 8
    %3 = v_cvt_f32_i32 %2         %3 = v_cvt_f32_i32 %2
    ds_store_b32 %3               ds_store_b32 %3

A tiled kernel fetches the next tile while it works on this one. A wave runs in order, so the first
instruction that reads a fetched value would hold up all the work behind it. Selection makes such
instructions, since it takes narrow values out of their word right after the load.
"""

from itertools import groupby

from asmgen.compiler.ir import AssemblyInstruction, Kernel, Operand
from asmgen.compiler.ir.effects import has_side_effect
from asmgen_targets.rdna.codegen.instructions import (
    Unit,
    is_boundary,
    is_load,
    sets_flag,
    unit_of,
)


def delay_staging(kernel: Kernel) -> None:
    """Moves the arithmetic between a global load and an LDS store down to the store."""
    staged = staged_instructions(kernel)
    stream: list[AssemblyInstruction] = []
    for is_fixed, run in groupby(kernel.instructions, is_boundary):
        block = list(run)
        stream += block if is_fixed else _delayed(block, staged)
    kernel.instructions = stream


def staged_instructions(kernel: Kernel) -> set[AssemblyInstruction]:
    """The global loads and the arithmetic whose results go nowhere but into LDS."""
    staged = set()
    # A phi reads from further down, which a walk from the end would see too late.
    kept = {each for phis in kernel.phis().values() for phi in phis for each in phi.inputs}
    for instruction in reversed(kernel.instructions):
        unit = unit_of(instruction)
        if unit is Unit.LDS and not instruction.outputs:
            continue
        can_be_staged = unit is Unit.VECTOR_LOAD if is_load(instruction) else instruction.op.pure
        if can_be_staged and kept.isdisjoint(instruction.outputs):
            staged.add(instruction)
        else:
            kept.update(instruction.operands)
    return staged


def _delayed(
    block: list[AssemblyInstruction], staged: set[AssemblyInstruction]
) -> list[AssemblyInstruction]:
    order: list[AssemblyInstruction] = []
    waiting: list[AssemblyInstruction] = []
    # The results of the block's staged loads, and those of `waiting`.
    fetched: set[Operand] = set()
    unmade: set[Operand] = set()
    for instruction in block:
        operands = instruction.operands
        needs_unmade = not unmade.isdisjoint(operands)
        if instruction in staged:
            if is_load(instruction):
                fetched.update(instruction.outputs)
            elif needs_unmade or not fetched.isdisjoint(operands):
                waiting.append(instruction)
                unmade.update(instruction.outputs)
                continue
        # A comparison for the branch that ends the block must stay last.
        is_test = instruction is block[-1] and sets_flag(instruction)
        if needs_unmade or is_test or has_side_effect(instruction):
            order += waiting
            waiting, unmade = [], set()
        order.append(instruction)
    return order + waiting
