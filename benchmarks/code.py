"""What the benchmark reads from one kernel's machine code."""

from collections import Counter
from typing import NamedTuple

from benchmarks.executed import Row


class Launch(NamedTuple):
    blocks: int
    threads: int  # Of a block.
    variables: dict[int, int]  # The value of each integer argument, by its offset among them all.


class Disassembly(NamedTuple):
    rows: list[Row]
    registers: int
    resident_warps: int
    spills: bool


class Run(NamedTuple):
    """What one warp does."""

    times: Counter[int]  # How often each row runs.
    instructions: int  # Waits and hints are free, so that leaving them out earns nothing.
    accesses: int  # Instructions that read or write global memory.
    thread_bytes: int  # What they ask for in each lane.
    warp_bytes: int = 0  # What they ask for once, through the scalar unit.
    # Only RDNA's code shows its waits.
    round_trips: int = 0
    load_waits: int = 0
