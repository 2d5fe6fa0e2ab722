"""Compiles the kernels of a trace, as far as the phase that was asked for."""

import re
from collections.abc import Hashable
from dataclasses import dataclass

from asmgen.aot.format.manifest import BufferParameter, Kernel, ScalarParameter
from asmgen.aot.names import Namespace
from asmgen.aot.targets import ExportTarget
from asmgen.bridge.tracing.steps import Step
from asmgen.errors import ExportError
from asmgen.frontend.ahead import LinearKernel
from asmgen.frontend.renderer import AssemblyRenderer

PHASES = ("uops", "instructions", "assembly", "binary")
_LONGEST_NAME = 100


@dataclass(frozen=True, eq=False)
class CompiledKernel:
    linear: LinearKernel
    entry: Kernel  # In the manifest.
    text: str  # At the last phase, the assembly.
    binary: bytes


class Kernels:
    """Compiles each kernel once, and gives it a name of its own."""

    def __init__(self, target: ExportTarget, phase: str) -> None:
        if phase not in PHASES:
            raise ExportError(f"there is no phase {phase!r}; there are {', '.join(PHASES)}")
        self._target, self._phase, self._renderer = target, phase, target.renderer()
        if phase == "instructions" and not isinstance(self._renderer, AssemblyRenderer):
            raise ExportError(f"the target {target.name} has no phase 'instructions'")
        self._names = Namespace(ignore_case=True)  # They name files.
        self.compiled: dict[Hashable, CompiledKernel] = {}

    def compile(self, step: Step) -> CompiledKernel:
        assert step.kernel is not None
        if step.kernel not in self.compiled:
            self.compiled[step.kernel] = self._compile(LinearKernel(step.kernel, self._renderer))
        return self.compiled[step.kernel]

    def _compile(self, linear: LinearKernel) -> CompiledKernel:
        backend, stem = self._target.backend, linear.name[:_LONGEST_NAME]
        name = self._names.add(stem if re.match("[A-Za-z]", stem) else f"kernel_{stem}")
        if text := linear.given_text:
            symbol = linear.name
        else:
            symbol = name if backend else f"kernel_{name}"  # C has names of its own.
            text = linear.text(self._phase, symbol)
        suffix = backend.assembly_suffix if backend else ".c"
        if self._phase in ("uops", "instructions"):
            suffix = f".{self._phase}"
        is_whole = self._phase == "binary"
        binary = self._target.assemble(text) if is_whole else b""
        stated = dict(enumerate(backend.parameter_alignments(text))) if is_whole and backend else {}
        buffers = tuple(
            BufferParameter(length * itemsize, max(itemsize, stated.get(place, 1)), written)
            for place, (length, itemsize, written) in enumerate(linear.pointers)
        )
        max_grid, max_block = linear.largest_launch()
        entry = Kernel(
            name=name,
            symbol=backend.symbol_name(symbol) if backend else symbol,
            assembly=f"kernels/{name}{suffix}",
            binary=f"kernels/{name}.bin",
            buffers=buffers,
            scalars=tuple(ScalarParameter(*each) for each in linear.scalars),
            max_grid=max_grid,
            max_block=max_block,
            dynamic_shared_bytes=backend.dynamic_shared_bytes(binary) if backend else 0,
        )
        return CompiledKernel(linear, entry, text, binary)
