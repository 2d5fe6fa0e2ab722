"""A kernel as a nest of loops: its axes, its reductions, and the stride of each access.

    for i < 4096:                              outputs      i
      y[i] = sum(w[i*768 + k] * x[k]           reductions   one, along k
                 for k < 768)                  strides      w: 768 along i, 1 along k
                                                            x: 0 along i, 1 along k

An axis is one of tinygrad's RANGEs, and an access is an INDEX of a parameter.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

from tinygrad.codegen.simplify import (
    pm_flatten_range,
    pm_load_collapse,
    pm_simplify_ranges,
    pm_split_ranges,
)
from tinygrad.dtype import dtypes
from tinygrad.schedule.rangeify import pm_mops
from tinygrad.uop import GroupOp, Ops
from tinygrad.uop.ops import AxisType, KernelInfo, UOp, graph_rewrite
from tinygrad.uop.symbolic import sym

Axes = tuple[UOp, ...]

# An operand that is used more often than this is worth a tile in shared memory.
MOST_REUSE = 8

_PLAIN_OPS = {
    *GroupOp.Elementwise,
    *(Ops.SINK, Ops.END, Ops.STORE, Ops.REDUCE, Ops.INDEX),
    *(Ops.RANGE, Ops.PARAM, Ops.CONST, Ops.STACK),
}
_PLAIN_AXES = (AxisType.WEAK, AxisType.REDUCE, AxisType.DEVICE)


@dataclass(frozen=True)
class Nest:
    """One store, whose value may hold reductions. None of those is inside another's loop."""

    store: UOp
    outputs: Axes
    # Each comes after those whose results it uses.
    reductions: tuple[UOp, ...]

    @property
    def target(self) -> UOp:
        return self.store.src[0]

    @property
    def value(self) -> UOp:
        return self.store.src[1]

    def outputs_of(self, uop: UOp) -> Axes:
        """The output axes along which `uop` varies."""
        return tuple(axis for axis in self.outputs if axis in uop.ranges)

    def terms(self, reduction: UOp) -> int:
        """How many terms `reduction` has over the whole kernel."""
        return volume((*self.outputs_of(reduction), *reduction.src[1:]))


def simplified(kernel: UOp) -> UOp:
    """A kernel as tinygrad hands it to a scheduler: no views, and axes merged where they can be."""
    kernel = graph_rewrite(kernel, pm_mops, bottom_up=True)
    kernel = graph_rewrite(kernel, pm_load_collapse)
    kernel = graph_rewrite(kernel, pm_split_ranges + pm_flatten_range, ctx={})
    kernel = graph_rewrite(kernel, sym + pm_flatten_range)
    kernel = graph_rewrite(kernel, pm_flatten_range + pm_simplify_ranges, ctx={})
    return kernel


def folded(index: UOp) -> UOp:
    """An index, after tinygrad's algebra."""
    return cast(UOp, index.simplify())  # type: ignore[no-untyped-call]


def masked(index: UOp, condition: UOp) -> UOp:
    """An index at which nothing is loaded or stored unless `condition` holds."""
    return cast(UOp, index.valid(condition))  # type: ignore[no-untyped-call]


def is_unscheduled(kernel: UOp) -> bool:
    """Whether nobody has named this kernel, or said how it is to run."""
    return kernel.op is Ops.SINK and kernel.tag is None and kernel.arg == KernelInfo()


def read_nest(kernel: UOp) -> Nest | None:
    """The nest of a simplified kernel, or None if it is anything else, as a hand-built one is."""
    uops = kernel.toposort()
    if len(kernel.src) != 1 or not all(map(_is_plain, uops)):
        return None
    (root,) = kernel.src
    store, *ended = root.src if root.op is Ops.END else (root,)
    if store.op is not Ops.STORE or len(store.src) != 2 or store.src[0].op is not Ops.INDEX:
        return None
    outputs = _loops(ended)
    reductions = tuple(uop for uop in uops if uop.op is Ops.REDUCE)
    position = store.src[0].src[1].get_idx()
    if set(outputs) != set(_loops(position.ranges)) or loads(position):
        return None
    if any(axis not in outputs for each in reductions for axis in _loops(each.ranges)):
        return None
    return Nest(store, outputs, reductions)


