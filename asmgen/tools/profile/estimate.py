"""A launch's time on a card, from its counts.

Each resource would take some time if nothing else were in the way. The arithmetic units work side
by side, and the levels of memory are one pipeline, so of each group only the busiest counts. Those
two and the warps' own waits overlap, though never in full, so the estimate is a soft maximum of the
three, after the time of a launch.
"""

from typing import NamedTuple

from asmgen.bridge.cards import Card
from asmgen.simulator.costs import Unit
from asmgen.simulator.trace import WARP_SIZE
from asmgen.tools.profile.counts import Counts

# The exponent of the soft maximum. With 1 nothing would overlap, and with infinity everything.
_SOFTNESS = 1.5

LAUNCH, LATENCY, ISSUE = "launch", "latency", "instructions"
DRAM, L2, L1, SHARED = "DRAM", "L2 cache", "L1 cache", "shared memory"


class Estimate(NamedTuple):
    seconds: float
    # The speed of light: a launch, and then the needed bytes or the arithmetic at the card's peak.
    light_seconds: float
    # The time of each resource alone.
    parts: dict[str, float]
    dram_bytes: float
    # The share of the card's places for warps that the launch fills at its start.
    occupancy: float


def estimate(card: Card, counts: Counts, cached: float = 0) -> Estimate:
    """`cached` is the share of the launch's data that earlier kernels left in the last cache."""
    hardware, resident = card.multiprocessor, counts.residency
    in_turn = -(-counts.blocks // card.multiprocessors)
    # The seconds that the busiest multiprocessor takes for each cycle that the launch asks for.
    pace = in_turn / counts.blocks / card.hertz
    schedulers = min(hardware.schedulers, min(resident.blocks, in_turn) * resident.warps_per_block)
    arithmetic = {ISSUE: counts.instructions / schedulers * pace} | {
        unit.value: counts.work[unit] / rate * hardware.schedulers / schedulers * pace
        for unit, rate in hardware.rates.items()
    }
    if hardware.shares_tensor_unit:
        issue, tensor = arithmetic[ISSUE], arithmetic[Unit.TENSOR.value]
        arithmetic[ISSUE if issue >= tensor else Unit.TENSOR.value] = issue + tensor

    needed, moved = float(counts.needed_bytes.sum()), float(counts.moved_bytes.sum())
    dram_bytes = float(counts.fetched_bytes.sum()) * (1 - cached)
    shuffles = counts.work[Unit.SHUFFLE] / WARP_SIZE * hardware.least_request_cycles
    l1, shared = counts.global_cycles * pace, (counts.shared_cycles + shuffles) * pace
    memory = {
        DRAM: dram_bytes / card.dram_bandwidth,
        L2: max(moved / card.l2_bandwidth, moved / hardware.l2_bytes_per_cycle * pace),
    }
    if hardware.shares_l1:
        memory[L1 if l1 >= shared else SHARED] = l1 + shared
    else:
        memory |= {L1: l1, SHARED: shared}

    from_l2, from_dram = counts.warp_cycles
    cycles = from_l2 + (from_dram - from_l2) * min(dram_bytes / max(moved, 1), 1)
    latency = -(-in_turn // resident.blocks) * cycles / card.hertz

    busiest = (max(arithmetic.values()), max(memory.values()), latency)
    seconds = sum(each**_SOFTNESS for each in busiest) ** (1 / _SOFTNESS)
    light = max(
        needed * (1 - cached) / card.dram_bandwidth,
        needed / card.l2_bandwidth,
        *(counts.arithmetic[unit] / card.peak(unit) for unit in hardware.rates),
    )
    blocks = min(counts.blocks / card.multiprocessors, resident.blocks)
    return Estimate(
        card.launch_seconds + seconds,
        card.launch_seconds + light,
        {LAUNCH: card.launch_seconds, **memory, LATENCY: latency, **arithmetic},
        dram_bytes,
        blocks * resident.warps_per_block / hardware.most_warps,
    )
