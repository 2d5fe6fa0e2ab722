"""Makes the `Sample` of a block, by compiling the kernel's own program with tallies in it.

It needs a program with a `Record` before each instruction. Plain stores to global memory are
counted and not made, so their buffers need no copy, and arithmetic that only they use is left out:

    step;  x = a * b;  step;  store [p], x    =>    tally 0;  tally 1;  tally 2, p
"""

import ctypes
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from asmgen.simulator.codegen.layout import Shape
from asmgen.simulator.codegen.tally import ACCESS_WORDS, Sheet, Tally
from asmgen.simulator.costs import Cost
from asmgen.simulator.program.blocks import (
    PRESENT,
    Atomic,
    Block,
    Load,
    Record,
    Space,
    Statement,
    Store,
)
from asmgen.simulator.program.graph import rewrite
from asmgen.simulator.program.simplification import remove_dead_code
from asmgen.simulator.program.values import TRUE, Value, resize
from asmgen.simulator.runtime.executable import Executable, Launch
from asmgen.simulator.runtime.tracing import Subject
from asmgen.simulator.sample import Floats, Integers, Requests, Sample
from asmgen.simulator.trace import WARP_SIZE

# The executions that are listed, of each instruction in each warp.
_LISTED = 4
# The accesses get more, as far as this many requests in all allow.
_REQUESTS = 1 << 14


class _Access(NamedTuple):
    tag: int
    instruction: int
    space: str
    is_store: bool
    size: int


def sample_blocks(subject: Subject, launch: Launch, indices: Sequence[Shape]) -> list[Sample]:
    """Runs each of these blocks alone, and leaves the launch's memory as it was."""
    marker = _Marker([site.size for site in subject.program.sites])
    program = subject.finish(rewrite(subject.program, marker.with_tallies))
    remove_dead_code(program)
    program.warp_size = WARP_SIZE
    executable = Executable(program, f"{subject.identity} sample", subject.quote, may_check=False)
    samples = []
    for index in indices:
        book = _Book(marker, warps=-(-math.prod(launch.block) // WARP_SIZE))
        team = int(np.ravel_multi_index(index, launch.grid, order="F"))
        executable.rehearse(launch, team, ctypes.addressof(book.sheet))
        executions, lanes = book.tallies[:, marker.steps].sum(axis=0).T[:2]
        requests, path = book.requests(), book.path()
        samples.append(
            Sample(marker.costs, program.shared_bytes, executions, lanes, requests, path)
        )
    return samples


class _Marker:
    """Gives a tag to each instruction and each access."""

    def __init__(self, site_sizes: list[int]) -> None:
        self.site_sizes = site_sizes
        self.costs: list[Cost] = []
        self.steps: list[int] = []
        self.accesses: list[_Access] = []

    @property
    def tags(self) -> int:
        return len(self.steps) + len(self.accesses)

    def with_tallies(self, block: Block) -> Iterator[Statement]:
        for statement in block.statements:
            tag = self.tags
            if isinstance(statement, Record):
                self.steps.append(tag)
                self.costs.append(statement.cost)
                yield Record(tag, statement.value, True, PRESENT, is_tallied=True)
            elif isinstance(statement, Load | Store) and self.steps:
                is_store, size = isinstance(statement, Store), self.site_sizes[statement.site]
                space = statement.space
                self.accesses.append(_Access(tag, len(self.steps) - 1, space.value, is_store, size))
                address: Value = resize(statement.address, 64) + statement.offset
                guard = (statement.guard or TRUE) & PRESENT
                yield Record(tag, address, guard=guard, is_tallied=True)
                if not (is_store and space is Space.GLOBAL) or isinstance(statement, Atomic):
                    yield statement
            else:
                yield statement


class _Book:
    """The memory that one block's tallies go to."""

    def __init__(self, marker: _Marker, warps: int) -> None:
        self.marker = marker
        room = max(_LISTED, _REQUESTS // (warps * max(len(marker.accesses), 1)))
        self.times = np.zeros((warps, len(marker.steps), _LISTED), np.int64)
        self.entries = np.zeros((warps, len(marker.accesses), room, ACCESS_WORDS), np.int64)
        self.tallies = np.zeros((warps, marker.tags, ctypes.sizeof(Tally) // 8), np.int64)
        self.access_tags = [access.tag for access in marker.accesses]
        for tags, lists in ((marker.steps, self.times), (self.access_tags, self.entries)):
            length = lists.itemsize * math.prod(lists.shape[2:])
            starts = lists.ctypes.data + length * np.arange(warps * len(tags)).reshape(warps, -1)
            self.tallies[:, tags, 2:] = np.stack([starts, starts + length], axis=-1)
        self.clocks = np.zeros(warps, np.int64)
        self.sheet = Sheet(self.tallies.ctypes.data, marker.tags, self.clocks.ctypes.data)

    def path(self) -> list[tuple[int, float]]:
        warp = self.clocks.argmax()
        weights = _weights(self.tallies[warp, self.marker.steps, 0], _LISTED)
        listed = weights.nonzero()
        order = self.times[warp][listed].argsort()
        return list(zip(listed[0][order].tolist(), weights[listed][order].tolist(), strict=True))

    def requests(self) -> Requests:
        weights = _weights(self.tallies[:, self.access_tags, 0], self.entries.shape[2])
        order = self.entries[..., 0][weights > 0].argsort(kind="stable")
        listed = tuple(axis[order] for axis in weights.nonzero())
        (time, mask, is_varying), words = self.entries[listed][:, :3].T, self.entries[listed][:, 3:]
        is_active = (mask[:, None] >> np.arange(WARP_SIZE) & 1).astype(bool)
        first = words[np.arange(len(words)), is_active.argmax(axis=1) * is_varying]
        address = np.where(is_active & (is_varying[:, None] != 0), words, first[:, None])

        def column(name: str, kind: type) -> np.ndarray:
            return np.array([getattr(each, name) for each in self.marker.accesses], kind)[listed[1]]

        what = column("instruction", int), column("space", str), column("is_store", bool)
        return Requests(*what, column("size", int), time, weights[listed], is_active, address)


def _weights(executions: Integers, room: int) -> Floats:
    """The weight of each of `room` places in a list, along a new last axis.

    The first half stand for themselves, since caches are cold then, and the others for the rest.
    """
    places, total, half = np.arange(room), executions[..., None], room // 2
    later = np.maximum((total - half) / (room - half), 1)
    return np.where(places < total, np.where(places < half, 1, later), 0)
