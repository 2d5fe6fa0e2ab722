"""Sees a reduction as a product of two matrices, whose elements may be any expressions.

    y[n, o, h, w] = sum(pad(x)[n, c, h + i, w + j] * weights[o, c, i, j] for c, i, j)

    rows      o          only the left factor, `weights`, varies along it
    columns   w, h, n    only the right factor does
    terms     j, i, c
    batch                both do, or neither

Each group of axes is numbered as one, its first axis counting fastest. The columns are the group
along which the result is contiguous.
"""

import itertools
import operator
from dataclasses import dataclass
from functools import cached_property
from typing import cast

from tinygrad.dtype import DType, dtypes
from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from asmgen.frontend.lowering.arithmetic import element_of
from asmgen.frontend.schedule.cores import ACROSS, DOWN, Core
from asmgen.frontend.schedule.facts import ChipFacts
from asmgen.frontend.schedule.nest import (
    MOST_REUSE,
    Axes,
    Nest,
    alignment,
    by_stride,
    extent,
    folded,
    is_access,
    is_guarded,
    largest,
    loads,
    masked,
    stride,
    volume,
)
from asmgen.frontend.shuffle import WARP_SIZE


@dataclass(frozen=True)
class Factor:
    """A matrix with `outputs` down and `terms` across."""

    value: UOp
    outputs: Axes
    terms: Axes
    chip: ChipFacts

    @cached_property
    def accesses(self) -> list[UOp]:
        """What the value is computed from. An access's own index may load more."""
        uops = UOp.sink(self.value).toposort(lambda uop: not is_access(uop))
        return list(dict.fromkeys(each for uop in uops for each in uop.src if is_access(each)))

    @cached_property
    def sectors(self) -> tuple[int, int]:
        """How many sectors a warp reads if its lanes lie down, and if they lie across."""
        source = largest(self.accesses)
        return _sectors(source, self.outputs, self.chip), _sectors(source, self.terms, self.chip)

    @property
    def direction(self) -> int:
        """The way in which it lies in memory."""
        return DOWN if self.sectors[DOWN] < self.sectors[ACROSS] else ACROSS

    @cached_property
    def width(self) -> int:
        """How many neighbours in that direction a lane can load at once."""
        source, axis = largest(self.accesses), (self.outputs, self.terms)[self.direction][0]
        width = self.chip.vector_bytes // source.dtype.itemsize if stride(source, axis) == 1 else 1
        # Where something is computed, neighbours may share that, as quantised weights do a scale.
        while width > 1 and not _is_vector(source, axis, width, self.value is source):
            width //= 2
        return width

    @cached_property
    def work(self) -> int:
        """About how many instructions an element takes, besides its loads."""
        uops = self.value.toposort(lambda uop: not is_access(uop))
        return sum(uop.op not in (Ops.CONST, Ops.BITCAST) for uop in uops)


@dataclass(frozen=True)
class Product:
    reduction: UOp
    left: Factor
    right: Factor
    batch: Axes
    # The tensor core that takes the factors. Without one, they have 32 or 64 bits.
    core: Core | None
    # The type that a product is wrapped to before it is added.
    wrapped: DType

    @property
    def dtype(self) -> DType:
        """The type of the sums."""
        return _widened(self.reduction.dtype)

    @cached_property
    def bytes(self) -> int:
        """The most that it needs from memory."""
        buffers = {access.src[0] for access in loads(self.reduction.src[0])}
        return sum(buffer.max_numel() * buffer.dtype.itemsize for buffer in buffers)


def products(nest: Nest, chip: ChipFacts) -> list[Product]:
    """The reductions that are products, and are worth tiles."""
    found = (_read_product(nest, reduction, chip) for reduction in nest.reductions)
    return [product for product in found if product is not None]


