"""The sanitizer's native code, which compares what the threads of a block do.

Each block has a `Meeting` for its barriers, and then a `Cell` for each grain of its shared memory.
A *time* is the team's number and then the thread's phase, so nothing is cleared between teams, and
two accesses have no barrier between them exactly if their times are equal.

A store that leaves a cell's value as it is disturbs nobody, so several threads may store the same.
Atomics do not race with each other. A late store owns its cells from its start until it lands, and
from then on counts as a store that was made at its wait.
"""

import ctypes
import functools

from asmgen.simulator.codegen import copies, layout
from asmgen.simulator.codegen.host import ENTRY, linker
from asmgen.simulator.codegen.scheduler import Finding, fault_symbol, with_fields
from asmgen.simulator.program.blocks import Event, Program
from asmgen.simulator.sanitizer import stores

# In place of a thread's number.
_SEVERAL = -1
# In place of a cell's value, after an atomic or a late store.
_UNKNOWN = -0x5A17_C0DE_5A17_C0DF


class Cell(ctypes.Structure):
    """The last store to a grain, the loads and atomics of the last phase that had any, and the
    last late store: when it started, if it is in flight, and when it landed.
    """

    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in (
            *("loaded", "loader", "load_site"),
            *("stored", "storer", "store_site", "value"),
            *("updated", "updater", "update_site"),
            *("started", "landed", "copier", "group", "copy_site"),
        )
    )


class Meeting(ctypes.Structure):
    """The latest arrival at a barrier, and the first one past all barriers."""

    _fields_ = tuple((name, ctypes.c_int64) for name in ("met", "site", "left", "left_site"))


