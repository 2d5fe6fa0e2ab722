"""Makes tinygrad launch a hand-written kernel once, and with its numbers."""

import weakref

from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from asmgen.frontend.handwritten.carrier import handwritten_of

_numbers = weakref.WeakKeyDictionary[UOp, dict[str, int]]()


def settle_every_result(changes: dict[UOp, UOp]) -> dict[UOp, UOp]:
    """`changes` has the buffer of each result that is being realized. This adds their siblings.

    tinygrad would leave those pending, and launch the kernel again for each that is read later.
    """
    calls = {node.src[-1] for node in changes if node.op is Ops.AFTER}
    siblings = {
        argument.after(call): argument.substitute(changes, walk=True)
        for call in filter(handwritten_of, calls)
        for argument in call.src[1:]
    }
    return siblings | changes


def numbers_in(linear: UOp) -> dict[str, int]:
    """The variables that hold numbers for texts. TinyJit keeps only those of its own arguments."""
    if linear not in _numbers:
        found = _numbers[linear] = {}
        for call in linear.toposort(gate=lambda each: each.op is not Ops.PROGRAM):
            if (kernel := handwritten_of(call)) is not None:
                pairs = zip(call.src[0].arg.vars, kernel.numbers, strict=True)
                found.update({variable.expr: bits for variable, (_, bits) in pairs})
    return _numbers[linear]
