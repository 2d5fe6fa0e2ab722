"""Proves that the lanes of a program written for whole waves can run as separate threads.

Such a program keeps its own mask, and its branches ask whether *any* lane's bit is set. It can
always run with a vector for each wave. But wide vectors are slow to compile, and a tiny block
leaves most of their lanes idle. So we try to show that no lane can tell what its neighbours do:

1. No statement looks across lanes.
2. It makes no difference to a lane whose bit is clear which way a branch goes. Dragged along by
   the others, it stores nothing, and reaches the place where the ways meet with the same values.
3. A lane with no thread, at the end of a block's last wave, neither touches memory nor has a say
   in a branch.

Compiled code nearly always passes. Code that fails, such as a loop whose scalar counter is read
after lanes have left at different times, gets the whole wave and so the chip's own result.
"""

import operator

from asmgen.simulator.program.analysis import VARYING, Liveness, analyse, live_variables
from asmgen.simulator.program.blocks import (
    THREAD_INDEX,
    Assign,
    Atomic,
    Ballot,
    Block,
    Load,
    Program,
    Space,
    Statement,
    Store,
)
from asmgen.simulator.program.graph import Flow, in_order, reachable
from asmgen.simulator.program.simplification import simplify
from asmgen.simulator.program.values import FALSE, Value, Variable, substitute

# What the variables hold in one lane, where that is not what they started with: a constant,
# another variable's starting value, or the unknown value of their width.
_State = dict[Variable, Value]
_UNKNOWN = {bits: Variable(bits) for bits in (1, 8, 16, 32, 64)}


def as_threads(program: Program, wave_size: int) -> Program | None:
    """The program with per-thread branches, if the first two conditions hold. It may be changed."""
    blocks = in_order(program.entry, program.exit)
    if any(_looks_across_lanes(statement) for block in blocks for statement in block.statements):
        return None
    if branches := [block for block in blocks if block.condition and not block.per_thread]:
        live = live_variables(blocks)
        inputs = dict.fromkeys(THREAD_INDEX, VARYING)
        varying = analyse(blocks, live, inputs, [Space.LOCAL]).varying_conditions
        flow = Flow(blocks, _merge)
        if not all(_idle_lane_ignores(block, flow, live) for block in branches if block in varying):
            return None
        for block in branches:
            block.per_thread = True
        # Now a thread knows that its bit is set on one side of a branch, and needs no mask there.
        program = simplify(program)
    if _shares_memory_without_barrier(in_order(program.entry, program.exit)):
        program.lockstep = wave_size
    return program


def stays_idle(program: Program, mask: Variable) -> bool:
    """Whether a lane that starts with `mask` clear does nothing: the third condition."""
    flow = Flow(in_order(program.entry, program.exit), _merge)
    for block, at_start in flow.run([program.entry], {mask: FALSE}):
        state = dict(at_start)
        if not all(_does_nothing(statement, state) for statement in block.statements):
            return False
        if block.condition and not block.per_thread and not _is_off(block.condition, state):
            return False
        flow.send(block.successors, state)
    return True


def _looks_across_lanes(statement: Statement) -> bool:
    if isinstance(statement, Assign):
        return reads_other_lanes(*statement.values)
    return isinstance(statement, Ballot)


def reads_other_lanes(*values: Value) -> bool:
    def parts(node: Value) -> tuple[Value, ...]:
        return node.operands + (node.detail.results if node.opcode == "call" else ())

    return any(node.opcode in ("shuffle", "permute") for node in reachable(values, parts))


def _shares_memory_without_barrier(blocks: list[Block]) -> bool:
    """Whether a load of shared memory can follow a store, or the reverse, with no barrier between.

    A compiler may leave out the barriers of a block that is a single wave.
    """
    # The state is the kinds of access that may have been made since the last barrier.
    flow = Flow[set[type]](blocks, operator.or_)
    for block, before in flow.run(blocks[:1], set()):
        accesses = (each for each in block.statements if isinstance(each, Load | Store))
        kinds = before | {type(each) for each in accesses if each.space is Space.SHARED}
        if len(kinds) > 1:
            return True
        flow.send(block.successors, set() if block.barrier else kinds)
    return False


def _idle_lane_ignores(branch: Block, flow: Flow[_State], live: Liveness) -> bool:
    """Follows the lane along every path, since other lanes decide, to where the paths meet."""
    if not isinstance(branch.condition, Variable):
        return False
    wanted = set().union(*(live[successor] for successor in branch.successors))
    known = {each: branch.constants[each] for each in wanted if each in branch.constants}
    for block, at_start in flow.run(branch.successors, known | {branch.condition: FALSE}):
        state = dict(at_start)
        if not flow.pending:
            break
        # A wave that skips a barrier changes what other waves wait for.
        if block.barrier or not block.successors:
            return False
        if not all(_does_nothing(statement, state) for statement in block.statements):
            return False
        flow.send(block.successors, state)
    return live[block].isdisjoint(each for each in state if state[each] is _UNKNOWN[each.bits])


def _merge(old: _State, new: _State) -> _State:
    merged = {}
    for variable in old.keys() | new.keys():
        left, right = old.get(variable, variable), new.get(variable, variable)
        alike = left is right or (
            left.opcode == right.opcode == "constant" and left.detail == right.detail
        )
        merged[variable] = left if alike else _UNKNOWN[variable.bits]
    return merged


def _is_off(condition: Value | None, state: _State) -> bool:
    value = condition and substitute(condition, state, {})
    return value is not None and value.opcode == "constant" and not value.detail


def _does_nothing(statement: Statement, state: _State) -> bool:
    """Whether the statement has no effect outside the lane's variables, which it updates."""
    done: dict[Value, Value] = {}
    guard, is_off = statement.guard, _is_off(statement.guard, state)
    match statement:
        case Assign() if not is_off:
            values = [substitute(value, state, done) for value in statement.values]
            for target, value in zip(statement.targets, values, strict=True):
                is_simple = guard is None and not value.operands
                state[target] = value if is_simple else _UNKNOWN[target.bits]
            return True
        case Ballot():
            state[statement.target] = _UNKNOWN[statement.target.bits]
            return True
        case Atomic():
            state[statement.target] = _UNKNOWN[statement.target.bits]
        case Load():
            state.update({target: _UNKNOWN[target.bits] for target in statement.targets})
            # A load with no guard is made for the wave as a whole.
            return is_off or guard is None
    return is_off
