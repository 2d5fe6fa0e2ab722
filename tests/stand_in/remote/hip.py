"""HIP's module API as hip_runtime_api.h documents it, with the RDNA simulator as its GPUs.

Each `hip*` method gets the words that hip.c sends. The codes used here have the same numbers in
HIP as in CUDA. Like ROCm, and unlike tinygrad, it goes by a code object's metadata.
"""

# ruff: noqa: N802

import ctypes
import itertools
import math
import struct
import sys
from ctypes import c_int, c_uint64
from dataclasses import dataclass

import msgpack

from asmgen.errors import SimulatorFaultError
from asmgen_targets.rdna.simulator import load_kernel
from tests.stand_in.driver import store
from tests.stand_in.gpu import MEMORY, Context, RefusedError, Status, require

SEGMENT_NOTE, NOTE_METADATA, SHARED_OBJECT = 4, 32, 3
MAX_LDS_BYTES = 65536


@dataclass(eq=False)
class Module:
    context: Context
    metadata: dict
    kernel: object


def read_metadata(image):
    """The note that ROCm's loader finds through the program headers."""
    kind, table, count = struct.unpack_from("<16xH14xQ16xH", image)
    require(kind == SHARED_OBJECT, Status.INVALID_IMAGE)
    for entry in range(table, table + 56 * count, 56):
        segment, offset = struct.unpack_from("<I4xQ", image, entry)
        if segment == SEGMENT_NOTE:
            _, size, note, owner = struct.unpack_from("<III8s", image, offset)
            require((note, owner) == (NOTE_METADATA, b"AMDGPU\0\0"), Status.INVALID_IMAGE)
            return msgpack.unpackb(image[offset + 20 : offset + 20 + size])
    raise RefusedError(Status.INVALID_IMAGE)


class Runtime:
    def __init__(self, chips=("gfx1100", "gfx1100")):
        self.chips, self.contexts = chips, [Context(device) for device in range(len(chips))]
        self.initialized, self.device = False, 0
        self.modules, self.functions = {}, {}
        self._handles = itertools.count(0x1000, 0x10)

    def call(self, name, arguments):
        try:
            require(self.initialized or name == "hipInit", Status.NOT_INITIALIZED)
            getattr(self, name)(*arguments)
        except RefusedError as refusal:
            return refusal.status
        return Status.SUCCESS

    def _current(self):
        context = self.contexts[self.device]
        require(not context.fault, context.fault)
        return context

    def _register(self, result, table, thing):
        table[handle := next(self._handles)] = thing
        store(result, c_uint64, handle)

    def _view(self, address, size):
        self._current()
        require(any(each.owns(address, size) for each in self.contexts), Status.INVALID_VALUE)
        return MEMORY.view(address, size)

    def hipInit(self, flags):
        require(flags == 0, Status.INVALID_VALUE)
        require(self.chips, Status.NO_DEVICE)
        self.initialized = True

    def hipGetDevice(self, result):
        store(result, c_int, self.device)

    def hipSetDevice(self, device):
        require(device < len(self.chips), Status.INVALID_DEVICE)
        self.device = device

    def hipDeviceSynchronize(self):
        self._current()

    def hipMalloc(self, result, size):
        """No bytes are a null pointer, and no error."""
        context, address = self._current(), 0
        if size:
            context.allocations[address := MEMORY.allocate(size)] = size
            MEMORY.view(address, size)[:] = b"\xa5" * size
        store(result, c_uint64, address)

    def hipFree(self, address):
        if address:
            owners = [each for each in self.contexts if address in each.allocations]
            require(owners, Status.INVALID_VALUE)
            del owners[0].allocations[address]
            MEMORY.free(address)

    def hipMemcpyHtoD(self, destination, source, size):
        self._view(destination, size)[:] = ctypes.string_at(source, size)

    def hipMemcpyDtoH(self, destination, source, size):
        ctypes.memmove(destination, bytes(self._view(source, size)), size)

    def hipMemcpyDtoD(self, destination, source, size):
        require(abs(destination - source) >= size, Status.INVALID_VALUE)  # They may not overlap.
        self._view(destination, size)[:] = self._view(source, size)

    def hipModuleLoadData(self, result, address, size):
        context, image = self._current(), ctypes.string_at(address, size)
        metadata = read_metadata(image)
        target = f"amdgcn-amd-amdhsa--{self.chips[self.device]}"
        require(metadata["amdhsa.target"] == target, Status.NO_BINARY_FOR_GPU)
        (description,) = metadata["amdhsa.kernels"]
        self._register(result, self.modules, Module(context, description, load_kernel(image)))

    def hipModuleUnload(self, module):
        require(self.modules.pop(module, None), Status.INVALID_HANDLE)

    def hipModuleGetFunction(self, result, module, name):
        require(module in self.modules, Status.INVALID_HANDLE)
        name, metadata = ctypes.string_at(name).decode(), self.modules[module].metadata
        require(name == metadata[".name"], Status.NOT_FOUND)
        require(metadata[".symbol"] == f"{self.modules[module].kernel.name}.kd", Status.NOT_FOUND)
        self._register(result, self.functions, module)

    def hipModuleLaunchKernel(self, function, *words):
        grid, block, (shared_bytes, stream, address, size) = words[:3], words[3:6], words[6:]
        context, module = self._current(), self.modules.get(self.functions.get(function))
        require(module and module.context is context and stream == 0, Status.INVALID_HANDLE)
        metadata, arguments = module.metadata, ctypes.string_at(address, size)
        end = max((each[".offset"] + each[".size"] for each in metadata[".args"]), default=0)
        for holds in (
            all(0 < blocks * threads < 2**32 for blocks, threads in zip(grid, block, strict=True)),
            math.prod(block) <= metadata[".max_flat_workgroup_size"],
            list(block) == metadata.get(".reqd_workgroup_size", list(block)),
            shared_bytes + metadata[".group_segment_fixed_size"] <= MAX_LDS_BYTES,
            end <= size <= metadata[".kernarg_segment_size"],
        ):
            require(holds, Status.INVALID_VALUE)
        try:
            for each in metadata[".args"]:
                if each[".value_kind"] == "global_buffer":
                    (pointer,) = struct.unpack_from("<Q", arguments, each[".offset"])
                    if MEMORY.find(pointer) and not context.owns(pointer):
                        raise SimulatorFaultError(f"{each['.name']} points into another device")
            module.kernel.launch(MEMORY, grid, block, arguments)
        except SimulatorFaultError as error:
            print(f"stand-in GPU: {error}", file=sys.stderr)
            context.fault = Status.ILLEGAL_ADDRESS
