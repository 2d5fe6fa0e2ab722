"""The CUDA driver API as cuda.h documents it, as far as our launchers and tinygrad use it.

Each `cu*` method has the name of the symbol that it stands for. A parameter annotated `int32`
is a C `int`, `unsigned` or enum; any other is a pointer, a handle or a `size_t`. Work is done at
once, but a kernel's fault is reported late, as it is on a GPU. Other functions are NOT_SUPPORTED.
"""

# ruff: noqa: N802

import collections
import ctypes
import functools
import inspect
import itertools
import json
import os
import threading
import time
from ctypes import c_float, c_int, c_uint, c_uint64
from dataclasses import dataclass, field

from tinygrad.runtime.autogen.cuda import CUDA_KERNEL_NODE_PARAMS_v1, CUDA_MEMCPY3D_v2

from tests.stand_in.gpu import (
    MAX_OPTIN_SHARED_BYTES,
    MAX_SHARED_BYTES,
    MEMORY,
    Context,
    Event,
    Function,
    Graph,
    GraphInstance,
    Launch,
    Module,
    Node,
    RefusedError,
    Status,
    compile_ptx,
    require,
)
from tests.stand_in.library import SETTINGS_VARIABLE

int32 = c_uint

JIT_INFO_LOG_SIZE, JIT_ERROR_LOG, JIT_ERROR_LOG_SIZE = 4, 5, 6
LAUNCH_END, LAUNCH_BUFFER_POINTER, LAUNCH_BUFFER_SIZE = 0, 1, 2
ATTRIBUTE_CAPABILITY_MAJOR, ATTRIBUTE_CAPABILITY_MINOR = 75, 76
ATTRIBUTE_MAX_DYNAMIC_SHARED = 8
MEMORY_TYPE_DEVICE = 2
WORKS_BEFORE_INIT = {"cuInit", "cuDriverGetVersion", "cuGetErrorName", "cuGetErrorString"}


@dataclass
class Settings:
    capabilities: list[int] = field(default_factory=lambda: [89, 89])  # One for each GPU.
    memory_bytes: int = 1 << 30
    ptx_version: list[int] = field(default_factory=lambda: [9, 0])
    failures: dict[str, int] = field(default_factory=dict)  # The status that a function returns.


def store(address, kind, value):
    require(address, Status.INVALID_VALUE)
    kind.from_address(address).value = value


def words(address, count):
    return (c_uint64 * count).from_address(address) if count else []


@functools.cache
def lasting_string(text):
    return ctypes.create_string_buffer(text.encode())


class ThreadState(threading.local):
    def __init__(self):
        self.contexts = []


