"""A tinygrad device whose memory is the host's, and whose kernels run on a target's simulator."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

from tinygrad.device import BufferSpec, Compiled, Device, LRUAllocator, TinyELF
from tinygrad.engine.jit import GraphRunner
from tinygrad.helpers import DEBUG, PROFILE
from tinygrad.renderer import Renderer
from tinygrad.uop.ops import UOp

from asmgen.bridge.backend import SIMULATOR_INTERFACE, Backend
from asmgen.bridge.device import renderer_for
from asmgen.bridge.guard import guard_launches
from asmgen.bridge.launch import CheckedProgram
from asmgen.bridge.origins import with_origins
from asmgen.compiler.limits import Shape
from asmgen.errors import ConfigurationError
from asmgen.simulator.faults import ThreadFaultError
from asmgen.simulator.memory import Memory


class Extent(NamedTuple):
    """A buffer, or a view of one, in the simulator's memory."""

    address: int
    size: int

    def __int__(self) -> int:
        return self.address


class SimulatedDevice(Compiled):
    """One simulated GPU. Each has its own memory, and finishes a launch before it returns."""

    def __init__(self, backend: Backend, device: str) -> None:
        self.backend = backend
        self.memory = Memory()
        allocator = SimulatedAllocator(self)
        super().__init__(
            device, allocator, [], SimulatedProgram, SimulatedGraph, arch=backend.default_chip
        )
        guard_launches()

    def _select_renderer(self) -> Renderer:
        return renderer_for(self.backend, self, SIMULATOR_INTERFACE)


class SimulatedAllocator(LRUAllocator[SimulatedDevice]):
    def _alloc(self, size: int, options: BufferSpec) -> Extent:
        if options.external_ptr is not None:
            raise ConfigurationError(
                f"{self.dev.device} is simulated and cannot adopt foreign memory; copy the data in"
            )
        try:
            return Extent(self.dev.memory.allocate(size), size)  # It is always zeroed.
        except MemoryError:
            # The host's memory may be held by buffers that another simulated device has cached.
            for name in list(Device._opened_devices):
                if isinstance(other := Device[name].allocator, SimulatedAllocator):
                    other.free_cache()  # type: ignore[no-untyped-call]
            return Extent(self.dev.memory.allocate(size), size)

    def _free(self, opaque: Extent, options: BufferSpec) -> None:
        self.dev.memory.free(opaque.address)

    def _offset(self, buf: Extent, size: int, offset: int) -> Extent:
        return Extent(buf.address + offset, size)

    def _as_buffer(self, src: Extent) -> memoryview:
        view: memoryview = self.dev.memory.view(*src)
        return view

    def _copyin(self, dest: Extent, src: memoryview) -> None:
        self.dev.memory.view(dest.address, src.nbytes)[:] = src.cast("B")

    def _copyout(self, dest: memoryview, src: Extent) -> None:
        dest.cast("B")[:] = self.dev.memory.view(src.address, dest.nbytes)


class SimulatedProgram(CheckedProgram):
    def __init__(self, device: SimulatedDevice, program: TinyELF) -> None:
        super().__init__(device, program, device.backend.limits)
        self.memory = device.memory
        self.backend = device.backend
        self.binary = program.lib
        self.kernel = device.backend.load_simulated(program.lib, program.name)
        # Only now is the sum of its static and dynamic shared memory known.
        if self.backend.dynamic_shared_bytes(program.lib):
            shared = getattr(self.kernel, "shared_bytes", 0)
            self.backend.check_shared(program.name, shared, program.target.arch)

    def run(
        self, grid: Shape, block: Shape, arguments: bytes, buffers: Sequence[Extent], wait: bool
    ) -> float | None:
        start = time.perf_counter()
        try:
            seconds = self.kernel.launch(self.memory, grid, block, arguments, buffers)
        except ThreadFaultError as fault:
            raise with_origins(fault, self.backend, self.binary) from None
        if not wait:
            return None
        return seconds if isinstance(seconds, float) else time.perf_counter() - start


class SimulatedGraph(GraphRunner):
    """The counterpart of a GPU's command graph, which `TinyJit` records and replays.

    As on a GPU, it keeps the buffers and sizes that it was recorded with, and a replay changes only
    the inputs and the variables. So a captured function takes the same path through tinygrad, and
    through our guard, on the simulator as on a card.
    """

    def __call__(
        self, input_uops: tuple[UOp, ...], var_vals: dict[str, int], wait: bool = False
    ) -> float | None:
        seconds = 0.0
        for (shard, program, recorded, device_values), launch, inputs in zip(
            self.calls, self.runtimes, self.uop_replace, strict=True
        ):
            assert launch is not None
            buffers, values = list(recorded), var_vals | device_values
            for position, slot in inputs:
                buffer = input_uops[slot].buffer
                buffers[position] = getattr(buffer, "bufs", [buffer])[shard].ensure_allocated()
            grid, block = program.arg.launch_dims(values)
            elapsed = launch(
                *(buffers[position]._buf for position in program.arg.globals),
                global_size=grid,
                local_size=block,
                vals=program.arg.vals(values),
                wait=wait,
            )
            seconds += elapsed or 0.0
        return seconds if wait else None

    @staticmethod
    def supports_uop(batch_devs: list[Compiled], new_call: UOp) -> bool:
        # Whoever asks for a report wants each kernel in it, and a graph would show as one line.
        if PROFILE or DEBUG >= 2 or not GraphRunner.supports_uop(batch_devs, new_call):
            return False
        return new_call.src[0].arg.local_size is not None
