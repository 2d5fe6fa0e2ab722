"""Adds the checks of `ASMGEN_CHECK=1` to a program. One that cannot fail them is left as it is.

The bounds of arrays become ordinary traps. Shared memory and barriers concern several threads, so
those statements are reported to the `monitor`, along with the thread's *phase*: the number of
barriers that it has passed. So are global stores, if `stores` asks for that. Last, `unset` follows
unset registers and memory to their uses.
"""

import dataclasses
import math
from collections.abc import Iterator

from asmgen.simulator.program.analysis import (
    analyse,
    live_variables,
    pointer_fact,
    sole_pointer,
    step_back,
)
from asmgen.simulator.program.blocks import (
    Arrive,
    Assign,
    Atomic,
    Block,
    Event,
    LateStore,
    Load,
    Program,
    Site,
    Space,
    Statement,
    Store,
    Trap,
    Wait,
    Watch,
)
from asmgen.simulator.program.graph import (
    before_barriers,
    has_statement,
    in_order,
    reachable,
    rewrite,
)
from asmgen.simulator.program.simplification import simplify
from asmgen.simulator.program.values import TRUE, Value, Variable, compare, constant, resize
from asmgen.simulator.sanitizer.stores import is_watching, watch_store
from asmgen.simulator.sanitizer.unset import check_unset_values

_NOTHING = constant(0, 64)


def sanitize(program: Program) -> Program:
    """A copy of `program` that faults where it does something whose result is not defined."""
    program = dataclasses.replace(program, sites=list(program.sites))
    return check_unset_values(_watch_threads(_check_arrays(program)))


def _check_arrays(program: Program) -> Program:
    """An address that is computed from one array's must stay inside that array."""
    arrays = list(program.arrays.values())
    if len({array.space for array in arrays}) == len(arrays):
        return program  # Each is the whole of its space, which is checked anyway.
    blocks = in_order(program.entry, program.exit)
    inputs = {base: pointer_fact(index) for index, base in enumerate(program.arrays)}
    origins = analyse(blocks, live_variables(blocks), inputs, ()).addresses

    def checked(block: Block) -> Iterator[Statement]:
        for each in block.statements:
            if isinstance(each, Load | Store):
                index, site = sole_pointer(origins[each]), program.sites[each.site]
                if index is not None and (array := arrays[index]).space is each.space:
                    offset = each.address + (each.offset - array.start)
                    room = array.size - site.size
                    outside = compare("ugt", offset, room) if room >= 0 else TRUE
                    what = (
                        f"out-of-bounds {each.space.value} {site.action} of {site.size} bytes, "
                        f"outside the array {array.name} of {array.size} bytes"
                    )
                    guard = outside & (each.guard or TRUE)
                    yield Trap(program.add_site(Site(site.line, what)), guard)
            yield each

    return rewrite(program, checked)


def _watch_threads(program: Program) -> Program:
    blocks, watches_stores = in_order(program.entry, program.exit), is_watching()
    if not (program.shared_bytes or watches_stores or any(block.barrier for block in blocks)):
        return program
    # Liveness then tells which elements of a wide load are really used.
    program = simplify(program)
    blocks = in_order(program.entry, program.exit)
    live, tail, phase = live_variables(blocks), _past_all_barriers(blocks), Variable(32)
    # Where only some warps meet, their phases say nothing. The worker's releases stand in for them.
    all_meet = not has_statement(program, Arrive)
    now = resize(phase, 64) if all_meet else _NOTHING
    store_grain = _grain(blocks, Space.GLOBAL, Store)

    def arrive(event: Event, site: int) -> Watch:
        return Watch(event, site, now, _NOTHING, _NOTHING, 0)

    def watched(block: Block) -> list[Statement]:
        needed = set().union(*(live[each] for each in block.successors))
        needed |= block.condition.variables if block.condition else set()
        statements: list[Statement] = []
        for each in reversed(block.statements):
            if isinstance(each, Load | Store) and each.space is Space.SHARED:
                statements += reversed(list(_watch_access(each, now, needed)))
            elif type(each) is Store and each.space is Space.GLOBAL and watches_stores:
                statements += reversed(list(watch_store(each, phase, store_grain)))
            statements.append(each)
            if isinstance(each, Wait):
                allowed = constant(each.allowed, 64)
                statements.append(Watch(Event.WAIT, 0, now, _NOTHING, allowed, 0, each.guard))
            step_back(each, needed)
        statements.reverse()
        if all_meet and block in tail and (access := next(_accesses(block), None)):
            statements.insert(0, arrive(Event.PAST_BARRIERS, access.site))
        if block.barrier and all_meet:
            statements.append(arrive(Event.BARRIER, program.add_site(Site(block.line, "barrier"))))
        if block.barrier:
            statements.append(Assign((phase,), (phase + 1,)))
        return statements

    grain = _grain(blocks, Space.SHARED, Load, Store)
    checked = rewrite(program, watched)
    entry = Block([Assign((phase,), (constant(0, 32),))], (checked.entry,))
    return dataclasses.replace(checked, entry=entry, grain=grain)


def _grain(blocks: list[Block], space: Space, *kinds: type[Load | Store]) -> int:
    """The most bytes that none of these accesses takes apart."""
    accesses = (each for block in blocks for each in _accesses(block) if each.space is space)
    chosen = (each for each in accesses if isinstance(each, kinds))
    elements = (each.values if isinstance(each, Store) else each.targets for each in chosen)
    return math.gcd(8, *(each[0].bits // 8 for each in elements))


def _accesses(block: Block) -> Iterator[Load | Store]:
    return (each for each in block.statements if isinstance(each, Load | Store))


def _watch_access(access: Load | Store, phase: Value, needed: set[Variable]) -> Iterator[Watch]:
    """A watch for each element of a store, and one for the part of a load that is used."""

    def watch(event: Event, start: int, data: Value, size: int) -> Watch:
        address = access.address + (access.offset + start)
        return Watch(event, access.site, phase, address, data, size, access.guard)

    if isinstance(access, Atomic):
        # Only an update that ignores the old word sets one that was unset.
        old = access.target
        sets = constant(old not in access.update(old, *access.values).variables, 64)
        atomic = watch(Event.ATOMIC, 0, sets, old.bits // 8)
        atomic.unset, atomic.elements = Variable(32), (old,)
        yield atomic
    elif isinstance(access, LateStore):
        yield watch(Event.LATE_STORE, 0, _NOTHING, 4 * len(access.values))
    elif isinstance(access, Store):
        size = access.values[0].bits // 8
        for index, value in enumerate(access.values):
            yield watch(Event.STORE, index * size, resize(value, 64), size)
    elif used := [index for index, target in enumerate(access.targets) if target in needed]:
        size, elements = access.targets[0].bits // 8, access.targets[used[0] : used[-1] + 1]
        load = watch(Event.LOAD, used[0] * size, _NOTHING, len(elements) * size)
        load.unset, load.elements = Variable(32), elements
        yield load


def _past_all_barriers(blocks: list[Block]) -> set[Block]:
    """The blocks that can follow every barrier, and lead to none.

    A thread may end early, and the chips then stop waiting for it. But one that gets here has
    rejoined the others, so it must have passed as many barriers as they do.
    """
    barriers = [block for block in blocks if block.barrier]
    tail = set(blocks) - before_barriers(blocks) if barriers else set()
    for barrier in barriers:
        following = reachable(barrier.successors, lambda b: () if b.barrier else b.successors)
        # Whatever follows a later barrier follows this one too.
        if not any(block.barrier for block in following - {barrier}):
            tail &= following
    return tail
