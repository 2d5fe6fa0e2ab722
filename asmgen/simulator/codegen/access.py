"""The library functions that check and perform a vector's loads and stores.

The data of an access is a matrix, with a row for each lane and a column for each element. Memory
holds rows and the kernel wants columns, so each lane moves its row in one wide access and shuffles
transpose the matrix. That is much faster than a gather for each element.

The check of all lanes against one region is a few vector instructions. Only if it fails does
`resolve` look at the lanes one by one, to find another buffer or record a fault.
"""

import ctypes
import functools
from collections.abc import Iterable
from typing import NamedTuple

from asmgen.simulator.codegen.host import ENTRY, linker
from asmgen.simulator.codegen.scheduler import Region, Worker, fault_symbol, with_fields

_NEAR_BYTES = 256


class Access(NamedTuple):
    """One kind of load or store. Its function takes `parameter_types`, in this order:

    the worker, the region, an offset for all addresses, the mask as bits, the site, the addresses,
    which copy of the region each lane owns (if `copies`), and the elements (if `stores`).
    """

    stores: bool
    lanes: int
    bits: int
    elements: int
    alignment: int
    masked: bool
    copies: bool

    def type_of(self, bits: int) -> str:
        return f"<{self.lanes} x i{bits}>" if self.lanes > 1 else f"i{bits}"

    @property
    def size(self) -> int:
        return self.bits * self.elements // 8

    @property
    def element_type(self) -> str:
        return self.type_of(self.bits)

    @property
    def result_type(self) -> str:
        return "void" if self.stores else f"[{self.elements} x {self.element_type}]"

    @property
    def parameter_types(self) -> list[str]:
        return [
            *("ptr", "ptr", "i64", "i64", "i64", self.type_of(64)),
            *[self.type_of(32)] * self.copies,
            *[self.element_type] * (self.elements * self.stores),
        ]


@functools.cache
def resolve_symbol() -> str:
    """Turns the lanes' addresses into the host's, in place. False after a fault."""
    text = f"""
declare void @{fault_symbol()}(ptr, ptr, i64, i64, i64)

define internal i1 @holds(ptr %region, i64 %address, i64 %bytes) nounwind {{
  %size = load i64, ptr %region->size
  %offset = sub i64 %address, %region->start
  %end = add i64 %offset, %bytes
  %starts_inside = icmp ult i64 %offset, %size
  %ends_inside = icmp ule i64 %end, %size
  %inside = and i1 %starts_inside, %ends_inside
  ret i1 %inside
}}

define internal void @search(ptr %worker, ptr %region, i64 %address, i64 %bytes) nounwind {{
start:
  %first = getelementptr i8, ptr %worker, i64 {ctypes.sizeof(Worker)}
  %open = icmp eq i64 %region->fixed, 0
  br i1 %open, label %next, label %done
next:
  %index = phi i64 [0, %start], [%following, %try]
  %more = icmp ult i64 %index, %worker->pointers
  br i1 %more, label %try, label %done
try:
  %candidate = getelementptr [{ctypes.sizeof(Region)} x i8], ptr %first, i64 %index
  %following = add i64 %index, 1
  %found = call i1 @holds(ptr %candidate, i64 %address, i64 %bytes)
  br i1 %found, label %remember, label %next
remember:
  %bounds = load [3 x i64], ptr %candidate
  store [3 x i64] %bounds, ptr %region
  br label %done
done:
  ret void
}}

define i1 {ENTRY}(
    ptr %worker, ptr %region, ptr %array, i64 %mask, i64 %bytes, i64 %alignment, i64 %site)
    nounwind {{
start:
  %low_bits = sub i64 %alignment, 1
  br label %next
next:
  %lanes = phi i64 [%mask, %start], [%others, %translate]
  %more = icmp ne i64 %lanes, 0
  br i1 %more, label %check, label %done
check:
  %lane = call i64 @llvm.cttz.i64(i64 %lanes, i1 true)
  %slot = getelementptr i64, ptr %array, i64 %lane
  %address = load i64, ptr %slot
  call void @search(ptr %worker, ptr %region, i64 %address, i64 %bytes)
  %inside = call i1 @holds(ptr %region, i64 %address, i64 %bytes)
  %excess = and i64 %address, %low_bits
  %aligned = icmp eq i64 %excess, 0
  %valid = and i1 %inside, %aligned
  br i1 %valid, label %translate, label %fault
translate:
  %host = add i64 %address, %region->to_host
  store i64 %host, ptr %slot
  %below = sub i64 %lanes, 1
  %others = and i64 %lanes, %below
  br label %next
fault:
  call void @{fault_symbol()}(ptr %worker, ptr %region, i64 %lanes, i64 %site, i64 %address)
  ret i1 false
done:
  ret i1 true
}}"""
    return linker().library_symbol(with_fields(text))


