"""What a front end hands to the engine: one thread's work, as a graph of basic blocks.

The engine runs several threads at once, as the lanes of a host vector. A front end whose threads
branch on their own (PTX) marks its branches `per_thread`, and the engine derives the masks. One
whose programs keep their own mask (RDNA) applies it itself; see `waves`.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from asmgen.simulator.costs import Cost
from asmgen.simulator.program.values import Value, Variable

# The engine sets these before a thread starts.
THREAD_INDEX = (Variable(32), Variable(32), Variable(32))
BLOCK_INDEX = (Variable(32), Variable(32), Variable(32))
BLOCK_SIZE = (Variable(32), Variable(32), Variable(32))
GRID_SIZE = (Variable(32), Variable(32), Variable(32))
# A lane with no thread of its own repeats another's work, which is cheaper than masking it off.
# Only statements that look across lanes can tell, and PRESENT is false there.
PRESENT = Variable(1)
# The lane's place among all those of its block, absent ones too. It needs a `warp_size`.
SLOT = Variable(32)
# False in a lane that a per-thread branch has sent elsewhere.
ACTIVE = Variable(1)
# How many barriers an `Arrive` can name.
BARRIERS = 16


class Space(enum.Enum):
    """An address space. The addresses of the last two start at zero."""

    GLOBAL = "global"
    SHARED = "shared"
    LOCAL = "local"


class Site(NamedTuple):
    """A place where a thread can fault. A trap has no space. `line` is any place but 0."""

    line: int
    action: str
    space: Space | None = None
    size: int = 0
    # What the address must be a multiple of, if that is not the size.
    multiple: int | None = None

    @property
    def alignment(self) -> int:
        return self.multiple or self.size


class Array(NamedTuple):
    """A variable in shared or local memory."""

    name: str
    space: Space
    start: int
    size: int


@dataclass(slots=True, eq=False)
class Assign:
    """Evaluates all the values, then writes them in the lanes where the guard holds."""

    targets: tuple[Variable, ...]
    values: tuple[Value, ...]
    guard: Value | None = None


@dataclass(slots=True, eq=False)
class Load:
    """Reads consecutive elements. Where the guard fails, the targets get arbitrary values."""

    targets: tuple[Variable, ...]
    space: Space
    address: Value
    offset: int
    site: int
    guard: Value | None = None
    # If given, only so many bytes are read. The others are zero, as all are where the guard fails.
    length: Value | None = None


@dataclass(slots=True, eq=False)
class Store:
    """Writes consecutive elements. Like a load, it must be aligned as its site says."""

    values: tuple[Value, ...]
    space: Space
    address: Value
    offset: int
    site: int
    guard: Value | None = None


@dataclass(slots=True, eq=False, kw_only=True)
class Atomic(Store):
    """Replaces a word with `update(word, *values)` in one step, and gives `target` the old word.

    It has one or two values, as wide as the word. The target is a variable that nothing else in the
    statement reads, and gets an arbitrary value where the guard fails. See `codegen.atomics`.
    """

    target: Variable
    update: Callable[..., Value]


@dataclass(slots=True, eq=False)
class LateStore(Store):
    """The second half of an asynchronous copy: 1, 2 or 4 words that land in shared memory later."""


@dataclass(slots=True, eq=False)
class Commit:
    """Closes a group: the late stores that the thread has started since the last one."""

    guard: Value | None = None


@dataclass(slots=True, eq=False)
class Wait:
    """Lands the thread's closed groups of late stores, except the newest `allowed`."""

    allowed: int
    guard: Value | None = None


@dataclass(slots=True, eq=False)
class Arrive:
    """Counts the warp's threads at a barrier that `threads` must reach, or all if that is zero.

    It is for programs with a `warp_size` in which only some warps meet. They have one before every
    barrier, which then holds a warp that `waits` until the count is reached, and no other.
    """

    barrier: Value
    threads: Value
    waits: bool
    site: int
    guard: Value | None = None


@dataclass(slots=True, eq=False)
class Ballot:
    """Gives every lane the same word, with a bit for each lane where the guard holds."""

    target: Variable
    guard: Value | None


@dataclass(slots=True, eq=False)
class Trap:
    """Faults if the guard holds in any lane."""

    site: int
    guard: Value | None = None


