"""Waits for memory. The chip does not stall on a register that a load has yet to fill.

Needs: the chip's own instructions, on real registers.
Guarantees: on every path, no instruction reads or writes a register while a load into it is in
flight, and memory is quiet at a barrier and around a volatile access. Each wait comes as late as it
can. It covers the next few instructions too, and lets later loads stay in flight:

    global_load_b32 v1, ...       global_load_b32 v1, ...
    global_load_b32 v2, ...       global_load_b32 v2, ...
                                  s_waitcnt vmcnt(1)
    v_add_f32 v3, v1, v1          v_add_f32 v3, v1, v1

Vector loads finish in order, and so do LDS operations, so a wait may count those issued later.
Scalar loads finish in any order, so a wait for one is a wait for all. On RDNA3 the order
also lets the load of a register's upper half follow that of the lower with no wait, as in LLVM.

Nothing that a region issues is left in flight at its end. A load from before a loop may stay in
flight into it: the first trip has the fewest later loads, so its count is right for every trip.
"""

from asmgen.compiler.ir import AssemblyInstruction, Kernel, Reason, Register, effects, ops
from asmgen_targets.rdna.chips import Chip
from asmgen_targets.rdna.codegen.instructions import (
    LOAD_UPPER,
    MachineOp,
    Unit,
    machine_op,
    place_of,
)

_LOADS = (Unit.VECTOR_LOAD, Unit.LDS, Unit.SCALAR_LOAD)
_MEMORY = (*_LOADS, Unit.VECTOR_STORE)
# A count of 63 is how RDNA3 spells no wait at all.
_MOST_COUNTED = 62
# So few instructions hide nothing of a load's delay, so one wait serves them all.
_FORESIGHT = 16
_RDNA4_WAITS = {
    Unit.VECTOR_LOAD: "s_wait_loadcnt",
    Unit.VECTOR_STORE: "s_wait_storecnt",
    Unit.LDS: "s_wait_dscnt",
    Unit.SCALAR_LOAD: "s_wait_kmcnt",
}

# For each kind of operation, a number of them: how many were issued, or may stay in flight.
Counts = dict[Unit, int]
# The last load into each register: its kind, how many of that kind were issued with it, and itself.
_Loads = dict[int, tuple[Unit, int, AssemblyInstruction]]

_BEFORE_USE = (
    "The next instruction uses a register that a load has yet to fill, and the chip would not "
    "stall by itself. The count is how many later loads may stay in flight."
)
_AT_END = "Nothing that a loop or a branch has loaded may be left in flight at its end."
_AT_BARRIER = "Memory must be quiet before other waves go on from the barrier."
_AT_VOLATILE = "A volatile access keeps its order with all others."
_ON_REQUEST = "ASMGEN_WAIT_ALL has each memory operation finish before the next instruction."


