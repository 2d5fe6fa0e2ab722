"""What a PTX instruction is likely to cost, once ptxas has made machine code of it."""

import math
import re
from collections.abc import Sequence

from asmgen.simulator.costs import Cost, Unit
from asmgen_targets.ptx.simulator.context import WARP_SIZE
from asmgen_targets.ptx.simulator.syntax import Address, Instruction, Name, Number, names

# The machine instructions that one stands for, roughly, where that is not 1.
_SLOTS = {
    r"mov|cvta|ld\.param|cvt\.u32\.u64|createpolicy": 0,
    r"(div|rem)\.[su]64": 80,
    r"(div|rem)\.[su]": 20,
    r"(div|rcp|sqrt)\.r.*f64": 30,
    r"(div|rcp|sqrt)\.r": 8,
    # Without .ftz, a denormal is scaled on the way in and out.
    r"(ex2|lg2|rcp|rsqrt|sqrt)\.approx\.f32": 4,
    r"(mul|mad)\.(lo|hi)\.[su]64": 4,
    r"(add|sub|shl|shr|and|or|xor|selp|setp\.\w+)\.[sub]64": 2,
}
_FLOPS = {"add": 1, "sub": 1, "mul": 1, "fma": 2, "mad": 2}
_FLOAT_UNITS = {"f32": Unit.SINGLE, "f64": Unit.DOUBLE, "f16": Unit.HALF, "bf16": Unit.HALF}
_SPECIAL = ("ex2", "lg2", "sin", "cos", "tanh", "rcp", "rsqrt", "sqrt", "div")
# A tensor core's time for a product of this type, over that for one of halves.
_TENSOR_TIMES = {
    "tf32": 2,
    "e4m3": 0.5,
    "e5m2": 0.5,
    "s8": 0.5,
    "u8": 0.5,
    "s4": 0.25,
    "u4": 0.25,
    "f64": 16,
}
_CONTROL = ("bra", "brx", "call", "ret", "exit", "trap", "bar", "barrier", "membar", "fence")
_WITHOUT_RESULT = (*_CONTROL, "st", "red", "cp", "stmatrix", "prefetch", "prefetchu")


def costs_of(statements: Sequence[object]) -> dict[int, Cost]:
    """The cost of each instruction among the statements of a body, by its place there.

    ptxas makes one load of four that read neighbouring shared words, within a basic block.
    """
    costs: dict[int, Cost] = {}
    groups: dict[tuple[object, int], dict[int, int]] = {}
    for place, each in enumerate(statements):
        if not isinstance(each, Instruction):
            groups = {}
            continue
        cost = costs[place] = _cost_of(each)
        match each:
            case Instruction(_, None, "ld", ["shared", kind], [_, Address(Name(base), offset)]):
                if kind.endswith("32"):
                    group = groups.setdefault((base, offset // 16), {})
                    group.setdefault(offset % 16, place)
                    for at, member in group.items() if len(group) == 4 else ():
                        costs[member] = costs[member]._replace(slots=int(at == 0), joined_at=at)
        ends = cost.is_ordered or (each.opcode == "st" and "shared" in each.modifiers)
        groups = {} if ends else {k: v for k, v in groups.items() if k[0] not in cost.writes}
    return costs


def _cost_of(instruction: Instruction) -> Cost:
    opcode, operands = instruction.opcode, instruction.operands
    mnemonic = ".".join([opcode, *instruction.modifiers])
    is_control = opcode in _CONTROL
    results = 0 if opcode in _WITHOUT_RESULT or "store" in instruction.modifiers else 1
    cost = Cost(
        next((slots for pattern, slots in _SLOTS.items() if re.match(pattern, mnemonic)), 1),
        *_work(opcode, instruction.modifiers),
        has_lanes=not is_control,
        reads=tuple(names(instruction.guard, *operands[results:])),
        writes=tuple(names(*operands[:results])),
        # ptxas reorders everything else within a basic block.
        is_ordered=is_control,
        skips_l1=not {"cg", "cv"}.isdisjoint(instruction.modifiers),
    )
    return _with_counters(cost, instruction) if opcode == "cp" else cost


def _with_counters(cost: Cost, copy: Instruction) -> Cost:
    """A group of asynchronous copies is complete when all copies before it are."""
    match copy.modifiers[1:], copy.operands:
        case ["commit_group"], _:
            return cost._replace(counter="groups", follows="copies", has_lanes=False)
        case ["wait_group"], [Number(allowed)]:
            return cost._replace(awaits=(("groups", allowed),), is_ordered=True, has_lanes=False)
        case ["wait_all"], _:
            return cost._replace(awaits=(("copies", 0),), is_ordered=True, has_lanes=False)
    return cost._replace(counter="copies")


def _work(opcode: str, modifiers: list[str]) -> tuple[Unit | None, float, float]:
    """The unit, and a lane's operations in it and in floating point."""
    if opcode in ("shfl", "movmatrix"):
        return Unit.SHUFFLE, 1, 0
    if "mma" in (opcode, *modifiers):
        sides = re.findall(r"[mnk](\d+)", " ".join(each for each in modifiers if each[0] == "m"))
        flops = 2 * math.prod(map(int, sides)) / WARP_SIZE
        time = next((_TENSOR_TIMES[each] for each in modifiers if each in _TENSOR_TIMES), 1)
        return Unit.TENSOR, flops * time, flops
    if opcode in ("atom", "red", "wmma"):  # What arithmetic they have is done by the cache.
        return None, 0, 0
    for modifier in modifiers:
        if unit := _FLOAT_UNITS.get(modifier.removesuffix("x2")):
            if opcode in _SPECIAL:
                return Unit.SPECIAL, 1, 0
            flops = _FLOPS.get(opcode, 0) * (2 if modifier.endswith("x2") else 1)
            return unit, 2 if unit is Unit.DOUBLE else flops, flops
    return None, 0, 0
