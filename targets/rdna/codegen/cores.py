"""The tiles of WMMA that our schedules use, from the RDNA manuals' layouts for 32 lanes."""

from asmgen.frontend.schedule.cores import Core, Fragment, across, down
from asmgen_targets.rdna.chips import Chip


def cores_of(chip: Chip) -> tuple[Core, ...]:
    if chip.generation == 3:  # Both halves of the wave hold the whole of each factor.
        factor = Fragment(down(16) + down(2, 0), across(16))
        sums, rate = Fragment(across(16) + down(2), down(8, 2)), 256
    else:
        factor = Fragment(down(16) + across(2, 8), across(8))
        sums, rate = Fragment(across(16) + down(2, 8), down(8)), 512
    return tuple(Core(16, 16, 16, factor, factor, sums, rate, x) for x in ("f16", "bf16", "i8"))
