"""The PTX target as the plugin sees it. Imports are late, so each use loads only what it needs."""

import contextlib
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tinygrad.device import Compiled
from tinygrad.helpers import Target
from tinygrad.renderer import Renderer

from asmgen.bridge.backend import Backend, Entry, Finding, SimulatedKernel
from asmgen.errors import CompileError
from asmgen_targets.ptx.chips import CHIPS, DEFAULT_CHIP, LIMITS, find_chip
from asmgen_targets.ptx.runtime import discovery, library, listing

if TYPE_CHECKING:
    from asmgen.bridge.cards import Card
    from asmgen.bridge.host_driver import HostDriver
    from asmgen.bridge.vendor import VendorTools


class PTXBackend(Backend):
    chips = tuple(CHIPS)
    default_chip = DEFAULT_CHIP
    limits = LIMITS
    host_devices = ("CUDA", "NV")
    gpu_interfaces = ("PYCUDA", "CUDA")
    assembly_suffix = ".ptx"
    cached_package = __package__

    def make_renderer(self, target: Target) -> Renderer:
        from asmgen_targets.ptx.codegen.renderer import ASMGENRenderer

        if target.device == "NV":
            from asmgen_targets.ptx.runtime.nv_queue import supply_launch_sizes

            supply_launch_sizes()
        return ASMGENRenderer(target)

    def load_simulated(self, binary: bytes, kernel_name: str) -> SimulatedKernel:
        from asmgen_targets.ptx.simulator import load_module

        kernels = load_module(binary.rstrip(b"\0").decode())
        if kernel_name not in kernels:
            raise CompileError(f"the PTX has no entry called {kernel_name}")
        return kernels[kernel_name]

    def symbol_name(self, kernel_name: str) -> str:
        from asmgen_targets.ptx.codegen.printer import entry_name

        return entry_name(kernel_name)

    def parameter_alignments(self, assembly: str) -> list[int]:
        return listing.parameter_alignments(assembly)

    def read_entries(self, assembly: str) -> list[Entry]:
        from asmgen_targets.ptx.entries import read_entries

        return read_entries(assembly)

    def with_parameters_in_order(self, assembly: str, kernel: str, order: Sequence[int]) -> str:
        from asmgen_targets.ptx.entries import with_parameters_in_order

        return with_parameters_in_order(assembly, kernel, order)

    def with_shared_bytes(self, assembly: str, size: int) -> str:
        return f"{assembly}{listing.dynamic_shared_line(size)}\n"

    def dynamic_shared_bytes(self, binary: bytes) -> int:
        return listing.dynamic_shared_bytes(binary.decode(errors="replace"))

    def max_shared_bytes(self, chip: str) -> int:
        return find_chip(chip).shared_bytes

    def binary_chip(self, binary: bytes) -> str | None:
        return listing.target_chip(binary.decode(errors="replace"))

    def can_run(self, code_chip: str, chip: str) -> bool:
        # The driver compiles PTX for any chip that is no older than its target.
        # With a letter, as in sm_90a, it is only for that chip.
        number, letter = re.fullmatch(r"\D*(\d*)(.*)", code_chip).groups()  # type: ignore[union-attr]
        needed, capability = int(number or 0), find_chip(chip).capability
        return needed == capability if letter else 0 < needed <= capability

    def vendor_tools(self, chip: str) -> "VendorTools":
        from asmgen_targets.ptx.vendor import NVIDIATools

        return NVIDIATools(chip)

    def cards(self) -> tuple["Card", ...]:
        from asmgen_targets.ptx.cards import CARDS

        return CARDS

    def host_driver(self) -> "HostDriver":
        from asmgen_targets.ptx.runtime.host import DRIVER

        return DRIVER

    def find_gpus(self) -> list[str]:
        return [f"{gpu.name} (sm_{gpu.capability})" for gpu in discovery.find_gpus()]

    def prepare_host(self, host: str) -> None:
        if host == "CUDA":
            with contextlib.suppress(OSError):  # tinygrad's own search may still find a driver.
                library.load_driver()

    def prepare_host_program(self, host: str, program: Any, binary: bytes) -> None:
        # NV reads the size from the cubin.
        if host == "CUDA" and (size := self.dynamic_shared_bytes(binary)):
            from asmgen_targets.ptx.runtime.binding_driver import allow_shared

            allow_shared(program.prg, size)
            program.smem = size  # Its launches and graphs pass this on.

    def open_gpu(self, device: str, interface: str) -> Compiled:
        from asmgen_targets.ptx.runtime.device import GPUDevice

        return GPUDevice(self, device, interface)

    def diagnose(self) -> list[Finding]:
        from asmgen_targets.ptx.runtime.diagnosis import diagnose

        return diagnose()
