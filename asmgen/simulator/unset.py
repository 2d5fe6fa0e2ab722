"""Finds uses of registers that were never set.

Right code often reads such a register: it keeps the half that a 16-bit result leaves alone, masks
it off, or spills it. So a read is no fault. Instead each doubtful variable gets a *shadow*, with a
one for each bit that is unset, and the fault is to let such a bit decide an address, a branch, or
what another thread can see.

    x = 1 if p;  store x    =>    x = 1 if p;  shadow = 0 if p;  trap if shadow != 0;  store x

Most programs have no path from an unset register to such a use, and are left as they are.
"""

import dataclasses
from collections.abc import Iterator

from asmgen.simulator.analysis import live_variables
from asmgen.simulator.graph import in_order
from asmgen.simulator.program import (
    Assign,
    Ballot,
    Block,
    Load,
    Program,
    Site,
    Space,
    Statement,
    Store,
    Trap,
)
from asmgen.simulator.simplification import simplify
from asmgen.simulator.values import (
    FALSE,
    TRUE,
    Value,
    Variable,
    binary,
    compare,
    constant,
    convert,
    intrinsic,
    select,
)
from asmgen.simulator.waves import reads_other_lanes


def check_registers(program: Program) -> Program:
    """The program with a trap before each use that may be unset. Adds to its sites."""
    blocks = in_order(program.entry, program.exit)
    unset = live_variables(blocks)[program.entry] - program.inputs
    if not unset:
        return program
    doubtful = _doubtful_variables(blocks, unset)
    first_site, shadows = len(program.sites), _Shadows(program)
    copies = {block: shadows.rewrite(block, set(doubtful[block])) for block in blocks}
    for copy in copies.values():
        copy.successors = tuple(copies[each] for each in copy.successors)
    setup: list[Statement] = [
        Assign((shadow,), (constant(-(variable in unset), shadow.bits),))
        for variable, shadow in shadows.variables.items()
    ]
    entry, end = Block(setup, (copies[program.entry],)), copies.get(program.exit, program.exit)
    checked = simplify(dataclasses.replace(program, entry=entry, exit=end))
    statements = (
        each for block in in_order(checked.entry, checked.exit) for each in block.statements
    )
    can_fault = any(isinstance(each, Trap) and each.site >= first_site for each in statements)
    return checked if can_fault else program


def _doubtful_variables(blocks: list[Block], unset: set[Variable]) -> dict[Block, set[Variable]]:
    """For each block, the variables that may have unset bits at its start."""
    doubtful: dict[Block, set[Variable]] = {block: set() for block in blocks}
    doubtful[blocks[0]] |= unset
    pending = set(blocks)
    while pending:
        for block in blocks:
            if block in pending:
                pending.remove(block)
                variables = set(doubtful[block])
                for statement in block.statements:
                    _step(statement, variables)
                for successor in block.successors:
                    if not variables <= doubtful[successor]:
                        doubtful[successor] |= variables
                        pending.add(successor)
    return doubtful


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
    elif isinstance(statement, Load):
        doubtful.difference_update(statement.targets)
    elif isinstance(statement, Ballot):
        (doubtful.add if by_guard else doubtful.discard)(statement.target)


class _Shadows:
    """Rewrites blocks. Wherever a variable is not doubtful, its shadow holds zero."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.variables: dict[Variable, Variable] = {}
        self.doubtful: set[Variable] = set()
        self.done: dict[Value, Value] = {}

    def rewrite(self, block: Block, doubtful: set[Variable]) -> Block:
        self.doubtful = doubtful
        statements: list[Statement] = []
        for statement in block.statements:
            self.done.clear()
            statements += (*self._before(statement), statement)
            _step(statement, doubtful)
        self.done.clear()
        if block.condition:
            statements += self._trap(block.line, "a branch", self._any(block.condition))
        return dataclasses.replace(block, statements=statements)

    def _before(self, statement: Statement) -> Iterator[Statement]:
        guard = statement.guard or TRUE
        if isinstance(statement, Assign):
            pairs = [
                (self._variable(target), self._written(target, value, guard))
                for target, value in zip(statement.targets, statement.values, strict=True)
                if not self.doubtful.isdisjoint((target, *value.variables, *guard.variables))
            ]
            if pairs:
                targets, values = zip(*pairs, strict=True)
                yield Assign(targets, values)
        elif isinstance(statement, Ballot):
            if not self.doubtful.isdisjoint((statement.target, *guard.variables)):
                yield Ballot(self._variable(statement.target), self._of(guard))
        elif isinstance(statement, Load | Store):
            yield from self._before_access(statement, guard)

    def _before_access(self, access: Load | Store, guard: Value) -> Iterator[Statement]:
        site = self.program.sites[access.site]
        name = f"a {access.space.value} {site.action}"
        yield from self._trap(site.line, f"the mask of {name}", self._any(guard))
        yield from self._trap(
            site.line, f"the address of {name}", guard & self._any(access.address)
        )
        if isinstance(access, Load):
            for target in access.targets:
                if target in self.doubtful:
                    yield Assign((self._variable(target),), (constant(0, target.bits),))
        elif access.space is not Space.LOCAL:
            yield from self._trap(
                site.line, f"the data of {name}", guard & self._any(*access.values)
            )

    def _trap(self, line: int, what: str, condition: Value) -> Iterator[Trap]:
        if condition.opcode != "constant" or condition.detail:
            site = Site(line, f"{what} depends on an unset register")
            yield Trap(self.program.add_site(site), condition)

    def _variable(self, variable: Variable) -> Variable:
        return self.variables.setdefault(variable, Variable(variable.bits))

    def _written(self, target: Variable, value: Value, guard: Value) -> Value:
        return self._of(select(guard, value, target))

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
                # A routine may take its result from another lane than the one that is unset.
                if any(map(reads_other_lanes, call.detail.results)):
                    return constant(0, value.bits)
                return spoilt_by(*call.operands)
        return spoilt_by(*operands)
