"""Where exported kernels run: a GPU, a target's simulator, or this CPU.

Nothing here schedules or generates code. A span is a device's own handle on a range of its memory.
"""

import contextlib
import ctypes
import functools
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import tinygrad.device
from tinygrad.device import BufferSpec, TinyELF
from tinygrad.dtype import dtypes
from tinygrad.helpers import Target

from asmgen.aot.format.manifest import Kernel
from asmgen.aot.format.reading import Reader
from asmgen.aot.targets import ExportTarget, host_processor
from asmgen.bridge.backend import SIMULATOR_INTERFACE, Backend
from asmgen.bridge.device import announce_simulator, requested_target, runs_on_gpu
from asmgen.bridge.launch import argument_layout
from asmgen.bridge.registry import RENDERER_NAME
from asmgen.compiler.limits import Shape
from asmgen.errors import LoadError
from asmgen.frontend.symbolic.expressions import Expression, evaluate
from asmgen.frontend.tensors import TINYGRAD_TYPES
from asmgen.simulator.memory import ALIGNMENT, Memory

Span = Any
# Takes the grid, the block, the spans and the scalars.
Launcher = Callable[[Shape, Shape, Sequence[Span], Sequence[int]], object]
_PIECE_BYTES = 4 << 20
MAPPED_BYTES = 64 << 20


class Device(ABC):
    """Its memory is released when it is."""

    @abstractmethod
    def allocate(self, size: int) -> Span: ...

    @abstractmethod
    def part(self, span: Span, offset: int, size: int) -> Span: ...

    @abstractmethod
    def write(self, span: Span, data: memoryview) -> None: ...

    @abstractmethod
    def read(self, span: Span, size: int) -> memoryview:
        """A copy of the bytes, once all earlier launches have finished."""

    @abstractmethod
    def load(self, kernel: Kernel, assembly: bytes, binary: bytes) -> Launcher: ...

    def upload(self, file: Reader, size: int) -> Span:
        """New memory with the next `size` bytes of a file."""
        span, piece = self.allocate(size), memoryview(bytearray(min(size, _PIECE_BYTES)))
        for offset in range(0, size, _PIECE_BYTES):
            file.read_into(data := piece[: size - offset])
            self.write(self.part(span, offset, len(data)), data)
        return span

    def copy(self, destination: Span, source: Span, size: int, source_device: "Device") -> None:
        self.write(destination, source_device.read(source, size))


def run_launch(
    launcher: Launcher,
    grid: Sequence[Expression],
    block: Sequence[Expression],
    scalars: Sequence[Expression],
    spans: Sequence[Span],
    sizes: Mapping[str, int],
) -> None:
    x, y, z, width, height, depth, *values = [
        evaluate(each, sizes) for each in (*grid, *block, *scalars)
    ]
    if min(x, y, z) > 0:
        launcher((x, y, z), (width, height, depth), spans, values)


def open_devices(target: ExportTarget, numbers: Sequence[int]) -> list[Device]:
    """The GPUs with these numbers if there are GPUs, and else as many simulators."""
    if (backend := target.backend) is None:
        return [_Processor(target)] * len(numbers)
    requested = requested_target(backend)
    if runs_on_gpu(backend, requested):
        gpus = {number: _GPU(backend, target.arch, number) for number in numbers}
        return [gpus[number] for number in numbers]
    _check_chip(backend, target.arch, requested.arch or target.arch, "DEV asks for")
    if requested.interface != SIMULATOR_INTERFACE:
        announce_simulator(backend, requested.arch or target.arch)
    return [_Simulator(replace(target, arch=requested.arch or target.arch)) for _ in numbers]


def open_host_device(target: ExportTarget) -> "HostDevice":
    """A device that runs the target's kernels without a GPU."""
    return _Simulator(target) if target.backend else _Processor(target)


def _check_chip(backend: Backend, code_chip: str, chip: str, subject: str) -> None:
    if not backend.can_run(code_chip, chip):
        raise LoadError(
            f"wrong chip: it is compiled for {code_chip}, and {subject} {chip}. "
            f"Export it with arch={chip!r}, or simulate it with DEV=SIM+{backend.name}"
        )


class HostDevice(Device):
    """A span is an address and a size."""

    def __init__(self, target: ExportTarget) -> None:
        self.target, self.memory = target, Memory()

    def allocate(self, size: int) -> Span:
        return self.memory.allocate(size), size

    def free(self, span: Span) -> None:
        self.memory.free(span[0])

    def part(self, span: Span, offset: int, size: int) -> Span:
        return span[0] + offset, size

    def write(self, span: Span, data: memoryview) -> None:
        self.memory.view(*span)[:] = data

    def upload(self, file: Reader, size: int) -> Span:
        # To copy a large model would take longer than all the rest of loading it.
        if file.size >= MAPPED_BYTES and file.position % ALIGNMENT == 0:
            with contextlib.suppress(OSError):  # Not every file system can.
                return self.memory.adopt(file.map(size)), size
        return super().upload(file, size)

    def read(self, span: Span, size: int) -> memoryview:
        return memoryview(bytearray(self.memory.view(*span)))


