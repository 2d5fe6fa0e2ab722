"""tinygrad's one atomic operation, which it spells as a line of C in an `Ops.CUSTOM`.

Its sources are those of a store: a place, and the value to add there. It gives nothing back.
"""

from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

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
