"""What a launch asks of a card, from a few of its blocks.

The first block is run, and the last along each axis of the grid, since edges differ from the rest.
The middle block stands for all the others. If the two ends of an axis touch the same part of a
buffer, then all blocks along it are taken to share that part.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from asmgen.bridge.cards import Card
from asmgen.compiler.limits import Shape
from asmgen.simulator.costs import Cost, Unit
from asmgen.simulator.sample import Floats, Integers, Requests, Sample
from asmgen.simulator.trace import WARP_SIZE
from asmgen.tools.profile import requests as rules
from asmgen.tools.profile.latency import warp_cycles
from asmgen.tools.profile.occupancy import Residency, residency

_FIRST: Shape = (0, 0, 0)


class Extent(NamedTuple):
    """A buffer in the simulator's memory. On the device, it starts `skew` bytes into a line."""

    address: int
    size: int
    skew: int = 0


@dataclass(frozen=True)
class Counts:
    """The sums over all blocks of a launch. A request or an instruction is that of one warp."""

    blocks: int
    registers: int | None
    shared_bytes: int
    residency: Residency
    instructions: float
    # The share of a warp's lanes that work in the average instruction.
    lanes: float
    flops: float
    # The operations of each unit: in all lanes of a warp, and in those that do arithmetic.
    work: Mapping[Unit, float]
    arithmetic: Mapping[Unit, float]
    global_requests: float
    sectors: float
    fewest_sectors: float
    global_cycles: float
    shared_requests: float
    shared_cycles: float
    bank_conflicts: float
    # The requests to a thread's private memory, where registers are spilled.
    local_requests: float
    # For each buffer: its bytes that are used, those with the rest of their sectors, and all that
    # go between the multiprocessors and L2.
    needed_bytes: Floats
    fetched_bytes: Floats
    moved_bytes: Floats
    # One warp's cycles, if every miss of L1 is found in L2, and if none is.
    warp_cycles: tuple[float, float]


