"""What a target provides so that tinygrad can run on it."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from tinygrad.device import Compiled
from tinygrad.helpers import Target
from tinygrad.renderer import Renderer

from asmgen.compiler.limits import Limits, Shape
from asmgen.errors import CompileError, ConfigurationError, LimitError

if TYPE_CHECKING:
    from asmgen.bridge.cards import Card
    from asmgen.bridge.host_driver import HostDriver
    from asmgen.bridge.vendor import VendorTools
    from asmgen.simulator.memory import Memory

SIMULATOR_INTERFACE = "SIM"


class SimulatedKernel(Protocol):
    """A kernel that a target's simulator has loaded."""

    def launch(
        self,
        memory: Memory,
        grid: Shape,
        block: Shape,
        arguments: bytes,
        extents: Sequence[tuple[int, int]] = (),
    ) -> object:
        """Run to the end. `extents` has the address and size of each buffer in `arguments`.

        If the result is a float, it is the seconds that the kernel ran, without its preparation.
        """


@dataclass(frozen=True)
class Finding:
    """One line of `asmgen doctor`."""

    subject: str
    state: str
    remedy: str = ""
    is_fault: bool = False  # Whether it stops scripts from running.


class EntryParameter(NamedTuple):
    size: int  # In bytes.
    is_float: bool | None = None  # None if the text does not say.


@dataclass(frozen=True)
class Entry:
    """What an assembly text says of one of its kernels."""

    name: str
    # None if it does not list them.
    parameters: tuple[EntryParameter, ...] | None
    # The one block that it takes, if any, and the directive that says so.
    block: Shape | None
    block_directive: str

    @staticmethod
    def block_of(text: str) -> Shape:
        x, y, z, *_ = (*map(int, re.findall("[0-9]+", text)), 1, 1)
        return x, y, z

    def check_block(self, block: Shape, origin: str) -> None:
        """`origin` is where the user chooses the block of the launch."""
        if self.block not in (None, block):
            raise CompileError(
                f"its {self.block_directive} asks for a block of {self.block}, and it is launched "
                f"with {block}; change that directive, or {origin}"
            )


class Backend(ABC):
    """A target, as the entry-point group `asmgen.targets` names it.

    A target that runs only on its simulator sets `chips` and `default_chip`, and defines
    `make_renderer` and `load_simulated`. The rest has defaults.
    """

    chips: tuple[str, ...]
    default_chip: str
    limits = Limits()
    # tinygrad's own devices that can run this target's code, as in DEV=<device>:ASMGEN.
    host_devices: tuple[str, ...] = ()
    # Ways to reach a GPU, as in DEV=<interface>+<name>.
    gpu_interfaces: tuple[str, ...] = ()
    # How the name of a file of its assembly ends.
    assembly_suffix = ".s"
    # The environment variables that change the code. Each holds a whole number.
    code_variables: tuple[str, ...] = ("ASMGEN_FAST_MATH", "ASMGEN_MAX_REGISTERS")
    # The package whose source, with the renderer's attributes and the variables that start with
    # ASMGEN_, decides all of the code. If there is one, compiled programs are kept on disk.
    cached_package: str | None = None

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def make_renderer(self, target: Target) -> Renderer:
        """A renderer for the chip `target.arch`, whose compiler suits `target.device`."""

    @abstractmethod
    def load_simulated(self, binary: bytes, kernel_name: str) -> SimulatedKernel:
        """Load what the renderer's compiler made into the simulator."""

    def symbol_name(self, kernel_name: str) -> str:
        """What the assembly calls a kernel. tinygrad's name has any letters, digits and `_`."""
        return kernel_name

    def parameter_alignments(self, assembly: str) -> Sequence[int]:
        """The alignment in bytes that a kernel needs of its buffers, in their order.

        A buffer past the end of the result needs only the alignment of its elements.
        """
        return ()

    def read_entries(self, assembly: str) -> Sequence[Entry]:
        """The kernels of a text. One in another target's language has none."""
        return ()

    def with_parameters_in_order(self, assembly: str, kernel: str, order: Sequence[int]) -> str:
        """The text with the parameters of `kernel` in this order, and each line where it was."""
        raise CompileError(
            f"{self.name} code reads its arguments from fixed offsets, and a launch puts the "
            "tensors first. Move the numbers after them, in the text or in its source"
        )

    def with_shared_bytes(self, assembly: str, size: int) -> str:
        """The text for launches with `size` bytes of shared memory that it does not declare."""
        raise CompileError(f"{self.name} text states all of its shared memory itself")

    def dynamic_shared_bytes(self, binary: bytes) -> int:
        """The shared memory that a kernel's launch must ask for, beyond what its code declares."""
        return 0

    def max_shared_bytes(self, chip: str) -> int:
        """The most shared memory that a block can have on `chip`."""
        return self.limits.shared_bytes

    def check_shared(self, kernel_name: str, size: int, chip: str) -> None:
        if size > (limit := self.max_shared_bytes(chip)):
            raise LimitError(
                f"kernel {kernel_name} needs {size} bytes of shared memory; {chip} allows {limit}"
            )

    def binary_chip(self, binary: bytes) -> str | None:
        """The chip that a compiled kernel is for, if it says."""
        return None

    def can_run(self, code_chip: str, chip: str) -> bool:
        """Whether `chip` runs code that was made for `code_chip`."""
        return code_chip == chip

    def broken_rules(self, binary: bytes) -> list[str]:
        """A report for each of the hardware's rules that a kernel breaks, with its line."""
        return []

    def encodings(self, binary: bytes) -> Sequence[bytes]:
        """Each instruction's machine code, in order. A target whose binary is text has none."""
        return ()

    def vendor_tools(self, chip: str) -> VendorTools | None:
        """The way to the vendor's own compiler for `chip`, if there is one."""
        return None

    def cards(self) -> Sequence[Card]:
        """The cards for which `asmgen profile` can estimate times."""
        return ()

    def host_driver(self) -> HostDriver | None:
        """The C that reaches this target's GPUs in an export's host, if there is any."""
        return None

    def find_gpus(self) -> list[str]:
        """Describe each GPU. One that is present but does not work must raise an error."""
        return []

    def prepare_host(self, host: str) -> None:
        """Called before tinygrad imports its device `host` to run this target's code."""
        return None

    def prepare_host_program(self, host: str, program: Any, binary: bytes) -> None:
        """Called once tinygrad's device `host` has loaded `binary` as `program`."""
        return None

    def open_gpu(self, device: str, interface: str) -> Compiled:
        """Open a GPU. `interface` is one of `gpu_interfaces`, or empty for the best of them."""
        raise ConfigurationError(f"the {self.name} target runs only on its simulator")

    def diagnose(self) -> list[Finding]:
        """The state of the drivers and libraries that this target can use."""
        return []
