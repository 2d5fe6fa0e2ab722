"""Planning of pairs: partners for dual issue come side by side, and ask for fitting registers.

Needs: SSA form, after selection.
Guarantees: the same values. Only arithmetic moves, upward, and never past a branch or a barrier.

    %3 = v_mul_f32 %1, %1         %3 = v_mul_f32 %1, %1
    %4 = v_add_f32 %3, %1         %5 = v_mul_f32 %2, %2     hints: %3 and %5 differ in parity,
    %5 = v_mul_f32 %2, %2         %4 = v_add_f32 %3, %1             so do %1 and %2,
    %6 = v_add_f32 %5, %2         %6 = v_add_f32 %5, %2             and so do %4 and %6

A pair is legal on every chip if its results, and what it reads through each port, are one even and
one odd VGPR. A union-find holds the parities that are settled so far, and a partner is taken only
if it agrees with them, so the hints never contradict one another.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import groupby, pairwise
from typing import NamedTuple

from asmgen.compiler.ir import AssemblyInstruction, Kernel, Operand, Register, ops
from asmgen_targets.rdna.codegen.dual_issue.halves import (
    CANDIDATES,
    FMA,
    PARTNER,
    Half,
    fit_one_encoding,
    spellings,
)
from asmgen_targets.rdna.codegen.instructions import (
    ARITHMETIC,
    is_boundary,
    is_vgpr,
    sets_flag,
    unit_of,
)

# How far ahead a partner may be, and how many instructions may come forward with it.
_REACH, _MOST_FEEDERS = 96, 4
# With this many sums, gaps between registers cost more than a hint that may lose a pair.
_LARGE_TILE = 64


def plan_pairs(kernel: Kernel) -> None:
    """Puts instructions that could issue together side by side."""
    uses = Counter([each for instruction in kernel.instructions for each in instruction.inputs])
    halves: dict[AssemblyInstruction, tuple[Half, ...]] = {}
    for instruction in kernel.instructions:
        if instruction.op in CANDIDATES:
            last = instruction.inputs[-1]
            accumulates = instruction.op is FMA and not last.uniform and uses[last] == 1
            if found := spellings(instruction, accumulates=accumulates):
                halves[instruction] = found
                if accumulates:
                    assert isinstance(last, Register)
                    kernel.affinities.append((instruction.outputs[0], last))
    kernel.affinities += _sums_in_place(kernel)
    parities = _settled_parities(kernel)
    planner = _Planner(halves, parities)
    stream: list[AssemblyInstruction] = []
    for is_fixed, run in groupby(kernel.instructions, is_boundary):
        block = list(run)
        stream += block if is_fixed else planner.order(block)
    kernel.instructions = stream
    kernel.parities = parities.hints()


def _sums_in_place(kernel: Kernel) -> list[tuple[Register, Register]]:
    """Hints that keep each sum of a large tile in one register, in its loop and after it.

    A loop holds a sum's register for the whole trip, so a step that went elsewhere would need a
    second. And the sums then lie from the start as the tile's wide stores want them.
    """
    last_readers = {x: each for each in kernel.instructions for x in each.operands}
    tiles = (phis for phis in kernel.phis().values() if len(phis) >= _LARGE_TILE)
    sums = {x for phis in tiles for phi in phis for x in (*phi.outputs, phi.inputs[1])}
    hints = []
    for instruction in kernel.instructions if sums else ():
        if instruction.op is ops.MOVE or unit_of(instruction) in ARITHMETIC:
            dying = (x for x in instruction.inputs if x in sums and last_readers[x] is instruction)
            for output, old in zip(instruction.outputs, dying, strict=False):
                if is_vgpr(output) and is_vgpr(old):
                    assert isinstance(old, Register)
                    hints.append((output, old))
                    sums.add(output)
    return hints


def _can_come_forward(instruction: AssemblyInstruction) -> bool:
    return unit_of(instruction) in (None, *ARITHMETIC) and not sets_flag(instruction)


class _Parities:
    """Groups of registers whose parities are settled relative to one another."""

    def __init__(self) -> None:
        # Each register's parent, and whether the two differ.
        self.parents: dict[Operand, tuple[Operand, int]] = {}
        self.sizes: dict[Operand, int] = {}

    def find(self, register: Operand) -> tuple[Operand, int]:
        side = 0
        while link := self.parents.get(register):
            register, side = link[0], side ^ link[1]
        return register, side

    def settle(self, pairs: Iterable[tuple[Operand | None, Operand | None]], differ: int) -> bool:
        """Make each pair differ, or agree. If one of them cannot, nothing changes."""
        linked: list[Operand] = []
        sizes = self.sizes
        for a, b in pairs:
            if a is None or b is None:
                continue
            (small, small_side), (large, large_side) = self.find(a), self.find(b)
            if small is not large:
                if sizes.get(small, 1) > sizes.get(large, 1):
                    small, large = large, small
                self.parents[small] = large, small_side ^ large_side ^ differ
                sizes[large] = sizes.get(large, 1) + sizes.get(small, 1)
                linked.append(small)
            elif small_side ^ large_side != differ:
                for root in reversed(linked):
                    sizes[self.parents.pop(root)[0]] -= sizes.get(root, 1)
                return False
        return True

    def hints(self) -> dict[Register, tuple[int, int]]:
        hints = {}
        for register in (*self.parents, *self.sizes):
            root, side = self.find(register)
            assert isinstance(register, Register) and isinstance(root, Register)
            hints[register] = root.serial, side
        return hints


def _settled_parities(kernel: Kernel) -> _Parities:
    """What vectors decide, and what the allocator will decide when it coalesces."""
    parities, first_of_all = _Parities(), None
    same: list[tuple[Operand, Operand]] = list(kernel.affinities)
    for instruction in kernel.instructions:
        op, outputs, inputs = instruction.op, instruction.outputs, instruction.inputs
        if not outputs or not is_vgpr(outputs[0]):
            continue
        if (vector := outputs[0].vector) is not None and vector.parts[0] is outputs[0]:
            parts = vector.parts
            parities.settle(pairwise(parts), 1)
            # Vectors of even length all start alike, or there would be gaps between them.
            if len(parts) % 2 == 0:
                first_of_all = first_of_all or parts[0]
                parities.settle([(parts[0], first_of_all)], 0)
        if op is ops.MOVE or op is ops.PHI:
            same += ((outputs[0], each) for each in inputs)
        elif instruction.tied:
            same += zip(outputs, inputs[-len(outputs) :], strict=True)
    for a, b in same:
        if is_vgpr(b):
            parities.settle([(a, b)], 0)
    return parities


class _Planner(NamedTuple):
    halves: dict[AssemblyInstruction, tuple[Half, ...]]
    parities: _Parities

    def order(self, block: list[AssemblyInstruction]) -> list[AssemblyInstruction]:
        # Last first, so that what is taken out lies near the list's end.
        left = block[::-1]
        order: list[AssemblyInstruction] = []
        while left:
            first = left.pop()
            if first in self.halves and (found := self._partner(first, left)):
                for each in found:
                    at = len(left) - 1
                    while left[at] is not each:
                        at -= 1
                    del left[at]
                found[-1].detail = PARTNER
                order += (*found[:-1], first, found[-1])
            else:
                order.append(first)
        return order

    def _partner(
        self, first: AssemblyInstruction, left: list[AssemblyInstruction]
    ) -> list[AssemblyInstruction] | None:
        """The nearest instruction that can pair with `first`, after those that it needs."""
        # What cannot be had before `first`, and what can, with all that must come forward for it.
        late: set[Operand] = set(first.outputs)
        early: dict[Operand, list[AssemblyInstruction]] = {}
        for other in left[: -_REACH - 1 : -1]:
            if late.isdisjoint(other.inputs):
                needed = [x for each in other.inputs for x in early.get(each, ())] if early else []
                if len(needed) <= _MOST_FEEDERS:
                    if other in self.halves:
                        if self._agree(first, other):
                            return [*dict.fromkeys(needed), other]
                    elif _can_come_forward(other):
                        early.update((each, [*needed, other]) for each in other.outputs)
                        continue
            late.update(other.outputs)
        return None

    def _agree(self, first: AssemblyInstruction, second: AssemblyInstruction) -> bool:
        xs, ys = self.halves[first], self.halves[second]
        if not fit_one_encoding(xs[0], ys[0]):
            return False
        results = first.outputs[0], second.outputs[0]
        # Swapping the inputs of both changes nothing.
        ways = [(xs[0], y) for y in ys] if len(ys) > 1 else [(x, ys[0]) for x in xs]
        settle = self.parities.settle
        return any(settle((results, *zip(x.ports, y.ports, strict=True)), 1) for x, y in ways)
