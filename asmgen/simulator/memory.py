"""The simulated device's global memory."""

import bisect
import contextlib
import functools
import mmap
import os
import sys
import threading
import weakref
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asmgen.errors import SimulatorFaultError

ALIGNMENT = 256
# Allocations lie far apart and an address is never used twice, so neither a wild index nor a
# pointer to freed memory lands in another buffer.
_FIRST_ADDRESS = 1 << 44
_GAP = 1 << 24
# From this size on a buffer has pages of its own. They go back to the system when it is freed, and
# a profiler does not take them for the program's heap.
_MAPPED_BYTES = 1 << 20
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Allocation(NamedTuple):
    """A range of device addresses and the host memory behind it."""

    address: int
    size: int
    host_address: int
    data: memoryview

    def copy(self) -> "Allocation":
        """The same addresses and contents, in new host memory."""
        host_address, data = host_buffer(self.size)
        data[:] = self.data
        return Allocation(self.address, self.size, host_address, data)


def host_buffer(size: int) -> tuple[int, memoryview]:
    """Aligned, zeroed host memory, as its address and a view that keeps it alive."""
    try:
        if size < _MAPPED_BYTES:
            array = np.zeros(size + ALIGNMENT, np.uint8)
        else:
            array = np.frombuffer(_map(size), np.uint8)
    except (MemoryError, ValueError, OverflowError, OSError):
        raise MemoryError(f"the simulator cannot allocate {size} bytes") from None
    address = array.ctypes.data
    padding = -address % ALIGNMENT
    return address + padding, array.data[padding : padding + size]


def _map(size: int) -> mmap.mmap:
    pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with contextlib.suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
    return pages


@functools.cache
def capacity() -> int:
    """The bytes that a process's devices may hold in all: most of the host's memory.

    The operating system would promise more, and kill the process when it came to use them.
    """
    limits = [sys.maxsize]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0) // 8 * 7


def bytes_in_use() -> int:
    """What the devices of this process hold in all."""
    with _memories_lock:
        return sum(memory.used for memory in _memories)


_memories: "weakref.WeakSet[Memory]" = weakref.WeakSet()
_memories_lock = threading.RLock()


class Memory:
    """The allocations of one device."""

    def __init__(self, first_address: int = _FIRST_ADDRESS) -> None:
        self._allocations: dict[int, Allocation] = {}
        self._addresses: list[int] = []
        self._next_address = first_address
        # Reentrant, because the garbage collector may free a buffer at any moment.
        self._lock = threading.RLock()
        self.used = 0

    def allocate(self, size: int) -> int:
        """The device address of `size` new bytes."""
        if size < 0:
            raise ValueError(f"cannot allocate {size} bytes")
        if size > (left := capacity() - bytes_in_use()):
            raise MemoryError(f"the simulator cannot allocate {size} bytes: {left} are left")
        return self.adopt(host_buffer(size)[1])

    def adopt(self, data: memoryview) -> int:
        """The device address of host memory that is writable, and aligned as `host_buffer`'s is."""
        host_address, size = np.frombuffer(data, np.uint8).ctypes.data, len(data)
        with _memories_lock:
            _memories.add(self)
        with self._lock:
            self.used += size
            address = self._next_address
            self._next_address += (size // _GAP + 2) * _GAP
            self._allocations[address] = Allocation(address, size, host_address, data)
            self._addresses.append(address)
        return address

    def free(self, address: int) -> None:
        with self._lock:
            if (allocation := self._allocations.pop(address, None)) is None:
                raise SimulatorFaultError(f"cannot free {address:#x}: no allocation starts there")
            self.used -= allocation.size
            del self._addresses[bisect.bisect_left(self._addresses, address)]

    def find(self, address: int, size: int = 0) -> Allocation | None:
        """The allocation that holds all the `size` bytes at `address`."""
        found = self._allocations.get(address)
        if found is None:
            with self._lock:
                index = bisect.bisect_right(self._addresses, address) - 1
                found = self._allocations.get(self._addresses[index]) if index >= 0 else None
        if found is None or not 0 <= size <= found.address + found.size - address:
            return None
        return found

    def view(self, address: int, size: int) -> memoryview:
        """The `size` bytes at `address`, to read or write."""
        allocation = self.find(address, size)
        if allocation is None:
            raise SimulatorFaultError(f"{size} bytes at {address:#x} are outside every allocation")
        offset = address - allocation.address
        return allocation.data[offset : offset + size]
