"""How the VGPRs that a kernel uses decide how many of its blocks a compute unit holds."""

import math

from asmgen.compiler.ir import Kernel, Space
from asmgen_targets.rdna import chips

# A block's waves share the two SIMDs of one compute unit.
SIMDS = 2


def most_vgprs(kernel: Kernel, chip: chips.Chip) -> int:
    """All waves of a block must be resident at once, or it cannot be launched."""
    return chip.most_vgprs(math.ceil(_waves_in_block(kernel) / SIMDS))


def occupancy_steps(kernel: Kernel, chip: chips.Chip) -> list[int]:
    """The counts of VGPRs past which fewer blocks fit, smallest first.

    There is no step for more blocks than have room in LDS, so such a kernel gets registers free.
    """
    if kernel.block is None or not kernel.block_is_exact:
        return chip.occupancy_steps
    waves, (_, shared_bytes) = _waves_in_block(kernel), kernel.lay_out(Space.SHARED)
    most_blocks = min(
        SIMDS * chips.MAX_WAVES_PER_SIMD // waves, chips.MAX_LDS_BYTES // max(shared_bytes, 1)
    )
    blocks = range(1, most_blocks + 1)
    return sorted({chip.most_vgprs(math.ceil(count * waves / SIMDS)) for count in blocks})


def _waves_in_block(kernel: Kernel) -> int:
    threads = math.prod(kernel.block or (chips.MAX_THREADS_PER_BLOCK,))
    return math.ceil(threads / chips.WAVE_SIZE)
