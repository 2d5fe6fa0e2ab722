"""The tiles of `mma` that our schedules use, from the PTX manual's fragments."""

from asmgen.frontend.schedule.cores import Core, Fragment, across, down
from asmgen_targets.ptx.chips import Chip

# The bytes of each kind of factor, and the first chip that multiplies them.
_FACTORS = {
    "f16": (2, 75),
    **{"bf16": (2, 80), "f32": (4, 80), "i8": (1, 80)},
    **{"e4m3": (1, 89), "e5m2": (1, 89)},
}
# The chips for data centres multiply halves about four times as fast as the others.
_FAST_CHIPS = (80, 90, 100, 103)


def cores_of(chip: Chip) -> tuple[Core, ...]:
    return tuple(
        _core(chip, factors, size)
        for factors, (size, first) in _FACTORS.items()
        if chip.capability >= first
    )


def _core(chip: Chip, factors: str, size: int) -> Core:
    """Four lanes hold 16 bytes of a row. From sm_80 on, a row has two such parts."""
    word, parts = 4 // size, 2 if chip.capability >= 80 else 1
    lanes, further = across(4, word) + down(8), across(parts, 4 * word)
    return Core(
        rows=16,
        columns=8,
        depth=4 * word * parts,
        left=Fragment(lanes, across(word) + down(2, 8) + further),
        right=Fragment(lanes, across(word) + further),
        sums=Fragment(across(4, 2) + down(8), across(2) + down(2, 8)),
        rate=(2048 if chip.capability in _FAST_CHIPS else 512) // size,
        factors=factors,
    )
