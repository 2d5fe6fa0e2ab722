"""What an instruction asks of a real chip, in words that suit any instruction set."""

import enum
from collections.abc import Hashable
from typing import NamedTuple


class Unit(enum.Enum):
    """A part of a multiprocessor that can limit a kernel. The value is what a report calls it."""

    SINGLE = "float32 units"
    HALF = "half units"
    DOUBLE = "float64 units"
    TENSOR = "tensor cores"
    # Reciprocals, roots, exponentials and the like.
    SPECIAL = "special functions"
    # It works once for the whole warp.
    SCALAR = "scalar unit"
    # The path to shared memory, which a shuffle takes too.
    SHUFFLE = "shuffles"


class Cost(NamedTuple):
    """One instruction of a kernel."""

    # The machine instructions that it stands for.
    slots: int = 1
    unit: Unit | None = None
    # The unit's operations for each lane. A multiply-add is two.
    work: float = 0
    # The floating-point additions and multiplications for each lane.
    flops: float = 0
    # Whether it is issued beside another warp's arithmetic, and so takes no turn from that.
    is_issued_beside: bool = False
    # A branch or a barrier does no work in the lanes, so it says nothing of how many are in use.
    has_lanes: bool = True
    # The registers, by any names.
    reads: tuple[Hashable, ...] = ()
    writes: tuple[Hashable, ...] = ()
    # Whether no instruction moves across it, in the vendor's assembler or in the chip.
    is_ordered: bool = True
    # If the vendor's assembler joins it with other loads: its offset in their 16 bytes.
    joined_at: int | None = None
    # Whether it loads from L2 even what L1 holds.
    skips_l1: bool = False
    # The counter that it raises until it is complete, and the counts that it waits for.
    counter: str | None = None
    awaits: tuple[tuple[str, int], ...] = ()
    # It does not wait for this counter, but is complete only when all that has raised it is.
    follows: str | None = None
