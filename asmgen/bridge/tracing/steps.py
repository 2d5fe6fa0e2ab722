"""tinygrad's buffers as areas of memory, and the kernels that it schedules as steps on them."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from tinygrad.tensor import Tensor
from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from asmgen.frontend.atomics import writes
from asmgen.frontend.tensors import TINYGRAD_TYPES


@dataclass(eq=False)
class Area:
    """A whole buffer of tinygrad's. A plain one lasts for one call."""

    size: int
    device: int


@dataclass(eq=False)
class Capture(Area):
    """A tensor that was there before the trace: a weight, or state if something writes it."""

    tensor: Tensor
    name: str | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensor.max_shape


@dataclass(eq=False)
class Literal(Area):
    """Data that the function itself supplied, as in `Tensor([1, 2])`."""

    data: bytes
    dtype: str

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size // TINYGRAD_TYPES[self.dtype].itemsize,)


@dataclass(frozen=True)
class Region:
    area: Area
    offset: int
    size: int

    def overlaps(self, other: Region) -> bool:
        return self.area is other.area and -self.size < self.offset - other.offset < other.size


@dataclass(frozen=True, eq=False)
class Step:
    """A kernel on its arguments. Without a kernel, a copy to the first region from the second."""

    kernel: UOp | None
    regions: tuple[Region, ...]
    # The variables that are not the function's sizes, and so always have these values.
    fixed: Mapping[str, int] = field(default_factory=dict)

    @functools.cached_property
    def written(self) -> set[Area]:
        slots = (0,) if self.kernel is None else _written_slots(self.kernel)
        return {self.regions[slot].area for slot in slots or range(len(self.regions))}

    @property
    def areas(self) -> list[Area]:
        return [region.area for region in self.regions]


@functools.lru_cache(maxsize=1024)
def _written_slots(kernel: UOp) -> tuple[int, ...]:
    """Nothing for a kernel whose stores are hidden in hand-written code."""
    targets = (uop.src[0].buf_uop for uop in kernel.toposort() if writes(uop))
    return tuple({target.arg.slot for target in targets if target.op is Ops.PARAM})


def written_by(steps: Iterable[Step]) -> set[Area]:
    return {area for step in steps for area in step.written}


def steps_behind(steps: Sequence[Step], areas: Iterable[Area]) -> list[Step]:
    """The steps that give `areas` their last values. A write may be partial, so none hides one."""
    needed, found = set(areas), []
    for step in reversed(steps):
        if not needed.isdisjoint(step.written):
            needed.update(step.areas)
            found.append(step)
    return found[::-1]
