"""What the engine finds out about a program before compiling it.

Liveness says which variables cross the edges of blocks. *Facts* say two things about a variable
at a point. Can it differ between lanes? If not, it is kept as one scalar. And which pointer
arguments went into it? If exactly one did, an access through it is checked against that buffer
alone. A fact is a set of bits, and the fact of a result is the union of its operands' facts.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from asmgen.simulator.program.blocks import (
    Arrive,
    Assign,
    Atomic,
    Ballot,
    Block,
    Load,
    Record,
    Space,
    Statement,
    Store,
    Watch,
)
from asmgen.simulator.program.graph import Flow
from asmgen.simulator.program.values import Value, Variable

VARYING = 1

Facts = dict[Variable, int]
Liveness = dict[Block, set[Variable]]


def pointer_fact(index: int) -> int:
    """The fact of a value that comes from the pointer argument with this index."""
    return 2 << index


def sole_pointer(fact: int) -> int | None:
    """The inverse of `pointer_fact`, if the fact names exactly one argument."""
    pointers = fact >> 1
    return pointers.bit_length() - 1 if pointers.bit_count() == 1 else None


def live_variables(blocks: list[Block]) -> Liveness:
    """For each block, the variables whose values at its start may be read."""
    live = {block: set(block.condition.variables if block.condition else ()) for block in blocks}
    written: Liveness = {block: set() for block in blocks}
    for block in blocks:
        for statement in reversed(block.statements):
            written[block].update(step_back(statement, live[block]))
    changed = True
    while changed:
        changed = False
        for block in reversed(blocks):
            count = len(live[block])
            for successor in block.successors:
                live[block] |= live[successor] - written[block]
            changed |= len(live[block]) != count
    return live


def most_live(blocks: list[Block], live: Liveness) -> int:
    """The largest number of variables that are live at once."""
    most = 0
    for block in blocks:
        variables = set().union(*(live[successor] for successor in block.successors))
        for statement in reversed(block.statements):
            step_back(statement, variables)
            most = max(most, len(variables))
    return most


def step_back(statement: Statement, live: set[Variable]) -> tuple[Variable, ...]:
    """Turns the variables live after a statement into those live before, and gives its targets."""
    targets, operands = targets_and_operands(statement)
    live.difference_update(targets)
    for operand in operands:
        live |= operand.variables
    if statement.guard:
        live |= statement.guard.variables
    return targets


def targets_and_operands(statement: Statement) -> tuple[tuple[Variable, ...], tuple[Value, ...]]:
    match statement:
        case Assign():
            kept = statement.targets if statement.guard else ()
            return statement.targets, statement.values + kept
        case Load():
            length = (statement.length,) if statement.length else ()
            return statement.targets, (statement.address, *length)
        case Atomic():
            return (statement.target,), (statement.address, *statement.values)
        case Store():
            return (), (statement.address, *statement.values)
        case Arrive():
            return (), (statement.barrier, statement.threads)
        case Ballot():
            return (statement.target,), ()
        case Watch():
            targets = (statement.unset,) if statement.unset else ()
            return targets, (statement.phase, statement.address, statement.data)
        case Record():
            return (), (statement.value,)
    return (), ()


@dataclass
class Analysis:
    """The facts of a graph of blocks. Each entry of `at_start` covers the live variables."""

    at_start: dict[Block, Facts] = field(default_factory=dict)
    addresses: dict[Statement, int] = field(default_factory=dict)
    varying_conditions: set[Block] = field(default_factory=set)


def analyse(
    blocks: list[Block], live: Liveness, inputs: Facts, per_lane_spaces: Iterable[Space]
) -> Analysis:
    """Spreads facts from the first block until nothing changes.

    In `per_lane_spaces`, one address means different memory to different lanes.
    """
    # The fact of whatever is loaded from each space.
    spaces = dict.fromkeys(Space, 0) | dict.fromkeys(per_lane_spaces, VARYING)
    flow = Flow[Facts](blocks, lambda old, new: {each: old[each] | new[each] for each in old})
    analysis, spilled = Analysis(), None
    while spilled != spaces[Space.LOCAL]:
        spilled = spaces[Space.LOCAL]
        first = {each: inputs.get(each, 0) for each in live[blocks[0]]}
        for block, at_start in flow.run(blocks[:1], first):
            analysis.at_start[block] = at_start
            facts = _facts_at_end(block, analysis, spaces)
            for successor in block.successors:
                flow.send([successor], {each: facts[each] for each in live[successor]})
    return analysis


def _facts_at_end(block: Block, analysis: Analysis, spaces: dict[Space, int]) -> Facts:
    facts = dict(analysis.at_start[block])

    def fact_of(value: Value) -> int:
        fact = 0
        for variable in value.variables:
            fact |= facts[variable]
        # Comparing pointers does not make a pointer.
        return fact & VARYING if value.bits == 1 else fact

    for statement in block.statements:
        if isinstance(statement, Assign):
            results = [fact_of(value) for value in statement.values]
            for target, fact in zip(statement.targets, results, strict=True):
                kept = facts[target] | fact_of(statement.guard) if statement.guard else 0
                facts[target] = fact | kept
        elif isinstance(statement, Load | Store):
            address = analysis.addresses[statement] = fact_of(statement.address)
            if isinstance(statement, Load):
                loaded = address & VARYING | spaces[statement.space]
                loaded |= VARYING if statement.length else 0
                facts.update(dict.fromkeys(statement.targets, loaded))
            elif isinstance(statement, Atomic):
                facts[statement.target] = VARYING
            elif statement.space is Space.LOCAL:
                # A pointer that is spilled may come back in any load.
                for value in statement.values:
                    spaces[Space.LOCAL] |= fact_of(value)
        elif isinstance(statement, Ballot):
            facts[statement.target] = 0
        elif isinstance(statement, Watch) and statement.unset:
            facts[statement.unset] = VARYING
    if block.condition and fact_of(block.condition) & VARYING:
        analysis.varying_conditions.add(block)
    return facts
