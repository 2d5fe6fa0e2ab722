"""Puts a fault into words."""

from asmgen.simulator.codegen.copies import MOST_IN_FLIGHT
from asmgen.simulator.codegen.scheduler import Fault, Finding
from asmgen.simulator.program.blocks import Program, Site, Space


def describe(fault: Fault, program: Program) -> tuple[str, list[Site]]:
    """What happened, and where."""
    site, other = program.sites[fault.site], program.sites[fault.other_site]
    if fault.finding == Finding.UNSET:
        if fault.other_site < 0:
            return f"{site.action} depends on an unset register", [site]
        sites = [site, other] if site.line else [other]
        return f"{site.action} depends on a shared load that reads unset memory", sites
    if fault.finding == Finding.DIVERGENCE:
        did = "waits at" if site.space is None else "goes past the barriers to"
        others = "waits at" if other.space is None else "has gone past the barriers to"
        what = f"divergent barrier: it {did} the first instruction, and another {others} the second"
        return what, [site, other]
    if fault.finding == Finding.DEADLOCK:
        return "deadlock: every warp waits at a barrier that too few threads have reached", [site]
    if site.space is None:
        return site.action, [site]
    what = f"{site.space.value} {site.action} of {site.size} bytes at {fault.address % 2**64:#x}"
    if fault.finding == Finding.RACE:
        race = f"{what} races with another thread's {other.action}: no barrier is between them"
        return race, [site, other]
    if fault.finding == Finding.NO_WAIT:
        return f"{what} meets an asynchronous copy in flight: no wait covers it", [site, other]
    if fault.finding == Finding.NO_BARRIER_AFTER_WAIT:
        race = f"{what} races with another thread's asynchronous copy: no barrier follows the wait"
        return race, [site, other]
    if fault.finding == Finding.FULL_QUEUE:
        return f"the simulator keeps {MOST_IN_FLIGHT} copies of a thread in flight at most", [site]
    region = fault.region
    offset = fault.address - region.start
    inside = 0 <= offset <= region.size - site.size
    if fault.address % site.alignment and (inside or not region.fixed):
        return f"misaligned {what}", [site]
    if not region.fixed:
        return f"out-of-bounds {what}, which is in none of the kernel's buffers", [site]
    owner = "a buffer" if site.space is Space.GLOBAL else f"{site.space.value} memory"
    where = f"offset {offset} in {owner} of {region.size} bytes"
    for array in program.arrays.values():
        if array.space is site.space and not array.size:
            where += f": the launch gives no dynamic shared memory for {array.name}"
    return f"out-of-bounds {what}, {where}", [site]
