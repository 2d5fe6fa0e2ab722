"""tinygrad's one atomic operation, which it spells as a line of C in an `Ops.CUSTOM`.

Its sources are those of a store: a place, and the value to add there. It gives nothing back.
"""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from tinygrad.uop import Ops
from tinygrad.uop.ops import ProgramInfo, UOp

# What the gradient of `nn.Embedding` holds under USE_ATOMICS=1, for the devices CPU and AMD.
_ADDITIONS = (
    "__atomic_fetch_add({0}, {1}, __ATOMIC_RELAXED);",
    "__hip_atomic_fetch_add({0}, {1}, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);",
)


def is_atomic_add(uop: UOp) -> bool:
    return uop.op is Ops.CUSTOM and uop.arg in _ADDITIONS and len(uop.src) == 2


def writes(uop: UOp) -> bool:
    """Whether it changes the memory at its first source."""
    return uop.op is Ops.STORE or is_atomic_add(uop)


def reads(uop: UOp) -> bool:
    """Whether it reads the memory at its first source."""
    return uop.op is Ops.LOAD or is_atomic_add(uop)


def with_atomic_accesses(info: ProgramInfo, sink: UOp) -> ProgramInfo:
    """tinygrad does not see that an atomic writes, so a graph would not wait for its kernel."""
    buffers = (uop.src[0].buf_uop for uop in sink.toposort() if is_atomic_add(uop))
    slots = {each.arg.slot for each in buffers if each.op is Ops.PARAM}
    outs, ins = (tuple(sorted({*each, *slots})) for each in (info.outs, info.ins))
    return replace(info, outs=outs, ins=ins)


def embedding_gradient(gradient: UOp, call: UOp) -> Any:
    """tinygrad's own, which refuses any device but those whose names it knows."""
    from tinygrad import nn

    for_a_gpu: Any = SimpleNamespace(src=call.src, device="AMD")
    return nn._embedding_bwd(gradient, for_a_gpu)
