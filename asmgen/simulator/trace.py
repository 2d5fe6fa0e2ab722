"""What one warp did, instruction by instruction: the result of a simulated kernel's `trace`.

Values are bits without a sign, as in a register. A tuple of them has an item for each of the
trace's `threads`, which is None in a lane that took no part. So the state after a step is
`initial` and then the writes and stores up to it, and any step can be reached from any other.
"""

from typing import NamedTuple

WARP_SIZE = 32
DEFAULT_STEPS = 1000
MAX_STEPS = 100_000

Lanes = tuple[int | None, ...]


class Write(NamedTuple):
    """A register's new value. A scalar register belongs to the whole warp, and has one item."""

    register: str
    bits: int
    values: Lanes
    is_scalar: bool = False


class Transfer(NamedTuple):
    """One element that each lane loaded or stored. A wide access makes several.

    An atomic makes a load and a store. The store of an asynchronous copy belongs to its wait.
    """

    is_store: bool
    space: str  # "global", "shared" or "local".
    # Which of the launch's buffers, in global memory. Offsets count bytes from its start.
    buffer: int | None
    bits: int
    offsets: Lanes
    values: Lanes


class Step(NamedTuple):
    """One executed instruction."""

    # How many instructions come before it in the kernel, and its line in the assembly, if known.
    position: int
    line: int | None
    text: str
    # A bit for each lane that it ran in: EXEC, or the lanes on this path whose predicate holds.
    mask: int
    writes: tuple[Write, ...]
    transfers: tuple[Transfer, ...]


class Trace(NamedTuple):
    """The first steps of a warp."""

    # Each lane's thread index. The last warp of a block may have fewer than 32.
    threads: tuple[tuple[int, int, int], ...]
    # The registers that the hardware sets before the first instruction.
    initial: tuple[Write, ...]
    steps: tuple[Step, ...]
    # Whether the warp had more to do.
    is_cut: bool
    # The report of a fault in any warp of the block, at which the steps end.
    fault: str | None
