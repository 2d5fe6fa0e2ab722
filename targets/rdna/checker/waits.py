"""Rules about memory operations that are still in flight.

The operations of one kind form a queue, youngest first, and each entry is the set of registers that
it will write. They finish oldest first, so a wait for a count of n leaves the first n entries:

    global_load_b32 v1, ...     [{v1}]
    global_load_b32 v2, ...     [{v2}, {v1}]
    s_waitcnt vmcnt(1)          [{v2}]          v1 may be used, v2 may not

Where paths meet, a register keeps its youngest place. Scalar loads finish in any order, so they
all share the first entry, and only a count of 0 removes them. RDNA3 counts them together with LDS
operations, but at most n of both in flight means at most n LDS operations, so the queues can be
kept apart there too.
"""

import enum
import functools
import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from asmgen_targets.rdna.binary import Encoding, Instruction, Kind
from asmgen_targets.rdna.checker.flow import Kernel, Step, find_cause
from asmgen_targets.rdna.checker.operands import accesses_lds
from asmgen_targets.rdna.checker.registers import lowest, names
from asmgen_targets.rdna.checker.report import Report, Rule, fault


class _Queue(enum.IntEnum):
    LOAD = 0
    STORE = 1
    LDS = 2
    SCALAR = 3


_QUEUES_OF_COUNTER = {
    3: {"vmcnt": [_Queue.LOAD], "vscnt": [_Queue.STORE], "lgkmcnt": [_Queue.LDS, _Queue.SCALAR]},
    4: {
        "loadcnt": [_Queue.LOAD],
        "storecnt": [_Queue.STORE],
        "dscnt": [_Queue.LDS],
        "kmcnt": [_Queue.SCALAR],
    },
}
# The chip stalls rather than overflow a counter, so anything older than this has finished.
_MAX_COUNT = 63
_MAX_KMCNT = 31
# Members of a set beyond the registers, for operations that matter though they write none.
_LDS_ACCESS, _SCRATCH_STORE = 1 << 512, 1 << 513
_DEALLOC_VGPRS = 3


class _InFlight(NamedTuple):
    queues: tuple[tuple[int, ...], ...]
    everything: int


def _union(sets: Iterable[int]) -> int:
    return functools.reduce(operator.or_, sets, 0)


def _in_flight(queues: Iterable[tuple[int, ...]]) -> _InFlight:
    queues = tuple(queues)
    return _InFlight(queues, _union(map(_union, queues)))


_IDLE = _in_flight(() for _ in _Queue)


def _youngest_only(entries: Iterable[int]) -> tuple[int, ...]:
    """A queue in which no register appears twice, so that a loop reaches its fixed point soon."""
    queue, seen = [], 0
    for entry in itertools.islice(entries, _MAX_COUNT):
        queue.append(entry & ~seen)
        seen |= entry
    while queue and not queue[-1]:
        queue.pop()
    return tuple(queue)


def _join(first: _InFlight, second: _InFlight) -> _InFlight:
    return _in_flight(
        _youngest_only(map(_union, itertools.zip_longest(*pair, fillvalue=0)))
        for pair in zip(first.queues, second.queues, strict=True)
    )


def _queue_of(instruction: Instruction) -> _Queue | None:
    if instruction.encoding is Encoding.DS:
        return None if instruction.mnemonic == "ds_nop" else _Queue.LDS
    if instruction.encoding is Encoding.SMEM or instruction.mnemonic.startswith("s_sendmsg_rtn"):
        return _Queue.SCALAR
    if instruction.encoding in (Encoding.GLOBAL, Encoding.SCRATCH):
        is_load = instruction.destinations or instruction.mnemonic == "global_inv"
        return _Queue.LOAD if is_load else _Queue.STORE
    return None


def _entry(step: Step) -> int:
    """What a memory operation adds to its queue."""
    if accesses_lds(step.instruction):
        return step.writes | _LDS_ACCESS
    return _SCRATCH_STORE if step.instruction.mnemonic.startswith("scratch_store") else step.writes


def _advance(generation: int, state: _InFlight, step: Step) -> _InFlight:
    if step.is_valu:
        return state
    instruction = step.instruction
    queues = list(state.queues)
    if (queue := _queue_of(instruction)) is _Queue.SCALAR:
        queues[queue] = (_union(queues[queue]) | step.writes,)
    elif queue is not None:
        queues[queue] = _youngest_only((_entry(step), *queues[queue]))
    elif instruction.mnemonic == "s_wait_idle":
        return _IDLE
    elif step.is_salu and instruction.modifiers and instruction.sources[0].kind is not Kind.SGPR:
        for counter, count in instruction.modifiers.items():
            for queue in _QUEUES_OF_COUNTER[generation].get(counter, ()):
                queues[queue] = queues[queue][:count]
    else:
        return state
    return _in_flight(queues)


