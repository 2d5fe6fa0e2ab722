"""Cuts one launch into two, where that is faster.

Needs: one step. Guarantees: the same values, give or take the order of a sum, which is fixed.

`split` is for a long reduction that has too few outputs to fill the chip:

    y[i] = f(sum(x[k, i] for k < n))       parts[p, i] = sum(x[p*c + k, i] for k < c)
                                           y[i] = f(sum(parts[p, i] for p < n / c))

Blocks cannot wait for each other, and atomic additions would come in any order. So this takes a
second launch, and is done only where it saves more than that costs.

`separate` is for a product of matrices beside other reductions, since tiles serve only one.
"""

import itertools
from typing import cast

from tinygrad.uop import Ops
from tinygrad.uop.ops import AxisType, UOp, identity_element

from asmgen.frontend.schedule.facts import ChipFacts
from asmgen.frontend.schedule.nest import (
    Axes,
    Nest,
    by_stride,
    extent,
    folded,
    largest,
    loads,
    loads_in,
    masked,
    volume,
)
from asmgen.frontend.schedule.planning import cost, plan
from asmgen.frontend.schedule.steps import Step, make_step
from asmgen.frontend.schedule.tiles.planning import best_parts
from asmgen.frontend.schedule.tiles.product import products
from asmgen.frontend.shuffle import WARP_SIZE


def separate(step: Step, spare: int) -> tuple[Step, Step] | None:
    """A step that fills the new buffer `spare` with one reduction, and a step for the others."""
    count = sum(uop.op is Ops.REDUCE for uop in step.kernel.toposort())
    if count < 2 or (chip := step.chip) is None or (nest := step.nest()) is None:
        return None
    if len(nest.reductions) < 2 or not products(nest, chip):
        return None
    first = nest.reductions[0]
    outputs = by_stride(nest.target, nest.outputs_of(first))
    result = _new_buffer(nest, first, volume(outputs), spare).index(_offset(outputs))
    return (
        make_step(result.store(first), outputs[::-1], chip),
        make_step(nest.store.substitute({first: result}, walk=True), nest.outputs, chip),
    )


def split(step: Step, spare: int) -> tuple[Step, Step] | None:
    """Two steps for `step`, if they are faster. The first fills a new buffer, number `spare`."""
    if not step.reduces or (chip := step.chip) is None:
        return None
    axes = [uop for uop in step.kernel.toposort() if uop.op is Ops.RANGE]
    if volume(axes) < chip.launch_terms or (nest := step.nest()) is None or not nest.reductions:
        return None
    reduction = max(nest.reductions, key=nest.terms)
    outputs = nest.outputs_of(reduction)
    if found := products(nest, chip):
        wanted, terms = best_parts(found[0], chip), found[0].left.terms
        outputs = by_stride(nest.target, outputs)
    elif (wanted := _wanted_parts(nest, chip)) > 1:
        source = largest(loads_in(reduction))
        terms, outputs = by_stride(source, reduction.src[1:]), by_stride(source, outputs)
    if wanted == 1 or (cut := _cut(nest, reduction, terms, wanted)) is None:
        return None

    partial, parts = cut
    size = volume(outputs)
    buffer = _new_buffer(nest, reduction, volume(parts) * size, spare)
    each = UOp.range(volume(parts), parts[0].arg[0], AxisType.REDUCE)
    whole = buffer.index(each * size + _offset(outputs)).reduce(each, arg=reduction.arg[0])
    first = buffer.index(_offset((*outputs, *parts))).store(partial)
    return (
        make_step(first, (*outputs, *parts)[::-1], chip),
        make_step(nest.store.substitute({reduction: whole}, walk=True), nest.outputs, chip),
    )


def _wanted_parts(nest: Nest, chip: ChipFacts) -> int:
    if (layout := plan(nest, chip)) is None or layout.sweep.axes:
        return 1
    wanted = 2 * chip.multiprocessors // layout.most_blocks
    # A quarter of the multiprocessors can take all that memory gives.
    return 1 if wanted < 8 or cost(nest, layout, chip) < 4 * chip.launch_terms else wanted


def _cut(nest: Nest, reduction: UOp, axes: Axes, wanted: int) -> tuple[UOp, Axes] | None:
    """One of at most `wanted` parts of a reduction, and the new axes that say which.

    The slowest of `axes` go to the parts whole, and the next is cut.
    """
    ranges = (uop for uop in nest.store.toposort() if uop.op is Ops.RANGE)
    numbers = itertools.count(1 + max(uop.arg[0] for uop in ranges))
    *faster, long = axes
    whole: dict[UOp, UOp] = {}
    while faster and long.src[0].op is Ops.CONST and volume((*whole, long)) <= wanted:
        whole[long], long = UOp.range(extent(long), next(numbers)), faster.pop()
    grain = 1 if faster else WARP_SIZE  # Every part starts where a vector may.
    length = min(-(-extent(long) // (wanted // volume(whole) * grain)) * grain, extent(long))
    if (count := -(-extent(long) // length)) == 1:
        term = reduction.src[0].substitute(whole)
        partial = term.reduce(long, *faster[::-1], arg=reduction.arg[0])
        return (partial, tuple(whole.values())[::-1]) if whole else None

    part = UOp.range(count, next(numbers))
    within = UOp.range(length, next(numbers), AxisType.REDUCE)
    place, op = part * length + within, reduction.arg[0]
    is_inside = folded(place < long.src[0])
    guarded = {}
    for load in loads_in(reduction):
        buffer, index = load.src
        # Within a guarded index, tinygrad drops the same guard from a load.
        if loads(index) and not is_inside.vmin:
            return None
        guarded[load] = buffer.index(masked(index.get_idx(), index.get_valid() & is_inside))
    term = reduction.src[0].substitute(guarded, walk=True)
    identity = UOp.const(identity_element(op, reduction.dtype), reduction.dtype)
    term = is_inside.where(term.substitute({long: place} | whole), identity)
    return term.reduce(within, *faster[::-1], arg=op), (part, *tuple(whole.values())[::-1])


def _new_buffer(nest: Nest, reduction: UOp, size: int, number: int) -> UOp:
    return cast(
        UOp, UOp.placeholder((size,), reduction.dtype, number, device=nest.target.src[0].arg.device)
    )


def _offset(axes: Axes) -> UOp:
    """The place in a buffer that has these axes, of which the first is contiguous."""
    return sum((axis * volume(axes[:at]) for at, axis in enumerate(axes)), UOp.const(0))
