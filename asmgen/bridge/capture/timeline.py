"""The launch hook that hands over every launch of a captured kernel, and can time it."""

import contextlib
import dataclasses
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tinygrad.device import Buffer, Device
from tinygrad.engine.realize import ExecContext, resolve_params, unwrap_multi
from tinygrad.uop.ops import UOp

from asmgen.bridge.backend import SIMULATOR_INTERFACE
from asmgen.bridge.capture.kernel import CapturedKernel
from asmgen.bridge.capture.lines import calling_line, following
from asmgen.bridge.launch import argument_layout
from asmgen.bridge.launch_hooks import LaunchHook, Proceed, Times, hooked
from asmgen.bridge.programs import backend_of, label_of
from asmgen.bridge.simulated import SimulatedAllocator
from asmgen.compiler.limits import Shape
from asmgen.frontend.program import ProgramView
from asmgen.frontend.source_lines import Line, SourceLines
from asmgen.simulator.memory import Memory, host_buffer


class Place(NamedTuple):
    """Where a buffer lies. No two allocations of a program have the same number."""

    allocation: int
    offset: int
    size: int


@dataclasses.dataclass
class Launch:
    """A launch that is about to happen, on one device."""

    kernel: CapturedKernel
    source: Line
    device: str
    is_on_gpu: bool
    grid: Shape
    block: Shape
    values: tuple[int, ...]
    places: list[Place]
    _buffers: Sequence[Buffer]
    # Set this to have the launch timed. It is called with the seconds.
    on_time: Callable[[float], object] | None = None

    def lay_out(self, memory: Memory) -> tuple[list[int], bytes]:
        """Give the buffers addresses in `memory`, to be read only, and pack the arguments."""
        addresses = [memory.adopt(_on_host(buffer)) for buffer in self._buffers]
        scalar_types = [each.dtype for each in ProgramView(self.kernel.program).info.vars]
        layout = argument_layout(len(addresses), scalar_types)
        return addresses, layout.pack(*addresses, *self.values)


def _on_host(buffer: Buffer) -> memoryview:
    if isinstance(buffer.allocator, SimulatedAllocator):
        return buffer.as_memoryview(force_zero_copy=True)
    Device[buffer.device].synchronize()  # type: ignore[no-untyped-call]
    _, copy = host_buffer(buffer.nbytes)
    buffer.allocator._copyout(copy, buffer._buf)
    return copy


class Timeline(LaunchHook):
    """Pass it to a capture, which must `add` each kernel.

    Unless it `runs_kernels`, each launch is handed over and then skipped.
    """

    def __init__(self, on_launch: Callable[[Launch], object], runs_kernels: bool = True) -> None:
        self._on_launch, self._runs_kernels = on_launch, runs_kernels
        self._kernels: dict[tuple[str, str], tuple[CapturedKernel, Line]] = {}
        self._lines = SourceLines()
        self._latest_source: Line | None = None
        self._allocations = weakref.WeakKeyDictionary[Buffer, int]()
        self._numbers = itertools.count()
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with hooked(self), following(self._lines):
            yield

    def add(self, kernel: CapturedKernel) -> Line:
        """Gives the line of the user's Python that the kernel comes from."""
        # A kernel with no operation of the user's finishes the one before, as in a split sum.
        source = kernel.ast is not None and (
            self._lines.of_kernel(kernel.ast) or self._latest_source
        )
        line = source or calling_line()
        self._kernels[kernel.label, kernel.assembly] = kernel, line
        return line

    def launch(self, call: UOp, context: ExecContext, proceed: Proceed) -> Times:
        program = call.src[0]
        # Only BEAM turns the cache off, to time its candidates on made-up inputs.
        is_ours = context.cache and backend_of(program) is not None
        known = is_ours and self._kernels.get((label_of(program), ProgramView(program).text))
        if not known:
            return proceed(call, context)
        with self._lock:
            launches = list(self._launches(*known, call, context))
            for launch in filter(None, launches):
                self._latest_source = launch.source
                self._on_launch(launch)
        if not self._runs_kernels:
            return []
        if not any(launch and launch.on_time for launch in launches):
            return proceed(call, context)
        times = proceed(call, dataclasses.replace(context, wait=True))
        for timed, seconds in zip(launches, times, strict=True):
            if timed and timed.on_time and seconds is not None:
                timed.on_time(seconds)
        return times

    def _launches(
        self, kernel: CapturedKernel, source: Line, call: UOp, context: ExecContext
    ) -> Iterator[Launch | None]:
        """One for each shard, or None where its grid is empty."""
        info, resolved = ProgramView(call.src[0]).info, resolve_params(call, context.input_uops)
        for buffers, own in unwrap_multi(call, [resolved[at] for at in info.globals]):
            variables = {**context.var_vals, **own}
            sizes = info.launch_dims(variables)
            grid, block = kernel.backend.limits.check(kernel.name, sizes[0], sizes[1] or ())
            values = tuple(variables[each.expr] for each in info.vars)
            places = [self._place(buffer.ensure_allocated()) for buffer in buffers]
            is_on_gpu = not info.target.interface.startswith((SIMULATOR_INTERFACE, "MOCK"))
            what = (buffers[0].device, is_on_gpu, grid, block, values, places)
            yield Launch(kernel, source, *what, buffers) if all(grid) else None

    def _place(self, buffer: Buffer) -> Place:
        number = self._allocations.setdefault(buffer.base, next(self._numbers))
        return Place(number, buffer.offset, buffer.nbytes)
