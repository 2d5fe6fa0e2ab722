"""The kernel descriptor: the 64 bytes that tell the chip how to start a wave.

The layout is that of "Kernel Descriptor" in LLVM's AMDGPUUsage.
"""

import struct
from dataclasses import dataclass

DESCRIPTOR_BYTES = 64
_LAYOUT = struct.Struct("<III4xq20xIIIHH4x")
_VGPR_BLOCK = 8
# What the driver may put in the first SGPRs, in the order of their enable bits, and how many
# registers each takes.
_USER_VALUES = (
    ("private_segment_buffer", 4),
    ("dispatch_pointer", 2),
    ("queue_pointer", 2),
    ("kernarg_pointer", 2),
    ("dispatch_id", 2),
    ("flat_scratch_init", 2),
    ("private_segment_size", 1),
)
_SYSTEM_VALUES = ("block_x", "block_y", "block_z", "block_info")


@dataclass(frozen=True)
class Descriptor:
    """A descriptor's fields as stored, and what they mean for a wave of 32 lanes."""

    lds_bytes: int
    scratch_bytes: int
    kernarg_bytes: int
    entry_offset: int  # From the descriptor to the first instruction.
    rsrc3: int
    rsrc1: int
    rsrc2: int
    properties: int
    kernarg_preload: int

    @classmethod
    def parse(cls, data: bytes) -> "Descriptor":
        return cls(*_LAYOUT.unpack(data))

    @property
    def vgprs(self) -> int:
        """How many VGPRs the kernel asks for."""
        return ((self.rsrc1 & 0x3F) + 1) * _VGPR_BLOCK

    @property
    def round_modes(self) -> tuple[int, int]:
        """For f32, and for f16 and f64. 0 rounds to the nearest even."""
        return self.rsrc1 >> 12 & 3, self.rsrc1 >> 14 & 3

    @property
    def denormal_modes(self) -> tuple[int, int]:
        """For f32, and for f16 and f64. Bit 0 keeps denormal sources, bit 1 denormal results."""
        return self.rsrc1 >> 16 & 3, self.rsrc1 >> 18 & 3

    @property
    def dx10_clamp(self) -> bool:
        """Whether `clamp` turns NaN into 0. The bit has this meaning on RDNA3 only."""
        return bool(self.rsrc1 >> 21 & 1)

    @property
    def ieee_mode(self) -> bool:
        """Whether signalling NaNs are quieted. The bit has this meaning on RDNA3 only."""
        return bool(self.rsrc1 >> 23 & 1)

    @property
    def fp16_overflow(self) -> bool:
        """Whether a half or an 8-bit float that overflows becomes the largest finite number."""
        return bool(self.rsrc1 >> 26 & 1)

    @property
    def wgp_mode(self) -> bool:
        """Whether a block may be spread over two compute units, each with its own cache."""
        return bool(self.rsrc1 >> 29 & 1)

    @property
    def memory_ordered(self) -> bool:
        return bool(self.rsrc1 >> 30 & 1)

    @property
    def scratch_enabled(self) -> bool:
        return bool(self.rsrc2 & 1)

    @property
    def user_sgpr_count(self) -> int:
        """How many SGPRs come before the system's, with any padding."""
        return self.rsrc2 >> 1 & 0x1F

    @property
    def block_index_axes(self) -> tuple[int, ...]:
        """The axes whose block index is enabled, with 0 for x."""
        return tuple(axis for axis in range(3) if self.rsrc2 >> 7 + axis & 1)

    @property
    def thread_index_axes(self) -> int:
        """How many of x, y and z are packed into v0."""
        return (self.rsrc2 >> 11 & 3) + 1

    @property
    def wave32(self) -> bool:
        return bool(self.properties >> 10 & 1)

    def user_sgprs(self) -> dict[str, range]:
        """The SGPRs of each enabled user value, such as `kernarg_pointer`."""
        found, first = {}, 0
        for bit, (name, width) in enumerate(_USER_VALUES):
            if self.properties >> bit & 1:
                found[name] = range(first, first + width)
                first += width
        return found

    def system_sgprs(self, generation: int) -> dict[str, int]:
        """The SGPR of each enabled system value, such as `block_x`.

        RDNA4 has none: its block index is in ttmp9 (x) and the halves of ttmp7 (y, z).
        """
        if generation >= 4:
            return {}
        enabled = [name for bit, name in enumerate(_SYSTEM_VALUES, 7) if self.rsrc2 >> bit & 1]
        return {name: number for number, name in enumerate(enabled, self.user_sgpr_count)}
