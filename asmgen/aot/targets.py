"""What a module can be exported for: an installed target and one of its chips, or C and a CPU."""

import os
import platform
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass

from tinygrad.helpers import Target
from tinygrad.renderer import Renderer

from asmgen.aot.format.manifest import Kernel
from asmgen.bridge import registry
from asmgen.bridge.backend import Backend
from asmgen.compiler.limits import Limits
from asmgen.errors import CompileError, ConfigurationError

C_TARGET = "c"
# For each kind of CPU: the oldest model, so that the binaries run on all, and its number in ELF.
_PROCESSORS = {"x86_64": ("x86-64", 62), "arm64": ("generic", 183), "riscv64": ("rv64g", 243)}
_ELF_MACHINE = slice(18, 20)
_ONE_THREAD = Limits((1, 1, 1), (1, 1, 1), 1)


def host_processor() -> str:
    machine = platform.machine().lower()
    return {"amd64": "x86_64", "aarch64": "arm64"}.get(machine, machine)


@dataclass(frozen=True)
class ExportTarget:
    name: str
    arch: str
    backend: Backend | None  # None for C.

    @classmethod
    def find(cls, name: str, arch: str | None) -> "ExportTarget":
        known = [*(each.lower() for each in registry.target_names()), C_TARGET]
        if not isinstance(name, str) or name.lower() not in known:
            raise ConfigurationError(f"there is no target {name!r}; there are {', '.join(known)}")
        backend = None if name.lower() == C_TARGET else registry.load_backend(name.upper())
        chips = backend.chips if backend else tuple(_PROCESSORS)
        if arch is None:
            arch = backend.default_chip if backend else host_processor()
        if arch not in chips:
            raise ConfigurationError(
                f"the target {name} has no chip {arch!r}; it has {', '.join(chips)}"
            )
        return cls(name.lower(), arch, backend)

    @property
    def device(self) -> str:
        """tinygrad's name for the device."""
        return self.backend.name if self.backend else "CPU"

    def renderer(self) -> Renderer:
        if self.backend:
            return self.backend.make_renderer(
                Target(self.device, registry.RENDERER_NAME, self.arch)
            )
        from asmgen.frontend.portable_c.renderer import ReferenceRenderer

        return ReferenceRenderer(Target(self.device, arch=self.arch))

    def assemble(self, text: str) -> bytes:
        if self.backend:
            return self.renderer().compiler.compile(text)
        from tinygrad.runtime.support.compiler_cpu import ClangCompiler

        if shutil.which(compiler := os.environ.get("CC", "clang")) is None:
            raise ConfigurationError(f"the target c needs clang, and {compiler!r} was not found")
        try:
            return ClangCompiler([self.arch, _PROCESSORS[self.arch][0]]).compile_cached(text)
        except subprocess.CalledProcessError:
            raise CompileError(f"{compiler} failed on a kernel; the target c needs clang") from None

    def check_limits(self, kernels: Iterable[Kernel]) -> None:
        limits = self.backend.limits if self.backend else _ONE_THREAD
        for kernel in kernels:
            limits.check(kernel.name, kernel.max_grid, kernel.max_block)
            if self.backend:
                self.backend.check_shared(kernel.name, kernel.dynamic_shared_bytes, self.arch)

    def can_run(self, code_chip: str) -> bool:
        return (
            self.backend.can_run(code_chip, self.arch) if self.backend else code_chip == self.arch
        )

    def chip_of(self, binary: bytes) -> str | None:
        """The chip that a binary says it is for."""
        if self.backend:
            return self.backend.binary_chip(binary)
        is_elf = binary.startswith(b"\x7fELF")  # tinygrad would run anything else as it is.
        number = int.from_bytes(binary[_ELF_MACHINE], "little") if is_elf else None
        return next((name for name, (_, each) in _PROCESSORS.items() if each == number), "no CPU")
