"""Hazards: pairs of ALU instructions between which the chip fails to keep the order."""

import operator
import re
from collections.abc import Iterator
from typing import NamedTuple

from asmgen_targets.rdna.binary import Encoding
from asmgen_targets.rdna.binary.instruction import VECTOR_MEMORY
from asmgen_targets.rdna.checker.flow import Kernel, Step, find_cause
from asmgen_targets.rdna.checker.operands import MATRIX_PREFIXES
from asmgen_targets.rdna.checker.registers import SGPRS, VCC, VGPRS, lowest, names, register_set
from asmgen_targets.rdna.checker.report import Report, Rule, fault

_TRANSCENDENTAL = re.compile(r"v_(exp|log|rcp|rsq|sqrt|sin|cos)_")
# A result is safe once more VALU instructions, or more transcendentals, than this have followed.
_TRANS_USE_VALUS, _TRANS_USE_TRANSCENDENTALS = 5, 1
_EVEN_REGISTERS = int("01" * 64, 2)


class _Result(NamedTuple):
    """A transcendental whose result may not be ready, and how much has been issued since."""

    step: Step
    valus: int
    transcendentals: int


def _waits_for(step: Step, counter: str) -> bool:
    return step.instruction.modifiers.get(counter) == 0


def _age_results(results: frozenset[_Result], step: Step) -> frozenset[_Result]:
    if not step.is_valu:
        # Vector memory and LDS instructions wait for every VALU result by themselves.
        encoding = step.instruction.encoding
        drains = encoding in VECTOR_MEMORY or encoding is Encoding.DS or _waits_for(step, "va_vdst")
        return frozenset() if drains else results
    is_transcendental = bool(_TRANSCENDENTAL.match(step.instruction.mnemonic))
    aged = [
        _Result(each.step, each.valus + 1, each.transcendentals + is_transcendental)
        for each in results
        if each.valus < _TRANS_USE_VALUS
        and each.transcendentals + is_transcendental <= _TRANS_USE_TRANSCENDENTALS
    ]
    if is_transcendental:
        aged.append(_Result(step, 0, 0))
    return frozenset(aged)


def check_trans_use(kernel: Kernel) -> Iterator[Report]:
    """Transcendentals run in a unit of their own, and some chips forward their results wrongly."""
    if not kernel.chip.has_trans_use_hazard:
        return
    states = kernel.solve(frozenset[_Result](), _age_results, operator.or_)
    for step, results in zip(kernel.steps, states, strict=True):
        if not step.is_valu:
            continue
        if causes := [each.step for each in results if each.step.writes & step.reads & VGPRS]:
            cause = min(causes, key=lambda each: each.index)
            message = (
                f"{names(cause.writes & step.reads & VGPRS)} is read too soon after a "
                "transcendental wrote it; put s_waitcnt_depctr 0xfff first"
            )
            is_certain = not all(_reads_other_half(step, each) for each in causes)
            yield fault(Rule.TRANS_USE, step.instruction, message, cause.instruction, is_certain)


def _reads_other_half(step: Step, cause: Step) -> bool:
    """LLVM tracks the halves of a VGPR apart, and Mesa does not."""
    written = cause.instruction.destinations[0]
    reads = (each for each in step.instruction.reads if register_set([each]) & cause.writes)
    return written.bits == 16 and all(
        each.bits == 16 and each.high != written.high for each in reads
    )


class _Scalars(NamedTuple):
    watched: int  # Both halves of each pair that a VALU instruction has ever read.
    # The watched registers that each unit has written, and that nothing has waited for.
    from_salu: int
    from_valu: int


def _join_scalars(first: _Scalars, second: _Scalars) -> _Scalars:
    return _Scalars(*map(operator.or_, first, second))


def _track_scalars(state: _Scalars, step: Step) -> _Scalars:
    """Besides `s_wait_alu`, this credits the waits that LLVM and Mesa agree the chip makes."""
    watched, from_salu, from_valu = state
    reads, writes = step.reads & SGPRS, step.writes & SGPRS
    if step.instruction.encoding is Encoding.SMEM:
        return _Scalars(watched, 0, 0)
    if step.is_valu and reads | writes:
        watched |= ((reads | reads >> 1) & _EVEN_REGISTERS) * 0b11
        return _Scalars(watched, from_salu & ~(writes & VCC), from_valu | writes & watched)
    if not step.is_salu:
        return state
    if _waits_for(step, "sa_sdst"):
        from_salu = 0
    if _waits_for(step, "va_sdst") or reads & ~VCC:
        from_valu &= VCC
    if _waits_for(step, "va_vcc") or (reads | writes) & VCC:
        from_valu &= ~VCC
    return _Scalars(watched, from_salu | writes & watched, from_valu)


def check_sgpr_reuse(kernel: Kernel) -> Iterator[Report]:
    """On RDNA4, once a VALU has read a pair of SGPRs, a later read may miss a write to it."""
    if not kernel.chip.has_sgpr_reuse_hazard:
        return
    states = kernel.solve(_Scalars(0, 0, 0), _track_scalars, _join_scalars)

    def report(step: Step, register: int, by_valu: bool) -> Report:
        def holds_after(earlier: Step) -> int:
            after = _track_scalars(states[earlier.index], earlier)
            return (after.from_valu if by_valu else after.from_salu) & register

        cause = find_cause(
            step, lambda each: each.writes & register and each.is_valu == by_valu, holds_after
        )
        wait = 0xFFFE if not by_valu else 0xFFFD if register & VCC else 0xF1FF
        message = (
            f"{names(register)} was rewritten after a VALU instruction read its pair; "
            f"put s_wait_alu {wait:#x} first"
        )
        return fault(Rule.SGPR_REUSE, step.instruction, message, *cause)

    for step, state in zip(kernel.steps, states, strict=True):
        if (step.is_valu or step.is_salu) and (stale := step.reads & state.from_salu):
            yield report(step, lowest(stale), by_valu=False)
        if step.is_valu and (stale := step.reads & state.from_valu):
            yield report(step, lowest(stale), by_valu=True)


def _last_valus(last: frozenset[Step], step: Step) -> frozenset[Step]:
    """The last VALU instruction of each path, where it is one that the next must beware of."""
    if not step.is_valu:
        return last
    matters = step.instruction.mnemonic.startswith(("v_cmpx_", *MATRIX_PREFIXES))
    return frozenset([step] if matters else [])


def check_neighbours(kernel: Kernel) -> Iterator[Report]:
    """Two hazards that any VALU instruction in between cures."""
    victims = ("v_permlane", *MATRIX_PREFIXES)
    steps = [step for step in kernel.steps if step.instruction.mnemonic.startswith(victims)]
    if not steps:
        return
    states = kernel.solve(frozenset[Step](), _last_valus, operator.or_)
    for step in steps:
        instruction = step.instruction
        is_permlane = instruction.mnemonic.startswith("v_permlane")
        # The third source of a WMMA is C, which may be chained. That of a SWMMAC is an index.
        inputs = instruction.sources[: 2 if instruction.mnemonic.startswith("v_wmma") else 3]
        for last in sorted(states[step.index], key=lambda each: each.index):
            if last.instruction.mnemonic.startswith("v_cmpx_"):
                if is_permlane:
                    message = "it is the first VALU instruction after v_cmpx; put another between"
                    yield fault(Rule.CMPX_PERMLANE, instruction, message, last.instruction)
            elif not is_permlane and last.writes & register_set(inputs):
                message = "A or B is the result of the WMMA just before; put v_nop between"
                yield fault(Rule.WMMA_CHAIN, instruction, message, last.instruction)
