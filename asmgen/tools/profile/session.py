"""Runs a program, and keeps an account of each kernel's launches."""

import dataclasses
import statistics
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from asmgen.bridge.capture.timeline import Launch, Place, Timeline
from asmgen.bridge.cards import Card
from asmgen.bridge.vendor import MissingToolError
from asmgen.compiler.limits import Shape
from asmgen.errors import AsmgenError, ConfigurationError
from asmgen.frontend.source_lines import Line
from asmgen.simulator.memory import Memory
from asmgen.simulator.runtime.deadline import time_limit
from asmgen.simulator.runtime.kernel import LoadedKernel
from asmgen.simulator.sample import Floats
from asmgen.tools.capture import CapturedKernel, Program, Stray, capture
from asmgen.tools.profile.advice import advise
from asmgen.tools.profile.cards import named_card, nearest_card
from asmgen.tools.profile.counts import Counts, Extent, count_launch, sample_indices
from asmgen.tools.profile.estimate import Estimate, estimate
from asmgen.tools.profile.records import KernelProfile, Profile
from asmgen.tools.profile.requests import LINE_BYTES

# A sample makes no global store, so a loop that waits for one would never end.
_MOST_SAMPLE_SECONDS = 120
# Launches count as alike if their variables agree in this many leading bits.
_SIGNIFICANT_BITS = 4


@dataclasses.dataclass
class _Variant:
    """The launches of a kernel whose variables are nearly the same. The first stands for all."""

    grid: Shape
    block: Shape
    counts: Counts
    # How many launches there were, by the share of their data that was in the cache.
    launches: Counter[float] = dataclasses.field(default_factory=Counter)
    times: list[float] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class _Account:
    kernel: CapturedKernel
    source: Line
    card: Card
    is_measured: bool
    registers: int | None
    variants: dict[Hashable, _Variant] = dataclasses.field(default_factory=dict)


class _LastCache:
    """The buffers that earlier kernels left in a card's last cache, with the latest at the end.

    Only half of the cache is counted on, as a real one keeps copies and evicts early.
    """

    def __init__(self) -> None:
        self._held: OrderedDict[Place, float] = OrderedDict()
        self._bytes = 0.0

    def use(self, card: Card, places: Sequence[Place], amounts: Floats) -> float:
        """A kernel touches this much of each buffer. Gives the share of that which was there."""
        found = 0.0
        for place, amount in zip(places, amounts.tolist(), strict=True):
            # An update in place touches its bytes twice.
            distinct, held = min(amount, place.size), self._held.pop(place, 0)
            found += amount * min(held / max(distinct, 1), 1)
            self._held[place] = max(distinct, held)
            self._bytes += self._held[place] - held
        while self._held and self._bytes > card.cache_bytes / 2:
            self._bytes -= self._held.popitem(last=False)[1]
        return round(found / max(float(amounts.sum()), 1), 2)


class Session:
    """One run of a program. What it has seen can be asked for even if the program failed."""

    def __init__(self, *, runs_kernels: bool = True) -> None:
        self._runs_kernels = runs_kernels
        self._named: dict[str, Card] = {}
        self._accounts: dict[CapturedKernel, _Account] = {}
        self._failed: set[CapturedKernel] = set()
        self._caches: dict[str, _LastCache] = defaultdict(_LastCache)
        self._strays: list[Stray] = []
        # Sets that keep their order.
        self._notes: dict[str, None] = {}
        self._measured_on: dict[str, None] = {}

    def run(
        self,
        program: Program,
        arguments: Sequence[Any] = (),
        *,
        gpu: str | None = None,
        target: str | None = None,
        arch: str | None = None,
    ) -> None:
        if gpu is not None:
            backend, card = named_card(gpu, target, arch)
            self._named[backend.name], target, arch = card, backend.name, arch or card.chip
        timeline = Timeline(self._on_launch, self._runs_kernels)
        capture(
            program,
            timeline.add,
            arguments=arguments,
            target=target,
            arch=arch,
            strays=self._strays,
            timeline=timeline,
        )

    def profile(self) -> Profile:
        accounts = [
            each
            for each in self._accounts.values()
            # An interrupt may have come during its first sample.
            if each.kernel not in self._failed and any(x.launches for x in each.variants.values())
        ]
        rows = [(_summary(each), each.card) for each in accounts]
        total = sum(row.seconds for row, _ in rows)
        kernels = [
            dataclasses.replace(row, share=row.seconds / total, advice=advise(row, card))
            for row, card in sorted(rows, key=lambda pair: -pair[0].seconds)
        ]
        notes = list(self._notes)
        if names := ", ".join(dict.fromkeys(stray.name for stray in self._strays)):
            notes.append(
                "These kernels are left out, as they ran on a device of tinygrad's own, "
                f"in a loaded export or in another process: {names}."
            )
        cards = {card.name: card for _, card in rows}
        return Profile(kernels, list(cards.values()), list(self._measured_on), notes)

    def _on_launch(self, launch: Launch) -> None:
        kernel, key = launch.kernel, tuple(map(_rounded, launch.values))
        if kernel in self._failed:
            return
        try:
            if kernel not in self._accounts:
                self._accounts[kernel] = self._open_account(launch)
            account = self._accounts[kernel]
            if key not in account.variants:
                account.variants[key] = _Variant(launch.grid, launch.block, _count(launch, account))
        except AsmgenError as error:
            self._failed.add(kernel)
            self._notes[f"{kernel.name} is left out, as it cannot be sampled: {error}"] = None
            return
        variant, cache = account.variants[key], self._caches[launch.device]
        variant.launches[cache.use(account.card, launch.places, variant.counts.fetched_bytes)] += 1
        if account.is_measured:
            launch.on_time = variant.times.append

    def _open_account(self, launch: Launch) -> _Account:
        kernel, backend = launch.kernel, launch.kernel.backend
        gpu = next(iter(backend.find_gpus()), "a GPU") if launch.is_on_gpu else ""
        named = self._named.get(backend.name)
        card = named or nearest_card(backend, kernel.chip, gpu)
        is_measured = self._runs_kernels and bool(gpu) and (named is None or card.title in gpu)
        if is_measured:
            self._measured_on[gpu] = None
        if named is None and (card.title not in gpu if is_measured else card.chip != kernel.chip):
            note = f"{gpu or kernel.chip} is not among the known cards, so the {card.title} stands"
            self._notes[f"{note} in for it in all but measured times."] = None
        return _Account(kernel, launch.source, card, is_measured, self._registers(kernel))

    def _registers(self, kernel: CapturedKernel) -> int | None:
        tools = kernel.backend.vendor_tools(kernel.chip)
        try:
            return tools.registers(kernel.binary) if tools else None
        except MissingToolError as error:
            self._notes[f"Occupancy leaves registers out, since {error}."] = None
            return None


