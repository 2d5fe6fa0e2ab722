"""Loads a PTX module as kernels that can be launched."""

import bisect
import functools
import math
import struct
from pathlib import Path
from typing import NamedTuple

from asmgen import cache
from asmgen.errors import LimitError
from asmgen.simulator.codegen.approximations import DIRECTION
from asmgen.simulator.codegen.layout import Shape
from asmgen.simulator.faults import Quotation
from asmgen.simulator.memory import ALIGNMENT, Allocation, Memory
from asmgen.simulator.runtime.executable import Executable, Launch
from asmgen.simulator.runtime.kernel import LoadedKernel
from asmgen.simulator.runtime.tracing import Register, Subject
from asmgen_targets.ptx.runtime.listing import dynamic_shared_bytes
from asmgen_targets.ptx.simulator.parser import parse
from asmgen_targets.ptx.simulator.symbols import encode
from asmgen_targets.ptx.simulator.syntax import Declaration, Function, Module, error_at
from asmgen_targets.ptx.simulator.translator import Translator

MAX_STATIC_BYTES = 256 << 20
# A module's own variables lie below every buffer.
_FIRST_STATIC_ADDRESS = 4 << 40


class Parameter(NamedTuple):
    """Where one of a kernel's parameters lies in the bytes of its arguments."""

    name: str
    offset: int
    size: int


class _Module(NamedTuple):
    """What the kernels of one text share."""

    text: str
    digest: str
    # The memory of the global and constant variables.
    statics: list[Allocation]


class Kernel(LoadedKernel):
    """One `.entry` of a module. Its `shared_bytes` are the static ones and the dynamic."""

    def __init__(self, entry: Function, tree: Module, module: _Module, dynamic_bytes: int) -> None:
        translator, statics = Translator(entry, tree, dynamic_bytes), module.statics
        self.name = entry.name
        self.parameters = [
            Parameter(each.name, offset, each.size)
            for each, offset in zip(entry.parameters, translator.parameter_offsets, strict=True)
        ]
        self.shared_bytes = translator.program.shared_bytes
        self.static_shared_bytes = translator.static_shared_bytes
        self.required_block: Shape | None = None
        if sizes := entry.directives.get("reqntid"):
            x, y, z, *_ = *sizes, 1, 1
            self.required_block = (x, y, z)
        sizes = entry.directives.get("maxntid")
        self.max_threads = math.prod(sizes) if sizes else None

        self._parameter_bytes = translator.parameter_bytes
        self._hidden_arguments = bytes(translator.statics_offset - translator.parameter_bytes)
        self._hidden_arguments += struct.pack(f"{len(statics)}Q", *(s.address for s in statics))
        self._module = module
        self._lines = translator.lines
        self._identity = f"{module.digest} {self.name} {dynamic_bytes}"
        self._dynamic_bytes = dynamic_bytes
        self._resized: dict[int, Kernel] = {}
        self._quote = functools.partial(_quote, module.text, translator.lines)
        self._executable = Executable(translator.program, self._identity, self._quote)

    def with_dynamic_shared(self, size: int) -> "Kernel":
        """The kernel for launches that ask for `size` bytes, whatever the text states."""
        if size != self._dynamic_bytes and size not in self._resized:
            self._resized[size] = Kernel(*self._parse(), self._module, size)
        return self._resized.get(size, self)

    def _parse(self) -> tuple[Function, Module]:
        """A syntax tree is large, so it is not kept."""
        tree = parse(self._module.text)
        return next(each for each in tree.entries if each.name == self.name), tree

    def instruction_lines(self) -> list[int]:
        return self._lines

    def _executable_for(self, launch: Launch) -> Executable:
        return self._executable

    def _subject_for(self, launch: Launch) -> Subject:
        translator = Translator(*self._parse(), self._dynamic_bytes, marks_steps=True)
        registers = {variable: Register(name) for name, variable in translator.registers()}
        return Subject(translator.program, registers, self._identity, self._quote)

    def _completed(self, launch: Launch) -> Launch:
        block, arguments = launch.block, launch.arguments
        if len(arguments) < self._parameter_bytes:
            raise ValueError(f"{self.name} takes {self._parameter_bytes} bytes of arguments")
        if self.required_block not in (None, block):
            raise LimitError(f"{self.name} requires a block of {self.required_block}, not {block}")
        if self.max_threads is not None and math.prod(block) > self.max_threads:
            raise LimitError(f"{self.name} allows {self.max_threads} threads a block, not {block}")
        arguments = arguments[: self._parameter_bytes] + self._hidden_arguments
        return launch._replace(arguments=arguments, statics=self._module.statics)


def _quote(text: str, lines: list[int], line: int) -> Quotation:
    """`lines` has the line of each of the kernel's instructions."""
    words = text.split("\n", line)[line - 1].split()
    return Quotation(" ".join(words), bisect.bisect_left(lines, line), line)


def load_module(text: str) -> dict[str, Kernel]:
    """The kernels of a PTX module, by name. Any mistake is a `CompileError` that gives its line."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    tree = parse(text)
    digest = cache.digest(cache.source_digest(Path(__file__).parent), text, DIRECTION.get())
    statics = _allocate_statics([each for each in tree.variables if each.space != "shared"])
    module = _Module(text, digest, statics)
    kernels: dict[str, Kernel] = {}
    for entry in tree.entries:
        if entry.name in kernels:
            raise error_at(entry.line, f"{entry.name} is defined twice")
        kernels[entry.name] = Kernel(entry, tree, module, dynamic_shared_bytes(text))
    return kernels


def _allocate_statics(variables: list[Declaration]) -> list[Allocation]:
    memory, statics, total = Memory(_FIRST_STATIC_ADDRESS), [], 0
    for variable in variables:
        total += variable.size + ALIGNMENT
        if total > MAX_STATIC_BYTES:
            raise error_at(variable.line, f"a module's variables may take {MAX_STATIC_BYTES} bytes")
        allocation = memory.find(memory.allocate(variable.size))
        assert allocation is not None
        initial = b"".join(
            encode(variable.line, number, variable.type).to_bytes(variable.type.bits // 8, "little")
            for number in variable.initial
        )
        allocation.data[: len(initial)] = initial
        statics.append(allocation)
    return statics
