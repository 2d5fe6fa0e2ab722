"""Makes `TinyJit` follow every tensor that it is given as an argument.

It replays its kernels with each argument's buffer in the place of the one that it captured. But a
contiguous slice or a bit cast stays an expression on another tensor's buffer, even once realized.
tinygrad then finds no buffer to replace, and reads the captured one for ever. So during a call,
each such argument is a buffer of its own on the same memory, and writes go through.

Gradients do not, and a replay could not move them to another slice's place. So the first call,
which is not captured, differentiates through the views themselves. If the function then computes
with the gradient of a tensor that was sliced, no later call is replayed.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from tinygrad.engine.jit import CapturedJit, JitError, _copy_input, _TinyJit
from tinygrad.engine.realize import get_call_arg_uops, get_call_outs_ins
from tinygrad.nn.state import get_parameters
from tinygrad.tensor import Tensor, _apply_map_to_tensors
from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from asmgen.bridge import patches
from asmgen.bridge.guard import shards


@contextlib.contextmanager
def views_as_buffers(jit: _TinyJit[object], tensors: list[Tensor]) -> Iterator[None]:
    if jit.cnt == 0:
        _realize_sliced(tensors)
    if pending := [tensor for tensor in tensors if _lacks_buffer(tensor)]:
        Tensor.realize(*pending)
    swaps, views = [], {}
    for tensor in filter(_lacks_buffer, pending):
        base = _base(tensor)
        views[buffer := _as_buffer(base, jit.captured)] = base
        swaps.append((tensor, tensor.uop, tensor.uop.substitute({base: buffer})))
    for tensor, _, stand_in in swaps:
        tensor.uop = stand_in
    try:
        with _gradients_through(views, jit) if views and jit.cnt == 0 else contextlib.nullcontext():
            yield
    finally:
        # A view must hear of later writes to its tensor, and pass gradients on to it.
        for tensor, view, stand_in in swaps:
            if tensor.uop is stand_in:
                tensor.uop = view


def can_replay(jit: _TinyJit[object], tensors: list[Tensor]) -> bool:
    if vars(jit).get("asmgen_uses_sliced_gradient"):
        return False
    return jit.captured is None or not _meets_own_state(tensors, jit.captured)


def _realize_sliced(tensors: list[Tensor]) -> None:
    """A slice of data that is still on its way would become a copy, which no gradient leaves."""
    sliced = [base.src[0].base for base in map(_base, tensors) if base.op is Ops.CONTIGUOUS]
    for each in sliced:
        if each.op in (Ops.COPY, Ops.AFTER) and isinstance(each.device, str):
            Tensor(each).realize()


@contextlib.contextmanager
def _gradients_through(views: dict[UOp, UOp], jit: _TinyJit[object]) -> Iterator[None]:
    """`views` has the view that each buffer stands for."""
    sliced = {node for view in views.values() for node in view.backward_slice}
    gradients: list[Tensor] = []

    def backward(original: Callable[..., Tensor], *arguments: Any, **named: Any) -> Tensor:
        _apply_map_to_tensors(views, name="restore views")
        return original(*arguments, **named)

    def gradient(original: Callable[..., Any], loss: Tensor, *targets: Tensor, **named: Any) -> Any:
        _apply_map_to_tensors(views, name="restore views")
        results = original(loss, *targets, **named)
        pairs = zip(targets, results, strict=True)
        gradients.extend(Tensor(result.uop) for target, result in pairs if target.uop in sliced)
        return results

    def schedule(original: Callable[..., Any], *tensors: Tensor) -> Any:
        computed = UOp.sink(*(tensor.uop for tensor in tensors)).toposort()
        if any(each.uop in computed for each in gradients):
            vars(jit)["asmgen_uses_sliced_gradient"] = True
        return original(*tensors)

    with (
        patches.JIT_BACKWARD.wrap(backward),
        patches.JIT_GRADIENT.wrap(gradient),
        patches.JIT_SCHEDULE.wrap(schedule),
    ):
        yield


def _meets_own_state(tensors: list[Tensor], captured: CapturedJit[object]) -> bool:
    """Whether an argument shares memory with a tensor that the captured kernels update in place.

    They were ordered, and joined, for an argument that did not. So such a call cannot be replayed.
    """
    if (updated := vars(captured).get("asmgen_updated")) is None:
        updated = vars(captured)["asmgen_updated"] = set()
        for call in (uop for uop in captured.linear.toposort() if uop.op is Ops.CALL):
            (outputs, inputs), arguments = get_call_outs_ins(call), get_call_arg_uops(call)
            updated.update(arguments[at].buf_uop for at in {*outputs} & {*inputs})
    return any(_base(tensor).buf_uop in updated for tensor in tensors)


def call_without_replay(
    function: Callable[..., Any] | None, arguments: tuple[Any, ...], named: dict[str, Any]
) -> Any:
    if function is None:  # It was pickled.
        raise JitError("TinyJit was given a tensor that it updates in place: pass its clone()")
    result = function(*arguments, **named)
    if results := get_parameters(result):
        Tensor.realize(*results)
    return result


def _base(tensor: Tensor) -> UOp:
    """Where `TinyJit` looks for an argument's buffer."""
    return (tensor.uop.src[0] if tensor.uop.op is Ops.UNSHARD else tensor.uop).base


def _lacks_buffer(tensor: Tensor) -> bool:
    return not (_base(tensor).is_realized or tensor.uop.is_virtual or 0 in tensor.max_shape)


def _as_buffer(view: UOp, captured: CapturedJit[object] | None) -> UOp:
    if view.op is Ops.BUFFER:  # Nothing has been written to it yet.
        for shard in shards(view):
            shard.ensure_allocated()
        return view
    try:
        (buffer,) = shards(view)
    except (RuntimeError, ValueError):
        raise JitError(
            "TinyJit cannot follow an argument that is such a view: pass its clone()"
        ) from None
    whole: UOp = UOp.from_buffer(buffer.ensure_allocated())
    # tinygrad copies an input that the replay would overwrite, but not a view of one.
    if captured and any(each.buffer is buffer.base for each in captured._written_uops):
        whole = _copy_input(whole)
    return whole.reshape(view.shape)