class Event(enum.IntEnum):
    """What a `Watch` tells the monitor of."""

    LOAD = 0
    STORE = 1
    BARRIER = 2
    PAST_BARRIERS = 3
    # Of an unset value. The data is one more than the site of the load that gave it, or zero.
    USE = 4
    # A store of data that came from unset shared memory.
    SPOIL = 5
    # In place of the phase, it has all that tells one storer from another: see `stores`.
    GLOBAL_STORE = 6
    ATOMIC = 7
    # A late store starts, its thread waits (the data is what the `Wait` allows), and it lands.
    LATE_STORE = 8
    WAIT = 9
    LANDING = 10


@dataclass(slots=True, eq=False)
class Watch:
    """Tells the sanitizer's monitor of an event. Its values have 64 bits; `size` is in bytes."""

    event: Event
    site: int
    phase: Value
    address: Value
    data: Value
    size: int
    guard: Value | None = None
    # For a load: what it has read, and a word that gets a bit for each byte of that which is unset.
    elements: tuple[Variable, ...] = ()
    unset: Variable | None = None


@dataclass(slots=True, eq=False)
class Record:
    """Adds a value, and the lanes where the guard holds, to the log of a trace.

    A front end puts one that `starts_step` before each instruction. Its tag is the instruction's
    line, as in a `Site`, and its value says whether the instruction applies to the lane.
    """

    tag: int
    value: Value
    starts_step: bool = False
    guard: Value | None = None
    cost: Cost = field(default_factory=Cost)
    # Whether it goes to the tallies of a sample instead.
    is_tallied: bool = False


Statement = Assign | Load | Store | Commit | Wait | Arrive | Ballot | Trap | Watch | Record


@dataclass(slots=True, eq=False)
class Block:
    """Statements and a way out.

    With two successors, the first is taken if the condition holds: in any lane, or else for each
    thread by itself. With none, the thread ends. A block with a `barrier` has one successor, which
    starts when every running thread of the thread block has reached a barrier.
    """

    statements: list[Statement] = field(default_factory=list)
    successors: tuple[Block, ...] = ()
    condition: Value | None = None
    per_thread: bool = False
    barrier: bool = False
    # Where its branch or barrier is, as in a `Site`.
    line: int = 0
    # The variables that `simplification` found to be constant at the end.
    constants: Mapping[Variable, Value] = field(default_factory=dict)


@dataclass(eq=False)
class Program:
    """A kernel. Every thread starts at `entry` and ends at `exit`."""

    name: str
    entry: Block = field(default_factory=Block)
    exit: Block = field(default_factory=Block)
    # The variables that start as part of the launch's arguments, by byte offset and width.
    arguments: dict[tuple[int, int], Variable] = field(default_factory=dict)
    sites: list[Site] = field(default_factory=list)
    shared_bytes: int = 0
    local_bytes: int = 0
    # The lanes of a warp, if the program looks across them. Otherwise the engine is free to choose.
    warp_size: int | None = None
    # Each run of this many threads of a block counts on moving in step, without barriers.
    lockstep: int = 1
    # The word that fills shared and local memory at the start of a launch.
    garbage: int = 0
    # The variables that start as the address of an array, if the front end knows of arrays.
    arrays: dict[Variable, Array] = field(default_factory=dict)
    # Each run of this many threads of a block, a power of two, cannot race with itself.
    threads_in_step: int = 1
    # If the sanitizer watches the program: the bytes of shared memory that no access takes apart.
    grain: int | None = None

    def argument(self, offset: int, bits: int) -> Variable:
        return self.arguments.setdefault((offset, bits), Variable(bits))

    def add_site(self, site: Site) -> int:
        self.sites.append(site)
        return len(self.sites) - 1

    @property
    def inputs(self) -> set[Variable]:
        """The variables that are set when a thread starts."""
        place = (*THREAD_INDEX, *BLOCK_INDEX, *BLOCK_SIZE, *GRID_SIZE, PRESENT, SLOT, ACTIVE)
        return {*place, *self.arguments.values(), *self.arrays}

    @property
    def pointer_offsets(self) -> list[int]:
        """The offsets of the arguments that are wide enough to be pointers."""
        return [offset for offset, bits in self.arguments if bits == 64]