@functools.cache
def access_symbol(access: Access) -> str:
    """The name of the function that performs `access`."""
    names = ["worker", "region", "offset", "mask", "site", "bases"]
    names += ["owners"] * access.copies
    names += [f"element{index}" for index in range(access.elements * access.stores)]
    parameters = ", ".join(map("{} %{}".format, access.parameter_types, names))
    text = f"""
declare i1 @{resolve_symbol()}(ptr, ptr, ptr, i64, i64, i64, i64) cold
define {access.result_type} {ENTRY}({parameters}) nounwind {{
  %array = alloca [64 x i64]
  %start = load i64, ptr %region->start
  %size = load i64, ptr %region->size
  %to_host = load i64, ptr %region->to_host
  %off = icmp eq i64 %mask, 0
  br i1 {"%off" if access.masked else "false"}, label %skip, label %begin
begin:
  {_scalar_body(access) if access.lanes == 1 else _vector_body(access)}
skip:
  ret {access.result_type} {"" if access.stores else "zeroinitializer"}
}}"""
    return linker().library_symbol(with_fields(text))


def _call_resolve(access: Access, mask: str) -> str:
    return (
        f"call i1 @{resolve_symbol()}(ptr %worker, ptr %region, ptr %array, i64 {mask}, "
        f"i64 {access.size}, i64 {access.alignment}, i64 %site)"
    )


def _check_span(name: str, access: Access, span: int, otherwise: str) -> str:
    """Checks the `span` bytes at `%address`, and points `%name.pointer` at them."""
    return f"""
  %{name}.offset = sub i64 %address, %start
  %{name}.end = add i64 %{name}.offset, {span}
  %{name}.starts_inside = icmp ult i64 %{name}.offset, %size
  %{name}.ends_inside = icmp ule i64 %{name}.end, %size
  %{name}.excess = and i64 %address, {access.alignment - 1}
  %{name}.aligned = icmp eq i64 %{name}.excess, 0
  %{name}.inside = and i1 %{name}.starts_inside, %{name}.ends_inside
  %{name}.valid = and i1 %{name}.inside, %{name}.aligned
  %{name}.host = add i64 %address, %to_host
  %{name}.pointer = inttoptr i64 %{name}.host to ptr
  br i1 %{name}.valid, label %{name}.transfer, label %{otherwise}
{name}.transfer:"""


def _scalar_body(access: Access) -> str:
    """An access on which all lanes agree. It is made if any of them is on."""
    transfer = [
        f"%loaded = load {access.result_type}, ptr %pointer, align 1",
        f"ret {access.result_type} %loaded",
    ]
    if access.stores:
        transfer = [
            f"%to{index} = getelementptr i{access.bits}, ptr %pointer, i64 {index}\n"
            f"store i{access.bits} %element{index}, ptr %to{index}, align 1"
            for index in range(access.elements)
        ] + ["ret void"]
    return f"""
  %address = add i64 %bases, %offset
  {_check_span("one", access, access.size, "slow")}
  br label %found
slow:
  %lane = call i64 @llvm.cttz.i64(i64 %mask, i1 true)
  %first_lane = shl i64 1, %lane
  %slot = getelementptr i64, ptr %array, i64 %lane
  store i64 %address, ptr %slot
  %resolved = {_call_resolve(access, "%first_lane")}
  %searched = load ptr, ptr %slot
  br i1 %resolved, label %found, label %skip
found:
  %pointer = phi ptr [%one.pointer, %one.transfer], [%searched, %slow]
""" + "\n".join(transfer)