def _read_product(nest: Nest, reduction: UOp, chip: ChipFacts) -> Product | None:
    term, guards = reduction.src[0], []
    if is_guarded(term):
        guards, term = [term.src[0]], term.src[1]
    term = term.src[0] if term.op is Ops.CAST else term
    kinds = {dtypes.is_float(each.dtype) for each in (term, reduction)}
    is_plain = len(kinds) == 1 and dtypes.bool not in (term.dtype, reduction.dtype)
    if reduction.arg[0] is not Ops.ADD or term.op is not Ops.MUL or not is_plain:
        return None

    # Like a Python number, a factor may have no width of its own yet.
    dtype = reduction.dtype if term.dtype in dtypes.weaks else term.dtype
    values, outputs = [each.cast(dtype) for each in term.src], by_stride(nest.target, nest.outputs)
    own = [axis for axis in outputs if sum(axis in value.ranges for value in values) == 1]
    # Outside its guard a term is 0 even if a factor is NaN, so both factors must become 0.
    if not own or any(axis in guard.ranges for guard in guards for axis in own):
        return None
    values.sort(key=lambda value: own[0] in value.ranges)
    rows, columns = ([axis for axis in own if axis in value.ranges] for value in values)
    core, values = _in_tiles(values, reduction.dtype, chip)
    # A tensor core pays even where most of its rows are padding.
    fewest = MOST_REUSE // 2 if core else MOST_REUSE
    if min(volume(rows), volume(columns)) <= fewest or not all(map(loads, values)):
        return None
    for guard in guards:
        values = [guard.where(value, value.const_like(0)) for value in values]
    values = list(map(_with_mask_inside, values))

    sources = [largest(loads(value)) for value in values]
    sides = by_stride(sources[0], rows), tuple(columns)
    choices = (
        [Factor(value, side, terms, chip) for value, side in zip(values, sides, strict=True)]
        for terms in (by_stride(source, reduction.src[1:]) for source in sources)
    )
    left, right = min(choices, key=lambda factors: sum(min(each.sectors) for each in factors))
    batch = tuple(axis for axis in outputs if axis not in own)
    wrapped = _widened(dtype) if dtypes.is_float(dtype) else dtype
    return Product(reduction, left, right, batch, core, wrapped)


def _in_tiles(values: list[UOp], sums: DType, chip: ChipFacts) -> tuple[Core | None, list[UOp]]:
    """The core that multiplies the factors, and those in the type that it takes."""
    # The product of two int8 would wrap, and the cores' does not. So those must have been widened.
    factors = values if dtypes.is_float(sums) else []
    if values[0].dtype == dtypes.int32:
        factors = [each for each in map(_as_bytes, values) if each is not None]
    if len(factors) == 2 and _widened(sums) in (dtypes.float32, dtypes.int32):
        for core in chip.cores:
            if core.factors == element_of(factors[0].dtype).name:
                return core, factors
    return None, [value.cast(_widened(value.dtype)) for value in values]


def _as_bytes(value: UOp) -> UOp | None:
    """The int8 that `value` was widened from."""
    if is_guarded(value) and (inner := _as_bytes(value.src[1])) is not None:
        return value.src[0].where(inner, inner.const_like(0))
    return value.src[0] if value.op is Ops.CAST and value.src[0].dtype == dtypes.int8 else None


def _widened(dtype: DType) -> DType:
    if dtype.itemsize >= 4:
        return dtype
    return dtypes.float32 if dtypes.is_float(dtype) else dtypes.int32


def _with_mask_inside(value: UOp) -> UOp:
    """A masked load gives 0 by itself, so padding needs no more than that."""
    if not is_guarded(value) or not is_access(inner := _with_mask_inside(value.src[1])):
        return value
    guard, (buffer, index) = value.src[0], inner.src
    if loads(guard) or loads(index):
        return value
    return cast(UOp, buffer.index(masked(index.get_idx(), folded(index.get_valid() & guard))))


def _sectors(access: UOp, axes: Axes, chip: ChipFacts) -> int:
    size, far = access.dtype.itemsize, access.src[0].max_numel()
    steps = [min(stride(access, axis), far) * size for axis in reversed(axes)]
    places = itertools.product(*(range(min(extent(axis), WARP_SIZE)) for axis in reversed(axes)))
    offsets = [sum(map(operator.mul, steps, each)) for each in itertools.islice(places, WARP_SIZE)]
    return len({offset // chip.sector_bytes for offset in offsets}) * WARP_SIZE // len(offsets)


def _is_vector(access: UOp, axis: UOp, width: int, must_align: bool) -> bool:
    """Whether runs of `width` along `axis` are whole, and each is masked as one."""
    if axis.src[0].const_factor() % width or (must_align and alignment(access, axis) % width):
        return False
    run, offset = UOp.range(extent(axis) // width, -1), UOp.range(width, -2)
    mask = access.src[1].get_valid().substitute({axis: run * width + offset})
    return offset not in folded(mask).ranges
