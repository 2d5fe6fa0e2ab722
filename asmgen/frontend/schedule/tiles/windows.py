"""Makes a product of the gradient of a convolution's input.

tinygrad forms windows by repeating a row of `n` and cutting it into rows of `n + 1`. The gradient
sums over the repeats, and finds the window's tap by a division. So the weight seems to depend on
the pixel, and nothing seems to be used twice. To sum over the taps instead visits the same terms:

    t = r * n + x                                  place = x - tap
    sum(sum(w[t // (n + 1), c]                     sum(w[tap, c]
            * g[t % (n + 1), c] for c)                 * (g[place, c] if 0 <= place < m else 0)
        for r if t % (n + 1) < m)                      for tap, c)

Needs: a simplified kernel.
Guarantees: the same values, give or take the order of the sum. As in the convolution itself, the
gaps between terms are now zeros that are multiplied, so an infinite weight makes NaN of them.
"""

from typing import NamedTuple, cast

import numpy as np
from tinygrad.dtype import dtypes
from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from asmgen.frontend.numpy_types import Array
from asmgen.frontend.schedule.nest import (
    extent,
    folded,
    is_guarded,
    loads,
    masked,
    simplified,
    volume,
)

_LARGEST_TABLE = 1 << 22
_OPERATIONS = {
    **{Ops.ADD: np.add, Ops.MUL: np.multiply, Ops.FLOORDIV: np.floor_divide, Ops.FLOORMOD: np.mod},
    **{Ops.CMPLT: np.less, Ops.CMPNE: np.not_equal},
}


def sum_over_taps(kernel: UOp) -> UOp:
    sums = (uop for uop in kernel.toposort() if _is_sum(uop) and is_guarded(uop.src[0]))
    changes = {old: new for old in sums if (new := _as_product(old)) is not None}
    return simplified(kernel.substitute(changes, walk=True)) if changes else kernel


def _is_sum(uop: UOp) -> bool:
    return uop.op is Ops.REDUCE and uop.arg[0] is Ops.ADD


def _as_product(outer: UOp) -> UOp | None:
    guard, inner, _ = outer.src[0].src
    while inner.op is Ops.CAST and dtypes.is_float(inner.dtype):  # A rounding that we can spare.
        inner = inner.src[0]
    if not _is_sum(inner) or inner.dtype != outer.dtype:
        return None
    product = inner.src[0].src[0] if inner.src[0].op is Ops.CAST else inner.src[0]
    if product.op is not Ops.MUL or any(loads(each.src[1]) for each in loads(product)):
        return None
    clauses = list(guard.split_uop(Ops.AND))
    found = [_find_window(repeat, clauses, outer.src[1:]) for repeat in outer.src[1:]]
    if len(windows := [each for each in found if each is not None]) < len(found):
        return None
    changes = {old: new for each in windows for old, new in _changes(each, outer, clauses).items()}
    # The changes hold only within these bounds.
    bounds = ((each.place >= 0) & (each.place < each.places) for each in windows)
    is_term = guard.substitute(changes, walk=True).uprod(*bounds)
    taps = [each.tap for each in windows]

    for weight, gradient in (product.src, product.src[::-1]):
        weight = _remasked(weight, clauses, changes, UOp.const(True))
        is_free = all(axis in taps or axis not in is_term.ranges for axis in weight.ranges)
        if is_free and all(map(_is_in_bounds, loads(weight))):
            gradient = _remasked(gradient, clauses, changes, is_term)
            term = weight * is_term.where(gradient, gradient.const_like(0))
            return cast(UOp, term.cast(outer.dtype).reduce(*inner.src[1:], *taps, arg=Ops.ADD))
    return None


class _Window(NamedTuple):
    """For 3 taps on a row of 30: `t = r * 30 + x`, and a term counts if `t % 31 < 28`."""

    repeat: UOp  # r
    position: UOp  # t
    length: int  # 30
    period: int  # 31
    places: int  # 28
    # The new axis, which is `t // 31`, and `t % 31` in terms of that and x.
    tap: UOp
    place: UOp


