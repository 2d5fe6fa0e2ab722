"""A sentence on what holds a kernel back, and on what would help."""

import math

from asmgen.bridge.cards import Card
from asmgen.simulator.costs import Unit
from asmgen.tools.profile import estimate
from asmgen.tools.profile.records import KernelProfile

# The estimate cannot judge a smaller difference.
_NEAR = 1.3
_MULTIPLIERS = (Unit.SINGLE.value, Unit.HALF.value, Unit.TENSOR.value)
_BY_BOUND = {
    estimate.DRAM: "DRAM is busy, but not all the time: keep more loads in flight",
    estimate.L2: "Blocks fetch the same data again from L2: give each a larger tile",
    estimate.L1: "It makes many requests: load 16 bytes a lane, and load what is reused once",
    estimate.SHARED: "Shared memory is busy: keep more of each tile in registers",
    estimate.LATENCY: "Each warp waits for one result after another: unroll, or split the work",
    estimate.ISSUE: "It issues many instructions for its data: do less for each element",
    Unit.DOUBLE.value: "The card has few float64 units: use float32 where that is exact enough",
    Unit.SPECIAL.value: "Roots, exponentials and divisions bound it: compute each only once",
}


def advise(kernel: KernelProfile, card: Card) -> str:
    return f"{_nearness(kernel) or _waste(kernel, card) or _by_bound(kernel, card)}."


def _nearness(kernel: KernelProfile) -> str | None:
    if kernel.bound == estimate.LAUNCH:
        return "The launch takes longer than the work: join it to a neighbour, or batch the inputs"
    if kernel.over_light <= _NEAR:
        return "It is near the speed of light: only fewer bytes or less arithmetic would help"
    return None


def _waste(kernel: KernelProfile, card: Card) -> str | None:
    """The plainest fault among those that make the kernel's bound worse."""
    blocks, threads, bound = math.prod(kernel.grid), math.prod(kernel.block), kernel.bound
    sectors, fewest = kernel.sectors_per_request or 1, kernel.fewest_sectors_per_request or 1
    waits = bound == estimate.LATENCY
    if bound == estimate.SHARED and kernel.bank_conflicts > kernel.shared_requests / 2:
        return "Lanes conflict in the banks of shared memory: pad its rows, or swizzle them"
    # Neighbouring addresses that start inside a sector take one more.
    is_scattered = sectors > max(1.5 * fewest, fewest + 1)
    # DRAM suffers only if no other request uses the rest of a sector.
    wastes_dram = bound == estimate.DRAM and kernel.dram_bytes > _NEAR * kernel.bytes_needed
    if is_scattered and (wastes_dram or bound in (estimate.L2, estimate.L1)):
        return (
            f"A request touches {sectors:.3g} sectors where {fewest:.3g} would do: "
            "give neighbouring lanes neighbouring addresses"
        )
    if bound != estimate.DRAM and blocks < card.multiprocessors * 0.75:
        return (
            f"It uses {blocks} of the {card.multiprocessors} multiprocessors: "
            "split the work, or a long sum, into more blocks"
        )
    if bound != estimate.DRAM and kernel.lanes <= 0.5:
        cure = "use whole warps" if threads % 32 else "spread the work over all threads"
        return f"Only {kernel.lanes:.0%} of the lanes work, in blocks of {threads}: {cure}"
    if kernel.spills and (waits or bound == estimate.L1):
        return "It keeps values in private memory: give a thread fewer results to hold"
    if waits and kernel.occupancy < kernel.most_occupancy / 2:
        return "It has too few warps to hide their waits: give each thread less, and start more"
    if waits and kernel.most_occupancy <= 0.5:
        limit = kernel.occupancy_limit
        cure = "use larger blocks" if limit == "blocks" else "let each block take less"
        return f"The limit on {limit} leaves too few warps to hide their waits: {cure}"
    return None


def _by_bound(kernel: KernelProfile, card: Card) -> str:
    blocks, seconds = math.prod(kernel.grid), kernel.resource_seconds
    rounds = -(-blocks // card.multiprocessors)
    if kernel.bound != estimate.DRAM and rounds * card.multiprocessors > _NEAR * blocks:
        return (
            f"Its {blocks} blocks do not divide evenly among {card.multiprocessors} "
            "multiprocessors, so many are idle at the end: make more and smaller blocks"
        )
    # Where nearly all instructions are multiply-adds, none can be left out.
    unit = max(_MULTIPLIERS, key=lambda name: seconds.get(name, 0))
    is_arithmetic = _NEAR * seconds.get(unit, 0) > seconds.get(estimate.ISSUE, 0)
    if kernel.bound in _MULTIPLIERS or (kernel.bound == estimate.ISSUE and is_arithmetic):
        return (
            f"The {unit} set the pace, and the rest is loads and waits that do not overlap with "
            "them: fetch further ahead, or keep more warps resident"
        )
    general = f"The {kernel.bound} set the pace: leave out work that is repeated"
    return _BY_BOUND.get(kernel.bound, general)
