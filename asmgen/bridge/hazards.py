"""Lets an update in place read its tensor as it was before.

The threads of a kernel run in any order. So in `t /= t[:, 0:1]`, one may read an element that
another has already written. tinygrad finds only some such kernels. Here each of the others gets one
more parameter, a copy of the buffer, for the elements that a thread reads but does not write:

    t[i, j] = t[i, j] / t[i, 0]          before = copy(t)
                                         t[i, j] = t[i, j] / before[i, 0]

An optimiser's step reads each element where it writes it, and so pays nothing. Parameters that
overlap in memory are known only at a launch, and are the business of `guard`.
"""

import weakref
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

# The kernels that are known to need no copy, which is nearly all.
_safe = weakref.WeakSet[UOp]()


def read_before_writing(linear: UOp) -> UOp:
    """The schedule `linear`, with the copies that its kernels need."""
    return linear.replace(src=tuple(new for call in linear.src for new in _with_copies(call)))


def new_buffer_like(buffer: UOp) -> UOp:
    assert buffer.device is not None
    new: UOp = UOp.new_buffer(buffer.device, buffer.max_numel(), buffer.dtype)
    return new


def copy_call(destination: UOp, source: UOp) -> UOp:
    call: UOp = source.param_like(1).copy_to_device(destination.device).call(destination, source)
    return call


def _with_copies(call: UOp) -> Iterator[UOp]:
    kernel, *buffers = call.src
    if kernel.op is not Ops.SINK or kernel in _safe:
        yield call
        return
    if not (reads := _racing_reads(kernel)):
        _safe.add(kernel)
    snapshots = {}
    for written in dict.fromkeys(read.src[0] for read in reads):
        snapshots[written] = written.replace(arg=replace(written.arg, slot=len(buffers)))
        buffers.append(new_buffer_like(buffers[written.arg.slot]))
        yield copy_call(buffers[-1], buffers[written.arg.slot])
    # One at a time, the outermost first, since an index may hold another of these reads.
    for read in reversed(reads):
        from_snapshot = read.replace(src=(snapshots[read.src[0]], *read.src[1:]))
        kernel = kernel.substitute({read: from_snapshot})
    yield call.replace(src=(kernel, *buffers))


def _racing_reads(kernel: UOp) -> list[UOp]:
    """The places that are read in a buffer that is written, other than the place written.

    A kernel that was built by hand, with several stores to a buffer or an order among its accesses,
    means what it says, and has none.
    """
    uops = kernel.toposort()
    stores = defaultdict(list)
    for uop in uops:
        if uop.op is Ops.STORE:
            stores[uop.src[0].buf_uop].append(uop.src[0])
    ordered = {uop.buf_uop for uop in uops if uop.op is Ops.AFTER}
    written = {
        buffer: _position(place)
        for buffer, (place, *others) in stores.items()
        if buffer.op is Ops.PARAM and place.op is Ops.INDEX and place.src[0] is buffer
        if not others and buffer not in ordered
    }
    return [
        uop
        for uop in uops
        if uop.op is Ops.INDEX and uop.src[0] in written and _position(uop) != written[uop.src[0]]
    ]


def _position(place: UOp) -> list[UOp]:
    """An index without its mask."""
    return [index.get_idx() for index in place.src[1:]]
