"""Stands a placeholder in for each tensor that exists when a trace starts.

Nobody can tell beforehand which tensors a function will reach. So all are swapped for buffers that
have no memory, on the target's device, and all are swapped back afterwards. The trace therefore
cannot write to them, and does not care where they live or whether they are realized.

Views of one buffer become the same views of one placeholder, which is how tied weights stay tied.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from tinygrad.device import Buffer
from tinygrad.dtype import dtypes, strong_dtype
from tinygrad.helpers import prod
from tinygrad.tensor import Tensor, all_tensors
from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp, buffers

from asmgen.aot.errors import ExportError
from asmgen.aot.signature import device_number
from asmgen.aot.tracing.recording import Area, Capture
from asmgen.aot.tracing.values import OwnTensor, is_on, tensor_of

# A lazy value stops following its sources at these: it gets a buffer when it is first used.
_SETTLING = (Ops.AFTER, Ops.CONTIGUOUS, Ops.COPY, Ops.BUFFER)


class Placeholder(Buffer):
    """It claims to have memory, since tinygrad treats some writes differently without."""

    def is_allocated(self) -> bool:
        return True

    def allocate(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise ExportError("this tensor was made while a function was exported, and has no value")

    @classmethod
    def stand_behind(cls, buffer: UOp) -> None:
        assert isinstance(buffer.device, str)
        buffers[buffer] = cls(buffer.device, buffer.max_numel(), buffer.dtype, uop_refcount=1)


def live_tensors() -> list[Tensor]:
    tensors = (reference() for reference in list(all_tensors))
    return [each for each in tensors if each is not None and not isinstance(each, OwnTensor)]


def device_name(kind: str, number: int) -> str:
    return f"{kind}:{number}" if number else kind


@dataclass
class Hints:
    """What is known of the tensors before a trace. A trace can add to it, and then starts over."""

    names: dict[Tensor, str]
    # These get a buffer even if they are constants, and stay views even if they have names.
    mutable: set[Tensor] = field(default_factory=set)


@dataclass(frozen=True, eq=False)
class _Swap:
    tensor: Tensor
    original: Tensor  # A tensor and not a UOp, so that it follows if its value is realized.
    gradient: Tensor | None


class Captures:
    def __init__(self, device_kind: str, hints: Hints) -> None:
        self._device_kind, self._hints = device_kind, hints
        self._swaps = [_Swap(each, tensor_of(each.uop), each.grad) for each in live_tensors()]
        self._by_value: dict[object, UOp] = {}
        self._values: dict[Capture, UOp] = {}
        self._twins: dict[UOp, list[Tensor]] = {}
        self._holders: dict[Capture, Tensor] = {}
        self.areas: dict[UOp, Area] = {}  # By the placeholder's buffer.
        self.stand_ins: dict[Tensor, UOp] = {}
        # Named tensors choose first, and of those the ones that cover a whole buffer.
        order = {tensor: place for place, tensor in enumerate(hints.names)}
        tensors = [swap.tensor for swap in self._swaps]
        tensors.sort(key=lambda t: (t not in order, not _is_whole(t.uop), order.get(t, 0)))
        for tensor in tensors:
            self.stand_ins[tensor] = self._stand_in(tensor)

    def _stand_in(self, tensor: Tensor) -> UOp:
        value, name = tensor.uop, self._hints.names.get(tensor)
        root, is_mutable = value.base, tensor in self._hints.mutable
        if value.device is None:
            return self._capture(tensor, value, name, key=tensor) if is_mutable else value
        if name is not None and _is_whole(value):
            # Equal computations are one UOp, but a write to one would not change the other.
            twins = self._twins.setdefault(root, [])
            key = tensor if twins and is_mutable else root
            twins += [tensor] * (root.op not in (*_SETTLING, Ops.BITCAST))
            return self._capture(tensor, value, name, key).reshape(value.shape)
        stands_alone = (name is not None and not is_mutable) or is_on(value, "DISK")
        if stands_alone and root not in self._by_value:
            return self._capture(tensor, value, name, key=value)
        placeholder = self._capture(tensor, root, None, key=root)
        return _moved(value, placeholder.reshape(root.shape))

    def _capture(self, holder: Tensor, value: UOp, name: str | None, key: object) -> UOp:
        if key not in self._by_value:
            dtype, count = strong_dtype(value.dtype), prod(value.max_shape)
            capture = Capture(
                count * dtype.itemsize, device_number(value.device), tensor_of(value), name
            )
            buffer = UOp.new_buffer(device_name(self._device_kind, capture.device), count, dtype)
            Placeholder.stand_behind(buffer)
            placeholder = buffer.reshape(value.max_shape).shrink_to(value.shape)
            if value.dtype in dtypes.weaks and holder not in self._hints.mutable:
                placeholder = placeholder.cast(value.dtype)
            self._by_value[key], self.areas[buffer] = placeholder, capture
            self._values[capture], self._holders[capture] = value, holder
        return self._by_value[key]

    def swap_in(self) -> None:
        for tensor, stand_in in self.stand_ins.items():
            tensor.uop = stand_in

    def swap_out(self) -> None:
        for swap in self._swaps:
            swap.tensor.uop, swap.tensor.grad = swap.original.uop, swap.gradient

    def has_replaced_a_gradient(self) -> bool:
        return any(s.gradient is not None and s.gradient is not s.tensor.grad for s in self._swaps)

    def area_of(self, tensor: Tensor) -> Area | None:
        return self.areas.get(self.stand_ins[tensor].buf_uop)

    def entangled(self, used: Iterable[Capture], written: set[Area]) -> list[Tensor]:
        """Tensors that got placeholders of their own, though a write to one may change another."""
        used = list(used)
        writers = {self._values[each].base: each for each in used if each in written}
        found = [tensor for root in writers for tensor in self._twins.get(root, [])[1:]]
        for capture in used:
            value = self._values[capture]
            for root in _sources(value):
                if (writer := writers.get(root)) in (None, capture) or root.device is None:
                    continue
                if root is value.base:
                    found += [self._holders[capture], self._holders[writer]]
                elif capture not in written:
                    raise ExportError(
                        f"the tensor {describe(capture)} is computed lazily from the state "
                        f"{describe(writer)}. Compute it inside the function to follow the state, "
                        "or realize it first to keep its present value"
                    )
        return [tensor for tensor in found if tensor not in self._hints.mutable]


def describe(capture: Capture) -> str:
    return repr(capture.name) if capture.name else f"of shape {list(capture.tensor.shape)}"


def _sources(value: UOp) -> set[UOp]:
    """The values that a lazy one would still read."""
    lazy = value.toposort(lambda uop: uop.op not in _SETTLING)
    return {value.base, *(source for uop in lazy for source in uop.src)}


def _is_whole(value: UOp) -> bool:
    while value.op in (Ops.RESHAPE, Ops.DETACH):
        value = value.src[0]
    return value is value.base


def _moved(view: UOp, root: UOp) -> UOp:
    """The same view of another root."""
    if view is view.base:
        return root
    return view.replace(src=(_moved(view.src[0], root), *view.src[1:]))
