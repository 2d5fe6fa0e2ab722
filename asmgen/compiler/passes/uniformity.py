"""Uniformity (or divergence) analysis: which registers hold the same value in all lanes of a warp.

Needs: SSA form, with the target-independent operations.
Guarantees: `Register.uniform` is true only where that is so. A branch on a uniform condition never
splits a warp, and a chip with scalar registers can keep such a value once. No barrier stands where
the thread's index decides who reaches it.

    %1 = block_index              uniform
    %2 = thread_index             per lane
    %3 = mul %1, 32               uniform
    %4 = add %3, %2               per lane

Everything starts uniform, and variation spreads from the lanes' own values along the uses. It also
spreads from a condition to the phis of its region, since lanes that part ways meet there.
"""

from collections import defaultdict
from collections.abc import Callable

from asmgen.compiler.ir import (
    Access,
    AssemblyInstruction,
    Kernel,
    Label,
    Operand,
    Register,
    Space,
    ops,
)
from asmgen.compiler.machine import Machine
from asmgen.errors import CompileError


def mark_uniform(kernel: Kernel, machine: Machine) -> None:
    """Finds the values that all lanes of a warp share."""
    for label, _ in divergent_barriers(kernel):
        raise CompileError(
            f"cannot compile a UOp (Ops.BARRIER) of kernel {kernel.name}: not all threads "
            f"reach it, as the condition of {label} depends on the thread's index"
        )
    _spread(kernel, lambda each: _is_lanes_own(each) or not machine.keeps_uniform(each))


def divergent_barriers(kernel: Kernel) -> list[tuple[Label, AssemblyInstruction]]:
    """Those that only some threads reach, which would hang a GPU, each with the region to blame."""
    open_labels: list[Label] = []
    barriers: dict[Label, AssemblyInstruction] = {}
    for instruction in kernel.instructions:
        if instruction.op in ops.OPENERS:
            open_labels.append(instruction.label)
        elif instruction.op in ops.CLOSERS:
            open_labels.pop()
        elif instruction.op is ops.BARRIER:
            barriers.update((label, instruction) for label in open_labels if label.trips is None)
    if not barriers:
        return []
    _spread(kernel, lambda each: each.op.effects.varies or each.op.effects.writes)
    return [(label, barriers[label]) for label in divergent_regions(kernel) if label in barriers]


def divergent_regions(kernel: Kernel) -> list[Label]:
    """The loops and conditionals at which the lanes of a warp may part ways."""
    branches = (each for each in kernel.instructions if each.op in (ops.IF, ops.END_LOOP))
    return [branch.label for branch in branches if not branch.inputs[0].uniform]


def _spread(kernel: Kernel, varies: Callable[[AssemblyInstruction], bool]) -> None:
    """Mark as uniform all that owes nothing to an instruction that `varies`."""
    dependants: dict[Operand, list[Register]] = defaultdict(list)
    varying: list[Register] = []
    # For each open region, what varies if its condition does; and the conditions of the ifs.
    regions: list[list[Register]] = []
    conditions: list[Operand] = []
    phis: list[Register] = []
    for instruction in kernel.instructions:
        op, outputs = instruction.op, instruction.outputs
        for output in outputs:
            output.uniform = True
        if outputs and varies(instruction):
            varying += outputs
        elif outputs:
            for operand in instruction.operands:
                dependants[operand] += outputs
            if op is ops.PHI:
                phis += outputs
            elif not op.pure:
                # Lanes that leave a loop on different trips may have got different results.
                for region in regions:
                    region += outputs
        elif op is ops.LOOP:
            regions.append(phis := [])
        elif op is ops.END_LOOP:
            dependants[instruction.inputs[0]] += regions.pop()
        elif op is ops.IF:
            conditions.append(instruction.inputs[0])
        elif op is ops.END_IF:
            phis = dependants[conditions.pop()]

    while varying:
        register = varying.pop()
        if register.uniform:
            register.uniform = False
            varying += dependants.get(register, ())


def _is_lanes_own(instruction: AssemblyInstruction) -> bool:
    effects, access = instruction.op.effects, instruction.detail
    # The lanes of an atomic take turns, so each sees what the last one wrote.
    if effects.varies or effects.writes:
        return True
    if effects.reads and isinstance(access, Access):
        return access.buffer.space is Space.PRIVATE or access.buffer.volatile
    return False