def _find_window(repeat: UOp, clauses: list[UOp], repeats: tuple[UOp, ...]) -> _Window | None:
    for clause in clauses:
        if clause.op is not Ops.CMPLT or clause.src[0].op is not Ops.FLOORMOD:
            continue
        position, sizes = clause.src[0].src[0], (clause.src[0].src[1], clause.src[1])
        moving = [each for each in position.split_uop(Ops.ADD) if repeat in each.ranges]
        length = moving[0].const_factor() if moving else 0
        pixel = folded(position.substitute({repeat: UOp.const(0)}))
        if moving != [repeat * length] or set(pixel.ranges) & set(repeats):
            continue
        if volume(position.ranges) > _LARGEST_TABLE:
            continue
        tables = _tabulate(UOp.sink(*clauses), position)
        if clause not in tables or any(size.op is not Ops.CONST for size in sizes):
            continue
        period, places = (size.val for size in sizes)
        counts = np.logical_and.reduce([tables[each] for each in clauses if each in tables])
        taps = int(tables[position][counts].max(initial=0)) // period + 1
        # Then each tap meets each pixel at most once, and in one of the repeats.
        is_once = 0 <= pixel.vmin <= pixel.vmax < length and places <= length < period
        if is_once and (taps - 1) * period + places <= extent(repeat) * length:
            tap = repeat.replace(src=(UOp.const(taps),))
            place = folded(pixel - tap * (period % length))
            place = place % length if place.vmin + length < places else place
            return _Window(repeat, position, length, period, places, tap, place)
    return None


def _changes(window: _Window, root: UOp, clauses: list[UOp]) -> dict[UOp, UOp]:
    """How to say the indices of `root` in terms of the tap.

    tinygrad's algebra has often disguised `t // 31` beyond recognition. So this goes by values.
    """
    tables = _tabulate(root, window.position)
    taps, places = np.divmod(tables[window.position], window.period)
    counts = (places < window.places) & (taps <= window.tap.vmax)
    position = window.tap * window.period + window.place
    # What is left over gets a repeat that is right, but slow.
    changes = {window.repeat: position // window.length}
    known = [(UOp.const(0), 0), (window.tap, taps), (window.place, places)]
    for uop, table in tables.items():
        if window.repeat not in uop.ranges:
            continue
        if uop in clauses and table[taps <= window.tap.vmax].all():
            changes[uop] = UOp.const(True)
        for new, values in known if uop.dtype == dtypes.weakint else ():
            if len(difference := np.unique((table - values)[counts])) == 1:
                changes.setdefault(uop, new + int(difference[0]))
    return changes


def _tabulate(root: UOp, position: UOp) -> dict[UOp, Array]:
    """All the values of those parts of `root` that depend only on the axes of `position`."""
    axes = [axis for axis in position.ranges if axis.src[0].op is Ops.CONST]
    grid = np.indices([extent(axis) for axis in axes])
    tables: dict[UOp, Array] = dict(zip(axes, grid, strict=True))
    for uop in root.toposort():
        if uop.op is Ops.CONST and not uop.is_invalid:
            tables[uop] = np.broadcast_to(uop.val, grid.shape[1:])
        elif uop.op in _OPERATIONS and all(source in tables for source in uop.src):
            tables[uop] = _OPERATIONS[uop.op](*(tables[source] for source in uop.src))
    return tables


def _remasked(value: UOp, clauses: list[UOp], changes: dict[UOp, UOp], mask: UOp) -> UOp:
    """`value` in terms of the taps, with `mask` on its loads in place of the old guard."""
    accesses = {}
    for access in loads(value):
        buffer, index = access.src
        kept = (each for each in index.get_valid().split_uop(Ops.AND) if each not in clauses)
        is_valid = UOp.const(True).uprod(*kept).substitute(changes, walk=True) & mask
        place = index.get_idx().substitute(changes, walk=True)
        accesses[access] = buffer.index(folded(masked(place, is_valid)))
    return cast(UOp, value.substitute(changes | accesses, walk=True))


def _is_in_bounds(access: UOp) -> bool:
    index = access.src[1].get_idx()
    return bool(0 <= index.vmin <= index.vmax < access.src[0].max_numel())
