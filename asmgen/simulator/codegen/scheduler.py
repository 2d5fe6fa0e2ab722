"""The native code that every launch shares: the loop over teams, polling, and faults.

Each host thread of a launch has a `Worker` record, and claims teams from the launch's `Progress`
until none is left. It calls the kernel once for each vector of a team. A kernel that reaches a
barrier saves its variables and returns the number of the place to resume at, and is called again
when the other vectors have had their turn.

The code is LLVM IR text, so that the host needs no C compiler.
"""

import ctypes
import enum
import functools
import re
from collections.abc import Callable

from asmgen.simulator.codegen.host import ENTRY, linker
from asmgen.simulator.program.blocks import BARRIERS
from asmgen.simulator.trace import WARP_SIZE

# What the kernel's function returns when its threads have ended, and what it is first called with.
FINISHED, START = 0, 1
# The statements that a worker runs between two looks at the outside world: some milliseconds.
FUEL = 1 << 23
MAX_ACCESS_BYTES = 64

_Word = ctypes.c_int64


class Progress(ctypes.Structure):
    """Shared by the workers. Teams from `limit` on are not run, so lowering it stops a launch."""

    _fields_ = (("next_team", _Word), ("limit", _Word))

    def stop(self) -> None:
        self.limit = 0


class Region(ctypes.Structure):
    """A range of valid addresses.

    One that is not `fixed` only remembers the last buffer that an access of unknown origin hit.
    """

    _fields_ = (("start", _Word), ("size", _Word), ("to_host", _Word), ("fixed", _Word))


class Finding(enum.IntEnum):
    """The kind of a fault. Zero stands for a bad address or a trap."""

    UNSET = 1
    RACE = 2
    DIVERGENCE = 3
    # An access meets a late store that has not landed, or has with no barrier since.
    NO_WAIT = 4
    NO_BARRIER_AFTER_WAIT = 5
    FULL_QUEUE = 6
    DEADLOCK = 7


class Fault(ctypes.Structure):
    """The first fault that a worker met."""

    _fields_ = (
        *((name, _Word) for name in ("happened", "site", "vector", "lane", "address")),
        *((name, _Word) for name in ("finding", "other_site")),
        ("region", Region),
    )


class Barrier(ctypes.Structure):
    """See `barriers`. `waiters` has a bit for each warp, and `site` is the latest arrival's."""

    _fields_ = tuple((name, _Word) for name in ("threads", "arrived", "waiters", "site"))


class Worker(ctypes.Structure):
    """One host thread's view of a launch.

    A `Region` for each pointer argument follows it in memory, and then the arguments.
    """

    _fields_ = (
        # Set by the launcher.
        ("progress", _Word),
        ("kernel", _Word),
        ("block_size", _Word * 3),
        ("grid_size", _Word * 3),
        ("team_grid", _Word * 3),
        ("blocks_per_team", _Word),
        ("vectors", _Word),
        ("table", _Word),
        ("table_stride", _Word),
        ("state_stride", _Word),
        ("teams_per_claim", _Word),
        ("team_cost", _Word),
        ("pointers", _Word),
        ("states", _Word),
        ("handles_signals", _Word),
        ("shared", Region),
        ("local", Region),
        # The table of asynchronous copies, and the size of its rows: 0 if there is none.
        ("copies", _Word),
        ("copy_stride", _Word),
        # For the sanitizer's monitor.
        ("records", _Word),
        ("record_stride", _Word),
        ("grain", _Word),
        ("threads_in_step", _Word),
        # For a trace or a sample.
        ("log", _Word),
        # The table of global stores, if they are watched, and a count of the monitor's calls.
        ("stores", _Word),
        ("turn", _Word),
        # Kept by the native code.
        ("python_thread", _Word),
        ("fuel", _Word),
        ("team", _Word),
        ("team_index", _Word * 3),
        ("vector", _Word),
        ("stopped_line", _Word),
        # For `barriers`: a bit for each warp that waits, and counts of ended warps and of releases.
        ("blocked", _Word),
        ("ended", _Word),
        ("releases", _Word),
        ("barriers", Barrier * BARRIERS),
        ("fault", Fault),
        ("recent", Region * 16),
        # Masked lanes read and write here.
        ("spare", ctypes.c_char * MAX_ACCESS_BYTES),
        # Where the first lane of each scattered load last read, by its site.
        ("last_loads", _Word * 128),
    )


