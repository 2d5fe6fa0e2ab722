"""The NVIDIA chips that the target supports, and their limits."""

from dataclasses import dataclass

from asmgen.errors import ConfigurationError

# The CUDA C++ Programming Guide gives these limits for every compute capability below.
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)
MAX_THREADS_PER_BLOCK = 1024
MAX_STATIC_SHARED_BYTES = 48 * 1024
MAX_LOCAL_BYTES_PER_THREAD = 512 * 1024
MAX_REGISTERS_PER_THREAD = 255
MAX_PARAMETER_BYTES = 32764


@dataclass(frozen=True)
class Chip:
    """One compute capability."""

    capability: int
    # The oldest PTX ISA version that knows the chip, so that old drivers accept our text.
    ptx_version: str

    @property
    def name(self) -> str:
        return f"sm_{self.capability}"


CHIPS = {
    chip.name: chip
    for chip in (
        Chip(75, "6.5"),  # 6.3 knows the chip, but not its m16n8k8 tensor cores.
        Chip(80, "7.0"),
        Chip(86, "7.1"),
        Chip(87, "7.4"),
        Chip(89, "7.8"),
        Chip(90, "7.8"),
        Chip(100, "8.6"),
        Chip(103, "8.8"),
        Chip(110, "9.0"),
        Chip(120, "8.7"),
        Chip(121, "8.8"),
    )
}
# The oldest version with all that we use of the 8-bit floats.
FP8_PTX_VERSION = "8.4"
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
