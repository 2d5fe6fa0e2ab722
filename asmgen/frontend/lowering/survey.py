"""What lowering must know about a kernel's buffers before it meets their first use."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from tinygrad.dtype import AddrSpace, dtypes
from tinygrad.uop import GroupOp, Ops
from tinygrad.uop.ops import UOp

from asmgen.compiler.machine import WIDEST_ACCESS
from asmgen.frontend.atomics import writes
from asmgen.frontend.hints import UNROLLED

_VIEWS = (Ops.AFTER, Ops.CAST, Ops.BITCAST, Ops.INDEX, Ops.SHRINK)

# An element of one of tinygrad's register arrays: the BUFFER and a place in it.
Cell = tuple[UOp, int]


@dataclass
class Survey:
    # The PARAMs and BUFFERs that are stored to.
    written: set[UOp] = field(default_factory=set)
    # Register arrays that must live in memory, because an index is not a constant.
    in_memory: set[UOp] = field(default_factory=set)
    # For each RANGE and IF, the cells stored to inside it, in order (a dict is an ordered set).
    stored: dict[UOp, dict[Cell, None]] = field(default_factory=lambda: defaultdict(dict))
    # The integers that depend on nothing but the counters of unrolled loops.
    static: set[UOp] = field(default_factory=set)


def literal_of(uop: UOp) -> float | None:
    """The number that `uop` spells, if it is a literal."""
    if uop.op is Ops.CAST:
        uop = uop.src[0]
    return uop.val if uop.op is Ops.CONST else None


def alignment_of(pointer: UOp) -> int:
    """A power of two that divides the bytes between `pointer` and the start of its buffer."""
    alignment = WIDEST_ACCESS
    while pointer.op in _VIEWS:
        if pointer.op in (Ops.INDEX, Ops.SHRINK):
            alignment = math.gcd(alignment, _factor(pointer.src[1]) * pointer.dtype.itemsize)
        pointer = pointer.src[0]
    return alignment


def _factor(index: UOp, depth: int = 8) -> int:
    """A number whose powers of two divide `index`, as its first `depth` levels show."""
    if (number := literal_of(index)) is not None:
        return int(number)
    if not depth or not dtypes.is_int(index.dtype):
        return 1
    if index.op is Ops.SHL and (count := literal_of(index.src[1])) is not None:
        return _factor(index.src[0], depth - 1) << int(count) % 64
    if index.op in (Ops.ADD, Ops.SUB, Ops.MUL, Ops.CAST):
        factors = [_factor(source, depth - 1) for source in index.src]
        return math.prod(factors) if index.op is Ops.MUL else math.gcd(*factors)
    return 1


def survey(uops: list[UOp]) -> Survey:
    """Look once at every access."""
    found = Survey()
    regions: list[UOp] = []
    for uop in uops:
        op = uop.op
        if _is_static(uop, found.static):
            found.static.add(uop)
        if op is Ops.LOAD or writes(uop):
            root, places = _follow(uop.src[0], found.static)
            if op is not Ops.LOAD:
                found.written.add(root)
            if root.op is not Ops.BUFFER or root.arg.addrspace is not AddrSpace.REG:
                continue
            if places is None:
                found.in_memory.add(root)
            elif op is Ops.STORE:
                for region in (each for each in regions if each not in found.static):
                    found.stored[region].update(((root, place), None) for place in places)
        elif op is Ops.RANGE or op is Ops.IF:
            regions.append(uop)
        elif (op is Ops.END or op is Ops.ENDIF) and regions:
            regions.pop()
    return found


def _is_static(uop: UOp, static: set[UOp]) -> bool:
    if uop.op is Ops.RANGE:
        return uop.arg[-1] is UNROLLED and (literal_of(uop.src[0]) or 0) > 0
    varying = [source for source in uop.src if literal_of(source) is None]
    is_integer = uop.op in GroupOp.ALU and uop.dtype == dtypes.int32
    return is_integer and bool(varying) and static.issuperset(varying)


def _follow(pointer: UOp, static: set[UOp]) -> tuple[UOp, range | None]:
    """The buffer behind `pointer`, and the elements that it may cover if those are known."""
    views = []
    while pointer.op in _VIEWS:
        views.append(pointer)
        pointer = pointer.src[0]
    if pointer.op is not Ops.BUFFER:
        return pointer, None
    start, count = 0, 1
    for view in reversed(views):
        if view.dtype != pointer.dtype:
            return pointer, None
        if view.op in (Ops.INDEX, Ops.SHRINK):
            if view.src[1] in static and view.src[0].op not in (Ops.INDEX, Ops.SHRINK):
                return pointer, range(pointer.max_numel())
            place = literal_of(view.src[1])
            if place is None:
                return pointer, None
            start += int(place)
            count = int(literal_of(view.src[2]) or 1) if view.op is Ops.SHRINK else 1
    return pointer, range(start, start + count)