_RECORDS = {
    "worker": Worker,
    "progress": Progress,
    "region": Region,
    "fault": Fault,
    "barrier": Barrier,
}


def with_fields(text: str, **more_records: type[ctypes.Structure]) -> str:
    """Expands a shorthand for the records' fields in IR.

    `%worker->fuel` is the value of that field of the `Worker` at `%worker`, as in C, and
    `ptr %worker->fuel` is its address. A pointer's name says what it points to.
    """
    records = _RECORDS | more_records
    lines: list[str] = []

    def expand(field: re.Match[str]) -> str:
        name, offset = f"%{field[3]}.{len(lines)}", getattr(records[field[2]], field[3]).offset
        lines.append(f"  {name} = getelementptr i8, ptr %{field[2]}, i64 {offset}")
        if field[1]:
            return f"ptr {name}"
        lines.append(f"  {name}.value = load i64, ptr {name}")
        return f"{name}.value"

    for line in text.splitlines():
        lines.append(re.sub(r"(ptr )?%(\w+)->(\w+)", expand, line))
    return "\n".join(lines)


@functools.cache
def poll_symbol() -> str:
    """`i1 (ptr worker, i64 line)`: whether to stop. Called when the fuel has run out.

    It lets Python run its signal handlers. If one raises, as Ctrl-C's does, the exception stays
    set, and ctypes raises it when the scheduler returns.
    """
    text = f"""
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()
define i1 {ENTRY}(ptr %worker, i64 %line) nounwind {{
  %progress = load ptr, ptr %worker->progress
  %limit = load atomic i64, ptr %progress->limit monotonic, align 8
  %cancelled = icmp uge i64 %worker->team, %limit
  br i1 %cancelled, label %stop, label %running
running:
  %main = icmp ne i64 %worker->handles_signals, 0
  br i1 %main, label %signals, label %refuel
signals:
  %thread = load ptr, ptr %worker->python_thread
  call void @PyEval_RestoreThread(ptr %thread)
  %status = call i32 @PyErr_CheckSignals()
  call ptr @PyEval_SaveThread()
  %raised = icmp ne i32 %status, 0
  br i1 %raised, label %interrupt, label %refuel
interrupt:
  store atomic i64 0, ptr %progress->limit monotonic, align 8
  br label %stop
refuel:
  store i64 {FUEL}, ptr %worker->fuel
  ret i1 false
stop:
  ; The team's other vectors stop after this one, wherever they are.
  %earlier = load i64, ptr %worker->stopped_line
  %is_first = icmp eq i64 %earlier, 0
  %first = select i1 %is_first, i64 %line, i64 %earlier
  store i64 %first, ptr %worker->stopped_line
  ret i1 true
}}"""
    return linker().library_symbol(with_fields(text))


@functools.cache
def fault_symbol() -> str:
    """`void (ptr worker, ptr region, i64 lanes, i64 site, i64 address)`: faults in the first lane.

    The kernel runs on to its next poll, which saves it a branch at every access. Earlier teams
    finish, so the fault that is reported does not depend on the timing of the host's threads.
    """
    text = f"""
define void {ENTRY}(ptr %worker, ptr %region, i64 %lanes, i64 %site, i64 %address) nounwind {{
  %fault = getelementptr i8, ptr %worker->fault, i64 0
  %first = icmp eq i64 %fault->happened, 0
  %any = icmp ne i64 %lanes, 0
  %new = and i1 %first, %any
  br i1 %new, label %record, label %done
record:
  %lane = call i64 @llvm.cttz.i64(i64 %lanes, i1 false)
  %bounds = load <4 x i64>, ptr %region, align 8
  store i64 1, ptr %fault->happened
  store i64 %site, ptr %fault->site
  store i64 %worker->vector, ptr %fault->vector
  store i64 %lane, ptr %fault->lane
  store i64 %address, ptr %fault->address
  store <4 x i64> %bounds, ptr %fault->region, align 8
  store i64 0, ptr %worker->fuel
  %progress = load ptr, ptr %worker->progress
  atomicrmw umin ptr %progress->limit, i64 %worker->team monotonic
  br label %done
done:
  ret void
}}"""
    return linker().library_symbol(with_fields(text))


