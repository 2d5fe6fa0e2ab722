"""Count an RDNA wave's memory round trips: waits that stall on a load no earlier wait covered.

While a wave stalls on one load, the others in flight travel too, so that wait covers them all:

    global_load_b32 v1, ...
    global_load_b32 v2, ...
    s_waitcnt vmcnt(1)          a round trip
    s_waitcnt vmcnt(0)          none: v2 was on its way during the first
    global_load_b32 v3, ...
    s_waitcnt vmcnt(0)          a second round trip

`load_waits` is the stricter reading, in which a wait covers only the loads that it retires. All
three waits above count there. Loads from global memory, from scratch and through the scalar unit
count, those of arguments too. LDS is on the chip, and nothing waits for a store's data.
"""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

from benchmarks.executed import Row

_VECTOR_LOADS = ("global_load", "scratch_load", "flat_load", "buffer_load")
_SCALAR_LOADS = ("s_load", "s_buffer_load")


class Waits(NamedTuple):
    round_trips: int
    load_waits: int


def count_waits(run: Iterable[Row]) -> Waits:
    """`run` has the instructions in the order in which a wave executes them."""
    # For each load in flight, oldest first, the round trips that were over when it was issued.
    vector: list[int] = []
    scalar: list[int] = []
    round_trips = load_waits = 0
    for row in run:
        if row.op.startswith(_VECTOR_LOADS):
            vector.append(round_trips)
        elif row.op.startswith(_SCALAR_LOADS):
            scalar.append(round_trips)
        elif row.op.startswith("s_wait"):
            vector_left, scalar_left = _left_in_flight(row.op, " ".join(row.args))
            retired = []
            if vector_left is not None:
                count = max(len(vector) - vector_left, 0)
                retired, vector = vector[:count], vector[count:]
            if scalar_left == 0:  # They return in any order, so no other count makes sure of one.
                retired, scalar = retired + scalar, []
            load_waits += bool(retired)
            round_trips += round_trips in retired
    return Waits(round_trips, load_waits)


@functools.cache
def _left_in_flight(op: str, operands: str) -> tuple[int | None, int | None]:
    """The most vector and scalar loads that a wait leaves, or None where it sets no bound."""
    match op:
        case "s_waitcnt":
            counts = {name: int(count) for name, count in re.findall(r"(\w+)\((\d+)\)", operands)}
            return counts.get("vmcnt"), counts.get("lgkmcnt")
        case "s_wait_loadcnt" | "s_waitcnt_vmcnt":
            return int(operands.split()[-1], 0), None
        case "s_wait_loadcnt_dscnt":
            return int(operands, 0) >> 8 & 63, None
        case "s_wait_kmcnt" | "s_waitcnt_lgkmcnt":
            return None, int(operands.split()[-1], 0)
        case "s_wait_idle":
            return 0, 0
    return None, None