def insert_waits(kernel: Kernel, chip: Chip, for_everything: bool) -> None:
    """Waits for each load just before its register is used."""
    stream: list[AssemblyInstruction] = []
    issued: Counts = dict.fromkeys(_MEMORY, 0)
    finished = issued.copy()
    loads: _Loads = {}
    regions: list[tuple[Counts, Counts, _Loads]] = []

    def wait(needed: Counts, text: str, *causes: AssemblyInstruction) -> None:
        """Wait until as many operations as `needed` says have finished."""
        allowed = {
            unit: 0 if unit is Unit.SCALAR_LOAD else min(issued[unit] - count, _MOST_COUNTED)
            for unit, count in needed.items()
        }
        for unit, count in allowed.items():
            finished[unit] = issued[unit] - count
        source, reason = causes[-1].source, Reason(text, causes)
        for op in _waits(chip, allowed):
            stream.append(AssemblyInstruction(op, source=source, detail=reason))

    instructions = kernel.instructions
    for at, instruction in enumerate(instructions):
        op = instruction.op
        is_volatile = effects.is_volatile(instruction)
        needed: Counts = {}
        awaited: dict[Unit, AssemblyInstruction] = {}
        text = _BEFORE_USE
        for operand in instruction.inputs + instruction.outputs if loads else ():
            if isinstance(operand, Register) and (found := loads.get(place_of(operand))):
                unit, count, load = found
                if count > max(finished[unit], needed.get(unit, 0)) and not (
                    chip.generation == 3 and _completes(instruction, operand)
                ):
                    needed[unit], awaited[unit] = count, load
        if needed:
            _add_upcoming(needed, instructions[at : at + _FORESIGHT], loads)
        if op in ops.CLOSERS:
            before, text = regions[-1][0], _AT_END
            for unit, count, load in loads.values():
                if count > max(before[unit], finished[unit], needed.get(unit, 0)):
                    needed[unit], awaited[unit] = count, load
        elif op is ops.BARRIER or is_volatile:
            # A loop may have come round with stores in flight, so this asks for no count.
            needed, text = issued.copy(), _AT_VOLATILE if is_volatile else _AT_BARRIER
        if needed:
            wait(needed, text, *awaited.values(), instruction)
        for each in _barrier(chip, instruction) if op is ops.BARRIER else [instruction]:
            stream.append(each)
            kernel.record(instruction, each)

        if isinstance(op, MachineOp) and op.unit in issued:
            issued[op.unit] += 1
            for output in instruction.outputs:
                loads[place_of(output)] = op.unit, issued[op.unit], instruction
            if for_everything or is_volatile:
                text = _AT_VOLATILE if is_volatile else _ON_REQUEST
                wait({op.unit: issued[op.unit]}, text, instruction)
        elif op in ops.OPENERS:
            loads = {place: load for place, load in loads.items() if load[1] > finished[load[0]]}
            regions.append((issued.copy(), finished.copy(), loads.copy()))
        elif op is ops.END_LOOP:
            regions.pop()
        elif op is ops.END_IF:
            # The path that skips the region has issued less and waited less, so it decides.
            issued, finished, loads = regions.pop()
    kernel.instructions = stream


def _add_upcoming(needed: Counts, upcoming: list[AssemblyInstruction], loads: _Loads) -> None:
    """Have a wait cover the loads in flight that `upcoming` reads, if it waits for their kind."""
    for instruction in upcoming:
        if not isinstance(instruction.op, MachineOp):
            return
        for operand in instruction.inputs:
            if isinstance(operand, Register) and (found := loads.get(place_of(operand))):
                unit, count, _ = found
                if count > needed.get(unit, count):
                    needed[unit] = count
        if instruction.op.unit is Unit.MATRIX:  # It takes as long as all the others together.
            return


def _completes(instruction: AssemblyInstruction, register: Register) -> bool:
    """Whether it loads the upper half of `register`. RDNA3 keeps that behind the lower one."""
    return instruction.op is LOAD_UPPER and register is instruction.outputs[0]


def _control(name: str, operands: str = "") -> MachineOp:
    return machine_op(name, Unit.CONTROL, (), operands)


def _waits(chip: Chip, allowed: Counts) -> list[MachineOp]:
    if chip.generation == 4:
        return [_control(_RDNA4_WAITS[unit], str(count)) for unit, count in allowed.items()]
    fields = [f"vmcnt({allowed[Unit.VECTOR_LOAD]})"] if Unit.VECTOR_LOAD in allowed else []
    # LDS and scalar loads share a counter. Scalar loads in flight only make an LDS wait stricter.
    if shared := [allowed[unit] for unit in (Unit.LDS, Unit.SCALAR_LOAD) if unit in allowed]:
        fields.append(f"lgkmcnt({min(shared)})")
    waits = [_control("s_waitcnt", " ".join(fields))] if fields else []
    if Unit.VECTOR_STORE in allowed:
        waits.append(_control("s_waitcnt_vscnt", f"null, {allowed[Unit.VECTOR_STORE]}"))
    return waits


def _barrier(chip: Chip, barrier: AssemblyInstruction) -> list[AssemblyInstruction]:
    parts = [_control("s_barrier")]
    if chip.generation == 4:
        parts = [_control("s_barrier_signal", "-1"), _control("s_barrier_wait", "-1")]
    return [AssemblyInstruction(op, source=barrier.source) for op in parts]
