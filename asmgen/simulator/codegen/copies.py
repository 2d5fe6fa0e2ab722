"""The native code behind asynchronous copies, which land as late as they may: at their wait.

Each thread has a `Queue`, and a list of the `Pending` stores that it has started, oldest first. A
worker keeps them in a table with a column for each thread: the queues are its first row.
"""

import ctypes
import functools

from asmgen.simulator.codegen.access import resolve_symbol
from asmgen.simulator.codegen.host import ENTRY, linker
from asmgen.simulator.codegen.scheduler import Finding, fault_symbol, with_fields

MOST_IN_FLIGHT = 1024


class Queue(ctypes.Structure):
    """`groups` have been closed, and the first `awaited` of them have landed."""

    _fields_ = tuple((name, ctypes.c_int64) for name in ("length", "groups", "awaited"))


class Pending(ctypes.Structure):
    """A store of `size` bytes of `data` to an address in shared memory."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in ("group", "address", "size")),
        ("data", ctypes.c_uint32 * 4),
    )


def row_bytes(threads: int) -> int:
    # The padding keeps a thread's entries from competing for one set of the host's cache.
    return (threads + 2) * ctypes.sizeof(Pending)


def own_queue(lanes: int | str) -> str:
    """Defines `%queue` as that of `%lane`, and `%stride` as the way to the next row."""
    return f"""
  %queues = load ptr, ptr %worker->copies
  %stride = load i64, ptr %worker->copy_stride
  %first_column = mul i64 %worker->vector, {lanes}
  %own_column = add i64 %first_column, %lane
  %queue = getelementptr [{ctypes.sizeof(Pending)} x i8], ptr %queues, i64 %own_column"""


def _for_each_lane(parameters: str, body: str, declarations: str = "") -> str:
    """A function that runs `body` for each `%lane` of `%mask`. It goes on at `%advance`."""
    text = f"""{declarations}
define void {ENTRY}(ptr %worker, {parameters}) nounwind {{
start:
  br label %next
next:
  %waiting = phi i64 [%mask, %start], [%others, %advance]
  %more = icmp ne i64 %waiting, 0
  br i1 %more, label %take, label %done
take:
  %lane = call i64 @llvm.cttz.i64(i64 %waiting, i1 true)
  %below = sub i64 %waiting, 1
  %others = and i64 %waiting, %below
  %own_bit = xor i64 %waiting, %others
  {body}
  br label %advance
advance:
  br label %next
done:
  ret void
}}"""
    return linker().library_symbol(with_fields(text, queue=Queue, pending=Pending))


def _checked(size: int | str, alignment: int) -> str:
    """Defines the lane's `%address` and its `%host` address, or else faults and ends the loop."""
    return f"""
  %own = getelementptr i64, ptr %rows, i64 %lane
  %address = load i64, ptr %own
  %offset = sub i64 %address, %region->start
  %end = add i64 %offset, {size}
  %starts_inside = icmp ult i64 %offset, %region->size
  %ends_inside = icmp ule i64 %end, %region->size
  %excess = and i64 %address, {alignment - 1}
  %aligned = icmp eq i64 %excess, 0
  %inside = and i1 %starts_inside, %ends_inside
  %valid = and i1 %inside, %aligned
  br i1 %valid, label %found, label %search
search:
  %resolved = call i1 @{resolve_symbol()}(
    ptr %worker, ptr %region, ptr %rows, i64 %own_bit, i64 {size}, i64 {alignment}, i64 %site)
  br i1 %resolved, label %found, label %done
found:
  %host = add i64 %address, %region->to_host"""


def _access_symbol(body: str) -> str:
    declarations = f"""
declare i1 @{resolve_symbol()}(ptr, ptr, ptr, i64, i64, i64, i64) cold
declare void @{fault_symbol()}(ptr, ptr, i64, i64, i64) cold"""
    return _for_each_lane("ptr %region, ptr %rows, i64 %mask, i64 %site", body, declarations)


