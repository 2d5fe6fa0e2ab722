"""The AMD chips that the target supports. Their code differs only by this table's fields."""

from dataclasses import dataclass

from asmgen.compiler.limits import Limits
from asmgen.errors import ConfigurationError

WAVE_SIZE = 32
MAX_SGPRS = 106
MAX_VGPRS = 256
# RDNA4 gives a wave its block's y and z in 16 bits each. tinygrad has these limits for all.
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_THREADS_PER_BLOCK = 1024
# The size of a wave's scratch memory has 15 bits on RDNA3, and counts 256 bytes.
MAX_SCRATCH_BYTES_PER_THREAD = (2**15 - 1) * 256 // WAVE_SIZE
MAX_LDS_BYTES = 64 * 1024
MAX_WAVES_PER_SIMD = 16
LIMITS = Limits(
    MAX_GRID,
    (MAX_THREADS_PER_BLOCK,) * 3,
    MAX_THREADS_PER_BLOCK,
    MAX_LDS_BYTES,
    MAX_SCRATCH_BYTES_PER_THREAD,
)


@dataclass(frozen=True)
class Chip:
    """One chip, with the features and faults that LLVM's AMDGPU.td records for it."""

    name: str
    generation: int  # 3 for RDNA3 and 3.5, 4 for RDNA4.
    compute_units: int  # Of the largest product that has it.
    vgprs_per_simd: int
    # A wave is given its VGPRs in multiples of this.
    vgpr_granule: int
    elf_machine: int  # Its number in the flags of a code object.
    has_scalar_floats: bool = False
    has_trans_use_hazard: bool = False
    # The destination of `v_mad_u64_u32` or `v_mad_i64_i32` must not overlap a source.
    has_wide_mad_fault: bool = False
    # The user and system SGPRs must number at least 16.
    has_user_sgpr_fault: bool = False
    has_sgpr_reuse_hazard: bool = False

    @property
    def has_pair_parity_fault(self) -> bool:
        """Whether a dual instruction's sources must differ in parity, and not just in bank."""
        return self.generation == 3

    @property
    def has_scalars_with_dpp(self) -> bool:
        """Whether a DPP instruction's second source may be scalar, as from RDNA3.5 on."""
        return self.has_scalar_floats

    @property
    def global_offset_bits(self) -> int:
        """The width of the signed offset of a global or scratch access."""
        return 13 if self.generation == 3 else 24

    def most_vgprs(self, waves: int) -> int:
        """The most VGPRs that a kernel may have if `waves` of its waves must fit on one SIMD."""
        return min(MAX_VGPRS, self.vgprs_per_simd // waves // self.vgpr_granule * self.vgpr_granule)

    @property
    def occupancy_steps(self) -> list[int]:
        """The counts of VGPRs past which a SIMD holds fewer waves, smallest first."""
        return sorted({self.most_vgprs(waves) for waves in range(1, MAX_WAVES_PER_SIMD + 1)})

    def waves(self, vgprs: int) -> int:
        """How many waves of a kernel with this many VGPRs fit on one SIMD."""
        granules = -(-max(vgprs, 1) // self.vgpr_granule)
        return min(MAX_WAVES_PER_SIMD, self.vgprs_per_simd // (granules * self.vgpr_granule))


_GFX110X = {"has_trans_use_hazard": True, "has_wide_mad_fault": True}
_GFX120X = {"has_scalar_floats": True, "has_sgpr_reuse_hazard": True}
CHIPS = {
    chip.name: chip
    for chip in (
        Chip("gfx1100", 3, 96, 1536, 24, 0x41, has_user_sgpr_fault=True, **_GFX110X),
        Chip("gfx1101", 3, 60, 1536, 24, 0x46, **_GFX110X),
        Chip("gfx1102", 3, 32, 1024, 16, 0x47, has_user_sgpr_fault=True, **_GFX110X),
        Chip("gfx1103", 3, 12, 1024, 16, 0x44, **_GFX110X),
        Chip("gfx1150", 3, 16, 1024, 16, 0x43, has_scalar_floats=True),
        Chip("gfx1151", 3, 40, 1536, 24, 0x4A, has_scalar_floats=True),
        Chip("gfx1200", 4, 32, 1536, 24, 0x48, **_GFX120X),
        Chip("gfx1201", 4, 64, 1536, 24, 0x4E, **_GFX120X),
    )
}
DEFAULT_CHIP = "gfx1100"


def find_chip(name: str) -> Chip:
    """The chip called `name`, or an error that lists the supported ones."""
    if name not in CHIPS:
        raise ConfigurationError(
            f"the RDNA target does not support the chip {name!r}; it supports {', '.join(CHIPS)}"
        )
    return CHIPS[name]