class _Simulator(HostDevice):
    def load(self, kernel: Kernel, assembly: bytes, binary: bytes) -> Launcher:
        backend = self.target.backend
        assert backend is not None
        backend.check_shared(kernel.name, kernel.dynamic_shared_bytes, self.target.arch)
        # A kernel is translated when it is first launched: a program may never call its function.
        translated = functools.cache(lambda: backend.load_simulated(binary, kernel.symbol))
        types = [TINYGRAD_TYPES[scalar.dtype] for scalar in kernel.scalars]
        layout = argument_layout(len(kernel.buffers), types)

        def launch(grid: Shape, block: Shape, spans: Sequence[Span], values: Sequence[int]) -> None:
            arguments = layout.pack(*(address for address, _ in spans), *values)
            translated().launch(self.memory, grid, block, arguments, spans)

        return launch


class _Processor(HostDevice):
    def load(self, kernel: Kernel, assembly: bytes, binary: bytes) -> Launcher:
        from tinygrad.runtime.ops_cpu import CPUProgram

        if self.target.arch != host_processor():  # The source is for any CPU.
            binary = ExportTarget.find(self.target.name, None).assemble(assembly.decode())
        try:
            program = CPUProgram(None, TinyELF(binary, kernel.symbol, Target("CPU"), ()))  # type: ignore[arg-type]
        except Exception as error:  # tinygrad's reader of ELF raises whatever it runs into.
            raise LoadError(f"{kernel.binary} is not an object file: {error!r}") from None

        def launch(grid: Shape, block: Shape, spans: Sequence[Span], values: Sequence[int]) -> None:
            views = (self.memory.view(*span) for span in spans)
            pointers = [ctypes.byref(ctypes.c_char.from_buffer(view)) for view in views]
            program.fxn(*pointers, *map(ctypes.c_int64, values))

        return launch


class _GPU(Device):
    """One of the plugin's devices, which the program's tensors may be using too."""

    # The memory goes back to the driver, and not to tinygrad's cache.
    _OPTIONS = BufferSpec(nolru=True)

    def __init__(self, backend: Backend, chip: str, number: int) -> None:
        self.device = tinygrad.device.Device[f"{backend.name}:{number}"]
        self.backend, self.allocator = backend, self.device.allocator
        _check_chip(backend, chip, self.device.arch, f"{self.device.device} is")
        self.target = Target(backend.name, RENDERER_NAME, chip)

    def allocate(self, size: int) -> Span:
        span = self.allocator.alloc(size, self._OPTIONS)
        weakref.finalize(self, self.allocator.free, span, size, self._OPTIONS).atexit = False
        return span

    def part(self, span: Span, offset: int, size: int) -> Span:
        return self.allocator._offset(span, size, offset)

    def write(self, span: Span, data: memoryview) -> None:
        # Some drivers take an address only from memory that can be written.
        self.allocator._copyin(span, memoryview(bytearray(data)) if data.readonly else data)

    def read(self, span: Span, size: int) -> memoryview:
        self.allocator._copyout(data := memoryview(bytearray(size)), span)
        return data

    def copy(self, destination: Span, source: Span, size: int, source_device: Device) -> None:
        transfer = getattr(self.allocator, "_transfer", None)
        if transfer and self.allocator.supports_transfer and isinstance(source_device, _GPU):
            transfer(destination, source, size, source_device.device, self.device)
        else:
            super().copy(destination, source, size, source_device)

    def load(self, kernel: Kernel, assembly: bytes, binary: bytes) -> Launcher:
        self.backend.check_shared(kernel.name, kernel.dynamic_shared_bytes, self.device.arch)
        types = [dtypes.uint8] * len(kernel.buffers)
        types += [TINYGRAD_TYPES[scalar.dtype] for scalar in kernel.scalars]
        signature = tuple((None, slot, dtype, ()) for slot, dtype in enumerate(types))
        program = self.device.runtime(TinyELF(binary, kernel.symbol, self.target, signature))

        def launch(grid: Shape, block: Shape, spans: Sequence[Span], values: Sequence[int]) -> None:
            program(*spans, global_size=grid, local_size=block, vals=tuple(values))

        return launch