@functools.cache
def fetch_symbol(lanes: int, size: int) -> str:
    """`void (ptr worker, ptr region, ptr rows, i64 mask, i64 site)`: a `Load` with a length.

    `%rows` has the addresses and the lengths as 64-bit words, and then `size` zeros for each lane.
    """
    return _access_symbol(f"""
  %length.pointer = getelementptr [{lanes} x i64], ptr %rows, i64 1, i64 %lane
  %length = load i64, ptr %length.pointer
  %is_whole = icmp uge i64 %length, {size}
  %bytes = select i1 %is_whole, i64 {size}, i64 %length
  {_checked("%bytes", size)}
  %source = inttoptr i64 %host to ptr
  %data = getelementptr [{lanes} x i64], ptr %rows, i64 2
  %target = getelementptr [{size} x i8], ptr %data, i64 %lane
  br i1 %is_whole, label %whole, label %part
whole:
  call void @llvm.memcpy.p0.p0.i64(ptr %target, ptr %source, i64 {size}, i1 false)
  br label %advance
part:
  call void @llvm.memcpy.p0.p0.i64(ptr %target, ptr %source, i64 %bytes, i1 false)""")


@functools.cache
def start_symbol(lanes: int, size: int) -> str:
    """A `LateStore`, like `fetch_symbol`. `%rows` has the addresses, then `size` bytes a lane."""
    return _access_symbol(f"""
  {_checked(size, size)}
  {own_queue(lanes)}
  %length = add i64 %queue->length, 1
  %fits = icmp ule i64 %length, {MOST_IN_FLIGHT}
  br i1 %fits, label %append, label %full
full:
  %fault = getelementptr i8, ptr %worker->fault, i64 0
  %is_first = icmp eq i64 %fault->happened, 0
  %finding = select i1 %is_first, i64 {Finding.FULL_QUEUE}, i64 %fault->finding
  store i64 %finding, ptr %fault->finding
  call void @{fault_symbol()}(ptr %worker, ptr %region, i64 %own_bit, i64 %site, i64 %address)
  br label %done
append:
  store i64 %length, ptr %queue->length
  %row = mul i64 %length, %stride
  %pending = getelementptr i8, ptr %queue, i64 %row
  store i64 %queue->groups, ptr %pending->group
  store i64 %address, ptr %pending->address
  store i64 {size}, ptr %pending->size
  %data = getelementptr [{lanes} x i64], ptr %rows, i64 1
  %source = getelementptr [{size} x i8], ptr %data, i64 %lane
  call void @llvm.memcpy.p0.p0.i64(ptr %pending->data, ptr %source, i64 {size}, i1 false)""")


@functools.cache
def commit_symbol() -> str:
    """`void (ptr worker, i64 lanes, i64 mask)`."""
    body = f"""{own_queue("%lanes")}
  %groups = add i64 %queue->groups, 1
  store i64 %groups, ptr %queue->groups"""
    return _for_each_lane("i64 %lanes, i64 %mask", body)


@functools.cache
def wait_symbol() -> str:
    """`void (ptr worker, i64 lanes, i64 mask, i64 allowed)`. What is left moves to the front."""
    landings = "".join(
        f"""
land{size}:
  call void @llvm.memcpy.p0.p0.i64(ptr %target, ptr %pending->data, i64 {size}, i1 false)
  br label %passed"""
        for size in (4, 8, 16)
    )
    body = f"""{own_queue("%lanes")}
  %due = sub i64 %queue->groups, %allowed
  %awaited = call i64 @llvm.smax.i64(i64 %due, i64 %queue->awaited)
  store i64 %awaited, ptr %queue->awaited
  %length = load i64, ptr %queue->length
  %region = getelementptr i8, ptr %worker->shared, i64 0
  %shared = load ptr, ptr %region->to_host
  br label %scan
scan:
  %seen = phi i64 [0, %take], [%index, %passed]
  %kept = phi i64 [0, %take], [%now_kept, %passed]
  %index = add i64 %seen, 1
  %any_left = icmp ult i64 %seen, %length
  br i1 %any_left, label %look, label %scanned
look:
  %row = mul i64 %index, %stride
  %pending = getelementptr i8, ptr %queue, i64 %row
  %stays = icmp sge i64 %pending->group, %due
  %one_if_kept = zext i1 %stays to i64
  %now_kept = add i64 %kept, %one_if_kept
  br i1 %stays, label %keep, label %land
keep:
  %new_row = mul i64 %now_kept, %stride
  %place = getelementptr i8, ptr %queue, i64 %new_row
  call void @llvm.memmove.p0.p0.i64(
    ptr %place, ptr %pending, i64 {ctypes.sizeof(Pending)}, i1 false)
  br label %passed
land:
  %target = getelementptr i8, ptr %shared, i64 %pending->address
  switch i64 %pending->size, label %land16 [i64 4, label %land4 i64 8, label %land8]{landings}
passed:
  br label %scan
scanned:
  store i64 %kept, ptr %queue->length"""
    return _for_each_lane("i64 %lanes, i64 %mask, i64 %allowed", body)
