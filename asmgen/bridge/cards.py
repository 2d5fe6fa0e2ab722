"""The facts about a graphics card from which `asmgen profile` estimates a kernel's time.

A *multiprocessor* is NVIDIA's SM or AMD's compute unit, and a *scheduler* is one of the parts of it
that hold warps and issue their instructions. The first cache is *L1*, though AMD calls it L0.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from asmgen.simulator.costs import Unit


@dataclass(frozen=True, kw_only=True)
class Multiprocessor:
    """What one multiprocessor holds, and does in a cycle."""

    schedulers: int
    most_warps: int
    most_blocks: int
    # A scheduler's registers for one lane, and the multiple in which a warp gets them.
    registers: int
    register_granule: int
    shared_bytes: int
    # A block's shared memory grows by what the driver reserves, and then to a multiple.
    reserved_shared_bytes: int
    shared_granule: int
    l1_bytes: int
    # Whether shared memory is a part of L1, and so takes of its bytes and its cycles.
    shares_l1: bool
    # The bytes that L1 fetches at a miss.
    sector_bytes: int
    # The lines of 128 bytes that L1 looks up in a cycle, and the cycles of the quickest request.
    lines_per_cycle: int
    least_request_cycles: int
    # Whether a wide load takes half the cycles when the lanes read in pairs.
    joins_pairs: bool
    l2_bytes_per_cycle: int
    # Whether a product of matrices takes the vector units, so that no arithmetic runs beside it.
    shares_tensor_unit: bool = False
    # Each unit's operations in a cycle, in the terms of `Cost.work`.
    rates: Mapping[Unit, float]


@dataclass(frozen=True, kw_only=True)
class Latencies:
    """The cycles from an instruction's start until its result can be used."""

    arithmetic: int
    tensor: int
    shared: int
    l1: int
    l2: int
    dram: int


@dataclass(frozen=True, kw_only=True)
class Card:
    """One model of GPU."""

    name: str  # As in `--gpu`.
    title: str  # As in the name that its driver gives.
    chip: str
    multiprocessor: Multiprocessor
    multiprocessors: int
    hertz: float
    latencies: Latencies
    # In bytes a second. That of DRAM is what a copy reaches, and not the peak.
    dram_bandwidth: float
    l2_bandwidth: float
    # The size of the last cache before DRAM.
    cache_bytes: int
    launch_seconds: float

    def peak(self, unit: Unit) -> float:
        """The operations of all such units in a second."""
        return self.multiprocessor.rates[unit] * self.multiprocessors * self.hertz
