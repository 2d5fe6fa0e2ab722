"""Keeps a view and the tensor that it shows in step, where tinygrad takes them for unrelated."""

import contextlib
from collections.abc import Iterator

from tinygrad.dtype import dtypes
from tinygrad.mixin.gradient import compute_gradient
from tinygrad.tensor import AllocCtx, Tensor, all_tensors, contiguous_mops_to_view
from tinygrad.uop import GroupOp, Ops
from tinygrad.uop.ops import UOp

# These lead from a tensor to the buffer that it may lie in.
_TO_STORAGE = {*GroupOp.Movement, Ops.BITCAST, Ops.DETACH, Ops.UNSHARD, Ops.AFTER, Ops.CONTIGUOUS}


def reach_every_view(changes: dict[UOp, UOp]) -> dict[UOp, UOp]:
    """Move a pending write from a reshaped buffer down to the tensor that was reshaped.

    tinygrad stops at the first reshape. The view of `x[::2] = 0` starts with one, so `x` never
    heard of the write, and it was lost.
    """
    ((node, written),) = changes.items()
    in_use = {tensor.uop for tensor in _tensors()}
    anchor = node
    while node.op is Ops.RESHAPE:
        if (node := node.src[0]) in in_use:
            anchor = node
    return {anchor: anchor.after(*written.src[1:])}


@contextlib.contextmanager
def writing_through(view: Tensor) -> Iterator[None]:
    """Hand a write on to the tensor that `view` shows, if tinygrad gives it to `view` alone.

    It does so for `x.flatten()[:] = 1`, and for `x[0][1] = 1` until `x` is realized. What was
    computed from the tensor before the write stays as it is.
    """
    before = view.uop
    yield
    if view.uop is before or (whole := _shown_by(before)) is None:
        return
    value = view.uop
    if value.op is Ops.AFTER and value.src[0] is before and value.src[1].op is Ops.STORE:
        value = value.src[1].src[1]
    if _is_buffer(before):
        written = whole.after(whole.store(value.reshape(whole.shape)))
    else:
        # The gradient of a view puts each element back where it came from.
        value, is_shown = (
            compute_gradient(before, each, {whole})[whole]
            for each in (value, before.const_like(True, dtypes.bool))
        )
        written = is_shown.where(value, whole)
        if _is_host_data(whole):  # It was to get a buffer, which a later `assign` needs.
            written = written.clone()
    view.uop = before
    for tensor in _tensors():
        if whole in _views_under(tensor.uop):
            tensor.uop = tensor.uop.substitute({whole: written}, walk=True)


def shares_memory(view: UOp) -> bool:
    """Whether `assign` would write to memory unnoticed. A result yet to be computed has none."""
    return _is_buffer(view) or _is_host_data(view)


def read_views_first(sink: UOp) -> UOp:
    """Copy the views, such as `x[1:].contiguous()`, of buffers that the same program writes.

    tinygrad makes such a view a parameter of its own, and so does not order its readers before the
    write. It does order the copy.
    """
    nodes = sink.toposort(enter_calls=False)
    updates = [_path_to_storage(node) for node in nodes if node.op is Ops.AFTER]
    written = {path[-1] for path in updates if all(x.op is not Ops.CONTIGUOUS for x in path)}
    # A write to a view must reach the buffer.
    destinations = {node for path in updates for node in path}
    copies = {}
    for node in nodes:
        if node.op not in (Ops.CONTIGUOUS, Ops.COPY) or node in destinations:
            continue
        if _path_to_storage(source := node.src[0])[-1] in written and _becomes_parameter(node):
            buffer = source.empty_like()
            copy = buffer.after(buffer.store(source))
            copies[node] = node.replace(src=(copy,)) if node.op is Ops.COPY else copy
    with_copies: UOp = sink.substitute(copies, walk=True)
    return with_copies


def _tensors() -> list[Tensor]:
    return [tensor for reference in list(all_tensors) if (tensor := reference()) is not None]


def _is_buffer(node: UOp) -> bool:
    """Whether it is all of one, in any shape."""
    return bool(node.has_buffer_identity())  # type: ignore[no-untyped-call]


def _is_host_data(node: UOp) -> bool:
    return node.base.op is Ops.COPY and node.base.src[0].device in ("NPY", "PYTHON")


def _shown_by(view: UOp) -> UOp | None:
    """The largest tensor in use that `view` is a view of."""
    if not (under := _views_under(view)[1:]):
        return None
    in_use = {tensor.uop for tensor in _tensors()}
    return next((node for node in reversed(under) if node in in_use), None)


def _views_under(node: UOp) -> list[UOp]:
    """`node`, what it is a view of, and so on."""
    return [node, *_views_under(node.src[0])] if _is_view(node) else [node]


def _is_view(node: UOp) -> bool:
    """As in NumPy and PyTorch, which copy to pad, or to reshape what is not contiguous."""
    if node.op is not Ops.RESHAPE:
        return node.op in (Ops.SHRINK, Ops.PERMUTE)
    source = node.src[0]
    return (
        source.op not in GroupOp.Movement
        or _is_buffer(source)
        or source.squeeze().max_shape == node.squeeze().max_shape
        or source.contiguous_view() is not None
    )


def _path_to_storage(node: UOp) -> list[UOp]:
    path = [node]
    while path[-1].op in _TO_STORAGE:
        path.append(path[-1].src[0])
    return path


def _becomes_parameter(node: UOp) -> bool:
    context = AllocCtx()
    contiguous_mops_to_view(context, node, node.src[0])
    return any(view.op is not Ops.BUFFER for view in context.views)
