"""What an export's `manifest.json` says. docs/export-format.md is the specification.

The fields of these classes are the keys of the JSON, so they are a stored format: version 1 must
open in every later release. Sizes of memory and offsets are in bytes.

A host allocates the buffers and fills the stored ones. To call a function it checks the sizes and
the conditions, copies the inputs to their views, runs the steps in order, and copies the outputs
and the written inputs back.
"""

import math
from dataclasses import dataclass, field
from typing import Literal

from asmgen.frontend.symbolic.expressions import Expression, Size

FORMAT = "asmgen-export"
VERSION = 2  # The newest that this release reads.
MANIFEST_FILE = "manifest.json"
WEIGHTS_FILE = "weights.safetensors"
# A file in here stands for the one with the same path in the export: a save has yet to move it.
PENDING_FOLDER = ".asmgen-pending"
# A host starts each buffer at a multiple of this.
BUFFER_ALIGNMENT = 256
MAX_DEVICES = 64

ITEM_SIZES = {
    **dict.fromkeys(("bool", "int8", "uint8"), 1),
    **dict.fromkeys(("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"), 1),
    **dict.fromkeys(("int16", "uint16", "float16", "bfloat16"), 2),
    **dict.fromkeys(("int32", "uint32", "float32"), 4),
    **dict.fromkeys(("int64", "uint64", "float64"), 8),
}


@dataclass(frozen=True)
class File:
    """A file of the export. Its path is relative to the folder, with `/` between the parts.

    A large file also has an `xxh128`, which finds damage ten times as fast.
    """

    path: str
    size: int
    sha256: str
    xxh128: str | None = field(default=None, metadata={"optional": True})


@dataclass(frozen=True)
class Buffer:
    """Memory that lasts as long as the module.

    No step writes a weight. State keeps what is written from call to call. Both start as the
    tensor of the same name in `file`, whose data begins at `file_offset`. An arena has no file,
    and holds the inputs, outputs and scratch buffers of one call.
    """

    name: str
    kind: Literal["weight", "state", "arena"]
    device: int
    dtype: str
    shape: tuple[int, ...]
    file: str | None = None
    file_offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape) * ITEM_SIZES[self.dtype]


@dataclass(frozen=True)
class View:
    """A place in a buffer. Whatever uses the view says how far it reaches."""

    buffer: str
    offset: int


@dataclass(frozen=True)
class BufferParameter:
    """A pointer that a kernel takes. It stays within `extent` bytes, whatever its scalars are."""

    extent: int
    alignment: int
    written: bool


@dataclass(frozen=True)
class ScalarParameter:
    """An integer that a kernel takes, and the values that it was compiled for."""

    dtype: str
    minimum: int
    maximum: int


@dataclass(frozen=True)
class Kernel:
    """Compiled code, whose arguments are its pointers and then its scalars, as in a C struct.

    `name` is a C identifier that no other kernel of the export has, in any letter case. `symbol`
    is the entry point in the binary. Each launch asks for `dynamic_shared_bytes`, beyond the shared
    memory that the binary declares.
    """

    name: str
    symbol: str
    assembly: str
    binary: str
    buffers: tuple[BufferParameter, ...]
    scalars: tuple[ScalarParameter, ...]
    max_grid: tuple[int, ...]
    max_block: tuple[int, ...]
    dynamic_shared_bytes: int = field(default=0, metadata={"optional": True})


@dataclass(frozen=True)
class Launch:
    """Runs a kernel on `device`, unless an axis of the grid, which counts blocks, is 0 or less."""

    kernel: str
    device: int
    grid: tuple[Expression, ...]
    block: tuple[Expression, ...]
    buffers: tuple[View, ...]
    scalars: tuple[Expression, ...]
    kind: Literal["launch"] = "launch"


@dataclass(frozen=True)
class Copy:
    """Copies between views that do not overlap, and that may be on different devices."""

    destination: View
    source: View
    size: int
    kind: Literal["copy"] = "copy"


@dataclass(frozen=True)
class Array:
    """A tensor that a function takes or gives.

    The caller's array is dense and has `shape`. At `view` it is the leading corner of a row-major
    array of the shape `capacity`. An empty array has no view. An input that is `written` is copied
    back to the caller.
    """

    name: str
    dtype: str
    shape: tuple[Expression, ...]
    capacity: tuple[int, ...]
    view: View | None
    written: bool = False
    kind: Literal["array"] = "array"

    @property
    def extent(self) -> int:
        return math.prod(self.capacity) * ITEM_SIZES[self.dtype]


@dataclass(frozen=True)
class Integer:
    """An input that gives the value of the size called `size`."""

    name: str
    size: str
    kind: Literal["integer"] = "integer"


@dataclass(frozen=True)
class Function:
    """Each size is an `Integer` input, or by itself an axis of an input's shape.

    A call is allowed if each size is within its bounds and no condition is 0.
    """

    name: str
    sizes: tuple[Size, ...]
    conditions: tuple[Expression, ...]
    inputs: tuple[Array | Integer, ...]
    outputs: tuple[Array, ...]
    steps: tuple[Launch | Copy, ...]


@dataclass(frozen=True)
class Manifest:
    """`files` are needed to run, and are checked at load. `host_files` are the user's to edit.

    The devices are numbered from 0 to `devices - 1`. A host may put several on one GPU.
    """

    name: str
    target: str
    arch: str
    devices: int
    functions: tuple[Function, ...]
    buffers: tuple[Buffer, ...]
    kernels: tuple[Kernel, ...]
    files: tuple[File, ...]
    host_files: tuple[File, ...] = ()

    @property
    def version(self) -> int:
        """The oldest version whose readers run this correctly."""
        return 2 if any(kernel.dynamic_shared_bytes for kernel in self.kernels) else 1
