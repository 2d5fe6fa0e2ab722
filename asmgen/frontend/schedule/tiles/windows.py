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
padding is now zeros that are multiplied, so an infinite weight makes NaN of them.
"""

from typing import cast

from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from asmgen.frontend.schedule.nest import extent, folded, is_guarded, loads, masked, simplified


def sum_over_taps(kernel: UOp) -> UOp:
    sums = (uop for uop in kernel.toposort() if _is_sum(uop) and is_guarded(uop.src[0]))
    changes = {old: new for old in sums if (new := _as_product(old)) is not None}
    return simplified(kernel.substitute(changes, walk=True)) if changes else kernel


def _is_sum(uop: UOp) -> bool:
    return uop.op is Ops.REDUCE and uop.arg[0] is Ops.ADD


def _as_product(outer: UOp) -> UOp | None:
    guard, inner, _ = outer.src[0].src
    while inner.op is Ops.CAST:
        inner = inner.src[0]
    if not _is_sum(inner) or inner.dtype != outer.dtype:
        return None
    product = inner.src[0].src[0] if inner.src[0].op is Ops.CAST else inner.src[0]
    if product.op is not Ops.MUL or any(loads(each.src[1]) for each in loads(product)):
        return None
    clauses, taps, inside = list(guard.split_uop(Ops.AND)), [], []
    changes: dict[UOp, UOp] = {}
    for repeat in outer.src[1:]:
        if (found := _find_tap(repeat, clauses, outer.src[1:])) is None:
            return None
        changes |= found[0]
        taps.append(found[1])
        inside.append(found[2])
    is_term = guard.substitute(changes, walk=True).uprod(*inside)

    for weight, gradient in (product.src, product.src[::-1]):
        weight = _remasked(weight, clauses, changes, UOp.const(True))
        is_free = all(axis in taps or axis not in is_term.ranges for axis in weight.ranges)
        if is_free and all(map(_is_in_bounds, loads(weight))):
            gradient = _remasked(gradient, clauses, changes, is_term)
            term = weight * is_term.where(gradient, gradient.const_like(0))
            return cast(UOp, term.cast(outer.dtype).reduce(*inner.src[1:], *taps, arg=Ops.ADD))
    return None


def _find_tap(
    repeat: UOp, clauses: list[UOp], repeats: tuple[UOp, ...]
) -> tuple[dict[UOp, UOp], UOp, UOp] | None:
    """How to say the indices in terms of a tap, that tap, and where it stands for a term."""
    for clause in clauses:
        if clause.op is not Ops.CMPLT or clause.src[0].op is not Ops.FLOORMOD:
            continue
        (remainder, places), (position, period) = clause.src, clause.src[0].src
        moving = [each for each in position.split_uop(Ops.ADD) if repeat in each.ranges]
        length = moving[0].const_factor() if moving else 0
        pixel = folded(position.substitute({repeat: UOp.const(0)}))
        is_constant = all(each.op is Ops.CONST for each in (places, period, repeat.src[0]))
        if not is_constant or moving != [repeat * length] or set(pixel.ranges) & set(repeats):
            continue
        # Then each tap meets a pixel at most once.
        if not (0 <= pixel.vmin <= pixel.vmax < length and places.val <= length < period.val):
            continue
        # tinygrad has moved any constant of the position to the other side of its bound.
        bounds = (x for x in clauses if x.op is Ops.CMPLT and x.src[1].op is Ops.CONST)
        ends = {
            bound: bound.src[1].val + position.vmin - bound.src[0].vmin
            for bound in bounds
            if _variable_part(bound.src[0]) == _variable_part(position)
        }
        end = int(min([extent(repeat) * length, *ends.values()]))
        tap = repeat.replace(src=(UOp.const(-(-end // period.val)),))
        place = folded(pixel - tap * (period.val % length))
        if place.vmin + length < places.val:
            place %= length
        now = tap * period + place
        changes = {position // period: tap, remainder: place, position: now, repeat: now // length}
        if tap.vmax * period.val + places.val > end:
            return changes, tap, (place >= 0) & (now < end)
        return changes | dict.fromkeys(ends, UOp.const(True)), tap, place >= 0
    return None


def _variable_part(index: UOp) -> set[UOp]:
    return {each for each in index.split_uop(Ops.ADD) if each.op is not Ops.CONST}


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
