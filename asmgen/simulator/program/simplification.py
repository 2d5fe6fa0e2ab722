"""Two passes that let a front end be wasteful.

It may compute every side effect of an instruction, and apply a mask to every write. What is
constant is then worked out here, and what nothing reads is removed, before LLVM spends time on it.

    on = true;  x = on ? a + b : x;  carry = x < a;  store x    =>    x = a + b;  store x
"""

import dataclasses
from collections.abc import Callable, Sequence

from asmgen.simulator.program.analysis import step_back, targets_and_operands
from asmgen.simulator.program.blocks import (
    Arrive,
    Assign,
    Ballot,
    Block,
    Load,
    Program,
    Record,
    Statement,
    Store,
    Watch,
)
from asmgen.simulator.program.graph import Flow, in_order
from asmgen.simulator.program.values import FALSE, TRUE, Value, Variable, substitute

Constants = dict[Variable, Value]
# Given a load and its address, what it reads, if that is known without a look at memory.
FixedMemory = Callable[[Load, int], Sequence[Value] | None]


def simplify(program: Program, fixed_memory: FixedMemory = lambda load, address: None) -> Program:
    """A simpler copy of `program`, which shares its arguments and sites.

    A block is folded again whenever less turns out to be known at its start. The last fold stays.
    """
    blocks = in_order(program.entry, program.exit)
    copies = {block: dataclasses.replace(block) for block in (*blocks, program.exit)}
    flow = Flow(blocks, _common)
    for block, at_start in flow.run([program.entry], {}):
        known, copy = dict(at_start), copies[block]
        folded = (_fold(statement, known, fixed_memory) for statement in block.statements)
        copy.statements = [statement for statement in folded if statement]
        copy.constants = known
        copy.condition, edges = _edges(block, known)
        copy.successors = tuple(copies[successor] for successor, _ in edges)
        for successor, given in edges:
            flow.send([successor], given)
    simpler = dataclasses.replace(program, entry=copies[program.entry], exit=copies[program.exit])
    remove_dead_code(simpler)
    return simpler


def _common(left: Constants, right: Constants) -> Constants:
    return {
        variable: value
        for variable, value in left.items()
        if variable in right and right[variable].detail == value.detail
    }


def _edges(block: Block, known: Constants) -> tuple[Value | None, list[tuple[Block, Constants]]]:
    """The folded condition, and the successors that can follow, with what is known on the way."""
    condition = block.condition and substitute(block.condition, known, {})
    if condition is not None and condition.opcode == "constant":
        return None, [(block.successors[not condition.detail], known)]
    if isinstance(condition, Variable) and block.per_thread:
        outcomes = zip(block.successors, (TRUE, FALSE), strict=True)
        return condition, [(each, known | {condition: outcome}) for each, outcome in outcomes]
    return condition, [(successor, known) for successor in block.successors]


def _fold(statement: Statement, known: Constants, fixed_memory: FixedMemory) -> Statement | None:
    """The statement with constants for the `known` variables, which it then updates."""
    done: dict[Value, Value] = {}
    guard = statement.guard and substitute(statement.guard, known, done)
    if guard is not None and guard.opcode == "constant" and not isinstance(statement, Ballot):
        if not guard.detail:
            return None
        guard = None
    if isinstance(statement, Assign):
        values = tuple([substitute(value, known, done) for value in statement.values])
        return _note(Assign(statement.targets, values, guard), known)

    folded = dataclasses.replace(statement, guard=guard)
    if isinstance(folded, Load | Store):
        folded.address = substitute(folded.address, known, done)
    match folded:
        case Store():
            folded.values = tuple([substitute(value, known, done) for value in folded.values])
        case Watch():
            folded.phase, folded.address, folded.data = (
                substitute(each, known, done)
                for each in (folded.phase, folded.address, folded.data)
            )
        case Arrive():
            folded.barrier = substitute(folded.barrier, known, done)
            folded.threads = substitute(folded.threads, known, done)
        case Record():
            folded.value = substitute(folded.value, known, done)
        case Load(length=Value() as length):
            folded.length = substitute(length, known, done)
        case Load() if folded.address.opcode == "constant":
            if contents := fixed_memory(folded, folded.address.detail + folded.offset):
                return _note(Assign(folded.targets, tuple(contents)), known)
    for target in targets_and_operands(folded)[0]:
        known.pop(target, None)
    return folded


def _note(assignment: Assign, known: Constants) -> Assign:
    for target, value in zip(assignment.targets, assignment.values, strict=True):
        if value.opcode == "constant" and assignment.guard is None:
            known[target] = value
        else:
            known.pop(target, None)
    return assignment


def remove_dead_code(program: Program) -> None:
    """Keeps only what an access, a trap or a branch depends on, so dead cycles go too."""
    blocks = in_order(program.entry, program.exit)
    live: dict[Block, set[Variable]] = {block: set() for block in blocks}
    live_at_end: dict[Block, set[Variable]] = {}
    kept: dict[Block, list[Statement]] = {}
    changed = True
    while changed:
        changed = False
        for block in reversed(blocks):
            needed = set().union(*(live[successor] for successor in block.successors))
            if live_at_end.get(block) != needed:
                live_at_end[block], live[block], changed = set(needed), needed, True
                kept[block] = _needed_statements(block, needed)
    for block in blocks:
        block.statements = kept[block]


def _needed_statements(block: Block, live: set[Variable]) -> list[Statement]:
    """Also turns the variables that are needed after the block into those needed before it."""
    if block.condition:
        live |= block.condition.variables
    kept = []
    for statement in reversed(block.statements):
        if isinstance(statement, Ballot) and statement.target not in live:
            continue
        if isinstance(statement, Assign) and not live.issuperset(statement.targets):
            wanted = [at for at, target in enumerate(statement.targets) if target in live]
            if not wanted:
                continue
            targets = tuple([statement.targets[at] for at in wanted])
            values = tuple([statement.values[at] for at in wanted])
            statement = Assign(targets, values, statement.guard)
        step_back(statement, live)
        kept.append(statement)
    return kept[::-1]
