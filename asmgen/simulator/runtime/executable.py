"""Launches a program: compiles it for the launch's layout, and spreads it over the host's cores."""

import concurrent.futures
import contextlib
import ctypes
import functools
import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from asmgen.errors import LimitError
from asmgen.layout import lay_out
from asmgen.settings import Settings
from asmgen.simulator.codegen import copies, layout, monitor
from asmgen.simulator.codegen.compiler import Needs
from asmgen.simulator.codegen.host import Code, linker
from asmgen.simulator.codegen.layout import Shape
from asmgen.simulator.codegen.outlining import compile_program, prefers_warps
from asmgen.simulator.codegen.scheduler import Progress, Region, Worker, scheduler
from asmgen.simulator.faults import Quotation, ThreadFaultError, TimeLimitError
from asmgen.simulator.memory import Allocation, Memory, host_buffer
from asmgen.simulator.program.blocks import Atomic, Commit, LateStore, Program, Wait
from asmgen.simulator.program.graph import has_statement
from asmgen.simulator.runtime.deadline import Alarm
from asmgen.simulator.runtime.report import describe
from asmgen.simulator.sanitizer import stores
from asmgen.simulator.sanitizer.checks import sanitize
from asmgen.simulator.trace import WARP_SIZE

MAX_THREADS_PER_BLOCK = 1024
MAX_GRID_SIZE = 2**32 - layout.HOST_LANES
# Waking another core costs about this much, so a shorter launch stays on the caller's.
_PARALLEL_SECONDS = 200e-6
_CLAIMS_PER_CORE = 32
_WORKER_BYTES = ctypes.sizeof(Worker)
_CACHE_LINE_BYTES = 64

Extents = Sequence[tuple[int, int]]


class Launch(NamedTuple):
    """What a program is run with.

    A pointer argument may reach the one of `extents` that it points into, else its whole
    allocation. `statics` are allocations of the program's own, outside `memory`.
    """

    memory: Memory
    grid: Shape
    block: Shape
    arguments: bytes
    extents: Extents = ()
    statics: Sequence[Allocation] = ()


class _Reach(NamedTuple):
    """The addresses that are valid for one pointer argument."""

    start: int
    size: int
    allocation: Allocation


@functools.cache
def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool(process: int) -> concurrent.futures.ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return concurrent.futures.ThreadPoolExecutor(_cores(), "asmgen-simulator")


@dataclass
class _Compiled:
    code: Code
    needs: Needs
    # From the last launch. It only decides whether the next one uses several cores.
    seconds_per_team: float = math.inf


