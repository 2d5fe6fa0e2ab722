"""A kernel's UOps as a tree of loops and conditionals, and the part that computes addresses."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tinygrad.dtype import AddrSpace, dtypes
from tinygrad.uop import GroupOp, Ops
from tinygrad.uop.ops import UOp

from asmgen.frontend.dataflow import ORDERED, VIEWS, root_of

_ELEMENTWISE = {*GroupOp.ALU, Ops.CAST, Ops.AFTER, Ops.GROUP, Ops.INDEX, Ops.LOAD, Ops.STORE}


@dataclass(eq=False)
class Region:
    opener: UOp  # A RANGE or an IF.
    body: "list[UOp | Region]"
    # For a loop with no count, the condition at its end to go round again.
    again: UOp | None = None


Body = list[UOp | Region]


def nest(uops: Iterable[UOp]) -> Body:
    top: Body = []
    open_regions: list[Region] = []
    for uop in uops:
        body = open_regions[-1].body if open_regions else top
        if uop.op is Ops.RANGE or uop.op is Ops.IF:
            open_regions.append(Region(uop, []))
            body.append(open_regions[-1])
        elif uop.op is Ops.END or uop.op is Ops.ENDIF:
            open_regions.pop().again = uop.src[2] if len(uop.src) == 3 else None
        else:
            body.append(uop)
    return top


def indexed_arrays(uops: Iterable[UOp]) -> set[UOp]:
    """The arrays that threads may access at different places, or as another type."""
    uniform: set[UOp] = set()
    indexed = set()
    for uop in uops:
        is_variable = uop.op is Ops.PARAM and uop.addrspace is AddrSpace.ALU
        is_arithmetic = uop.op in GroupOp.ALU or uop.op is Ops.CAST
        # Threads go round a loop in step, so they share its counter.
        is_source = is_variable or uop.op in (Ops.CONST, Ops.RANGE)
        if is_source or (is_arithmetic and uniform.issuperset(uop.src)):
            uniform.add(uop)
        elif uop.op in (Ops.LOAD, Ops.STORE) and not _is_uniform_access(uop.src[0], uniform):
            indexed.add(root_of(uop.src[0]))
    return indexed


def _is_uniform_access(pointer: UOp, uniform: set[UOp]) -> bool:
    dtype = pointer.dtype
    while pointer.op in VIEWS and pointer.dtype == dtype:
        if pointer.op in (Ops.INDEX, Ops.SHRINK) and pointer.src[1] not in uniform:
            return False
        pointer = pointer.src[0]
    return pointer.dtype == dtype


def elementwise_trips(region: Region, indexed: set[UOp]) -> int | None:
    """The trips of a nest of loops like `for i: for j: sums[f(i, j)] += a[i] * b[j]`, or None.

    Such a nest touches only registers, and reads the array that it writes only where it writes it.
    So its trips are independent, provided that no two of them have the same place.
    """
    trips, uops, nests = 1, list[UOp](), [region]
    while nests:
        loop, *others = nests
        if others or loop.opener.op is not Ops.RANGE or loop.opener.dtype == dtypes.void:
            return None
        if (count := loop.opener.src[0]).vmin != count.vmax or count.vmax < 1:
            return None
        trips *= int(count.vmax)
        uops += (item for item in loop.body if not isinstance(item, Region))
        nests = [item for item in loop.body if isinstance(item, Region)]
    stores = [uop for uop in uops if uop.op is Ops.STORE]
    if len(stores) != 1 or stores[0] not in loop.body or {x.op for x in uops} - _ELEMENTWISE:
        return None
    target = stores[0].src[0]
    for uop in uops:
        array = root_of(uop)
        is_register = array.op is Ops.BUFFER and array.addrspace is AddrSpace.REG
        if uop.op is Ops.INDEX and (not is_register or array in indexed):
            return None
        if uop.op in (Ops.LOAD, Ops.STORE):
            if len(uop.src) == 3 or uop.src[0] not in uops or uop.src[0].op is not Ops.INDEX:
                return None
            if root_of(uop.src[0]) is root_of(target) and uop.src[0] is not target:
                return None
    return trips


def is_cooperative(uops: Iterable[UOp]) -> bool:
    """Whether the threads of a block may depend on each other."""
    return any(
        uop.op in (Ops.WMMA, Ops.BARRIER, Ops.CUSTOM)
        or (uop.op is Ops.BUFFER and uop.addrspace is AddrSpace.LOCAL)
        for uop in uops
    )


def count_steps(body: Body, variables: dict[str, int], weight: Callable[[UOp], int]) -> int:
    """About how many UOps a thread runs, each times its weight."""
    steps = 0
    for item in body:
        if not isinstance(item, Region):
            steps += weight(item)
            continue
        trips = 1
        if item.opener.op is Ops.RANGE and item.opener.dtype != dtypes.void:
            bound = item.opener.src[0]
            is_variable = bound.op is Ops.PARAM
            trips = variables.get(bound.arg.name, 1) if is_variable else int(bound.vmax)
        steps += max(trips, 1) * count_steps(item.body, variables, weight)
    return steps


def address_slice(body: Body, written: set[UOp]) -> Body | None:
    """Just the stores to the PARAMs in `written`, and what their places depend on.

    None if those depend on anything that the kernel itself stores.
    """
    needed: set[UOp] = set()

    def prune(items: Body) -> Body:
        kept: Body = []
        for item in reversed(items):
            if isinstance(item, Region):
                if item.again is not None:
                    needed.add(item.again)
                if inner := prune(item.body):
                    kept.append(Region(item.opener, inner, item.again))
                    needed.update(item.opener.src[:1])
            elif item in needed or (item.op is Ops.STORE and root_of(item.src[0]) in written):
                kept.append(item)
                needed.update(item.src[:1] if item.op in ORDERED else item.src)
                if item.op is Ops.STORE:
                    needed.update(item.src[2:])
        return kept[::-1]

    pruned = prune(body)
    sources = {root_of(uop.src[0]) for uop in needed if uop.op is Ops.LOAD}
    return None if any(each.op is not Ops.PARAM or each in written for each in sources) else pruned
