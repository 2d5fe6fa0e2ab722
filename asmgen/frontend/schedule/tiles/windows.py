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

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from tinygrad.dtype import dtypes
from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from asmgen.frontend.schedule.nest import (
    extent,
    folded,
    is_guarded,
    loads,
    masked,
    simplified,
    volume,
)

Array = np.ndarray[Any, Any]

_LARGEST_TABLE = 1 << 22
_STRIDES = (1, 2, 3, 4)
_OPERATIONS = {
    **{Ops.ADD: np.add, Ops.MUL: np.multiply, Ops.FLOORDIV: np.floor_divide, Ops.FLOORMOD: np.mod},
    **{Ops.CMPLT: np.less, Ops.CMPNE: np.not_equal},
}


def sum_over_taps(kernel: UOp) -> UOp:
    sums = (uop for uop in kernel.toposort() if _is_sum(uop) and uop.src[0].op is Ops.WHERE)
    changes = {old: new for old in sums if (new := _as_product(old)) is not None}
    return simplified(kernel.substitute(changes, walk=True)) if changes else kernel


def _is_sum(uop: UOp) -> bool:
    return uop.op is Ops.REDUCE and uop.arg[0] is Ops.ADD


def _as_product(outer: UOp) -> UOp | None:
    guard, inner = UOp.const(True), outer.src[0]
    while is_guarded(inner) or (inner.op is Ops.WHERE and inner.src[2].is_invalid):
        guard, inner = guard & inner.src[0], inner.src[1]
    while inner.op is Ops.CAST and dtypes.is_float(inner.dtype):  # A rounding that we can spare.
        inner = inner.src[0]
    if not _is_sum(inner) or inner.dtype != outer.dtype:
        return None
    product = inner.src[0].src[0] if inner.src[0].op is Ops.CAST else inner.src[0]
    is_gather = any(loads(each.src[1]) for each in loads(product))
    if product.op is not Ops.MUL or is_gather or loads(guard):
        return None
    clauses = list(guard.split_uop(Ops.AND))
    found = [_find_window(repeat, clauses, outer.src[1:]) for repeat in outer.src[1:]]
    if len(windows := [each for each in found if each is not None]) < len(found):
        return None
    # `_in_taps` holds only within these bounds.
    bounds = ((each.place >= 0) & (each.place < each.places) for each in windows)
    is_term = _in_taps(guard, windows).uprod(*bounds)
    taps = [each.tap for each in windows]

    for weight, gradient in (product.src, product.src[::-1]):
        weight = _in_taps(_unguarded(weight, clauses), windows)
        is_free = all(axis in taps or axis not in is_term.ranges for axis in weight.ranges)
        if is_free and all(map(_is_in_bounds, loads(weight))):
            gradient = _in_taps(_unguarded(gradient, clauses), windows)
            gradient = _with_masks(gradient, lambda mask: [mask, is_term])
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

    @property
    def stand_in(self) -> UOp:
        """The place as an axis, so that tinygrad's algebra knows its bounds."""
        return _new_axis(self.repeat, 1, self.places)


def _new_axis(old: UOp, number: int, length: int) -> UOp:
    return old.replace(src=(UOp.const(length),), arg=(*old.arg[:-1], number, old.arg[-1]))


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
        tables = _tabulate(UOp.sink(*clauses), _grid(position))
        if clause not in tables or any(size.op is not Ops.CONST for size in sizes):
            continue
        period, places = (size.val for size in sizes)
        counts = np.logical_and.reduce([tables[each] for each in clauses if each in tables])
        taps = int(tables[position][counts].max(initial=0)) // period + 1
        # Then each tap meets each pixel at most once, and in one of the repeats.
        is_once = 0 <= pixel.vmin <= pixel.vmax < length and places <= length < period
        if is_once and (taps - 1) * period + places <= extent(repeat) * length:
            tap = _new_axis(repeat, 0, taps)
            place = folded(pixel - tap * (period % length))
            place = place % length if place.vmin + length < places else place
            return _Window(repeat, position, length, period, places, tap, place)
    return None


def _in_taps(uop: UOp, windows: list[_Window]) -> UOp:
    """`uop` in terms of the taps, where each place is within its bounds."""
    # An index may mix the windows. Its part in one shows only when the other's has been folded.
    for window in (*windows, *windows):
        uop = folded(uop.substitute(_recognized(uop, window), walk=True))
    for each in windows:  # What is left gets a repeat that is right, but slow.
        repeat = (each.tap * each.period + each.stand_in) // each.length
        uop = folded(uop.substitute({each.repeat: repeat})).substitute({each.stand_in: each.place})
    return uop


def _recognized(root: UOp, window: _Window) -> dict[UOp, UOp]:
    """The parts of `root` that are a constant away from 0, the tap, or the place over a stride.

    tinygrad's algebra has often disguised `t // 31` beyond recognition. So this goes by values.
    """
    positions = _tabulate(window.position, grid := _grid(window.position))[window.position]
    taps, places = np.divmod(positions, window.period)
    counts = (places < window.places) & (taps <= window.tap.vmax)
    axes = grid | {window.tap: taps, window.stand_in: places}
    tables = _tabulate(root, {axis: values[counts] for axis, values in axes.items()})
    forms = [UOp.const(0), window.tap, *(window.stand_in // stride for stride in _STRIDES)]
    known = _tabulate(UOp.sink(*forms), tables)
    changes = {}
    for uop, table in tables.items():
        if window.repeat not in uop.ranges or not table.size:
            continue
        if uop.dtype == dtypes.bool and table.all():
            changes[uop] = UOp.const(True)
        for form in forms if uop.dtype == dtypes.weakint else ():
            if (difference := table - known[form]).min() == difference.max():
                changes.setdefault(uop, form + int(difference[0]))
    return changes


def _grid(index: UOp) -> dict[UOp, Array]:
    axes = [axis for axis in index.ranges if axis.src[0].op is Ops.CONST]
    return dict(zip(axes, np.indices([extent(axis) for axis in axes]), strict=True))


def _tabulate(root: UOp, axes: dict[UOp, Array]) -> dict[UOp, Array]:
    """The values of those parts of `root` that depend only on `axes`."""
    tables, shape = dict(axes), np.broadcast_shapes(*(each.shape for each in axes.values()))
    for uop in root.toposort():
        if uop.op is Ops.CONST and not uop.is_invalid:
            tables[uop] = np.broadcast_to(uop.val, shape)
        elif uop.op in _OPERATIONS and all(source in tables for source in uop.src):
            tables[uop] = _OPERATIONS[uop.op](*(tables[source] for source in uop.src))
    return tables


def _unguarded(value: UOp, clauses: list[UOp]) -> UOp:
    """`value` without the masks that its loads have from the guard."""
    return _with_masks(value, lambda mask: [x for x in mask.split_uop(Ops.AND) if x not in clauses])


def _with_masks(value: UOp, change: Callable[[UOp], list[UOp]]) -> UOp:
    accesses = {}
    for access in loads(value):
        buffer, index = access.src
        mask = UOp.const(True).uprod(*change(index.get_valid()))
        accesses[access] = buffer.index(masked(index.get_idx(), mask))
    return cast(UOp, value.substitute(accesses, walk=True))


def _is_in_bounds(access: UOp) -> bool:
    index = access.src[1].get_idx()
    return bool(0 <= index.vmin <= index.vmax < access.src[0].max_numel())