def check_waits(kernel: Kernel) -> Iterator[Report]:
    generation = kernel.chip.generation
    advance = functools.partial(_advance, generation)
    states = kernel.solve(_IDLE, advance, _join)

    def report(rule: Rule, step: Step, members: int, problem: str) -> Report:
        member = lowest(members)
        queue, count = next(
            (queue, count)
            for queue in _Queue
            for count, entry in enumerate(states[step.index].queues[queue])
            if entry & member
        )
        counters = _QUEUES_OF_COUNTER[generation].items()
        counter = next(name for name, queues in counters if queue in queues)
        cause = find_cause(
            step,
            lambda each: _queue_of(each.instruction) is queue and _entry(each) & member,
            lambda each: advance(states[each.index], each).everything & member,
        )
        message = f"{problem}; wait for {counter} <= {count} first"
        return fault(rule, step.instruction, message, *cause)

    for step, state in zip(kernel.steps, states, strict=True):
        instruction = step.instruction
        if early := step.reads & state.everything:
            problem = f"{names(lowest(early))} is read while a load may still write it"
            yield report(Rule.USE_BEFORE_WAIT, step, early, problem)
        elif step.writes & state.everything and (early := _overtaken(step, state, generation)):
            problem = f"{names(lowest(early))} is written while a load may still write it"
            yield report(Rule.OVERWRITE_BEFORE_WAIT, step, early, problem)
        if not step.is_salu:
            continue
        yield from _check_counts(instruction)
        if instruction.mnemonic in ("s_barrier", "s_barrier_signal", "s_barrier_signal_isfirst"):
            if state.everything & _LDS_ACCESS:
                problem = "other waves may pass the barrier before an LDS access has finished"
                yield report(Rule.BARRIER_BEFORE_WAIT, step, _LDS_ACCESS, problem)
        elif instruction.mnemonic == "s_sendmsg" and instruction.sources[0].value == _DEALLOC_VGPRS:
            yield from _check_release(step)
            if state.everything & _SCRATCH_STORE:
                problem = "the VGPRs are released while a scratch store is in flight"
                yield report(Rule.EARLY_RELEASE, step, _SCRATCH_STORE, problem)


def _overtaken(step: Step, state: _InFlight, generation: int) -> int:
    """The registers that `step` may write before an older load does."""
    own = _queue_of(step.instruction)
    # RDNA4's vector loads count down in order, but write their registers in any order.
    writes_in_order = own is _Queue.LDS or (own is _Queue.LOAD and generation == 3)
    others = (queue for queue in _Queue if not (writes_in_order and queue is own))
    return step.writes & _union(_union(state.queues[queue]) for queue in others)


def _check_counts(instruction: Instruction) -> Iterator[Report]:
    for counter, count in instruction.modifiers.items():
        limit = _MAX_KMCNT if counter == "kmcnt" else _MAX_COUNT
        if count > limit:
            yield fault(Rule.WAIT_COUNT, instruction, f"{counter} counts only to {limit}")


def _check_release(step: Step) -> Iterator[Report]:
    before = {each.instruction.mnemonic for each in step.predecessors}
    after = {each.instruction.mnemonic for each in step.successors}
    if before != {"s_nop"} or after != {"s_endpgm"}:
        message = "the message that releases the VGPRs must stand between s_nop and s_endpgm"
        yield fault(Rule.EARLY_RELEASE, step.instruction, message)


def check_split_barriers(kernel: Kernel) -> Iterator[Report]:
    """On RDNA4 a wave signals that it has reached a barrier, and then waits for the others."""
    if kernel.chip.generation < 4:
        return
    clear, signalled = 1, 2

    def advance(state: int, step: Step) -> int:
        if step.instruction.mnemonic.startswith("s_barrier_signal"):
            return signalled
        return clear if step.instruction.mnemonic == "s_barrier_wait" else state

    for step, state in zip(kernel.steps, kernel.solve(clear, advance, operator.or_), strict=True):
        mnemonic = step.instruction.mnemonic
        if mnemonic == "s_barrier_wait" and state & clear:
            message = "no s_barrier_signal comes before it"
            yield fault(Rule.BARRIER_PAIR, step.instruction, message, is_certain=state == clear)
        elif state & signalled and mnemonic.startswith(("s_barrier_signal", "s_endpgm")):
            message = "an earlier s_barrier_signal has had no s_barrier_wait"
            yield fault(Rule.BARRIER_PAIR, step.instruction, message, is_certain=state == signalled)