def _vector_body(access: Access) -> str:
    lines = []
    rows_type = f"<{access.lanes * access.elements} x i{access.bits}>"
    if access.stores:
        columns = [f"%element{index}" for index in range(access.elements)]
        columns += ["poison"] * ((1 << (access.elements - 1).bit_length()) - access.elements)
        columns_type = f"<{access.lanes * len(columns)} x i{access.bits}>"
        lines += _concatenate("columns", columns, access.lanes, access.bits)
        order = [
            at * access.lanes + lane
            for lane in range(access.lanes)
            for at in range(access.elements)
        ]
        lines.append(_shuffle("rows", columns_type, "%columns", "poison", order))
    if not access.copies:
        lines += _regular_patterns(access)
    lines.append(_find_hosts(access))
    row_type = f"<{access.elements} x i{access.bits}>"
    for lane in range(access.lanes):
        lines.append(f"%host{lane} = extractelement {access.type_of(64)} %hosts, i32 {lane}")
        lines.append(f"%pointer{lane} = inttoptr i64 %host{lane} to ptr")
        if access.stores:
            row = range(lane * access.elements, (lane + 1) * access.elements)
            lines.append(_shuffle(f"row{lane}", rows_type, "%rows", "poison", row))
            lines.append(f"store {row_type} %row{lane}, ptr %pointer{lane}, align 1")
        else:
            lines.append(f"%row{lane} = load {row_type}, ptr %pointer{lane}, align 1")
    if access.stores:
        return "\n".join([*lines, "ret void"])
    # Wider loads are few enough for the processor to overlap their waits.
    if access.elements == 1 and not access.copies:
        lines.append(_prefetch_next(access.lanes - 1))
    rows = [f"%row{lane}" for lane in range(access.lanes)]
    lines += _concatenate("rows", rows, access.elements, access.bits)
    return "\n".join(lines + _return_columns("rows", access, access.lanes))


def _prefetch_next(last_lane: int) -> str:
    """Asks the cache for what a load will read next, if it moves on as far as it just did.

    The processor would do that itself, but to it all the sites that call a function are one load.
    Lanes that lie far apart would only push each other out of the cache.
    """
    return f"""
  %spread = sub i64 %host{last_lane}, %host0
  %near = icmp ult i64 %spread, {_NEAR_BYTES}
  br i1 %near, label %prefetch, label %transpose
prefetch:
  %entry = urem i64 %site, {Worker.last_loads.size // 8}
  %history = getelementptr i64, ptr %worker->last_loads, i64 %entry
  %before = load i64, ptr %history
  store i64 %host0, ptr %history
  %stride = sub i64 %host0, %before
  %ahead.first = getelementptr i8, ptr %pointer0, i64 %stride
  %ahead.last = getelementptr i8, ptr %pointer{last_lane}, i64 %stride
  call void @llvm.prefetch.p0(ptr %ahead.first, i32 0, i32 3, i32 1)
  call void @llvm.prefetch.p0(ptr %ahead.last, i32 0, i32 3, i32 1)
  br label %transpose
transpose:"""


def _regular_patterns(access: Access) -> list[str]:
    """Lanes that follow each other in memory, or all read one place, need one check and access."""
    wide, lanes = access.type_of(64), access.lanes
    patterns = {"consecutive": lanes} if access.stores else {"consecutive": lanes, "same": 1}
    lines = [
        f"%first = extractelement {wide} %bases, i32 0",
        "%address = add i64 %first, %offset",
        _splat("first", lanes),
        f"%steps = sub {wide} %bases, %first.all",
        f"%all_on = icmp eq i64 %mask, {(1 << lanes) - 1}",
    ]
    # A load may read for lanes that are off, but a store must not write for them.
    allowed = "%all_on" if access.stores and access.masked else "true"
    for name, rows in patterns.items():
        steps = ", ".join(f"i64 {lane % rows * access.size}" for lane in range(lanes))
        kind = f"<{rows * access.elements} x i{access.bits}>"
        lines += [
            f"%{name}.errors = xor {wide} %steps, <{steps}>",
            f"%{name}.error = call i64 @llvm.vector.reduce.or.v{lanes}i64({wide} %{name}.errors)",
            f"%{name}.matches = icmp eq i64 %{name}.error, 0",
            f"%{name}.applies = and i1 %{name}.matches, {allowed}",
            f"br i1 %{name}.applies, label %{name}.check, label %{name}.not",
            f"{name}.check:",
            _check_span(name, access, rows * access.size, f"{name}.not"),
        ]
        if access.stores:
            lines += [f"store {kind} %rows, ptr %{name}.pointer, align 1", "ret void"]
        else:
            lines.append(f"%{name} = load {kind}, ptr %{name}.pointer, align 1")
            lines += _return_columns(name, access, rows)
        lines.append(f"{name}.not:")
    return lines


