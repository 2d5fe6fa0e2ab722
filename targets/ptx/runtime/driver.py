"""The part of the CUDA driver API that the PTX device needs."""

from typing import Any, Protocol, Self

from asmgen.compiler.limits import Shape


class Driver(Protocol):
    """One GPU's primary context, which is the one that PyTorch and other libraries share.

    Call the methods inside `with driver:`, which makes the context current on this thread and
    then restores the one before. All work goes to the default stream, so it runs in order.
    A refused call raises `DriverError`.
    """

    def __enter__(self) -> Self: ...

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None: ...

    def allocate(self, size: int) -> int: ...

    def free(self, address: int) -> None: ...

    def copy_in(self, destination: int, source: memoryview) -> None: ...

    def copy_out(self, destination: memoryview, source: int) -> None: ...

    def copy(self, destination: int, source: int, size: int, source_driver: Self) -> None:
        """Copy from this GPU or another, in order with the work on both."""

    def load(self, ptx: bytes) -> Any:
        """Compile `ptx`, which ends with a NUL, into a module. An error includes the JIT's log."""

    def unload(self, module: Any) -> None: ...

    def find_function(self, module: Any, name: str) -> Any: ...

    def allow_shared(self, function: Any, size: int) -> None:
        """Let launches ask for `size` bytes of dynamic shared memory, even past 48 KiB."""

    def launch(
        self, function: Any, grid: Shape, block: Shape, shared: int, arguments: bytes
    ) -> None:
        """`shared` is the bytes of dynamic shared memory that each block gets."""

    def time_launch(
        self, function: Any, grid: Shape, block: Shape, shared: int, arguments: bytes
    ) -> float:
        """Launch and wait. The result is the time on the GPU, in seconds."""

    def synchronize(self) -> None: ...
