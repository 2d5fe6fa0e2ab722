"""What the stand-in driver's handles refer to: contexts, kernels, launches and graphs."""

import enum
import math
import re
import sys
from dataclasses import dataclass, field

from asmgen.errors import CompileError, SimulatorFaultError
from asmgen.simulator.memory import Memory
from asmgen_targets.ptx.simulator import load_module

# From the CUDA C++ Programming Guide's table of compute capabilities. They are written out here,
# not imported, because the stand-in judges the code that holds the other copy.
MAX_GRID = (2147483647, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)
MAX_THREADS = 1024
MAX_SHARED_BYTES = 49152
# What a function can be allowed, by compute capability.
MAX_OPTIN_SHARED_BYTES = {75: 65536, 80: 166912, 86: 101376, 89: 101376, 90: 232448}

# All contexts share one address space, as they do under unified addressing.
MEMORY = Memory()


class Status(enum.IntEnum):
    """CUresult, from cuda.h."""

    SUCCESS = 0
    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    NOT_INITIALIZED = 3
    STUB_LIBRARY = 34
    NO_DEVICE = 100
    INVALID_DEVICE = 101
    INVALID_IMAGE = 200
    INVALID_CONTEXT = 201
    NO_BINARY_FOR_GPU = 209
    INVALID_PTX = 218
    UNSUPPORTED_PTX_VERSION = 222
    INVALID_HANDLE = 400
    NOT_FOUND = 500
    ILLEGAL_ADDRESS = 700
    LAUNCH_OUT_OF_RESOURCES = 701
    NOT_SUPPORTED = 801
    SYSTEM_DRIVER_MISMATCH = 803
    UNKNOWN = 999


class RefusedError(Exception):
    """A call fails with `status`. `log` is what the JIT compiler would have written."""

    def __init__(self, status, log=""):
        self.status, self.log = Status(status), log


def require(condition, status, log=""):
    if not condition:
        raise RefusedError(status, log)


@dataclass(eq=False)
class Context:
    device: int
    allocations: dict[int, int] = field(default_factory=dict)
    # A kernel's fault is not reported by its launch, but by every later call in the context.
    fault: Status = Status.SUCCESS

    def owns(self, address, size=1):
        allocation = MEMORY.find(address, size)
        return allocation is not None and allocation.address in self.allocations


@dataclass(eq=False)
class Module:
    context: Context
    kernels: dict
    loaded: bool = True


@dataclass(eq=False)
class Function:
    module: Module
    kernel: object
    max_dynamic_shared_bytes: int


@dataclass(eq=False)
class Event:
    context: Context
    time: float | None = None


def compile_ptx(text, capability, newest_version):
    """The kernels of `text`, or a refusal with a log in the format of the driver's JIT."""

    def log(line, message):
        return f"ptxas application ptx input, line {line}; error   : {message}"

    def directive(pattern):
        match = re.search(pattern, text, re.MULTILINE)
        require(match, Status.INVALID_PTX, log(1, "Missing .version or .target directive"))
        return match.groups(), text.count("\n", 0, match.start()) + 1

    version, line = directive(r"^[ \t]*\.version\s+(\d+)\.(\d+)")
    message = log(line, f"Unsupported .version {'.'.join(version)}")
    require(list(map(int, version)) <= newest_version, Status.UNSUPPORTED_PTX_VERSION, message)
    (target,), line = directive(r"^[ \t]*\.target\s+sm_(\d+)")
    message = log(line, "SM version specified by .target is higher than default SM version assumed")
    require(int(target) <= capability, Status.INVALID_PTX, message)
    try:
        kernels = load_module(re.sub("//.*", "", text))  # A driver reads no comment.
    except CompileError as error:
        line = re.search(r"line (\d+)", str(error))
        raise RefusedError(
            Status.INVALID_PTX, log(line[1] if line else 1, "Syntax error")
        ) from None
    for name, kernel in kernels.items():
        message = f"ptxas error   : Entry function '{name}' uses too much shared data"
        require(kernel.shared_bytes <= MAX_SHARED_BYTES, Status.INVALID_PTX, message)
    return kernels


@dataclass(frozen=True)
class Launch:
    function: Function
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    dynamic_shared_bytes: int
    arguments: bytes

    def check(self):
        kernel, threads = self.function.kernel, math.prod(self.block)
        require(self.function.module.loaded, Status.INVALID_HANDLE)
        for size, limit in zip(self.grid + self.block, MAX_GRID + MAX_BLOCK, strict=True):
            require(1 <= size <= limit, Status.INVALID_VALUE)
        require(threads <= MAX_THREADS, Status.INVALID_VALUE)
        require(kernel.required_block in (None, self.block), Status.INVALID_VALUE)
        require(threads <= (kernel.max_threads or MAX_THREADS), Status.INVALID_VALUE)
        most = self.function.max_dynamic_shared_bytes
        require(self.dynamic_shared_bytes <= most, Status.INVALID_VALUE)
        size = max((p.offset + p.size for p in kernel.parameters), default=0)
        require(len(self.arguments) == size, Status.LAUNCH_OUT_OF_RESOURCES)

    def run(self):
        self.check()
        context, kernel = self.function.module.context, self.function.kernel
        if self.dynamic_shared_bytes:
            kernel = kernel.with_dynamic_shared(self.dynamic_shared_bytes)
        try:
            for parameter in kernel.parameters:
                data = self.arguments[parameter.offset : parameter.offset + parameter.size]
                value = int.from_bytes(data, "little")
                if MEMORY.find(value) and not context.owns(value):
                    raise SimulatorFaultError(f"{parameter.name} points into another context")
            kernel.launch(MEMORY, self.grid, self.block, self.arguments)
        except SimulatorFaultError as error:
            print(f"stand-in GPU: {error}", file=sys.stderr)
            context.fault = Status.ILLEGAL_ADDRESS


@dataclass(eq=False)
class Node:
    action: object  # Called with no arguments.
    dependencies: list["Node"]


@dataclass(eq=False)
class Graph:
    nodes: list[Node] = field(default_factory=list)


class GraphInstance:
    """A graph as it was when instantiated, with the updates made since."""

    def __init__(self, graph):
        self.actions = {node: node.action for node in graph.nodes}

    def run(self):
        """Run the latest node that is ready, each time, so that a missing dependency shows."""
        waiting = list(self.actions)
        while waiting:
            node = next(n for n in reversed(waiting) if set(n.dependencies).isdisjoint(waiting))
            waiting.remove(node)
            self.actions[node]()