def release_function() -> str:
    """`@release` lets the waiters of a barrier go if enough threads have arrived, and says so."""
    return f"""
define internal i1 @release(ptr %worker, ptr %barrier) nounwind {{
  %running = sub i64 %worker->vectors, %worker->ended
  %all = mul i64 %running, {WARP_SIZE}
  %is_counted = icmp ne i64 %barrier->threads, 0
  %wanted = select i1 %is_counted, i64 %barrier->threads, i64 %all
  %is_reached = icmp uge i64 %barrier->arrived, %wanted
  br i1 %is_reached, label %open, label %done
open:
  %blocked = xor i64 %worker->blocked, %barrier->waiters
  %releases = add i64 %worker->releases, 1
  store i64 %blocked, ptr %worker->blocked
  store i64 %releases, ptr %worker->releases
  store [4 x i64] zeroinitializer, ptr %barrier
  br label %done
done:
  ret i1 %is_reached
}}"""


@functools.cache
def scheduler() -> Callable[[int], None]:
    """The function that runs a worker, given its address. It releases the GIL meanwhile."""
    text = f"""
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i1 @{poll_symbol()}(ptr, i64)
declare void @{fault_symbol()}(ptr, ptr, i64, i64, i64)
{release_function()}

; Every warp that has not ended waits. That is a fault, unless some wait only for ended ones.
define internal i1 @unblock(ptr %worker) nounwind {{
start:
  br label %next
next:
  %number = phi i64 [0, %start], [%following, %stuck], [%following, %look]
  %site = phi i64 [0, %start], [%own_site, %stuck], [%site, %look]
  %more = icmp ult i64 %number, {BARRIERS}
  br i1 %more, label %look, label %none
look:
  %barrier = getelementptr [{ctypes.sizeof(Barrier)} x i8], ptr %worker->barriers, i64 %number
  %following = add i64 %number, 1
  %has_waiters = icmp ne i64 %barrier->waiters, 0
  br i1 %has_waiters, label %try, label %next
try:
  %released = call i1 @release(ptr %worker, ptr %barrier)
  br i1 %released, label %go_on, label %stuck
stuck:
  %own_site = load i64, ptr %barrier->site
  %warp = call i64 @llvm.cttz.i64(i64 %barrier->waiters, i1 true)
  store i64 %warp, ptr %worker->vector
  br label %next
none:
  %progress = load ptr, ptr %worker->progress
  %limit = load atomic i64, ptr %progress->limit monotonic, align 8
  %cancelled = icmp uge i64 %worker->team, %limit
  br i1 %cancelled, label %stop, label %deadlock
deadlock:
  %fault = getelementptr i8, ptr %worker->fault, i64 0
  store i64 {Finding.DEADLOCK}, ptr %fault->finding
  call void @{fault_symbol()}(ptr %worker, ptr %worker, i64 1, i64 %site, i64 0)
  br label %stop
stop:
  ret i1 false
go_on:
  ret i1 true
}}

define internal void @run_team(ptr %worker, ptr %places) nounwind {{
start:
  %kernel = load ptr, ptr %worker->kernel
  %vectors = load i64, ptr %worker->vectors
  %table = load ptr, ptr %worker->table
  %table_stride = load i64, ptr %worker->table_stride
  %states = load ptr, ptr %worker->states
  %state_stride = load i64, ptr %worker->state_stride
  %queues = load ptr, ptr %worker->copies
  call void @llvm.memset.p0.i64(ptr %queues, i8 0, i64 %worker->copy_stride, i1 false)
  %counting = getelementptr i8, ptr %worker->blocked, i64 0
  call void @llvm.memset.p0.i64(
    ptr %counting, i8 0, i64 {Worker.fault.offset - Worker.blocked.offset}, i1 false)
  br label %round
round:
  %fresh = phi i1 [true, %start], [false, %check_blocked], [false, %stalled]
  br label %turn
turn:
  %vector = phi i64 [0, %round], [%next, %turn_end]
  %slot = getelementptr i32, ptr %places, i64 %vector
  %saved = load i32, ptr %slot
  %place = select i1 %fresh, i32 {START}, i32 %saved
  %finished = icmp eq i32 %place, {FINISHED}
  %bit_number = urem i64 %vector, 64
  %own_bit = lshr i64 %worker->blocked, %bit_number
  %is_blocked = trunc i64 %own_bit to i1
  %sits_out = or i1 %finished, %is_blocked
  br i1 %sits_out, label %turn_end, label %run
run:
  store i64 %vector, ptr %worker->vector
  %table_offset = mul i64 %vector, %table_stride
  %lanes = getelementptr i8, ptr %table, i64 %table_offset
  %state_offset = mul i64 %vector, %state_stride
  %state = getelementptr i8, ptr %states, i64 %state_offset
  %reached = call i32 %kernel(ptr %worker, ptr %lanes, ptr %state, i32 %place)
  store i32 %reached, ptr %slot
  %has_ended = icmp eq i32 %reached, {FINISHED}
  %one_if_ended = zext i1 %has_ended to i64
  %ended = add i64 %worker->ended, %one_if_ended
  store i64 %ended, ptr %worker->ended
  br label %turn_end
turn_end:
  %next = add i64 %vector, 1
  %more = icmp ult i64 %next, %vectors
  br i1 %more, label %turn, label %round_end
round_end:
  %running = sub i64 %vectors, %worker->ended
  %all_ended = icmp eq i64 %running, 0
  br i1 %all_ended, label %done, label %check_blocked
check_blocked:
  %waiting = call i64 @llvm.ctpop.i64(i64 %worker->blocked)
  %all_wait = icmp eq i64 %waiting, %running
  br i1 %all_wait, label %stalled, label %round
stalled:
  %unblocked = call i1 @unblock(ptr %worker)
  br i1 %unblocked, label %round, label %done
done:
  ret void
}}

define internal void @enter_team(ptr %worker, i64 %team) nounwind {{
  %grid = load [3 x i64], ptr %worker->team_grid
  %width = extractvalue [3 x i64] %grid, 0
  %height = extractvalue [3 x i64] %grid, 1
  %x = urem i64 %team, %width
  %row = udiv i64 %team, %width
  %y = urem i64 %row, %height
  %z = udiv i64 %row, %height
  %with_x = insertvalue [3 x i64] poison, i64 %x, 0
  %with_y = insertvalue [3 x i64] %with_x, i64 %y, 1
  %index = insertvalue [3 x i64] %with_y, i64 %z, 2
  store [3 x i64] %index, ptr %worker->team_index
  store i64 %team, ptr %worker->team
  ret void
}}

define void {ENTRY}(ptr %worker) nounwind {{
  %thread = call ptr @PyEval_SaveThread()
  store ptr %thread, ptr %worker->python_thread
  store i64 {FUEL}, ptr %worker->fuel
  %progress = load ptr, ptr %worker->progress
  %count = load i64, ptr %worker->teams_per_claim
  %places = alloca i32, i64 %worker->vectors
  br label %claim
claim:
  %first = atomicrmw add ptr %progress->next_team, i64 %count monotonic
  %end = add i64 %first, %count
  br label %check
check:
  %team = phi i64 [%first, %claim], [%next, %advance]
  %limit = load atomic i64, ptr %progress->limit monotonic, align 8
  %wanted = icmp ult i64 %team, %limit
  br i1 %wanted, label %run, label %done
run:
  call void @enter_team(ptr %worker, i64 %team)
  call void @run_team(ptr %worker, ptr %places)
  %left = sub i64 %worker->fuel, %worker->team_cost
  store i64 %left, ptr %worker->fuel
  %empty = icmp slt i64 %left, 0
  br i1 %empty, label %poll, label %advance
poll:
  %stop = call i1 @{poll_symbol()}(ptr %worker, i64 0)
  br i1 %stop, label %done, label %advance
advance:
  %next = add i64 %team, 1
  %more = icmp ult i64 %next, %end
  br i1 %more, label %check, label %claim
done:
  call void @PyEval_RestoreThread(ptr %thread)
  ret void
}}"""
    return ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(linker().library_address(with_fields(text)))
