"""The driver's calls through pycuda."""

from typing import Any, Self

import pycuda.driver as cuda

from asmgen.compiler.limits import Shape
from asmgen.errors import DriverError
from asmgen_targets.ptx.runtime.driver import Driver


class PycudaDriver(Driver):
    def __init__(self, index: int) -> None:
        try:
            cuda.init()
            self.context = cuda.Device(index).retain_primary_context()
        except cuda.Error as error:
            raise DriverError(str(error)) from None
        # pycuda releases an allocation or a module with the last reference to it.
        self._allocations: dict[int, Any] = {}

    def __enter__(self) -> Self:
        # Leaving the context pushed is no option: pycuda aborts the process if a thread ends so.
        self.context.push()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        cuda.Context.pop()
        if isinstance(error, cuda.Error):
            raise DriverError(str(error)) from None

    def allocate(self, size: int) -> int:
        allocation = cuda.mem_alloc(size)
        self._allocations[int(allocation)] = allocation
        return int(allocation)

    def free(self, address: int) -> None:
        self._allocations.pop(address).free()

    def copy_in(self, destination: int, source: memoryview) -> None:
        cuda.memcpy_htod(destination, source)

    def copy_out(self, destination: memoryview, source: int) -> None:
        cuda.memcpy_dtoh(destination, source)

    def copy(self, destination: int, source: int, size: int, source_driver: Self) -> None:
        if source_driver is self:
            cuda.memcpy_dtod_async(destination, source, size)
            return
        # pycuda's memcpy_peer ignores the contexts that it is given. A plain copy finds the GPUs
        # by the addresses, but is in order only with the work of this one.
        with source_driver:
            source_driver.synchronize()
        cuda.memcpy_dtod_async(destination, source, size)
        self.synchronize()

    def load(self, ptx: bytes) -> list[Any]:
        return [cuda.module_from_buffer(ptx)]  # In a box, so that `unload` can drop it.

    def unload(self, module: list[Any]) -> None:
        module.clear()

    def find_function(self, module: list[Any], name: str) -> Any:
        return module[0].get_function(name)

    def allow_shared(self, function: Any, size: int) -> None:
        function.set_attribute(cuda.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES, size)

    def launch(
        self, function: Any, grid: Shape, block: Shape, shared: int, arguments: bytes
    ) -> None:
        # pycuda's public launchers pack arguments themselves, and then call this.
        function._launch_kernel(grid, block, arguments, shared, None)

    def time_launch(
        self, function: Any, grid: Shape, block: Shape, shared: int, arguments: bytes
    ) -> float:
        start, end = cuda.Event(), cuda.Event()
        start.record()
        self.launch(function, grid, block, shared, arguments)
        end.record()
        end.synchronize()
        return float(end.time_since(start)) / 1000

    def synchronize(self) -> None:
        cuda.Context.synchronize()