def _rounded(value: int) -> int:
    dropped = max(value.bit_length() - _SIGNIFICANT_BITS, 0)
    return value >> dropped << dropped


def _count(launch: Launch, account: _Account) -> Counts:
    kernel, memory = launch.kernel, Memory()
    loaded = kernel.backend.load_simulated(kernel.binary, kernel.backend.symbol_name(kernel.name))
    if not isinstance(loaded, LoadedKernel):
        raise ConfigurationError(f"the {kernel.backend.name} target's simulator makes no samples")
    addresses, arguments = launch.lay_out(memory)
    indices = list(sample_indices(launch.grid))
    with time_limit(_MOST_SAMPLE_SECONDS):
        samples = loaded.sample(memory, launch.grid, launch.block, arguments, indices)
    extents = [
        Extent(address, place.size, place.offset % LINE_BYTES)
        for address, place in zip(addresses, launch.places, strict=True)
    ]
    return count_launch(
        account.card, launch.grid, launch.block, account.registers, extents, samples
    )


def _summary(account: _Account) -> KernelProfile:
    """The figures of one launch are those of the kind of launch that took the most time in all."""
    kernel, card, variants = account.kernel, account.card, account.variants.values()
    kinds: list[tuple[int, Estimate, _Variant]] = [
        (launches, estimate(card, variant.counts, cached), variant)
        for variant in variants
        for cached, launches in variant.launches.items()
    ]
    _, main, variant = max(kinds, key=lambda kind: kind[0] * kind[1].seconds)
    # A kernel's first launch is slow for reasons that are not its own.
    measured = [statistics.median(x.times) * x.launches.total() for x in variants if x.times]
    counts, resident = variant.counts, variant.counts.residency
    requests = counts.global_requests
    return KernelProfile(
        name=kernel.name,
        id=kernel.label,
        source=str(account.source),
        caller=str(account.source.caller) if account.source.caller else None,
        path=account.source.path,
        edited=kernel.edit is not None,
        gpu=card.name,
        chip=kernel.chip,
        launches=sum(launches for launches, _, _ in kinds),
        share=0,
        estimated_seconds=sum(launches * each.seconds for launches, each, _ in kinds),
        measured_seconds=sum(measured) or None,
        light_seconds=sum(launches * each.light_seconds for launches, each, _ in kinds),
        bound=max(main.parts, key=main.parts.__getitem__),
        resource_seconds={name: seconds for name, seconds in main.parts.items() if seconds},
        grid=variant.grid,
        block=variant.block,
        lanes=counts.lanes,
        instructions=round(counts.instructions),
        flops=round(counts.flops),
        bytes_needed=round(counts.needed_bytes.sum()),
        bytes_moved=round(counts.moved_bytes.sum()),
        dram_bytes=round(main.dram_bytes),
        global_requests=round(requests),
        sectors_per_request=counts.sectors / requests if requests else None,
        fewest_sectors_per_request=counts.fewest_sectors / requests if requests else None,
        shared_requests=round(counts.shared_requests),
        bank_conflicts=round(counts.bank_conflicts),
        spills=counts.local_requests > 0,
        registers=counts.registers,
        shared_bytes=counts.shared_bytes,
        occupancy=main.occupancy,
        most_occupancy=resident.blocks * resident.warps_per_block / card.multiprocessor.most_warps,
        occupancy_limit=resident.limit,
    )
