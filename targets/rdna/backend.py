"""The RDNA target as the plugin sees it. Imports are late, so each use loads only what it needs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tinygrad.device import Compiled
from tinygrad.helpers import Target
from tinygrad.renderer import Renderer

from asmgen.bridge.backend import Backend, Entry, Finding, SimulatedKernel
from asmgen.errors import CompileError
from asmgen_targets.rdna.chips import CHIPS, DEFAULT_CHIP, LIMITS, find_chip
from asmgen_targets.rdna.runtime import discovery

if TYPE_CHECKING:
    from asmgen.bridge.cards import Card
    from asmgen.bridge.host_driver import HostDriver
    from asmgen.bridge.vendor import VendorTools


class RDNABackend(Backend):
    chips = tuple(CHIPS)
    default_chip = DEFAULT_CHIP
    limits = LIMITS
    host_devices = ("AMD",)
    gpu_interfaces = ("KFD", "PCI", "USB", "MOCKKFD")
    code_variables = (*Backend.code_variables, "ASMGEN_WAIT_ALL")
    cached_package = __package__

    def make_renderer(self, target: Target) -> Renderer:
        find_chip(target.arch)
        from asmgen_targets.rdna.codegen.renderer import ASMGENRenderer

        return ASMGENRenderer(target)

    def load_simulated(self, binary: bytes, kernel_name: str) -> SimulatedKernel:
        from asmgen_targets.rdna.simulator import load_kernel

        kernel = load_kernel(binary)
        if kernel.name != kernel_name:
            raise CompileError(f"the code object has no entry called {kernel_name}")
        return kernel

    def symbol_name(self, kernel_name: str) -> str:
        from asmgen_targets.rdna.assembler.header import symbol_name

        return symbol_name(kernel_name)

    def parameter_alignments(self, assembly: str) -> list[int]:
        from asmgen_targets.rdna.assembler.header import buffer_alignments

        return buffer_alignments(assembly)

    def read_entries(self, assembly: str) -> list[Entry]:
        from asmgen_targets.rdna.entries import read_entries

        return read_entries(assembly)

    def binary_chip(self, binary: bytes) -> str:
        from asmgen_targets.rdna.binary import read_code_object

        return read_code_object(binary).chip.name

    def broken_rules(self, binary: bytes) -> list[str]:
        from asmgen_targets.rdna.runtime.compiler import broken_rules

        return broken_rules(binary)

    def encodings(self, binary: bytes) -> Sequence[bytes]:
        from asmgen_targets.rdna.binary import read_code_object

        return read_code_object(binary).encodings()

    def vendor_tools(self, chip: str) -> "VendorTools":
        from asmgen_targets.rdna.vendor import AMDTools

        return AMDTools(chip)

    def cards(self) -> tuple["Card", ...]:
        from asmgen_targets.rdna.cards import CARDS

        return CARDS

    def host_driver(self) -> "HostDriver":
        from asmgen_targets.rdna.runtime.host import DRIVER

        return DRIVER

    def find_gpus(self) -> list[str]:
        return [card.description for card in discovery.find_cards()]

    def open_gpu(self, device: str, interface: str) -> Compiled:
        from asmgen_targets.rdna.runtime.device import open_card

        return open_card(self, device, interface)

    def diagnose(self) -> list[Finding]:
        return discovery.diagnose()
