"""Finds uses of registers and shared memory that were never set.

Right code often reads them: it keeps the half that a 16-bit result leaves alone, spills a register,
or sums a padded row and drops the sum. So a read is no fault. Instead each doubtful variable gets a
*shadow*, with a one for each bit that is unset, and the fault is to let such a bit decide an
address, a branch, or what is stored outside the thread. Unset shared memory may be copied within
shared memory, and the copy is unset too.

    x = 1 if p;  store x    =>    x = 1 if p;  shadow = 0 if p;  trap if shadow != 0;  store x

A variable that may come from shared memory also gets a *source*, which names the load for a report.
Most programs have no path from an unset value to a use, and are left as they are.
"""

import dataclasses
import functools
import operator
from collections import defaultdict
from collections.abc import Iterator

from asmgen.simulator.program.analysis import live_variables, targets_and_operands
from asmgen.simulator.program.blocks import (
    Assign,
    Ballot,
    Block,
    Event,
    Load,
    Program,
    Site,
    Space,
    Statement,
    Store,
    Trap,
    Watch,
)
from asmgen.simulator.program.graph import Flow, in_order, reachable, rewrite
from asmgen.simulator.program.simplification import simplify
from asmgen.simulator.program.values import (
    FALSE,
    TRUE,
    Routine,
    Value,
    Variable,
    binary,
    compare,
    constant,
    convert,
    intrinsic,
    join,
    resize,
    select,
)
from asmgen.simulator.program.waves import reads_other_lanes

_NO_SOURCE = constant(0, 32)
_larger = functools.partial(intrinsic, "umax")


def check_unset_values(program: Program) -> Program:
    """The program with a check before each use that may be unset. Adds to its sites.

    It needs a `Watch` after each access to shared memory.
    """
    blocks = in_order(program.entry, program.exit)
    unset = live_variables(blocks)[program.entry] - program.inputs
    if not unset and not program.shared_bytes:
        return program
    doubtful, loaded = _doubtful_variables(blocks, unset), _doubtful_variables(blocks, set())
    first_site, shadows = len(program.sites), _Shadows(program)
    checked = rewrite(program, lambda block: shadows.rewrite(block, doubtful[block], loaded[block]))
    setup: list[Statement] = [
        Assign((shadow,), (constant(-(variable in unset), shadow.bits),))
        for variable, shadow in shadows.variables.items()
    ]
    setup += [Assign((source,), (_NO_SOURCE,)) for source in shadows.sources.values()]
    checked = simplify(dataclasses.replace(checked, entry=Block(setup, (checked.entry,))))
    statements = (
        each for block in in_order(checked.entry, checked.exit) for each in block.statements
    )
    checks = (each for each in statements if isinstance(each, Trap | Watch))
    return checked if any(each.site >= first_site for each in checks) else program


def _doubtful_variables(blocks: list[Block], unset: set[Variable]) -> dict[Block, set[Variable]]:
    """For each block, the variables that may have unset bits at its start."""
    flow = Flow[set[Variable]](blocks, operator.or_)
    for block, at_start in flow.run(blocks[:1], unset):
        variables = set(at_start)
        for statement in block.statements:
            _step(statement, variables)
        flow.send(block.successors, variables)
    return flow.at_start


def _step(statement: Statement, doubtful: set[Variable]) -> None:
    """Turns the variables that are doubtful before a statement into those after it."""
    guard = statement.guard
    by_guard = guard is not None and not doubtful.isdisjoint(guard.variables)
    if isinstance(statement, Assign):
        reached = [
            target
            for target, value in zip(statement.targets, statement.values, strict=True)
            if by_guard or not doubtful.isdisjoint(value.variables)
        ]
        if guard is None:
            doubtful.difference_update(statement.targets)
        doubtful.update(reached)
    elif isinstance(statement, Load | Store):
        doubtful.difference_update(targets_and_operands(statement)[0])
    elif isinstance(statement, Watch):
        doubtful.update(statement.elements)
    elif isinstance(statement, Ballot):
        (doubtful.add if by_guard else doubtful.discard)(statement.target)


