"""Makes tinygrad launch a hand-written kernel once, with its numbers, and on its own tensors."""

import weakref
from typing import Any

from tinygrad.nn.state import get_parameters
from tinygrad.tensor import Tensor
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


def on_these_inputs(result: Any, captured: object, inputs: list[UOp]) -> Any:
    """TinyJit always returns the tensors that it captured, and a kernel returns its arguments.

    So an output that was passed in would be the capturing call's for ever.
    """
    if (returned := vars(captured).get("asmgen_returned")) is None:  # This is the capturing call.
        returned = vars(captured)["asmgen_returned"] = {
            id(tensor): (tensor.uop, inputs.index(tensor.uop.base))
            for tensor in get_parameters(result)
            if tensor.uop.base in inputs
        }
    return _followed(result, returned, inputs) if returned else result


def _followed(thing: Any, returned: dict[int, tuple[UOp, int]], inputs: list[UOp]) -> Any:
    """Not a closure: one that calls itself is a cycle, and would keep the inputs' memory."""
    if id(thing) in returned:
        view, position = returned[id(thing)]
        view = view.substitute({view.base: inputs[position]})
        return thing if view is thing.uop else Tensor(view)
    if isinstance(thing, dict):
        return {key: _followed(each, returned, inputs) for key, each in thing.items()}
    if isinstance(thing, list | tuple):
        return getattr(thing, "_make", type(thing))(_followed(x, returned, inputs) for x in thing)
    return thing
