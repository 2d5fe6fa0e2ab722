"""Follow the instructions that one warp executes, from a disassembly, with no GPU.

Only the integer arithmetic that steers loops is evaluated, for thread 0 of block 0; 64-bit values
are followed in their low word. A branch that steers no loop is taken as a whole warp would meet
it: the guarded code runs, unless it is a call to a slow path. A loop that cannot be followed raises
`UncountedError`; nothing is guessed.
"""

import functools
import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

MASK = 0xFFFFFFFF
# What every pointer argument is taken to be.
POINTER = 0x10000000
_MOST_STEPS = 1_500_000
_SLOW_PATH_LENGTH = 12
_COMPARISONS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
_COMPARISONS["lg"] = operator.ne

# The value of each register, or None where it is not known.
State = dict[str, Any]


class UncountedError(Exception):
    """A loop's length cannot be told."""


class Row(NamedTuple):
    op: str
    args: list[str]
    guard: str | None = None  # A SASS predicate, or the condition of an RDNA branch.
    target: int | None = None  # The index of the row branched to.

    def __str__(self) -> str:
        if self.target is not None:
            return f"{self.op} to {self.target}" + (f" if {self.guard}" if self.guard else "")
        return f"@{self.guard} " * bool(self.guard) + " ".join([self.op, *self.args])


def signed(number: int) -> int:
    return (number & MASK) - ((number & 0x80000000) << 1)


def compare(name: str, a: int, b: int, is_unsigned: bool) -> Any:
    return _COMPARISONS[name](*((a & MASK, b & MASK) if is_unsigned else (signed(a), signed(b))))


def upper_product(a: int, b: int, is_unsigned: bool = True) -> int:
    return ((a & MASK) * (b & MASK) if is_unsigned else signed(a) * signed(b)) >> 32


def attempt(function: Callable[..., Any], *values: Any) -> Any:
    """`function(*values)`, or None if a value is not known."""
    return None if None in values else function(*values)


def read(state: State, operand: str) -> Any:
    if operand in state:
        return state[operand]
    if (value := _constant(operand)) is not None:
        return value
    if operand[-1] == "]" and (found := re.fullmatch(r"([sv])\[(\d+):\d+\]", operand)):
        return state.get(found[1] + found[2])
    if operand[0] in "-~!" and (value := read(state, operand[1:])) is not None:
        return {"-": -value, "~": ~value, "!": not value}[operand[0]]
    return None


@functools.cache
def _constant(operand: str) -> int | None:
    if re.fullmatch(r"-?(0x[0-9a-f]+|\d+)", operand):
        return int(operand, 0)
    if found := re.fullmatch(r"c\[0x0\]\[(0x\w+)\]", operand):
        return 0 if int(found[1], 0) % 8 else POINTER
    return 0 if operand.startswith(("SR_", "ttmp")) else None


def follow(rows: list[Row], step: Callable[[State, Row], None], **known: int) -> list[int]:
    """The index of each row that runs, in order. `step` applies one instruction to the state."""
    loops = [
        (row.target, at)
        for at, row in enumerate(rows)
        if row.target is not None and row.target <= at
    ]
    state: State = {"RZ": 0, "URZ": 0, "SRZ": 0, "PT": True, "UPT": True, "exec_lo": -1, "v0": 0}
    state |= {f"s{number}": 0 for number in range(16)} | known
    path, at = [], 0
    for _ in range(_MOST_STEPS):
        row = rows[at]
        path.append(at)
        guard = True if row.guard is None else read(state, row.guard)
        if row.op in ("EXIT", "s_endpgm") and row.guard is None:
            return path
        if row.target is not None:
            at = row.target if row.guard is None or _is_taken(rows, loops, at, guard) else at + 1
            continue
        if guard is None and row.args:
            state[row.args[0]] = None
        elif guard:
            step(state, row)
        at += 1
    raise UncountedError("a loop does not end")


def _is_taken(rows: list[Row], loops: list[tuple[int, int]], at: int, guard: Any) -> bool:
    target = rows[at].target
    assert target is not None
    if target <= at or any(top <= at <= bottom < target for top, bottom in loops):
        if guard is None and not _rejoins(rows, at):
            raise UncountedError(f"cannot tell when the loop at instruction {at} ends")
        return bool(guard)
    if any(at < top <= target for top, _ in loops):
        return bool(guard)  # It skips a loop, or enters one.
    skipped = rows[at + 1 : target]
    return len(skipped) < _SLOW_PATH_LENGTH and any(row.op.startswith("CALL") for row in skipped)


def _rejoins(rows: list[Row], at: int) -> bool:
    """Whether a branch only guards some code, after which a jump goes to the same place."""
    jump = next((row for row in rows[at + 1 :] if row.target is not None), None)
    return jump is not None and jump.guard is None and jump.target == rows[at].target
