"""A list of launches, in a form that can be rewritten and cached: its buffers are numbers."""

import functools
import itertools
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from tinygrad.dtype import AddrSpace
from tinygrad.uop import Ops
from tinygrad.uop.ops import AxisType, KernelInfo, UOp

from asmgen.frontend.atomics import writes
from asmgen.frontend.schedule.facts import ChipFacts
from asmgen.frontend.schedule.nest import Nest, read_nest, simplified
from asmgen.frontend.schedule.tiles.windows import sum_over_taps


class Step(NamedTuple):
    """One launch. A parameter's slot is a place in `buffers`."""

    kernel: UOp
    buffers: tuple[int, ...]
    # None for a launch that must stay as it is.
    chip: ChipFacts | None

    @property
    def written(self) -> set[int]:
        """The buffers that it may change."""
        if self.kernel.op is not Ops.SINK:
            return set(self.buffers)
        stored = (uop.src[0].buf_uop for uop in self.kernel.toposort() if writes(uop))
        return {self.buffers[each.arg.slot] for each in stored if each.op is Ops.PARAM}

    @property
    def reduces(self) -> bool:
        return self.chip is not None and self.kernel.op_in_backward_slice_with_self(Ops.REDUCE)

    def nest(self) -> Nest | None:
        """Its nest, in which a parameter's slot is the number of its buffer."""
        if self.chip is None:
            return None
        kernel = _simplified(self.kernel)
        slots = {each: self.buffers[each.arg.slot] for each in parameters(kernel)}
        return read_nest(_with_slots(kernel, slots))


@functools.lru_cache(maxsize=256)
def _simplified(kernel: UOp) -> UOp:
    return sum_over_taps(simplified(kernel))


def make_step(store: UOp, outputs: Iterable[UOp], chip: ChipFacts) -> Step:
    """The inverse of `Step.nest`. Like kernels come out the same, and so are compiled once."""
    kernel = store.end(*outputs).sink(arg=KernelInfo())
    uops = kernel.toposort()
    # A CPU nests the loops by their numbers, and should compute a sum outside those that share it.
    outer = {axis for uop in uops if uop.op is Ops.REDUCE for axis in uop.ranges}
    axes = [uop for uop in uops if uop.op is Ops.RANGE]
    axes.sort(key=lambda axis: (axis.arg[-1] is AxisType.REDUCE, axis not in outer, axis.arg[:-1]))
    numbered = {axis: axis.replace(arg=(at, axis.arg[-1])) for at, axis in enumerate(axes)}
    kernel = kernel.substitute(numbered, walk=True)
    used = parameters(kernel)
    buffers = tuple(each.arg.slot for each in used)
    return Step(_with_slots(kernel, dict(zip(used, itertools.count()))), buffers, chip)


def parameters(kernel: UOp) -> list[UOp]:
    """A kernel's buffers, from the one that it stores to."""
    uops = kernel.toposort()
    return [uop for uop in uops if uop.op is Ops.PARAM and uop.addrspace is AddrSpace.GLOBAL]


def _with_slots(kernel: UOp, slots: dict[UOp, int]) -> UOp:
    moved = {old: old.replace(arg=replace(old.arg, slot=slot)) for old, slot in slots.items()}
    kernel = kernel.substitute(moved, walk=True)
    return kernel
