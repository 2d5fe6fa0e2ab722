"""The results of a profile. docs/profile.md says what each field means."""

from dataclasses import dataclass

from asmgen.bridge.cards import Card
from asmgen.compiler.limits import Shape


@dataclass(frozen=True, kw_only=True)
class KernelProfile:
    """Times are sums over all launches. Other figures are those of one launch."""

    name: str
    id: str
    source: str
    caller: str | None
    path: str
    edited: bool
    gpu: str
    chip: str
    launches: int
    share: float
    estimated_seconds: float
    measured_seconds: float | None
    light_seconds: float
    bound: str
    resource_seconds: dict[str, float]
    grid: Shape
    block: Shape
    lanes: float
    instructions: int
    flops: int
    bytes_needed: int
    bytes_moved: int
    dram_bytes: int
    global_requests: int
    sectors_per_request: float | None
    fewest_sectors_per_request: float | None
    shared_requests: int
    bank_conflicts: int
    spills: bool
    registers: int | None
    shared_bytes: int
    occupancy: float
    most_occupancy: float
    occupancy_limit: str
    advice: str = ""

    @property
    def seconds(self) -> float:
        return self.estimated_seconds if self.measured_seconds is None else self.measured_seconds

    @property
    def over_light(self) -> float:
        return self.seconds / self.light_seconds


@dataclass(frozen=True)
class Profile:
    """The kernels, with the largest share of the time first."""

    kernels: list[KernelProfile]
    cards: list[Card]
    # The GPUs that timed the kernels, if any did.
    measured_on: list[str]
    # What a reader must know, such as the kernels that are left out.
    notes: list[str]
