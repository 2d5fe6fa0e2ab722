"""Runs a program on copies of a launch's buffers, which themselves stay as they are."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from tinygrad.codegen import do_to_program
from tinygrad.device import BufferSpec, Compiled, Device
from tinygrad.engine.realize import get_runtime
from tinygrad.helpers import Context, Target
from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from asmgen.bridge.backend import SIMULATOR_INTERFACE, Backend
from asmgen.bridge.registry import RENDERER_NAME
from asmgen.bridge.simulated import SimulatedDevice
from asmgen.bridge.vendor import VendorTools
from asmgen.errors import AsmgenError, CompileError
from asmgen.frontend import other_renderers, scratch
from asmgen.frontend.buffers import Buffers, Launch
from asmgen.frontend.numpy_types import Array
from asmgen.frontend.program import ProgramView
from asmgen.settings import CHECK_STORES, checking

_TIMED_LAUNCHES = 5


class Outcome(NamedTuple):
    buffers: Buffers
    seconds: float


def is_simulated(device: str) -> bool:
    return isinstance(Device[device], SimulatedDevice)


def run(device: str, program: UOp, launch: Launch, inputs: Buffers) -> Outcome:
    """Run `program`, which is the launch's own or another text for it."""
    return _run(Device[device], get_runtime(device, program), launch, inputs)


@dataclass
class Simulator:
    """The same on a simulator, whatever device a program is for. Each text is loaded once."""

    backend: Backend
    chip: str
    _loaded: dict[tuple[str, bool], tuple[Compiled, Any]] = field(default_factory=dict)

    def run(self, program: UOp, launch: Launch, inputs: Buffers, *, is_checked: bool) -> Outcome:
        """With `is_checked`, under the sanitizer."""
        key = (ProgramView(program).text, is_checked)
        with checking(CHECK_STORES if is_checked else 0):
            if key not in self._loaded:
                self._loaded[key] = self._load(program)
            return _run(*self._loaded[key], launch, inputs)

    def _load(self, program: UOp) -> tuple[Compiled, Any]:
        backend, view = self.backend, ProgramView(program)
        target = Target(backend.name, RENDERER_NAME, self.chip, SIMULATOR_INTERFACE)
        if view.info.target.interface != SIMULATOR_INTERFACE:
            binary = backend.make_renderer(target).compiler.compile(view.text)
            program = view.with_code(view.text, binary)
        device = SimulatedDevice(backend, backend.name)
        return device, device.runtime(replace(program.to_elf(), target=target))


def compile_with_vendor(tools: VendorTools, kernel: UOp) -> ProgramView:
    """Compile a kernel as tinygrad would without us. Raises MissingToolError or CompileError.

    A SINK is lowered for the vendor's compiler, and a PROGRAM keeps its schedule.
    """
    renderer = tools.renderer()
    refusal = f"tinygrad cannot render this kernel as {tools.source_language}"
    if kernel.op is Ops.PROGRAM and (reason := other_renderers.obstacle(kernel, renderer)):
        raise CompileError(f"{refusal}: {reason}")
    try:
        with Context(DEBUG=0):  # type: ignore[no-untyped-call]
            if kernel.op is Ops.PROGRAM:
                kernel = other_renderers.fitted(kernel, renderer)
            else:  # A BEAM search would need the vendor's code to run.
                kernel = kernel.replace(arg=replace(kernel.arg, beam=0))
            return ProgramView(do_to_program(kernel, renderer))
    except AsmgenError:
        raise
    except Exception as error:  # tinygrad's renderers fail by assertion, KeyError and more.
        raise CompileError(f"{refusal}: {error}") from error


def rival(tools: VendorTools, ast: UOp | None) -> ProgramView | None:
    """The vendor's kernel to time, with a block size. None if it was given already lowered."""
    with Context(NOLOCALS=0):  # type: ignore[no-untyped-call]
        return compile_with_vendor(tools, ast) if ast is not None and ast.op is Ops.SINK else None


def least_time(device: str, program: UOp, launch: Launch, inputs: Buffers) -> float:
    """The shortest of a few launches of `program`, which may be the vendor's, with its own grid."""
    runtime: Any = Device[device].runtime(program.to_elf())
    info = ProgramView(program).info
    grid, block = info.launch_dims(launch.variables)
    sizes = {"global_size": grid, "local_size": block or (1, 1, 1)}
    with _uploaded(Device[device], inputs) as (_, views):
        by_slot = {each.slot: view for each, view in zip(launch.parameters, views, strict=True)}
        used, values = [by_slot[slot] for slot in info.globals], info.vals(launch.variables)
        times = [runtime(*used, **sizes, vals=values, wait=True) for _ in range(_TIMED_LAUNCHES)]
    return float(min(filter(None, times), default=0))


def _run(device: Compiled, runtime: Any, launch: Launch, inputs: Buffers) -> Outcome:
    sizes = {"global_size": launch.grid, "local_size": launch.block}
    with _uploaded(device, inputs) as (storages, views):
        seconds = runtime(*views, **sizes, vals=tuple(launch.variables.values()), wait=True)
        after = [
            _download(device, storage, before)
            for storage, before in zip(storages, inputs.storages, strict=True)
        ]
    return Outcome(replace(inputs, storages=after), float(seconds or 0))


def _download(device: Compiled, storage: Any, before: Array) -> Array:
    data = np.empty_like(before)
    device.allocator._copyout(data.data, storage)
    is_same = all(np.array_equal(data[part], before[part]) for part in scratch.slices(len(data)))
    return before if is_same else scratch.copy(data)


@contextlib.contextmanager
def _uploaded(device: Compiled, inputs: Buffers) -> Iterator[tuple[list[Any], list[Any]]]:
    """The device's copy of each storage, and each parameter's view of one."""
    allocator, options = device.allocator, BufferSpec(nolru=True)
    with contextlib.ExitStack() as allocations:
        storages = []
        for data in inputs.storages:
            storages.append(allocator.alloc(len(data), options))
            allocations.callback(allocator.free, storages[-1], len(data), options)
            allocator._copyin(storages[-1], data.data)
            scratch.release()
        places = zip(inputs.places, inputs.sizes, strict=True)
        views = [allocator._offset(storages[at], size, start) for (at, start), size in places]
        yield storages, views