def _loops(axes: Iterable[UOp]) -> Axes:
    """An axis over devices is no loop: it has one value in each launch."""
    return tuple(axis for axis in axes if axis.arg[-1] is not AxisType.DEVICE)


def _is_plain(uop: UOp) -> bool:
    match uop.op:
        case Ops.RANGE:
            is_counted = uop.dtype == dtypes.weakint and not loads(uop.src[0])
            return is_counted and uop.arg[-1] in _PLAIN_AXES and not uop.src[0].ranges
        case Ops.INDEX:
            return len(uop.src) == 2 and uop.shape == ()
        case Ops.REDUCE:
            return uop.arg[1] == 0 and uop.dtype not in dtypes.weaks
        case Ops.WHERE:  # Only an index may be invalid.
            return uop.dtype == dtypes.weakint or not uop.src[2].is_invalid
    return uop.op in _PLAIN_OPS


def loads(value: UOp) -> list[UOp]:
    """The accesses that `value` reads, outside any reduction in it."""
    uops = value.toposort(lambda uop: uop.op is not Ops.REDUCE)
    return list(filter(is_access, uops))


def is_access(uop: UOp) -> bool:
    return uop.op is Ops.INDEX and uop.src[0].op is Ops.PARAM


def is_guarded(value: UOp) -> bool:
    """Whether it is one of `condition.where(something, 0)`."""
    return value.op is Ops.WHERE and value.src[2].op is Ops.CONST and value.src[2].val == 0


def loads_in(reduction: UOp) -> list[UOp]:
    """The accesses that a reduction's loop reads anew in each trip."""
    axes = reduction.src[1:]
    return [load for load in loads(reduction.src[0]) if any(axis in load.ranges for axis in axes)]


def largest(accesses: Iterable[UOp]) -> UOp:
    """The access that covers the most bytes, which is the one that a schedule must suit."""

    def covered(access: UOp) -> tuple[int, int]:
        visits, size = volume(access.ranges), access.dtype.itemsize
        return min(visits, access.src[0].max_numel()) * size, visits

    return max(accesses, key=covered)


def extent(axis: UOp) -> int:
    """An axis's length, or the most that a symbolic one can have."""
    return int(axis.vmax) + 1


def volume(axes: Iterable[UOp]) -> int:
    return math.prod(map(extent, axes))


def stride(access: UOp, axis: UOp) -> float:
    """How many elements `access` moves, on average, for one step along `axis`."""
    return abs(_slope(access.src[1].get_idx(), axis))


def _slope(index: UOp, axis: UOp) -> float:
    if index is axis or axis not in index.ranges:
        return float(index is axis)
    match index.op:
        case Ops.ADD:
            slopes = [_slope(source, axis) for source in index.src]
            return math.inf if math.inf in map(abs, slopes) else sum(slopes)
        case Ops.MUL if not all(axis in source.ranges for source in index.src):
            moving, factor = index.src if axis in index.src[0].ranges else index.src[::-1]
            return _slope(moving, axis) * (factor.vmax or 1)
        case Ops.FLOORDIV if axis not in index.src[1].ranges:
            return _slope(index.src[0], axis) / (index.src[1].vmax or 1)
        case Ops.FLOORMOD | Ops.CAST:
            return _slope(index.src[0], axis)
        case Ops.WHERE:
            return _slope(index.src[1], axis)
    return math.inf  # An index that was loaded may lead anywhere.


def by_stride(access: UOp, axes: Iterable[UOp]) -> Axes:
    """`axes`, from the one along which `access` is contiguous. Those that it ignores come last."""
    return tuple(sorted(axes, key=lambda axis: _distance(stride(access, axis))))


def _distance(step: float) -> float:
    # A fraction comes of a division, as when several heads share their keys.
    return max(step, 1) if step else math.inf


def alignment(access: UOp, along: UOp) -> int:
    """A number of elements that divides the place where `access` starts, along an axis."""
    terms = access.src[1].get_idx().split_uop(Ops.ADD)
    return math.gcd(*(term.const_factor() for term in terms if term is not along))