def _find_hosts(access: Access) -> str:
    """Defines `%hosts`, a safe host address for every lane, or else branches to `skip`."""
    lanes = access.lanes
    wide, flags = access.type_of(64), access.type_of(1)
    lane_bits = ", ".join(f"i64 {1 << lane}" for lane in range(lanes))
    scalars = ("offset", "mask", "start", "size", "to_host", "last", "spare")
    splats = "\n".join(_splat(name, lanes) for name in scalars)
    return f"""
  %last = sub i64 %size, {access.size}
  %spare = ptrtoint ptr %worker->spare to i64
  {splats}
  %own_bit = and {wide} {"%mask.all" if access.masked else "splat (i64 -1)"}, <{lane_bits}>
  %on = icmp ne {wide} %own_bit, zeroinitializer
  %addresses = add {wide} %bases, %offset.all
  ; An address is inside if its distances from both ends have no sign bit.
  %from_start = sub {wide} %addresses, %start.all
  %to_last = sub {wide} %last.all, %from_start
  %distances = or {wide} %from_start, %to_last
  %outside = and {wide} %distances, splat (i64 {-(1 << 63)})
  %misaligned = and {wide} %addresses, splat (i64 {access.alignment - 1})
  %wrong = or {wide} %outside, %misaligned
  %wrong_on = select {flags} %on, {wide} %wrong, {wide} zeroinitializer
  %any_wrong = call i64 @llvm.vector.reduce.or.v{lanes}i64({wide} %wrong_on)
  %right = icmp eq i64 %any_wrong, 0
  br i1 %right, label %fast, label %slow
fast:
  %direct = add {wide} %addresses, %to_host.all
  br label %found
slow:
  store {wide} %addresses, ptr %array, align 8
  %resolved = {_call_resolve(access, "%mask")}
  %searched = load {wide}, ptr %array, align 8
  br i1 %resolved, label %found, label %skip
found:
  %in_first_copy = phi {wide} [%direct, %fast], [%searched, %slow]
  %copy = zext {access.type_of(32)} {"%owners" if access.copies else "zeroinitializer"} to {wide}
  %copy_offset = mul {wide} %copy, %size.all
  %in_own_copy = add {wide} %in_first_copy, %copy_offset
  %hosts = select {flags} %on, {wide} %in_own_copy, {wide} %spare.all"""


def _return_columns(name: str, access: Access, rows: int) -> list[str]:
    """Returns a vector for each element, from the `rows` rows in `%name`. Lanes may share one."""
    kind, lines, result = f"<{rows * access.elements} x i{access.bits}>", [], "poison"
    for index in range(access.elements):
        column = [lane % rows * access.elements + index for lane in range(access.lanes)]
        lines += [
            _shuffle(f"{name}.column{index}", kind, f"%{name}", "poison", column),
            f"%{name}.result{index} = insertvalue {access.result_type} {result}, "
            f"{access.element_type} %{name}.column{index}, {index}",
        ]
        result = f"%{name}.result{index}"
    return [*lines, f"ret {access.result_type} {result}"]


def _splat(name: str, lanes: int) -> str:
    """Defines `%name.all` as the 64-bit `%name` in every lane."""
    vector = f"<{lanes} x i64>"
    return (
        f"%{name}.one = insertelement {vector} poison, i64 %{name}, i32 0\n"
        f"%{name}.all = shufflevector {vector} %{name}.one, {vector} poison, "
        f"<{lanes} x i32> zeroinitializer"
    )


def _shuffle(name: str, kind: str, left: str, right: str, indices: Iterable[int]) -> str:
    chosen = [f"i32 {index}" for index in indices]
    mask = f"<{len(chosen)} x i32> <{', '.join(chosen)}>"
    return f"%{name} = shufflevector {kind} {left}, {kind} {right}, {mask}"


def _concatenate(name: str, parts: list[str], length: int, bits: int) -> list[str]:
    """Defines `%name` as vectors of `length` elements, joined in pairs."""
    lines = []
    while len(parts) > 1:
        pairs = list(zip(parts[::2], parts[1::2], strict=True))
        parts = [f"%{name}.{length}.{index}" for index in range(len(pairs))]
        for part, pair in zip(parts, pairs, strict=True):
            lines.append(_shuffle(part[1:], f"<{length} x i{bits}>", *pair, range(2 * length)))
        length *= 2
    return [*lines, f"%{name} = bitcast <{length} x i{bits}> {parts[0]} to <{length} x i{bits}>"]