class Executable:
    """A program that can be launched, from any thread.

    `identity` stands for the program in the disk cache, so it must cover the source text and the
    front end. `quote` gives the instruction on a site's line, for the report of a fault.
    """

    def __init__(
        self,
        program: Program,
        identity: str,
        quote: Callable[[int], Quotation],
        may_check: bool = True,
    ) -> None:
        checks = may_check and Settings.from_environment().check
        self._program = sanitize(program) if checks else program
        self._watches_stores = checks and stores.is_watching()
        self._identity = (identity, checks, self._watches_stores)
        self._quote = quote
        self._pointer_offsets = program.pointer_offsets
        self._argument_bytes = max((at + bits // 8 for at, bits in program.arguments), default=0)
        self._has_copies = any(has_statement(program, kind) for kind in (LateStore, Commit, Wait))
        self._packs_blocks = not (self._has_copies or has_statement(program, Atomic))
        self._prefers_warps = prefers_warps(self._program)
        self._variants: dict[layout.Variant, _Compiled] = {}

    def prepare(self, grid: Shape, block: Shape) -> tuple[layout.Layout, _Compiled]:
        """Lays out a launch, and compiles for that layout if no earlier launch had it."""
        name = self._program.name
        if min(block) < 1 or math.prod(block) > MAX_THREADS_PER_BLOCK:
            raise LimitError(
                f"{name}: a block has 1 to {MAX_THREADS_PER_BLOCK} threads, not {block}"
            )
        if min(grid) < 1 or max(grid) > MAX_GRID_SIZE or math.prod(grid) >= 2**63:
            raise LimitError(f"{name}: the simulator cannot launch a grid of {grid}")
        program, is_wide = self._program, self._prefers_warps and math.prod(block) >= WARP_SIZE
        lockstep = WARP_SIZE if is_wide else program.lockstep
        plan = layout.plan(grid, block, program.warp_size, lockstep, self._packs_blocks)
        if plan.variant not in self._variants:
            code, notes = linker().kernel(
                (self._identity, plan.variant), lambda: compile_program(program, plan.variant)
            )
            self._variants.setdefault(plan.variant, _Compiled(code, Needs(*notes)))
        return plan, self._variants[plan.variant]

    def launch(self, launch: Launch) -> float:
        """Runs every thread to its end, and gives the seconds that took, without any compiling."""
        plan, compiled = self.prepare(launch.grid, launch.block)
        teams = math.prod(plan.team_grid)
        short = teams * compiled.seconds_per_team < _PARALLEL_SECONDS
        cores = 1 if short or self._watches_stores else min(_cores(), teams)
        seconds = self._run(launch, plan, compiled, self._reaches(launch), range(teams), cores)
        compiled.seconds_per_team = seconds * cores / teams
        return seconds

    def rehearse(self, launch: Launch, team: int, log: int) -> None:
        """Runs one team on copies of the memory that it may change. `log` takes its records."""
        plan, compiled = self.prepare(launch.grid, launch.block)
        reaches = self._reaches(launch)
        written = {
            reach.allocation.address: reach.allocation
            for index, reach in enumerate(reaches)
            if reach and compiled.needs.written_pointers >> index & 1
        }
        twins = {address: allocation.copy() for address, allocation in written.items()}
        reaches = [
            each and each._replace(allocation=twins.get(each.allocation.address, each.allocation))
            for each in reaches
        ]
        self._run(launch, plan, compiled, reaches, range(team, team + 1), cores=1, log=log)

    def _reaches(self, launch: Launch) -> list[_Reach | None]:
        """For each argument that is wide enough to be a pointer, what it reaches if it is one."""
        if len(launch.arguments) < (size := self._argument_bytes):
            raise ValueError(f"{self._program.name} reads {size} bytes of arguments")
        pointers = (launch.arguments[offset : offset + 8] for offset in self._pointer_offsets)
        return [_reach(int.from_bytes(pointer, "little"), launch) for pointer in pointers]

    def _run(
        self,
        launch: Launch,
        plan: layout.Layout,
        compiled: _Compiled,
        reaches: list[_Reach | None],
        teams: range,
        cores: int,
        log: int = 0,
    ) -> float:
        progress = Progress(teams.start, teams.stop)
        workers = [self._worker(launch, plan, compiled, reaches) for _ in range(cores)]
        for worker in workers:
            worker.progress = ctypes.addressof(progress)
            worker.teams_per_claim = len(teams) // (cores * _CLAIMS_PER_CORE) + 1
        workers[0].handles_signals = True
        workers[0].log = log
        table = None
        if self._watches_stores:
            workers[0].stores, table = host_buffer(stores.TABLE_BYTES)
        in_use = (workers, progress, reaches, compiled, plan, table)
        with Alarm(progress.stop) as alarm:
            seconds = _run_workers(workers, progress, in_use)
        if faulted := [worker for worker in workers if worker.fault.happened]:
            raise self._fault(min(faulted, key=lambda worker: worker.team), plan, launch.grid)
        if alarm.has_rung:
            lines = [worker.stopped_line for worker in workers if worker.stopped_line][:1]
            heading = f"kernel {self._program.name} was stopped at its limit of {alarm.seconds:g} s"
            heading += ", in a loop that may be endless" if lines else ""
            raise TimeLimitError(heading, [self._quote(line) for line in lines])
        return seconds

    def _worker(
        self, launch: Launch, plan: layout.Layout, compiled: _Compiled, reaches: list[_Reach | None]
    ) -> Worker:
        """A `Worker` record, followed by its regions, the arguments, and one team's memory."""
        program, needs, blocks = self._program, compiled.needs, plan.blocks_per_team
        tail = b"".join(map(_region, reaches)) + launch.arguments
        record_bytes = monitor.bytes_per_block(program)
        copy_stride = copies.row_bytes(plan.vectors * plan.variant.lanes) * self._has_copies
        (_, states, records, queues, shared, local), size = lay_out(
            [
                (_WORKER_BYTES + len(tail), 1),
                (needs.state_bytes * plan.vectors, _CACHE_LINE_BYTES),
                (record_bytes * blocks, _CACHE_LINE_BYTES),
                (copy_stride * (copies.MOST_IN_FLIGHT + 1), _CACHE_LINE_BYTES),
                (program.shared_bytes * blocks, _CACHE_LINE_BYTES),
                (program.local_bytes * plan.vectors * plan.variant.lanes, 1),
            ]
        )
        address, data = host_buffer(size)
        if program.garbage and size > shared:
            np.frombuffer(data, np.uint32, (size - shared) // 4, shared).fill(program.garbage)
        data[_WORKER_BYTES : _WORKER_BYTES + len(tail)] = tail

        worker = Worker.from_buffer(data)
        worker.kernel, worker.pointers = compiled.code.address, len(reaches)
        worker.block_size[:], worker.grid_size[:] = launch.block, launch.grid
        worker.team_grid[:], worker.blocks_per_team = plan.team_grid, blocks
        worker.vectors, worker.team_cost = plan.vectors, needs.statements * plan.vectors
        worker.table, worker.table_stride = plan.table_address, plan.table.strides[0]
        worker.states, worker.state_stride = address + states, needs.state_bytes
        worker.records, worker.record_stride = address + records, record_bytes
        worker.copies, worker.copy_stride = address + queues, copy_stride
        worker.grain, worker.threads_in_step = program.grain or 0, program.threads_in_step
        worker.shared = Region(size=program.shared_bytes, to_host=address + shared, fixed=True)
        worker.local = Region(size=program.local_bytes, to_host=address + local, fixed=True)
        return worker

    def _fault(self, worker: Worker, plan: layout.Layout, grid: Shape) -> ThreadFaultError:
        block, thread = plan.locate(worker.team, worker.fault.vector, worker.fault.lane, grid)
        what, sites = describe(worker.fault, self._program)
        heading = f"kernel {self._program.name}, thread {thread} of block {block}: {what}"
        return ThreadFaultError(heading, [self._quote(site.line) for site in sites])


def _reach(pointer: int, launch: Launch) -> _Reach | None:
    allocation = launch.memory.find(pointer)
    if allocation is None:
        allocation = next((each for each in launch.statics if each.address == pointer), None)
    if allocation is None:
        return None
    start, end = allocation.address, allocation.address + allocation.size
    # Of overlapping views, take one that starts at the pointer, and then the longest.
    views = [(at, size) for at, size in launch.extents if at == pointer or at < pointer < at + size]
    if views:
        at, size = max(views)
        start, end = max(start, at), min(end, at + max(size, 0))
    return _Reach(start, end - start, allocation)


def _region(reach: _Reach | None) -> Region:
    if reach is None:
        return Region()
    to_host = reach.allocation.host_address - reach.allocation.address
    return Region(start=reach.start, size=reach.size, to_host=to_host, fixed=True)


def _run_workers(workers: list[Worker], progress: Progress, in_use: object) -> float:
    """Runs the first worker here and the others in the pool, and says how long they took.

    Each holds on to `in_use`, so the memory outlives it even if the wait below is interrupted.
    """
    run = scheduler()

    def work(worker: Worker, _in_use: object) -> None:
        run(ctypes.addressof(worker))

    started = time.perf_counter()
    futures = []
    try:
        # The pool refuses work once Python is exiting. The caller then does it all.
        with contextlib.suppress(RuntimeError):
            for worker in workers[1:]:
                futures.append(_pool(os.getpid()).submit(work, worker, in_use))
        work(workers[0], in_use)
        for future in futures:
            if not future.cancel():
                future.result()
    except BaseException:
        progress.stop()
        concurrent.futures.wait([future for future in futures if not future.cancel()])
        raise
    return time.perf_counter() - started