class Driver:
    def __init__(self, settings):
        self.settings = settings
        self.calls = collections.Counter()
        self.initialized = False
        self.thread = ThreadState()
        self.objects = {}
        self.primary_contexts = {}
        self.host_allocations = {}
        self._handles = itertools.count(0x1000, 0x10)

    def call(self, name, arguments):
        self.calls[name] += 1
        try:
            require(name not in self.settings.failures, self.settings.failures.get(name))
            require(hasattr(self, name), Status.NOT_SUPPORTED)
            require(self.initialized or name in WORKS_BEFORE_INIT, Status.NOT_INITIALIZED)
            masks = _argument_masks(name)
            getattr(self, name)(*(w & mask for w, mask in zip(arguments, masks, strict=False)))
        except RefusedError as refusal:
            return refusal.status
        return Status.SUCCESS

    def count(self, kind):
        """How many objects of a kind are alive."""
        return sum(isinstance(thing, kind) for thing in list(self.objects.values()))

    def _register(self, result, thing):
        handle = next(self._handles)
        store(result, c_uint64, handle)
        self.objects[handle] = thing
        return handle

    def _find(self, handle, kind):
        status = Status.INVALID_CONTEXT if kind is Context else Status.INVALID_HANDLE
        require(isinstance(self.objects.get(handle), kind), status)
        return self.objects[handle]

    def _current(self, stream=0):
        require(self.thread.contexts, Status.INVALID_CONTEXT)
        require(stream == 0, Status.INVALID_HANDLE)  # Only the default stream exists.
        context = self.objects[self.thread.contexts[-1]]
        require(not context.fault, context.fault)
        return context

    def _capability(self, device):
        require(device < len(self.settings.capabilities), Status.INVALID_DEVICE)
        return self.settings.capabilities[device]

    # The driver and its devices.

    def cuInit(self, flags: int32):
        require(flags == 0, Status.INVALID_VALUE)
        require(self.settings.capabilities, Status.NO_DEVICE)
        self.initialized = True

    def cuDriverGetVersion(self, result):
        store(result, c_int, 13000)

    def cuGetErrorName(self, status: int32, result):
        text = lasting_string(f"CUDA_ERROR_{Status(status).name}")
        store(result, c_uint64, ctypes.addressof(text))

    def cuGetErrorString(self, status: int32, result):
        text = lasting_string(Status(status).name.lower().replace("_", " "))
        store(result, c_uint64, ctypes.addressof(text))

    def cuDeviceGetCount(self, result):
        store(result, c_int, len(self.settings.capabilities))

    def cuDeviceGet(self, result, ordinal: int32):
        self._capability(ordinal)
        store(result, c_int, ordinal)

    def cuDeviceGetName(self, result, size: int32, device: int32):
        self._capability(device)
        store(result, ctypes.c_char * size, b"Stand-in GPU"[: size - 1])

    def cuDeviceGetAttribute(self, result, attribute: int32, device: int32):
        major, minor = divmod(self._capability(device), 10)
        known = {ATTRIBUTE_CAPABILITY_MAJOR: major, ATTRIBUTE_CAPABILITY_MINOR: minor}
        require(attribute in known, Status.NOT_SUPPORTED)
        store(result, c_int, known[attribute])

    def cuDeviceComputeCapability(self, major, minor, device: int32):
        self.cuDeviceGetAttribute(major, ATTRIBUTE_CAPABILITY_MAJOR, device)
        self.cuDeviceGetAttribute(minor, ATTRIBUTE_CAPABILITY_MINOR, device)

    def cuDeviceCanAccessPeer(self, result, device: int32, peer: int32):
        store(result, c_int, 0)

    # Contexts.

    def cuCtxCreate_v2(self, result, flags: int32, device: int32):
        self._capability(device)
        self.thread.contexts.append(self._register(result, Context(device)))

    def cuDevicePrimaryCtxRetain(self, result, device: int32):
        self._capability(device)
        if device not in self.primary_contexts:
            self.primary_contexts[device] = self._register(result, Context(device))
        store(result, c_uint64, self.primary_contexts[device])  # It does not become current.

    def cuDevicePrimaryCtxRelease_v2(self, device: int32):
        require(device in self.primary_contexts, Status.INVALID_CONTEXT)

    def cuCtxPushCurrent_v2(self, context):
        self._find(context, Context)
        self.thread.contexts.append(context)

    def cuCtxPopCurrent_v2(self, result):
        require(self.thread.contexts, Status.INVALID_CONTEXT)
        context = self.thread.contexts.pop()
        if result:
            store(result, c_uint64, context)

    def cuCtxSetCurrent(self, context):
        if context:
            self._find(context, Context)
        self.thread.contexts[-1:] = [context] if context else []

    def cuCtxSynchronize(self):
        self._current()

    # Memory.

    def cuMemAlloc_v2(self, result, size):
        context = self._current()
        require(size, Status.INVALID_VALUE)
        used = sum(context.allocations.values())
        require(used + size <= self.settings.memory_bytes, Status.OUT_OF_MEMORY)
        address = MEMORY.allocate(size)
        MEMORY.view(address, size)[:] = b"\xa5" * size  # The memory is not cleared.
        context.allocations[address] = size
        store(result, c_uint64, address)

    def cuMemFree_v2(self, address):
        self._current()
        owners = [context for context in self._contexts() if address in context.allocations]
        require(owners, Status.INVALID_VALUE)
        del owners[0].allocations[address]
        MEMORY.free(address)

    def cuMemHostAlloc(self, result, size, flags: int32):
        self._current()
        memory = ctypes.create_string_buffer(size)
        self.host_allocations[ctypes.addressof(memory)] = memory
        store(result, c_uint64, ctypes.addressof(memory))

    def cuMemFreeHost(self, address):
        require(self.host_allocations.pop(address, None) is not None, Status.INVALID_VALUE)

    def _contexts(self):
        return [thing for thing in list(self.objects.values()) if isinstance(thing, Context)]

    def _view(self, address, size, context=None):
        """With unified addressing, a copy may name the memory of any context."""
        allowed = context.owns(address, size) if context else MEMORY.find(address, size)
        require(allowed, Status.INVALID_VALUE)
        return MEMORY.view(address, size)

    def cuMemcpyHtoDAsync_v2(self, destination, source, size, stream):
        self._current(stream)
        self._view(destination, size)[:] = ctypes.string_at(source, size)

    def cuMemcpyHtoD_v2(self, destination, source, size):
        self.cuMemcpyHtoDAsync_v2(destination, source, size, 0)

    def cuMemcpyDtoH_v2(self, destination, source, size):
        self._current()
        ctypes.memmove(destination, bytes(self._view(source, size)), size)

    def cuMemcpyDtoDAsync_v2(self, destination, source, size, stream):
        self._current(stream)
        self._view(destination, size)[:] = self._view(source, size)

    def cuMemcpyPeer(self, destination, destination_context, source, source_context, size):
        self._current()
        data = self._view(source, size, self._find(source_context, Context))
        self._view(destination, size, self._find(destination_context, Context))[:] = data

    # Modules and launches.

    def cuModuleLoadDataEx(self, result, image, option_count: int32, options, values):
        context = self._current()
        keys = list((c_uint * option_count).from_address(options)) if option_count else []
        log = b""
        try:
            text, capability = ctypes.string_at(image).decode(), self._capability(context.device)
            kernels = compile_ptx(text, capability, self.settings.ptx_version)
            self._register(result, Module(context, kernels))
        except RefusedError as refusal:
            log = refusal.log.encode()
            raise
        finally:
            self._write_logs(keys, words(values, option_count), log)

    def _write_logs(self, keys, values, log):
        """A log's size goes in as its room, and comes out as its length."""
        if JIT_INFO_LOG_SIZE in keys:
            values[keys.index(JIT_INFO_LOG_SIZE)] = 0
        if JIT_ERROR_LOG in keys:
            room = values[keys.index(JIT_ERROR_LOG_SIZE)]
            store(values[keys.index(JIT_ERROR_LOG)], ctypes.c_char * room, log := log[: room - 1])
            values[keys.index(JIT_ERROR_LOG_SIZE)] = len(log)

    def cuModuleLoadData(self, result, image):
        self.cuModuleLoadDataEx(result, image, 0, 0, 0)

    def cuModuleUnload(self, module):
        self._current()
        self._find(module, Module).loaded = False
        del self.objects[module]

    def cuModuleGetFunction(self, result, module, name):
        self._current()
        module, name = self._find(module, Module), ctypes.string_at(name).decode()
        require(name in module.kernels, Status.NOT_FOUND)
        kernel = module.kernels[name]
        self._register(result, Function(module, kernel, MAX_SHARED_BYTES - kernel.shared_bytes))

    def cuFuncSetAttribute(self, function, attribute: int32, value: int32):
        function = self._find(function, Function)
        require(attribute == ATTRIBUTE_MAX_DYNAMIC_SHARED, Status.NOT_SUPPORTED)
        most = MAX_OPTIN_SHARED_BYTES[self._capability(function.module.context.device)]
        require(function.kernel.shared_bytes + value <= most, Status.INVALID_VALUE)
        function.max_dynamic_shared_bytes = value

    def _prepare_launch(self, function, grid, block, shared_bytes, parameters, extra):
        function = self._find(function, Function)
        require(not (parameters and extra), Status.INVALID_VALUE)
        require(not parameters, Status.NOT_SUPPORTED)
        settings = {}
        while extra and (key := words(extra, 1)[0]) != LAUNCH_END:
            settings[key], extra = words(extra, 2)[1], extra + 16
        arguments = b""
        if settings:
            expected = {LAUNCH_BUFFER_POINTER, LAUNCH_BUFFER_SIZE}
            require(set(settings) == expected, Status.INVALID_VALUE)
            size = words(settings[LAUNCH_BUFFER_SIZE], 1)[0]
            arguments = ctypes.string_at(settings[LAUNCH_BUFFER_POINTER], size)
        return Launch(function, grid, block, shared_bytes, arguments)

    def cuLaunchKernel(
        self,
        function,
        grid_x: int32,
        grid_y: int32,
        grid_z: int32,
        block_x: int32,
        block_y: int32,
        block_z: int32,
        shared_bytes: int32,
        stream,
        parameters,
        extra,
    ):
        context = self._current(stream)
        grid, block = (grid_x, grid_y, grid_z), (block_x, block_y, block_z)
        launch = self._prepare_launch(function, grid, block, shared_bytes, parameters, extra)
        require(launch.function.module.context is context, Status.INVALID_HANDLE)
        launch.run()

    # Events.

    def cuEventCreate(self, result, flags: int32):
        self._register(result, Event(self._current()))

    def cuEventRecord(self, event, stream):
        event = self._find(event, Event)
        require(event.context is self._current(stream), Status.INVALID_HANDLE)
        event.time = time.perf_counter()

    def cuEventSynchronize(self, event):
        fault = self._find(event, Event).context.fault
        require(not fault, fault)

    def cuStreamWaitEvent(self, stream, event, flags: int32):
        self._current(stream)
        self._find(event, Event)

    def cuEventElapsedTime(self, result, start, end):
        start, end = self._find(start, Event), self._find(end, Event)
        require(None not in (start.time, end.time), Status.INVALID_HANDLE)
        store(result, c_float, 1000 * (end.time - start.time))

    cuEventElapsedTime_v2 = cuEventElapsedTime  # noqa: N815

    def cuEventDestroy_v2(self, event):
        self._find(event, Event)
        del self.objects[event]

    # Graphs. A node's parameters are copied during the call that sets them.

    def _kernel_action(self, parameters):
        node = CUDA_KERNEL_NODE_PARAMS_v1.from_address(parameters)
        function, pointers, extra = (
            ctypes.cast(pointer, ctypes.c_void_p).value or 0
            for pointer in (node.func, node.kernelParams, node.extra)
        )
        grid = (node.gridDimX, node.gridDimY, node.gridDimZ)
        block = (node.blockDimX, node.blockDimY, node.blockDimZ)
        return self._prepare_launch(function, grid, block, node.sharedMemBytes, pointers, extra).run

    def _copy_action(self, parameters):
        node = CUDA_MEMCPY3D_v2.from_address(parameters)
        require(
            node.srcMemoryType == node.dstMemoryType == MEMORY_TYPE_DEVICE, Status.NOT_SUPPORTED
        )
        require(node.Height == node.Depth == 1, Status.NOT_SUPPORTED)
        arguments = node.dstDevice, node.srcDevice, node.WidthInBytes, 0
        return functools.partial(self.cuMemcpyDtoDAsync_v2, *arguments)

    def _add_node(self, result, graph, dependencies, count, action):
        graph = self._find(graph, Graph)
        node = Node(action, [self._find(handle, Node) for handle in words(dependencies, count)])
        require(len(set(node.dependencies)) == count, Status.INVALID_VALUE)
        require(set(node.dependencies) <= set(graph.nodes), Status.INVALID_VALUE)
        graph.nodes.append(node)
        self._register(result, node)

    def _update_node(self, instance, node, action):
        instance, node = self._find(instance, GraphInstance), self._find(node, Node)
        require(node in instance.actions, Status.INVALID_VALUE)
        instance.actions[node] = action

    def cuGraphCreate(self, result, flags: int32):
        self._register(result, Graph())

    def cuGraphAddKernelNode(self, result, graph, dependencies, count, parameters):
        self._current()
        self._add_node(result, graph, dependencies, count, self._kernel_action(parameters))

    def cuGraphAddMemcpyNode(self, result, graph, dependencies, count, parameters, context):
        self._find(context, Context)
        self._add_node(result, graph, dependencies, count, self._copy_action(parameters))

    def cuGraphInstantiate_v2(self, result, graph, error_node, log, log_size):
        self._current()
        self._register(result, GraphInstance(self._find(graph, Graph)))

    def cuGraphExecKernelNodeSetParams(self, instance, node, parameters):
        self._update_node(instance, node, self._kernel_action(parameters))

    def cuGraphExecMemcpyNodeSetParams(self, instance, node, parameters, context):
        self._update_node(instance, node, self._copy_action(parameters))

    def cuGraphLaunch(self, instance, stream):
        self._current(stream)
        self._find(instance, GraphInstance).run()

    def cuGraphDestroy(self, graph):
        self._find(graph, Graph)
        del self.objects[graph]

    def cuGraphExecDestroy(self, instance):
        self._find(instance, GraphInstance)
        del self.objects[instance]


@functools.cache
def _argument_masks(name):
    _, *parameters = inspect.signature(getattr(Driver, name)).parameters.values()
    return [2**32 - 1 if parameter.annotation is int32 else 2**64 - 1 for parameter in parameters]


DRIVER = Driver(Settings(**json.loads(os.environ.get(SETTINGS_VARIABLE, "{}"))))


def dispatch(name, arguments):
    """Called by shim.c, with the address of eleven words."""
    return DRIVER.call(name, words(arguments, 11))
