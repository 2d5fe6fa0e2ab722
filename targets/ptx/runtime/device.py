"""The PTX device on a real GPU: tinygrad's allocator and program on top of a `Driver`."""

import contextlib
import functools
import importlib.util
import sys
import weakref
from collections.abc import Sequence
from typing import Any

from tinygrad.device import BufferSpec, Compiled, LRUAllocator, TinyELF
from tinygrad.renderer import Renderer

from asmgen.bridge.backend import Backend
from asmgen.bridge.device import device_index, refuse_simulated_code, renderer_for, requested_target
from asmgen.bridge.launch import CheckedProgram
from asmgen.compiler.limits import Shape
from asmgen.errors import ConfigurationError, DriverError
from asmgen_targets.ptx.chips import CHIPS
from asmgen_targets.ptx.runtime.discovery import GPU, find_gpus
from asmgen_targets.ptx.runtime.driver import Driver
from asmgen_targets.ptx.runtime.listing import dynamic_shared_bytes, explain_log

PYCUDA_INTERFACE = "PYCUDA"
BINDING_INTERFACE = "CUDA"


class GPUDevice(Compiled):
    def __init__(self, backend: Backend, device: str, interface: str) -> None:
        gpus, index = find_gpus(), device_index(device)
        if index >= len(gpus):
            raise ConfigurationError(
                f"{device} needs NVIDIA GPU number {index}, but the driver offers {len(gpus)} GPUs"
            )
        chip = chip_for(gpus[index])
        self.backend, self.gpu_count = backend, len(gpus)
        self.interface = interface or default_interface()
        self.driver, graph = _open_driver(self.interface, index)
        super().__init__(device, GPUAllocator(self), [], GPUProgram, graph, arch=chip)

    def _select_renderer(self) -> Renderer:
        # Code for the simulator can be rendered here, though not launched.
        interface = requested_target(self.backend).interface or self.interface
        return renderer_for(self.backend, self, interface)

    def count(self) -> int:
        return self.gpu_count

    def synchronize(self) -> None:
        with self.driver:
            self.driver.synchronize()


def chip_for(gpu: GPU) -> str:
    """The newest chip whose PTX the GPU runs: the driver compiles older PTX for a newer GPU."""
    usable = [chip for chip in CHIPS.values() if chip.capability <= gpu.capability]
    if not usable:
        raise ConfigurationError(
            f"the {gpu.name} is an sm_{gpu.capability}, and the PTX target needs "
            f"{next(iter(CHIPS))} or later. DEV=SIM+PTX chooses the simulator."
        )
    return max(usable, key=lambda chip: chip.capability).name


def pycuda_failure() -> str | None:
    """Why pycuda cannot be imported, or None if it can."""
    try:
        importlib.import_module("pycuda.driver")
    except ImportError as error:
        return str(error)
    return None


@functools.cache
def default_interface() -> str:
    if importlib.util.find_spec("pycuda") is None:
        return BINDING_INTERFACE
    if (failure := pycuda_failure()) is None:
        return PYCUDA_INTERFACE
    print(f"asmgen: using tinygrad's CUDA binding, as pycuda fails: {failure}", file=sys.stderr)
    return BINDING_INTERFACE


def _open_driver(interface: str, index: int) -> tuple[Driver, type | None]:
    """The driver of a GPU, and the class of graphs that can go with it."""
    if interface == BINDING_INTERFACE:
        from asmgen_targets.ptx.runtime.binding_driver import BindingDriver, KernelGraph

        return BindingDriver(index), KernelGraph
    if failure := pycuda_failure():
        raise ConfigurationError(
            f"DEV={PYCUDA_INTERFACE}+PTX needs pycuda ({failure}): pip install pycuda"
        )
    from asmgen_targets.ptx.runtime.pycuda_driver import PycudaDriver

    return PycudaDriver(index), None


class GPUAllocator(LRUAllocator[GPUDevice]):
    """A buffer, or a view of one, is its address."""

    def _alloc(self, size: int, options: BufferSpec) -> int:
        if options.external_ptr is not None:
            return options.external_ptr
        with self.dev.driver as driver:
            address: int = driver.allocate(size)
            if options.zero:
                driver.copy_in(address, memoryview(bytes(size)))
        return address

    def _free(self, opaque: int, options: BufferSpec) -> None:
        # The driver releases all at exit, by when it may no longer take calls.
        if options.external_ptr is None and not sys.is_finalizing():
            with self.dev.driver as driver:
                driver.synchronize()  # A kernel may still use it. tinygrad's cache makes this rare.
                driver.free(opaque)

    def _offset(self, buf: int, size: int, offset: int) -> int:
        return buf + offset

    def _copyin(self, dest: int, src: memoryview) -> None:
        with self.dev.driver as driver:
            driver.copy_in(dest, src)

    def _copyout(self, dest: memoryview, src: int) -> None:
        with self.dev.driver as driver:
            driver.copy_out(dest, src)

    def _transfer(self, dest: int, src: int, size: int, src_dev: Any, dest_dev: Any) -> None:
        if getattr(src_dev, "interface", None) != self.dev.interface:
            # The source was opened under another DEV, so only the host can reach both.
            src_dev.allocator._copyout(data := memoryview(bytearray(size)), src)
            self._copyin(dest, data)
            return
        with self.dev.driver as driver:
            driver.copy(dest, src, size, src_dev.driver)


class GPUProgram(CheckedProgram):
    def __init__(self, device: GPUDevice, program: TinyELF) -> None:
        super().__init__(device, program, device.backend.limits)
        refuse_simulated_code(device, program)
        text = program.lib.decode(errors="replace")
        # tinygrad's graph reads the dynamic shared memory as `smem`, and the function as `prg`.
        self.driver, self.smem = device.driver, dynamic_shared_bytes(text)
        try:
            with self.driver as driver:
                module = driver.load(program.lib + b"\0")
                weakref.finalize(self, _unload, driver, module).atexit = False
                self.prg = driver.find_function(module, self.name)
                if self.smem:
                    driver.allow_shared(self.prg, self.smem)
        except DriverError as error:
            log = explain_log(str(error), text)
            raise DriverError(f"cannot load {self.name} on {device.device}: {log}") from None

    def run(
        self, grid: Shape, block: Shape, arguments: bytes, buffers: Sequence[int], wait: bool
    ) -> float | None:
        try:
            with self.driver as driver:
                if wait:
                    return driver.time_launch(self.prg, grid, block, self.smem, arguments)
                driver.launch(self.prg, grid, block, self.smem, arguments)
                return None
        except DriverError as error:
            raise DriverError(
                f"cannot launch {self.name} with grid {grid} and block {block}: {error}"
            ) from None


def _unload(driver: Driver, module: Any) -> None:
    # After a fault every call fails, and whoever waits for the GPU is told of that.
    with contextlib.suppress(DriverError), driver:
        driver.synchronize()  # The kernel may still be running.
        driver.unload(module)
