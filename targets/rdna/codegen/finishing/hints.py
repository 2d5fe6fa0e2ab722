"""Hints, which change only the speed: clauses of loads, and delays before dependent arithmetic.

Needs: the chip's own instructions, on real registers, with waits and hazards' cures in place.
Guarantees: nothing else moves. A clause holds only loads of one kind, and 32 at most.

                                  s_clause 1
    global_load_b32 v1, ...       global_load_b32 v1, ...
    global_load_b32 v2, ...       global_load_b32 v2, ...
    ...                           ...
    v_mul_f32 v3, v1, v2          v_mul_f32 v3, v1, v2
                                  s_delay_alu instid0(VALU_DEP_1)
    v_add_f32 v4, v3, v3          v_add_f32 v4, v3, v3

No other wave's loads come between those of a clause, so neighbours find their line in the cache.
An instruction whose input is not ready stalls the vector unit for all waves; after a delay, another
wave runs instead.
"""

from collections.abc import Hashable
from functools import cache
from itertools import groupby
from typing import NamedTuple

from asmgen.compiler.ir import I32, Access, AssemblyInstruction, Kernel, Reason, Register
from asmgen_targets.rdna.codegen.instructions import (
    DRAIN_VECTOR_UNIT,
    MachineOp,
    Unit,
    machine_op,
    place_of,
)

LONGEST_CLAUSE = 32
_START_CLAUSE = machine_op("s_clause", Unit.CONTROL, (1,))
_CLAUSED = (Unit.VECTOR_LOAD, Unit.SCALAR_LOAD)
# For each unit: the name of a delay for its results, how many of its instructions back that can
# reach, and the cycles until a result is ready, as in LLVM's model of these chips.
_DELAYS = {
    Unit.VECTOR: ("VALU_DEP_", 4, 5),
    Unit.TRANSCENDENTAL: ("TRANS32_DEP_", 3, 10),
    Unit.SCALAR: ("SALU_CYCLE_", 1, 2),
}
# How far after its first delay an `s_delay_alu` can put a second.
_SKIPS = ("SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4")
# These wait for all vector arithmetic by themselves.
_DRAINING = (Unit.VECTOR_LOAD, Unit.VECTOR_STORE, Unit.LDS)
_CLAUSE = Reason("The next loads read one buffer. Issued together, they share lines of the cache.")
_DELAY = Reason("A result is not ready yet. This lets another wave run, instead of stalling all.")


class _Result(NamedTuple):
    """What is in a register: `unit` made it after `serial` others, and has it at cycle `ready`."""

    unit: Unit
    serial: int
    ready: int


def form_clauses(kernel: Kernel) -> None:
    """Has neighbouring loads from one buffer issue with no other wave between them."""
    stream: list[AssemblyInstruction] = []
    for kind, group in groupby(kernel.instructions, _clause_kind):
        run = list(group)
        if kind is None:
            stream += run
            continue
        for start in range(0, len(run), LONGEST_CLAUSE):
            loads = run[start : start + LONGEST_CLAUSE]
            if len(loads) > 1:
                more, source = (kernel.constant(I32, len(loads) - 1),), loads[0].source
                stream.append(AssemblyInstruction(_START_CLAUSE, (), more, None, source, _CLAUSE))
            stream += loads
    kernel.instructions = stream


def _clause_kind(instruction: AssemblyInstruction) -> Hashable:
    """Loads gain from a clause if they read the same buffer."""
    op, access = instruction.op, instruction.detail
    if isinstance(access, Access) and isinstance(op, MachineOp) and op.unit in _CLAUSED:
        return None if op.effects.writes else (op.unit, access.buffer)
    return None


def clause_length(instruction: AssemblyInstruction) -> int:
    """How many instructions after this one must stay together."""
    return instruction.inputs[0].low + 1 if instruction.op is _START_CLAUSE else 0


def insert_delays(kernel: Kernel) -> None:
    """Lets another wave run where this one would stall on a recent result."""
    stream: list[AssemblyInstruction] = []
    issued, clock = dict.fromkeys(_DELAYS, 0), 0
    results: dict[int, _Result] = {}
    # The place in `stream` of a delay that has room for a second, and its first.
    open_delay: tuple[int, str] | None = None
    for instruction in kernel.instructions:
        op = instruction.op
        if not isinstance(op, MachineOp) or op.unit not in _DELAYS:
            if not isinstance(op, MachineOp) or op.unit in _DRAINING or op is DRAIN_VECTOR_UNIT:
                results.clear()
            open_delay = None
            stream.append(instruction)
            continue
        unit, latest = op.unit, None
        for operand in instruction.inputs if unit is not Unit.SCALAR else ():
            if isinstance(operand, Register):
                result = results.get(place_of(operand))
                if result is not None and result.ready > clock:
                    latest, clock = result, result.ready
        if latest is not None:
            name, reach, _ = _DELAYS[latest.unit]
            if (distance := issued[latest.unit] - latest.serial) <= reach:
                open_delay = _add_delay(stream, f"{name}{distance}", open_delay, instruction)
        made = _Result(unit, issued[unit], clock + _DELAYS[unit][2])
        for output in instruction.outputs:
            results[place_of(output)] = made
        issued[unit] += 1
        clock += 1
        stream.append(instruction)
    kernel.instructions = stream


def _add_delay(
    stream: list[AssemblyInstruction],
    delay: str,
    open_delay: tuple[int, str] | None,
    cause: AssemblyInstruction,
) -> tuple[int, str] | None:
    """Delay the next instruction of `stream`, and give the delay that is then open."""
    if open_delay is not None:
        place, first = open_delay
        if (skip := len(stream) - place - 1) < len(_SKIPS):
            stream[place].op = _delay_op(first, f" | instskip({_SKIPS[skip]}) | instid1({delay})")
            return None
    stream.append(AssemblyInstruction(_delay_op(delay), source=cause.source, detail=_DELAY))
    return len(stream) - 1, delay


@cache
def _delay_op(first: str, rest: str = "") -> MachineOp:
    return machine_op("s_delay_alu", Unit.CONTROL, (), f"instid0({first}){rest}")
