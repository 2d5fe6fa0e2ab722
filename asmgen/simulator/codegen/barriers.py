"""The native code behind an `Arrive`: barriers at which only some warps of a block meet.

A worker counts the warps that have arrived at each. One that waits there is `blocked`, and the
scheduler gives it no turn until the count is reached.
"""

import ctypes
import functools

from asmgen.simulator.codegen.host import ENTRY, linker
from asmgen.simulator.codegen.scheduler import Barrier, release_function, with_fields
from asmgen.simulator.program.blocks import BARRIERS
from asmgen.simulator.trace import WARP_SIZE


@functools.cache
def arrive_symbol() -> str:
    """`void (ptr worker, ptr rows, i64 mask, i64 site, i64 waits)`.

    `%rows` has each lane's barrier and then its count of threads. The first active lane decides.
    """
    text = f"""{release_function()}
define void {ENTRY}(ptr %worker, ptr %rows, i64 %mask, i64 %site, i64 %waits) nounwind {{
  %lane = call i64 @llvm.cttz.i64(i64 %mask, i1 true)
  %first = getelementptr i64, ptr %rows, i64 %lane
  %second = getelementptr i64, ptr %first, i64 {WARP_SIZE}
  %named = load i64, ptr %first
  %threads = load i64, ptr %second
  %number = urem i64 %named, {BARRIERS}
  %barrier = getelementptr [{ctypes.sizeof(Barrier)} x i8], ptr %worker->barriers, i64 %number
  %own_bit = shl i64 %waits, %worker->vector
  %blocked = or i64 %worker->blocked, %own_bit
  %waiters = or i64 %barrier->waiters, %own_bit
  %arrived = add i64 %barrier->arrived, {WARP_SIZE}
  store i64 %blocked, ptr %worker->blocked
  store i64 %waiters, ptr %barrier->waiters
  store i64 %arrived, ptr %barrier->arrived
  store i64 %threads, ptr %barrier->threads
  store i64 %site, ptr %barrier->site
  call i1 @release(ptr %worker, ptr %barrier)
  ret void
}}"""
    return linker().library_symbol(with_fields(text))
