"""The tensor functions that users give as the references of their kernels, and a way to run one."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from tinygrad.helpers import Context
from tinygrad.tensor import Tensor
from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from asmgen.bridge.capture.surroundings import environment
from asmgen.bridge.edit import DUMP, OVERRIDE
from asmgen.frontend.buffers import Buffers
from asmgen.frontend.handwritten.carrier import Handwritten, TensorType
from asmgen.frontend.numpy_types import Array


class Reference:
    """`function` takes `arguments`, with a tensor in the place of each `TensorType`."""

    def __init__(
        self, kernel: Handwritten, function: Callable[..., Any], arguments: Sequence[Any]
    ) -> None:
        self.kernel, self._function, self._arguments = kernel, function, arguments

    def results(self, device: str, inputs: Buffers) -> dict[int, Array | None]:
        """The right bytes of some tensors after a launch, by position. None allows anything."""
        kernel = self.kernel
        # An edit must not judge, and the program may be in the midst of a TinyJit's capture.
        with environment(**{DUMP: "", OVERRIDE: ""}), Context(CAPTURING=0, DEBUG=0):  # type: ignore[no-untyped-call]
            tensors = (_tensor(x, device, inputs[at]) for at, x in enumerate(kernel.tensors))
            given = self._function(
                *(next(tensors) if isinstance(x, TensorType) else x for x in self._arguments)
            )
            results = list(given) if isinstance(given, tuple | list) else [given]
            if len(results) > len(kernel.writes) or all(each is None for each in results):
                raise kernel.line.error(
                    f"the reference must give a Tensor for each that {kernel.name} writes, "
                    f"and those are at the positions {list(kernel.writes)}"
                )
            pairs = zip(kernel.writes, results, strict=False)
            return {at: None if x is None else self._bytes(x, at, device) for at, x in pairs}

    def _bytes(self, result: object, position: int, device: str) -> Array:
        shape, dtype = self.kernel.tensors[position]
        if not isinstance(result, Tensor) or _squeezed(result.shape) != _squeezed(shape):
            found = f"shape {result.shape}" if isinstance(result, Tensor) else type(result).__name__
            raise self.kernel.line.error(
                f"the reference gives a {found} for tensor {position}, which has the shape {shape}"
            )
        buffer = result.cast(dtype).clone(device).realize().uop.buffer
        return np.frombuffer(buffer.as_memoryview(), np.uint8)  # type: ignore[union-attr]


def _squeezed(shape: Sequence[Any]) -> list[Any]:
    return [size for size in shape if size != 1]


def _tensor(type_: TensorType, device: str, data: Array) -> Tensor:
    tensor = Tensor.empty(type_.shape, dtype=type_.dtype, device=device)
    buffer: Any = tensor.uop.buffer
    buffer.ensure_allocated().allocator._copyin(buffer._buf, data.data)
    return tensor


# By the UOp of the kernel's `Handwritten`. A function cannot travel in that, as it is pickled.
_references = weakref.WeakKeyDictionary[UOp, Reference | None]()


def remember(kernel: Handwritten, reference: Reference | None) -> None:
    """It is kept for as long as its kernel's UOps are."""
    _references[UOp(Ops.CUSTOM, arg=kernel)] = reference


def reference_of(uops: Sequence[UOp]) -> Reference | None:
    return next((_references[uop] for uop in uops if uop in _references), None)
