"""What each value in a kernel is computed from."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from asmgen.frontend.atomics import writes

# These pass a buffer or a part of it along.
VIEWS = (Ops.AFTER, Ops.NOOP, Ops.CAST, Ops.BITCAST, Ops.INDEX, Ops.SHRINK)
# Only the first source of these is a value. The others say what must come earlier.
ORDERED = (Ops.AFTER, Ops.NOOP, Ops.RANGE, Ops.IF, Ops.STORE)


def is_text(uops: Iterable[UOp]) -> bool:
    """Whether a kernel was given as assembly or IR, so that its UOps only name its parameters."""
    return not any(map(writes, uops))


def root_of(pointer: UOp) -> UOp:
    while pointer.op in VIEWS and pointer.src:
        pointer = pointer.src[0]
    return pointer


def is_buffer_load(uop: UOp) -> bool:
    return uop.op is Ops.LOAD and root_of(uop.src[0]).op is Ops.PARAM


def origins(uops: Sequence[UOp], mark: Callable[[UOp], object]) -> dict[UOp, set[object]]:
    """For each UOp, the marks of all that its value depends on, itself included. None is no mark.

    Values are followed through memory, where a whole buffer counts as one place.
    """
    found: dict[UOp, set[object]] = defaultdict(set)
    stored: dict[UOp, set[object]] = defaultdict(set)
    count = -1
    # A loop's load sees a store that stands after it.
    while count < (count := sum(map(len, stored.values()))):
        for uop in uops:
            sources = uop.src[:1] if uop.op in ORDERED else uop.src
            found[uop] = {mark(uop)}.union(*(found[source] for source in sources)) - {None}
            if uop.op is Ops.LOAD:
                found[uop] |= stored[root_of(uop.src[0])]
            elif writes(uop):
                stored[root_of(uop.src[0])] |= found[uop.src[1]]
    return found
