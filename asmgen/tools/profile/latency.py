"""The cycles that one warp takes with a multiprocessor to itself.

An instruction starts when its operands are ready. Two loads that do not depend on each other are in
flight together, unless an ordered instruction that waits for the first stands between them:

    load a;  load b;  add a, b          one wait for memory
    load a;  add;  branch;  load b      two
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from asmgen.simulator.sample import Sample


def warp_cycles(sample: Sample, latencies: Sequence[float]) -> float:
    """`latencies` has the cycles until each instruction's result can be used."""
    ready: dict[Hashable, float] = {}
    # For each counter, the time at which each of its operations and all before it are complete.
    completions: dict[str, list[float]] = defaultdict(list)
    total = now = fence = issued = 0.0
    for instruction, weight in sample.path:
        cost = sample.costs[instruction]
        start = max([now if cost.is_ordered else fence, *(ready.get(x, 0) for x in cost.reads)])
        for counter, allowed in cost.awaits:
            if len(completions[counter]) > allowed:
                start = max(start, completions[counter][-1 - allowed])
        done = start + latencies[instruction]
        ready.update(dict.fromkeys(cost.writes, done))
        if cost.counter:
            earlier = completions[cost.follows or cost.counter][-1:]
            completions[cost.counter].append(max([done, *earlier]))
        issued += cost.slots
        later = max(now, start + cost.slots, fence + issued)
        total, now = total + (later - now) * weight, later
        if cost.is_ordered:
            fence, issued = now, 0
    return total