def bytes_per_block(program: Program) -> int:
    if program.grain is None:
        return 0
    return ctypes.sizeof(Meeting) + -(-program.shared_bytes // program.grain) * ctypes.sizeof(Cell)


def _found(finding: Finding, other_site: str) -> str:
    return f"""
  %{finding.name}{other_site} = insertvalue [2 x i64] [i64 {finding}, i64 0], i64 %{other_site}, 1
  ret [2 x i64] %{finding.name}{other_site}"""


def _unless(condition: str, finding: Finding, other_site: str) -> str:
    """Goes on only if the condition does not hold."""
    return f"""
  br i1 %{condition}, label %{condition}.yes, label %{condition}.no
{condition}.yes:{_found(finding, other_site)}
{condition}.no:"""


_CELL = """
  %stored = load i64, ptr %cell->stored
  %storer = load i64, ptr %cell->storer
  %store_site = load i64, ptr %cell->store_site
  %load_site = load i64, ptr %cell->load_site
  %is_set = icmp uge i64 %stored, %team_start
  %just_stored = icmp eq i64 %stored, %now
  %just_loaded = icmp eq i64 %cell->loaded, %now
  %other_storer = icmp ne i64 %storer, %thread
  %other_loader = icmp ne i64 %cell->loader, %thread
  %stored_by_other = and i1 %just_stored, %other_storer
  %loaded_by_other = and i1 %just_loaded, %other_loader
  %update_site = load i64, ptr %cell->update_site
  %just_updated = icmp eq i64 %cell->updated, %now
  %other_updater = icmp ne i64 %cell->updater, %thread
  %updated_by_other = and i1 %just_updated, %other_updater"""

# Another thread may have yet to take its turn. If this one has waited for the same group of its
# own copies, that one will have too, and what is missing is the barrier.
_NO_COPY = f"""
  %copy_site = load i64, ptr %cell->copy_site
  %in_flight = icmp uge i64 %cell->started, %team_start
  %just_landed = icmp eq i64 %cell->landed, %now
  %other_copier = icmp ne i64 %cell->copier, %thread
  %is_awaited = icmp slt i64 %cell->group, %awaited
  %about_to_land = and i1 %in_flight, %is_awaited
  %lands_now = or i1 %just_landed, %about_to_land
  %unpublished = and i1 %lands_now, %other_copier
  {_unless("unpublished", Finding.NO_BARRIER_AFTER_WAIT, "copy_site")}
  {_unless("in_flight", Finding.NO_WAIT, "copy_site")}"""
# Nothing can have changed a cell that several threads have loaded in this phase, or it would have
# been found. Most loads of a tile end here.
_UNLESS_MUCH_READ = f"""
  %is_current = icmp eq i64 %cell->loaded, %now
  %by_several = icmp eq i64 %cell->loader, {_SEVERAL}
  %has_value = icmp uge i64 %cell->stored, %team_start
  %much_read = and i1 %is_current, %by_several
  %is_settled = and i1 %much_read, %has_value
  br i1 %is_settled, label %set, label %look
look:"""
_NO_STORE = _unless("stored_by_other", Finding.RACE, "store_site")
_NO_LOAD = _unless("loaded_by_other", Finding.RACE, "load_site")
_NO_ATOMIC = _unless("updated_by_other", Finding.RACE, "update_site")
_SAY_IF_UNSET = """
  br i1 %is_set, label %set, label %unset
unset:
  ret [2 x i64] [i64 0, i64 -1]
set:"""

_MEETING = """
  %met = load i64, ptr %meeting->met
  %met_site = load i64, ptr %meeting->site
  %left = load i64, ptr %meeting->left
  %left_site = load i64, ptr %meeting->left_site
  %has_left = icmp uge i64 %left, %team_start"""

# For each event, the body of the function that checks it for one thread and one record.
_CHECKS = {
    Event.LOAD: f"""{_UNLESS_MUCH_READ}{_CELL}{_NO_COPY}{_NO_ATOMIC}
  %one_storer = icmp ne i64 %storer, {_SEVERAL}
  %races = and i1 %stored_by_other, %one_storer
  {_unless("races", Finding.RACE, "store_site")}
  %loaders = select i1 %loaded_by_other, i64 {_SEVERAL}, i64 %thread
  store i64 %now, ptr %cell->loaded
  store i64 %loaders, ptr %cell->loader
  store i64 %site, ptr %cell->load_site{_SAY_IF_UNSET}""",
    Event.ATOMIC: f"""{_CELL}{_NO_COPY}{_NO_STORE}{_NO_LOAD}
  %updaters = select i1 %updated_by_other, i64 {_SEVERAL}, i64 %thread
  store i64 %now, ptr %cell->updated
  store i64 %updaters, ptr %cell->updater
  store i64 %site, ptr %cell->update_site
  store i64 {_UNKNOWN}, ptr %cell->value
  %sets = icmp ne i64 %data, 0
  br i1 %sets, label %mark, label %answer
mark:
  %since = call i64 @llvm.umax.i64(i64 %stored, i64 %team_start)
  store i64 %since, ptr %cell->stored
  br label %answer
answer:{_SAY_IF_UNSET}""",
    Event.LATE_STORE: f"""{_CELL}{_NO_STORE}{_NO_LOAD}{_NO_ATOMIC}
  store i64 %now, ptr %cell->started
  store i64 %thread, ptr %cell->copier
  store i64 %data, ptr %cell->group
  store i64 %site, ptr %cell->copy_site""",
    Event.LANDING: f"""
  store i64 0, ptr %cell->started
  store i64 %now, ptr %cell->landed
  store i64 %team_start, ptr %cell->stored
  store i64 {_UNKNOWN}, ptr %cell->value""",
    Event.STORE: f"""{_CELL}{_NO_COPY}{_NO_ATOMIC}
  %equal = icmp eq i64 %cell->value, %value
  %same = and i1 %is_set, %equal
  br i1 %same, label %repeat, label %change
repeat:
  %storers = select i1 %stored_by_other, i64 {_SEVERAL}, i64 %storer
  store i64 %storers, ptr %cell->storer
  ret [2 x i64] zeroinitializer
change:{_NO_STORE}{_NO_LOAD}
  store i64 %now, ptr %cell->stored
  store i64 %thread, ptr %cell->storer
  store i64 %site, ptr %cell->store_site
  store i64 %value, ptr %cell->value""",
    Event.BARRIER: f"""{_MEETING}
  %late = icmp ugt i64 %met, %now
  %in_time = icmp eq i64 %met, %now
  %other_barrier = icmp ne i64 %met_site, %site
  %elsewhere = and i1 %in_time, %other_barrier
  %apart = or i1 %late, %elsewhere
  %other_site = select i1 %apart, i64 %met_site, i64 %left_site
  %left_before = icmp ule i64 %left, %now
  %skipped = and i1 %has_left, %left_before
  %diverges = or i1 %apart, %skipped
  br i1 %diverges, label %divergence, label %note
divergence:{_found(Finding.DIVERGENCE, "other_site")}
note:
  store i64 %now, ptr %meeting->met
  store i64 %site, ptr %meeting->site""",
    Event.PAST_BARRIERS: f"""{_MEETING}
  %skipped = icmp uge i64 %met, %now
  br i1 %skipped, label %divergence, label %note
divergence:{_found(Finding.DIVERGENCE, "met_site")}
note:
  %first = select i1 %has_left, i64 %left, i64 %now
  %first_site = select i1 %has_left, i64 %left_site, i64 %site
  store i64 %first, ptr %meeting->left
  store i64 %first_site, ptr %meeting->left_site""",
}


def _check_functions() -> str:
    """`@check` takes one thread's event, and gives the finding and the other site.

    With no finding, the second word has a bit for each byte that a load found unset.
    """
    parameters = "i64 %team_start, i64 %now, i64 %thread, i64 %site, i64 %awaited"
    of_cells = [event for event in _CHECKS if event not in (Event.BARRIER, Event.PAST_BARRIERS)]
    cases = " ".join(f"i64 {event}, label %{event.name}" for event in of_cells)
    calls = "".join(
        f"""
{event.name}:
  %of.{event.name} = call [2 x i64] @{event.name}(ptr %cell, {parameters}, i64 %value, i64 %data)
  br label %checked"""
        for event in of_cells
    )
    outcomes = ", ".join(f"[%of.{event.name}, %{event.name}]" for event in of_cells)
    functions = "".join(
        f"""
define internal [2 x i64] @{event.name}(
    ptr %{"cell" if event in of_cells else "meeting"}, {parameters}, i64 %value, i64 %data) {{
  {body}
  ret [2 x i64] zeroinitializer
}}"""
        for event, body in _CHECKS.items()
    )
    return f"""{functions}
define internal [2 x i64] @check(
    ptr %worker, ptr %record, {parameters}, i64 %event, i64 %address, i64 %data, i64 %bytes)
    alwaysinline {{
start:
  switch i64 %event, label %access [
    i64 {Event.BARRIER}, label %barrier
    i64 {Event.PAST_BARRIERS}, label %past
    i64 {Event.USE}, label %use
  ]
use:
  %load_site = sub i64 %data, 1{_found(Finding.UNSET, "load_site")}
barrier:
  %at_barrier = call [2 x i64] @BARRIER(ptr %record, {parameters}, i64 0, i64 0)
  ret [2 x i64] %at_barrier
past:
  %at_end = call [2 x i64] @PAST_BARRIERS(ptr %record, {parameters}, i64 0, i64 0)
  ret [2 x i64] %at_end
access:
  %region = getelementptr i8, ptr %worker->shared, i64 0
  %grain = load i64, ptr %worker->grain
  %shift = call i64 @llvm.cttz.i64(i64 %grain, i1 true)
  %grain_bits = shl i64 %grain, 3
  %excess_bits = sub i64 64, %grain_bits
  %value_mask = lshr i64 -1, %excess_bits
  %cells = getelementptr i8, ptr %record, i64 {ctypes.sizeof(Meeting)}
  %one_past = shl i64 1, %grain
  %bit_of_each_byte = sub i64 %one_past, 1
  br label %next
next:
  %done = phi i64 [0, %access], [%further, %checked]
  %unset = phi i64 [0, %access], [%now_unset, %checked]
  %at = add i64 %address, %done
  %more = icmp ult i64 %done, %bytes
  ; An access outside has already faulted.
  %inside = icmp ult i64 %at, %region->size
  %go_on = and i1 %more, %inside
  br i1 %go_on, label %one_grain, label %right
one_grain:
  %index = lshr i64 %at, %shift
  %cell = getelementptr [{ctypes.sizeof(Cell)} x i8], ptr %cells, i64 %index
  %done_bits = shl i64 %done, 3
  %shift_in_word = and i64 %done_bits, 63
  %rest = lshr i64 %data, %shift_in_word
  %value = and i64 %rest, %value_mask
  switch i64 %event, label %spoil [{cases}]
spoil:
  store i64 0, ptr %cell->stored
  br label %checked{calls}
checked:
  %outcome = phi [2 x i64] {outcomes}, [zeroinitializer, %spoil]
  %finding = extractvalue [2 x i64] %outcome, 0
  %all_if_unset = extractvalue [2 x i64] %outcome, 1
  %in_grain = and i64 %all_if_unset, %bit_of_each_byte
  %in_access = shl i64 %in_grain, %done
  %now_unset = or i64 %unset, %in_access
  %further = add i64 %done, %grain
  %passed = icmp eq i64 %finding, 0
  br i1 %passed, label %next, label %wrong
wrong:
  ret [2 x i64] %outcome
right:
  %answer = insertvalue [2 x i64] zeroinitializer, i64 %unset, 1
  ret [2 x i64] %answer
}}

define internal void @land(
    ptr %worker, ptr %record, {parameters}, ptr %queue, i64 %stride, i64 %allowed) {{
start:
  %due = sub i64 %queue->groups, %allowed
  br label %next
next:
  %seen = phi i64 [0, %start], [%index, %land]
  %index = add i64 %seen, 1
  %more = icmp ult i64 %seen, %queue->length
  br i1 %more, label %look, label %done
look:
  %row = mul i64 %index, %stride
  %pending = getelementptr i8, ptr %queue, i64 %row
  %is_due = icmp slt i64 %pending->group, %due
  br i1 %is_due, label %land, label %done
land:
  %address = load i64, ptr %pending->address
  %bytes = load i64, ptr %pending->size
  call [2 x i64] @check(
    ptr %worker, ptr %record, {parameters}, i64 {Event.LANDING}, i64 %address, i64 0, i64 %bytes)
  br label %next
done:
  ret void
}}"""


@functools.cache
def watch_symbol(event: Event) -> str:
    """The function behind a `Watch`. LLVM leaves out what only other events need.

    `%operands` has the lanes' phases, addresses and data. `%answers` gets their unset bytes.
    """

    def own(name: str, column: str, row: int, bits: int) -> str:
        return f"""
  %{name}.row = mul i64 %lanes, {row}
  %{name}.pointer = getelementptr i{bits}, ptr %{column}, i64 %{name}.row
  %{name}.word = load i{bits}, ptr %{name}.pointer
  %{name} = {"bitcast" if bits == 64 else "zext"} i{bits} %{name}.word to i64"""

    text = f"""
declare void @{fault_symbol()}(ptr, ptr, i64, i64, i64)
{_check_functions()}
{stores.check_function()}
define void {ENTRY}(ptr %worker, ptr %table, ptr %operands, ptr %answers,
    i64 %lanes, i64 %mask, i64 %site, i64 %bytes) nounwind {{
start:
  %event = add i64 {event}, 0
  %answer_bytes = mul i64 %lanes, 4
  call void @llvm.memset.p0.i64(ptr %answers, i8 0, i64 %answer_bytes, i1 false)
  %records = load ptr, ptr %worker->records
  %step_bits = call i64 @llvm.cttz.i64(i64 %worker->threads_in_step, i1 true)
  %turn = add i64 %worker->turn, 1
  store i64 %turn, ptr %worker->turn
  %teams = add i64 %worker->team, 1
  %team_start = shl i64 %teams, 32
  %fault = getelementptr i8, ptr %worker->fault, i64 0
  %sound = icmp eq i64 %fault->happened, 0
  br i1 %sound, label %next, label %done
next:
  %waiting = phi i64 [%mask, %start], [%others, %take], [%others, %wait], [%others, %checked]
  %more = icmp ne i64 %waiting, 0
  br i1 %more, label %take, label %done
take:
  %lane = call i64 @llvm.cttz.i64(i64 %waiting, i1 true)
  %below = sub i64 %waiting, 1
  %others = and i64 %waiting, %below
  %column = getelementptr i32, ptr %table, i64 %lane
  {own("present", "column", layout.PRESENT_ROW, 32)}
  %is_present = icmp ne i64 %present, 0
  br i1 %is_present, label %check, label %next
check:
  {own("owner", "column", layout.BLOCK_ROW, 32)}
  {own("slot", "column", layout.SLOT_ROW, 32)}
  %own_operands = getelementptr i64, ptr %operands, i64 %lane
  {own("phase", "own_operands", 0, 64)}
  {own("address", "own_operands", 1, 64)}
  {own("data", "own_operands", 2, 64)}
  %is_global = icmp eq i64 %event, {Event.GLOBAL_STORE}
  br i1 %is_global, label %in_launch, label %in_block
in_launch:
  %rival = call i64 @check_store(
    ptr %worker, i64 %phase, i64 %step_bits, i64 %site, i64 %address, i64 %data, i64 %bytes)
  %races = icmp sge i64 %rival, 0
  %if_race = select i1 %races, i64 {Finding.RACE}, i64 0
  br label %checked
in_block:
  %record_offset = mul i64 %owner, %worker->record_stride
  %record = getelementptr i8, ptr %records, i64 %record_offset
  ; The start of the team is before every phase.
  %first_phase = add i64 %team_start, 1
  %by_thread = add i64 %first_phase, %phase
  %now = add i64 %by_thread, %worker->releases
  %thread = lshr i64 %slot, %step_bits
  {copies.own_queue("%lanes")}
  %has_queue = icmp ne i64 %stride, 0
  br i1 %has_queue, label %with_queue, label %any_event
with_queue:
  %own_awaited = load i64, ptr %queue->awaited
  %is_late = icmp eq i64 %event, {Event.LATE_STORE}
  %data_or_group = select i1 %is_late, i64 %queue->groups, i64 %data
  %is_wait = icmp eq i64 %event, {Event.WAIT}
  br i1 %is_wait, label %wait, label %any_event
wait:
  call void @land(ptr %worker, ptr %record, i64 %team_start, i64 %now, i64 %thread, i64 %site,
    i64 0, ptr %queue, i64 %stride, i64 %data)
  br label %next
any_event:
  %awaited = phi i64 [0, %in_block], [%own_awaited, %with_queue]
  %detail = phi i64 [%data, %in_block], [%data_or_group, %with_queue]
  %outcome = call [2 x i64] @check(ptr %worker, ptr %record, i64 %team_start, i64 %now,
    i64 %thread, i64 %site, i64 %awaited, i64 %event, i64 %address, i64 %detail, i64 %bytes)
  %first_word = extractvalue [2 x i64] %outcome, 0
  %second_word = extractvalue [2 x i64] %outcome, 1
  br label %checked
checked:
  %finding = phi i64 [%if_race, %in_launch], [%first_word, %any_event]
  %other_site = phi i64 [%rival, %in_launch], [%second_word, %any_event]
  %answer = trunc i64 %other_site to i32
  %own_answer = getelementptr i32, ptr %answers, i64 %lane
  store i32 %answer, ptr %own_answer
  %passed = icmp eq i64 %finding, 0
  br i1 %passed, label %next, label %report
report:
  store i64 %finding, ptr %fault->finding
  store i64 %other_site, ptr %fault->other_site
  call void @{fault_symbol()}(ptr %worker, ptr %worker, i64 %waiting, i64 %site, i64 %address)
  br label %done
done:
  ret void
}}"""
    text = with_fields(
        text,
        cell=Cell,
        meeting=Meeting,
        entry=stores.Entry,
        queue=copies.Queue,
        pending=copies.Pending,
    )
    return linker().library_symbol(text)
