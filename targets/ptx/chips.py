"""The NVIDIA chips that the target supports, and their limits."""

from dataclasses import dataclass, replace

from asmgen.compiler.limits import Limits
from asmgen.errors import ConfigurationError

# The CUDA C++ Programming Guide gives these limits for every compute capability below.
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)
# A block can have more than this only as dynamic shared memory, which its launch asks for.
MAX_STATIC_SHARED_BYTES = 48 << 10
MAX_REGISTERS_PER_THREAD = 255
LIMITS = Limits(
    MAX_GRID,
    MAX_BLOCK,
    threads_per_block=1024,
    shared_bytes=MAX_STATIC_SHARED_BYTES,
    private_bytes=512 * 1024,
    parameter_bytes=32764,
)


@dataclass(frozen=True)
class Chip:
    """One compute capability."""

    capability: int
    # The oldest PTX ISA version that knows the chip, so that old drivers accept our text.
    ptx_version: str
    # The most shared memory that a block can have, static and dynamic together.
    shared_bytes: int

    @property
    def name(self) -> str:
        return f"sm_{self.capability}"

    @property
    def limits(self) -> Limits:
        return replace(LIMITS, shared_bytes=self.shared_bytes, chip=self.name)

    @property
    def portable_shared_bytes(self) -> int:
        """What a block can have wherever this chip's PTX runs: a later chip may have less."""
        later = (chip for chip in CHIPS.values() if chip.capability >= self.capability)
        return min(chip.shared_bytes for chip in later)


CHIPS = {
    chip.name: chip
    for chip in (
        Chip(75, "6.3", 64 << 10),
        Chip(80, "7.0", 163 << 10),
        Chip(86, "7.1", 99 << 10),
        Chip(87, "7.4", 163 << 10),
        Chip(89, "7.8", 99 << 10),
        Chip(90, "7.8", 227 << 10),
        Chip(100, "8.6", 227 << 10),
        Chip(103, "8.8", 227 << 10),
        Chip(110, "9.0", 227 << 10),
        Chip(120, "8.7", 99 << 10),
        Chip(121, "8.8", 99 << 10),
    )
}
# The instructions that came later than a chip that has them: a pattern for their names, the
# oldest version that has them, and the one chip that needs it, if others had them sooner.
LATER_INSTRUCTIONS = (
    (r"ldmatrix", "6.5", None),
    (r"mma.*\.m16n8k8\.", "6.5", None),
    (r"cvt.*\.(e4m3|e5m2)x2", "8.1", 89),
    (r"mma.*\.(e4m3|e5m2)\.f32", "8.4", None),
    (r"mma.*\.(e4m3|e5m2)\.f16", "8.7", None),
)
# The oldest version that takes more bytes of parameters than this.
MANY_PARAMETERS_PTX_VERSION, MANY_PARAMETER_BYTES = "8.1", 4096
DEFAULT_CHIP = "sm_89"


def find_chip(name: str) -> Chip:
    """The chip called `name`, or an error that lists the supported ones."""
    if name not in CHIPS:
        raise ConfigurationError(
            f"the PTX target does not support the chip {name!r}; it supports {', '.join(CHIPS)}"
        )
    return CHIPS[name]
