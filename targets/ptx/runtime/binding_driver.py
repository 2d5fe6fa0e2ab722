"""The driver's calls through tinygrad's ctypes binding, which needs nothing installed."""

import ctypes
import importlib
from typing import Any, Self

import numpy as np
from tinygrad.device import Compiled, Device
from tinygrad.engine.jit import GraphRunner
from tinygrad.engine.realize import get_call_arg_uops
from tinygrad.helpers import PROFILE, all_int
from tinygrad.runtime.autogen import cuda
from tinygrad.runtime.graph.cuda import CUDAGraph
from tinygrad.uop.ops import UOp

from asmgen.bridge.guard import is_view_of_input
from asmgen.compiler.limits import Shape
from asmgen.errors import DriverError
from asmgen_targets.ptx.runtime.driver import Driver
from asmgen_targets.ptx.runtime.library import load_driver

_LOG_BYTES = 32768
# The keys of cuLaunchKernel's `extra` list, from cuda.h.
_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 0
_LaunchExtra = ctypes.c_void_p * 5


def call(function: Any, *arguments: Any) -> None:
    if status := function(*arguments):
        raise DriverError(f"{function.__name__} failed: {_error_text(status)}")


def allow_shared(function: Any, size: int) -> None:
    attribute = cuda.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    call(cuda.cuFuncSetAttribute, function, attribute, size)


def _create(kind: Any, function: Any, *arguments: Any) -> Any:
    """Call a function whose first parameter receives the result."""
    call(function, ctypes.byref(result := kind()), *arguments)
    return result


def _error_text(status: int) -> str:
    text = ctypes.POINTER(ctypes.c_char)()
    cuda.cuGetErrorString(status, ctypes.byref(text))
    return ctypes.string_at(text).decode() if text else f"error {status}"


def _address(data: bytes | memoryview) -> int:
    return int(np.frombuffer(data, np.uint8).ctypes.data)  # ctypes alone refuses read-only data.


def _bind_our_library() -> None:
    """tinygrad imports its binding when it looks for a default device, which may be before us."""
    library = load_driver()
    if cuda.dll._handle == library._handle:
        return
    if any(name.partition(":")[0] == "CUDA" for name in Device._opened_devices):
        raise DriverError(
            f"tinygrad's CUDA device runs on {cuda.dll._name}, which is not the system's "
            f"{library._name}. Set DEVICE=PTX, or take that file off LD_LIBRARY_PATH and CUDA_PATH."
        )
    importlib.reload(cuda)


class BindingDriver(Driver):
    def __init__(self, index: int) -> None:
        _bind_our_library()
        call(cuda.cuInit, 0)
        device = _create(cuda.CUdevice, cuda.cuDeviceGet, index)
        self.context = _create(cuda.CUcontext, cuda.cuDevicePrimaryCtxRetain, device)

    def __enter__(self) -> Self:
        call(cuda.cuCtxPushCurrent_v2, self.context)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        cuda.cuCtxPopCurrent_v2(ctypes.byref(cuda.CUcontext()))

    def allocate(self, size: int) -> int:
        return int(_create(cuda.CUdeviceptr, cuda.cuMemAlloc_v2, size).value)

    def free(self, address: int) -> None:
        call(cuda.cuMemFree_v2, address)

    def copy_in(self, destination: int, source: memoryview) -> None:
        call(cuda.cuMemcpyHtoD_v2, destination, _address(source), source.nbytes)

    def copy_out(self, destination: memoryview, source: int) -> None:
        call(cuda.cuMemcpyDtoH_v2, _address(destination), source, destination.nbytes)

    def copy(self, destination: int, source: int, size: int, source_driver: Self) -> None:
        if source_driver is self:
            call(cuda.cuMemcpyDtoDAsync_v2, destination, source, size, None)
        else:
            call(cuda.cuMemcpyPeer, destination, self.context, source, source_driver.context, size)

    def load(self, ptx: bytes) -> Any:
        log = ctypes.create_string_buffer(_LOG_BYTES)
        options = (ctypes.c_uint32 * 2)(
            cuda.CU_JIT_ERROR_LOG_BUFFER, cuda.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES
        )
        values = (ctypes.c_void_p * 2)(ctypes.addressof(log), _LOG_BYTES)
        try:
            return _create(cuda.CUmodule, cuda.cuModuleLoadDataEx, ptx, 2, options, values)
        except DriverError as error:
            raise DriverError(f"{error}\n{log.value.decode(errors='replace')}") from None

    def unload(self, module: Any) -> None:
        call(cuda.cuModuleUnload, module)

    def find_function(self, module: Any, name: str) -> Any:
        return _create(cuda.CUfunction, cuda.cuModuleGetFunction, module, name.encode())

    def allow_shared(self, function: Any, size: int) -> None:
        allow_shared(function, size)

    def launch(
        self, function: Any, grid: Shape, block: Shape, shared: int, arguments: bytes
    ) -> None:
        data, size = ctypes.cast(arguments, ctypes.c_void_p), ctypes.c_size_t(len(arguments))  # type: ignore[arg-type]
        extra = _LaunchExtra(_BUFFER_POINTER, data, _BUFFER_SIZE, ctypes.addressof(size), _END)
        call(cuda.cuLaunchKernel, function, *grid, *block, shared, None, None, extra)

    def time_launch(
        self, function: Any, grid: Shape, block: Shape, shared: int, arguments: bytes
    ) -> float:
        start, end = (_create(cuda.CUevent, cuda.cuEventCreate, 0) for _ in range(2))
        try:
            call(cuda.cuEventRecord, start, None)
            self.launch(function, grid, block, shared, arguments)
            call(cuda.cuEventRecord, end, None)
            call(cuda.cuEventSynchronize, end)
            return float(_create(ctypes.c_float, cuda.cuEventElapsedTime, start, end).value) / 1000
        finally:
            cuda.cuEventDestroy_v2(start)
            cuda.cuEventDestroy_v2(end)

    def synchronize(self) -> None:
        call(cuda.cuCtxSynchronize)


class KernelGraph(CUDAGraph):
    """tinygrad's CUDA graph, which `TinyJit` replays, in our context and on a single GPU."""

    def __init__(self, linear: UOp, input_uops: tuple[UOp, ...] = ()) -> None:
        name = linear.src[0].src[0].src[1].device
        device: Any = Device[name if isinstance(name, str) else name[0]]
        self.driver = device.driver
        with self.driver:
            super().__init__(linear, input_uops)  # type: ignore[no-untyped-call]

    def __call__(
        self, input_uops: tuple[UOp, ...], var_vals: dict[str, int], wait: bool = False
    ) -> Any:
        with self.driver:
            return super().__call__(input_uops, var_vals, wait)

    @staticmethod
    def supports_uop(batch_devs: list[Compiled], new_call: UOp) -> bool:
        # A profile has the time of each kernel, which a graph does not give.
        if PROFILE or not GraphRunner.supports_uop(batch_devs, new_call):
            return False
        info, buffers = new_call.src[0].arg, get_call_arg_uops(new_call)
        return (
            # A symbolic size must be checked at each launch, and may be zero.
            info.local_size is not None
            and all_int((*info.global_size, *info.local_size))
            # tinygrad's graph passes every buffer of the call, used or not.
            and len(buffers) == len(info.globals)
            and not any(map(is_view_of_input, buffers))
        )