def sample_indices(grid: Shape) -> dict[Shape, int]:
    """The blocks to run, each with the number that it stands for. The last is the middle one."""
    x, y, z = ((size - 1) // 2 for size in grid)
    edges = {each: 1 for each in (_FIRST, *_ends(grid)) if each != (x, y, z)}
    return edges | {(x, y, z): math.prod(grid) - len(edges)}


def _ends(grid: Shape) -> list[Shape]:
    x, y, z = grid
    return [(x - 1, 0, 0), (0, y - 1, 0), (0, 0, z - 1)]


def count_launch(
    card: Card,
    grid: Shape,
    block: Shape,
    registers: int | None,
    extents: Sequence[Extent],
    samples: Sequence[Sample],
) -> Counts:
    """`samples` are those of `sample_indices(grid)`."""
    hardware, blocks, weights = card.multiprocessor, math.prod(grid), sample_indices(grid)
    shared_bytes = samples[0].shared_bytes
    resident = residency(hardware, math.prod(block), registers, shared_bytes)
    together = min(resident.blocks, -(-blocks // card.multiprocessors))
    cache_bytes = hardware.l1_bytes / together - resident.shared_bytes * hardware.shares_l1
    parts = {
        index: _Block(card, sample, extents, cache_bytes)
        for index, sample in zip(weights, samples, strict=True)
    }

    def total(name: str) -> Floats:
        return np.asarray(sum(getattr(parts[index], name) * weights[index] for index in weights))

    sizes = np.array([each.size for each in extents], float)
    sharers = np.ones((2, len(extents)))
    for length, end in zip(grid, _ends(grid), strict=True):
        sharers[(parts[_FIRST].spans == parts[end].spans).all(axis=-1)] *= length
    # Rows are loads and stores.
    needed = np.minimum(total("used") / sharers, sizes)
    fetched = np.clip(total("touched") / sharers, needed, sizes)
    loaded, stored = total("moved")
    # What is small enough to stay in L1 comes to each multiprocessor only once.
    most = np.where(fetched[0] <= hardware.l1_bytes / 4, fetched[0] * card.multiprocessors, np.inf)
    kept = np.minimum(loaded, most) / np.maximum(loaded, 1)

    *_, middle = parts.values()
    costs, executions, lanes = middle.sample.costs, total("executions"), total("lanes")
    slots = np.array([cost.slots * (not cost.is_issued_beside) for cost in costs])
    lane_slots = slots * [cost.has_lanes for cost in costs]
    work, flops = np.array([(cost.work, cost.flops) for cost in costs]).T
    in_unit = {unit: work * [cost.unit is unit for cost in costs] for unit in Unit}
    return Counts(
        blocks=blocks,
        registers=registers,
        shared_bytes=shared_bytes,
        residency=resident,
        instructions=float(executions @ slots),
        lanes=float(lanes @ lane_slots / max(executions @ lane_slots * WARP_SIZE, 1)),
        flops=float(lanes @ flops),
        work={unit: float(executions @ each) * WARP_SIZE for unit, each in in_unit.items()},
        arithmetic={unit: float(lanes @ (each * (flops > 0))) for unit, each in in_unit.items()},
        global_requests=float(total("global_requests")),
        sectors=float(total("sectors")),
        fewest_sectors=float(total("fewest_sectors")),
        global_cycles=float(total("global_cycles")),
        shared_requests=float(total("shared_requests")),
        shared_cycles=float(total("shared_cycles")),
        bank_conflicts=float(total("bank_conflicts")),
        local_requests=float(total("local_requests")),
        needed_bytes=needed.sum(axis=0),
        fetched_bytes=fetched.sum(axis=0),
        moved_bytes=loaded * kept + total("past_l1") + stored,
        warp_cycles=(
            middle.warp_cycles(card.latencies.l2, kept),
            middle.warp_cycles(card.latencies.dram, kept),
        ),
    )


class _Block:
    """The counts of one sample."""

    def __init__(
        self, card: Card, sample: Sample, extents: Sequence[Extent], cache_bytes: float
    ) -> None:
        self.card, self.sample, self.buffers = card, sample, len(extents)
        self.executions, self.lanes = sample.executions, sample.lanes
        self.is_scalar = np.array([cost.unit is Unit.SCALAR for cost in sample.costs])
        self.skips_l1 = np.array([cost.skips_l1 for cost in sample.costs], bool)
        requests = sample.requests
        self._count_shared(requests.where(requests.space == "shared"))

        starts, sizes, skews = np.array(extents, np.int64).reshape(-1, 3).T
        offsets = requests.address[:, :1] - starts
        is_inside = (offsets >= 0) & (offsets < sizes) & (requests.space == "global")[:, None]
        # The arguments and the constants lie in no buffer, and have a cache of their own.
        in_buffer = is_inside.any(axis=1)
        requests, buffer = requests.where(in_buffer), is_inside.argmax(axis=1)[in_buffer]
        requests = requests._replace(address=requests.address + skews[buffer, None])
        self._count_global(requests.where(~self.is_scalar[requests.instruction]))
        self._count_bytes(requests, buffer, cache_bytes)

        local = sample.requests.where(sample.requests.space == "local")
        self.local_requests = local.weight.sum()
        # A warp's private memory is interleaved, so each word of it is one line.
        least = card.multiprocessor.least_request_cycles
        self.global_cycles += local.weight @ np.maximum(local.size // 4, least)

    def _count_shared(self, requests: Requests) -> None:
        hardware = self.card.multiprocessor
        offsets = [-1 if cost.joined_at is None else cost.joined_at for cost in self.sample.costs]
        requests = rules.joined(requests, np.array(offsets)[requests.instruction])
        cycles, fewest = rules.bank_cycles(requests, hardware.joins_pairs)
        self.shared_requests = requests.weight.sum()
        self.bank_conflicts = requests.weight @ (cycles - fewest)
        self.shared_cycles = requests.weight @ np.maximum(cycles, hardware.least_request_cycles)

    def _count_global(self, requests: Requests) -> None:
        hardware, weight = self.card.multiprocessor, requests.weight
        self.global_requests = weight.sum()
        self.sectors = weight @ rules.count_pieces(requests, hardware.sector_bytes)
        self.fewest_sectors = weight @ rules.fewest_sectors(requests, hardware.sector_bytes)
        lookups = -(-rules.count_pieces(requests, rules.LINE_BYTES) // hardware.lines_per_cycle)
        cycles = np.maximum(rules.bank_cycles(requests, hardware.joins_pairs)[0], lookups)
        cycles = np.maximum(cycles, hardware.least_request_cycles)
        # A copy to shared memory passes its bytes once, which its store is counted for.
        both = self.sample.requests
        fills = both.instruction[(both.space == "shared") & both.is_store]
        is_copy = np.isin(requests.instruction, fills) & ~requests.is_store
        passing = np.maximum(requests.size // 4, hardware.least_request_cycles)
        self.global_cycles = weight @ np.maximum(cycles - passing * is_copy, 0)

    def _count_bytes(self, requests: Requests, buffer: Integers, cache_bytes: float) -> None:
        """Each array has a row for loads and one for stores, and a column for each buffer."""
        sector_bytes = self.card.multiprocessor.sector_bytes
        self.used, self.touched, self.moved = np.zeros((3, 2, self.buffers))
        # The lowest and the highest address. NaN equals nothing, so a buffer unused is not shared.
        self.spans = np.full((2, self.buffers, 2), np.nan)
        for row, chosen in enumerate((~requests.is_store, requests.is_store)):
            some, owner = requests.where(chosen), buffer[chosen]
            firsts, misses, waits = rules.l1_misses(some, sector_bytes, cache_bytes)
            if row:  # L1 passes every store on.
                misses = rules.count_pieces(some, sector_bytes)
            else:
                self.loads, self.load_buffers, self.waits = some, owner, waits
                skips = self.skips_l1[some.instruction]
                direct = rules.count_pieces(some, sector_bytes) * sector_bytes * skips
                self.past_l1 = np.bincount(owner, direct * some.weight, self.buffers)
                misses = misses * ~skips
            amounts = (rules.new_bytes(some), firsts * sector_bytes, misses * sector_bytes)
            for table, amount in zip((self.used, self.touched, self.moved), amounts, strict=True):
                table[row] = np.bincount(owner, amount * some.weight, self.buffers)
            np.fmin.at(self.spans[row, :, 0], owner, some.address.min(axis=1))
            np.fmax.at(self.spans[row, :, 1], owner, some.address.max(axis=1))

    def warp_cycles(self, miss_cycles: float, kept: Floats) -> float:
        """`kept` is the share of each buffer's misses that no earlier block has saved."""
        latencies, requests, loads = self.card.latencies, self.sample.requests, self.loads
        cycles = np.array([self._latency(cost) for cost in self.sample.costs], float)
        is_shared = requests.space == "shared"
        cycles[requests.instruction[is_shared]] = latencies.shared
        cycles[requests.instruction[~is_shared]] = latencies.l1
        missed = np.where(self.skips_l1[loads.instruction], 1, self.waits * kept[self.load_buffers])
        waits, all_loads = (
            np.bincount(loads.instruction, loads.weight * share, len(cycles))
            for share in (missed, 1)
        )
        cycles += waits / np.maximum(all_loads, 1) * (miss_cycles - latencies.l1)
        return warp_cycles(self.sample, cycles.tolist())

    def _latency(self, cost: Cost) -> float:
        latencies = self.card.latencies
        special = {Unit.TENSOR: latencies.tensor, Unit.SHUFFLE: latencies.shared, Unit.SCALAR: 2}
        return special[cost.unit] if cost.unit in special else latencies.arithmetic * cost.slots
