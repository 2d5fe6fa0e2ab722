"""Widening, or load and store vectorisation: accesses to neighbouring places become one.

Needs: SSA form, and addresses as offset folding leaves them.
Guarantees: the same values. A load moves up, and a store down, but only past what `may_reorder`
allows, and past stores of its own group that are sure to lie apart from it.

    %1 = read %0                  %1, %2 = read %0
    %2 = read %0 [+4]

tinygrad does the same, but only within one trip of a loop, and only for aligned vectors. Elements
of under 32 bits are joined only into 16 bits or whole words.
"""

from collections import defaultdict
from collections.abc import Hashable

from asmgen.compiler.ir import Access, AssemblyInstruction, Buffer, Constant, Kernel, Space, ops
from asmgen.compiler.ir.effects import may_reorder
from asmgen.compiler.machine import WIDEST_ACCESS, Machine

# Each store is compared with the others of its group, so this keeps the pass linear.
_MOST_STORES = 16
_Group = list[AssemblyInstruction]


def widen_accesses(kernel: Kernel, machine: Machine) -> None:
    """Joins loads or stores of neighbouring places into one."""
    places = {instruction: place for place, instruction in enumerate(kernel.instructions)}
    # What becomes of an access: the wide one, or nothing.
    changes: dict[AssemblyInstruction, AssemblyInstruction | None] = {}
    for group in _groups(kernel):
        group.sort(key=lambda each: each.access.offset)
        while group:
            run = _longest_run(group, machine)
            del group[: len(run)]
            if len(run) > 1:
                changes.update(dict.fromkeys(run))
                choose = max if run[0].op is ops.STORE else min
                wide = changes[choose(run, key=places.__getitem__)] = _merge(run, machine)
                for each in run:
                    kernel.record(each, wide)
    if changes:
        kept = (changes.get(each, each) for each in kernel.instructions)
        kernel.instructions = [each for each in kept if each is not None]


def _size(access: AssemblyInstruction) -> int:
    return (len(access.outputs) or len(access.inputs) - 1) * access.access.bits // 8


def _groups(kernel: Kernel) -> list[_Group]:
    """Sets of accesses that share an address, and may be reordered among themselves."""
    groups: list[_Group] = []
    # Those that can still grow. A buffer's are all of loads, or else it has one, of stores.
    open_groups: dict[Buffer, dict[Hashable, _Group]] = defaultdict(dict)
    for instruction in kernel.instructions:
        access = instruction.detail
        if not isinstance(access, Access) or instruction.op.effects.control:
            for others in () if instruction.op.pure else open_groups.values():
                _close_unless_passed(others, instruction)
            continue
        key, others = _key(instruction), open_groups[access.buffer]
        if not _lies_apart(instruction, others.get(key, [])):
            _close_unless_passed(others, instruction)
        if key is not None:
            if key not in others:
                groups.append(others.setdefault(key, []))
            others[key].append(instruction)
    return groups


def _key(instruction: AssemblyInstruction) -> Hashable:
    """What the members of a group have in common, or None for an access that stays as it is."""
    op, access, (address, *values) = instruction.op, instruction.access, instruction.inputs
    if op not in ops.MEMORY or access.buffer.volatile:
        return None
    type_ = (instruction.outputs or values)[0].type
    # A fallback in a register might not be ready further up.
    is_ready = op is ops.STORE or all(isinstance(each, Constant) for each in values)
    if not is_ready:
        return None
    return op, address, instruction.predicate, type_, access.bits, access.signed


def _close_unless_passed(groups: dict[Hashable, _Group], instruction: AssemblyInstruction) -> None:
    if groups and not may_reorder(next(iter(groups.values()))[0], instruction):
        groups.clear()


def _lies_apart(access: AssemblyInstruction, peers: _Group) -> bool:
    if access.op is not ops.STORE or not 0 < len(peers) < _MOST_STORES:
        return False
    return not any(_overlap(access, each) for each in peers)


def _overlap(a: AssemblyInstruction, b: AssemblyInstruction) -> bool:
    return -_size(b) < b.access.offset - a.access.offset < _size(a)


def _longest_run(group: _Group, machine: Machine) -> _Group:
    """The accesses at the start of `group` that make the widest one that the target has."""
    first = group[0].access
    best, size = 1, _size(group[0])
    for count, following in enumerate(group[1:WIDEST_ACCESS], 2):
        if (
            following.access.offset != first.offset + size
            or size + _size(following) > WIDEST_ACCESS
        ):
            break
        size += _size(following)
        alignment = machine.access_alignment(first.buffer.space, size)
        if (
            (size == 2 or size % 4 == 0)
            and alignment is not None
            and first.alignment % alignment == 0
        ):
            best = count
    return group[:best]


def _merge(run: _Group, machine: Machine) -> AssemblyInstruction:
    first, buffer = run[0], run[0].access.buffer
    if buffer.space is Space.GLOBAL:
        alignment = machine.access_alignment(buffer.space, sum(map(_size, run)))
        buffer.alignment = max(buffer.alignment, alignment or 1)
    outputs = tuple(output for each in run for output in each.outputs)
    inputs = (first.inputs[0], *(value for each in run for value in each.inputs[1:]))
    predicate = first.predicate
    return AssemblyInstruction(first.op, outputs, inputs, predicate, first.source, first.access)