@functools.cache
def _looks_across_lanes(routine: Routine) -> bool:
    return reads_other_lanes(*routine.results)


class _Shadows:
    """Rewrites blocks. A variable's shadow is zero wherever it is not `doubtful`, and its source
    wherever it is not `loaded`: doubtful because of a load from shared memory.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self.variables: dict[Variable, Variable] = {}
        self.sources: dict[Variable, Variable] = defaultdict(lambda: Variable(32))
        self.doubtful: set[Variable] = set()
        self.loaded: set[Variable] = set()
        self.done: dict[Value, Value] = {}
        # By site, where the data of a store to shared memory is unset since it was loaded.
        self.passed_on: dict[int, Value] = {}

    def rewrite(
        self, block: Block, doubtful: set[Variable], loaded: set[Variable]
    ) -> Iterator[Statement]:
        self.doubtful, self.loaded = set(doubtful), set(loaded)
        for statement in block.statements:
            self.done.clear()
            yield from self._around(statement, statement.guard or TRUE)
            _step(statement, self.doubtful)
            _step(statement, self.loaded)
        self.done.clear()
        if block.condition:
            yield from self._use(block.line, "a branch", TRUE, block.condition)

    def _around(self, statement: Statement, guard: Value) -> Iterator[Statement]:
        match statement:
            case Assign():
                yield from self._before_assignment(statement, guard)
            case Ballot() if not self.doubtful.isdisjoint((statement.target, *guard.variables)):
                yield Ballot(self._variable(statement.target), self._of(guard))
            case Load() | Store():
                yield from self._before_access(statement, guard)
            case Watch(event=Event.STORE) if passed_on := self.passed_on.get(statement.site):
                yield dataclasses.replace(statement, event=Event.SPOIL, guard=guard & passed_on)
                statement = dataclasses.replace(statement, guard=guard & ~passed_on)
        yield statement
        if isinstance(statement, Watch) and statement.unset:
            yield from self._after_shared_load(statement, statement.unset)

    def _before_assignment(self, assignment: Assign, guard: Value) -> Iterator[Statement]:
        writes: dict[Variable, Value] = {}
        for target, value in zip(assignment.targets, assignment.values, strict=True):
            inputs = (target, *value.variables, *guard.variables)
            if not self.doubtful.isdisjoint(inputs):
                written = select(guard, value, target)
                shadow = writes[self._variable(target)] = self._of(written)
                if not self.loaded.isdisjoint(inputs):
                    source = self._source(written)
                    if len(self.loaded & written.variables) > 1 or written.opcode == "select":
                        source = select(compare("ne", shadow, 0), source, _NO_SOURCE)
                    writes[self.sources[target]] = source
        if self.loaded:
            yield from self._before_matrix_product(assignment, guard)
        if writes:
            yield Assign(tuple(writes), tuple(writes.values()))

    def _before_matrix_product(self, assignment: Assign, guard: Value) -> Iterator[Statement]:
        """No shadow passes through one, so a factor from shared memory counts as used."""
        for node in reachable(assignment.values[:1], lambda value: value.operands):
            is_call = node.opcode == "call" and len(node.operands) > 2
            factors = self.loaded & node.variables if is_call else ()
            if factors and _looks_across_lanes(node.detail):
                from_memory = guard & compare("ne", self._source(*factors), 0)
                yield from self._use(0, "a matrix product", from_memory, *factors)

    def _before_access(self, access: Load | Store, guard: Value) -> Iterator[Statement]:
        site = self.program.sites[access.site]
        name = f"a {access.space.value} {site.action}"
        yield from self._use(site.line, f"the mask of {name}", TRUE, guard)
        yield from self._use(site.line, f"the address of {name}", guard, access.address)
        if isinstance(access, Load):
            if access.length:
                yield from self._use(site.line, f"the length of {name}", guard, access.length)
        elif access.space is not Space.LOCAL:
            source = self._source(*access.values)
            if type(access) is Store and access.space is Space.SHARED and source is not _NO_SOURCE:
                passed_on = self._any(*access.values) & compare("ne", source, 0)
                self.passed_on[access.site], guard = passed_on, guard & ~passed_on
            yield from self._use(site.line, f"the data of {name}", guard, *access.values)
        for target in targets_and_operands(access)[0]:
            if target in self.doubtful:
                yield Assign((self._variable(target),), (constant(0, target.bits),))
            if target in self.loaded:
                yield Assign((self.sources[target],), (_NO_SOURCE,))

    def _after_shared_load(self, load: Watch, unset: Variable) -> Iterator[Statement]:
        grain = self.program.grain or 1
        for index, element in enumerate(load.elements):
            places = range(index * element.bits // 8, (index + 1) * element.bits // 8, grain)
            shadow = join([resize(resize(unset >> at, 1), 8 * grain, True) for at in places])
            source = select(compare("ne", shadow, 0), load.site + 1, _NO_SOURCE)
            yield Assign((self._variable(element), self.sources[element]), (shadow, source))

    def _use(self, line: int, what: str, guard: Value, *values: Value) -> Iterator[Statement]:
        """Faults where `guard` holds and any bit of the values is unset."""
        condition, source = guard & self._any(*values), self._source(*values)
        if condition.opcode == "constant" and not condition.detail:
            return
        if source is _NO_SOURCE:
            site = Site(line, f"{what} depends on an unset register")
            yield Trap(self.program.add_site(site), condition)
        else:
            number, nothing = self.program.add_site(Site(line, what)), constant(0, 64)
            yield Watch(Event.USE, number, nothing, nothing, resize(source, 64), 0, condition)

    def _source(self, *values: Value) -> Value:
        """The source of one of the unset variables that the values read."""
        variables = self.loaded.intersection(frozenset().union(*(v.variables for v in values)))
        sources: list[Value] = [self.sources[each] for each in variables]
        return functools.reduce(_larger, sources) if sources else _NO_SOURCE

    def _variable(self, variable: Variable) -> Variable:
        return self.variables.setdefault(variable, Variable(variable.bits))

    def _any(self, *values: Value) -> Value:
        """Whether any bit of the values is unset."""
        found = FALSE
        for value in values:
            found |= compare("ne", self._of(value), 0)
        return found

    def _of(self, value: Value) -> Value:
        """The shadow of an expression."""
        if self.doubtful.isdisjoint(value.variables):
            return constant(0, value.bits)
        if isinstance(value, Variable):
            return self._variable(value)
        if value not in self.done:
            self.done[value] = self._derive(value)
        return self.done[value]

    def _derive(self, value: Value) -> Value:
        def spoilt_by(*causes: Value) -> Value:
            return select(self._any(*causes), constant(-1, value.bits), 0)

        of, operands = self._of, value.operands
        match value.opcode, value.detail, operands:
            case "binary", "and", (a, b):
                return of(a) & (of(b) | b) | of(b) & a
            case "binary", "or", (a, b):
                return of(a) & (of(b) | ~b) | of(b) & ~a
            case "binary", "xor", (a, b):
                return of(a) | of(b)
            case "binary", "add" | "sub" | "mul", (a, b):
                # A bit reaches only those above it.
                return (either := of(a) | of(b)) | -either
            case "binary", "shl" | "lshr" | "ashr", (a, count):
                return binary(value.detail, of(a), count) | spoilt_by(count)
            case "intrinsic", "fshl" | "fshr", (a, b, count):
                return intrinsic(value.detail, of(a), of(b), count) | spoilt_by(count)
            case "convert", "trunc" | "zext" | "sext", (a,):
                return convert(value.detail, of(a), value.bits)
            case "select", _, (condition, a, b):
                return select(condition, of(a), of(b)) | spoilt_by(condition)
            case "permute" | "shuffle", _, (a, *lane):
                return Value(value.opcode, value.bits, (of(a), *lane), value.detail)
            case "result", _, (call,):
                if call.detail.results[0].opcode == "shuffle":
                    data, picked = call.operands
                    moved = Value("call", 0, (of(data), picked), call.detail)
                    return Value("result", value.bits, (moved,), value.detail)
                # A routine may take its result from another lane than the one that is unset.
                if _looks_across_lanes(call.detail):
                    return constant(0, value.bits)
                return spoilt_by(*call.operands)
        return spoilt_by(*operands)
