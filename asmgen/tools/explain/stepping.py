"""One warp's steps on the simulator, in the form that the page reads."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from asmgen.bridge.launch import argument_layout
from asmgen.errors import AsmgenError
from asmgen.frontend.buffers import Buffers
from asmgen.frontend.listings import type_name
from asmgen.simulator.memory import Memory
from asmgen.simulator.trace import Lanes, Step, Trace, Transfer, Write
from asmgen.tools.capture import CapturedKernel
from asmgen.tools.explain.accesses import Access, accesses_of
from asmgen.tools.explain.inputs import Inputs
from asmgen.tools.explain.value_types import Types, bits_of
from asmgen.tools.profile.cards import nearest_card


class Steps(NamedTuple):
    """A warp that ends within `whole` steps is traced to its end, and any other for `cut`."""

    whole: int
    cut: int


def trace_warp(
    kernel: CapturedKernel,
    inputs: Inputs,
    binary: bytes,
    rows: Sequence[int],
    steps: Steps,
    shared_types: Mapping[int, str],
) -> dict[str, object] | str:
    """The first warp of the first block, or why there is no trace.

    `rows` has the row of each instruction in the assembly. `shared_types` says, for a row, what it
    finds in shared memory.
    """
    try:
        symbol = kernel.backend.symbol_name(kernel.program.to_elf().name)
        loaded = kernel.backend.load_simulated(binary, symbol)
        if not hasattr(loaded, "trace"):
            return f"The {kernel.backend.name} target's simulator makes no traces."
        contents, memory = inputs.buffers(), Memory()
        extents = _place(contents, memory)
        layout = argument_layout(len(extents), [each.dtype for each in kernel.program.arg.vars])
        arguments = layout.pack(*(address for address, _ in extents), *inputs.variables.values())
        # Code that is longer than that would hardly end in time, and is slow to compile.
        most = steps.whole if len(rows) <= steps.whole else steps.cut
        trace = loaded.trace(memory, inputs.grid, inputs.block, arguments, extents, max_steps=most)
    except (AsmgenError, MemoryError) as error:
        return f"The simulator cannot trace this kernel: {error}"
    if not rows and any(step.line is None for step in trace.steps):
        return "This kernel's instructions cannot be tied to the lines of its text."
    if trace.is_cut:
        trace = trace._replace(steps=trace.steps[: steps.cut])
    known = (step for step in trace.steps if step.line is not None or step.position < len(rows))
    trace = trace._replace(steps=tuple(known))
    accesses, sector_bytes = [], None
    if kernel.backend.cards():
        hardware = nearest_card(kernel.backend, kernel.chip, "").multiprocessor
        accesses, sector_bytes = accesses_of(trace.steps, hardware), hardware.sector_bytes
    types = [type_name(each.dtype) for each in kernel.parameters]
    buffers = [
        [f"data{each.slot}", *extent]
        for each, extent in zip(kernel.parameters, extents, strict=True)
    ]
    encoded = _Encoder(contents, rows, types, shared_types).encode(trace, accesses)
    return encoded | {"buffers": buffers, "sectorBytes": sector_bytes}


def _place(inputs: Buffers, memory: Memory) -> list[tuple[int, int]]:
    starts = [memory.allocate(storage.size) for storage in inputs.storages]
    for start, storage in zip(starts, inputs.storages, strict=True):
        memory.view(start, storage.size)[:] = storage.data
    places = zip(inputs.places, inputs.sizes, strict=True)
    return [(starts[storage] + offset, size) for (storage, offset), size in places]


@dataclass
class _Encoder:
    """Most rows of lanes come up more than once, so steps name them by their place in a table."""

    contents: Buffers
    rows: Sequence[int]
    buffer_types: Sequence[str]
    shared_types: Mapping[int, str]
    table: dict[Lanes, int] = field(default_factory=dict)
    types: Types = field(default_factory=Types)
    # The type of the latest copy to shared memory, which lands at a later step.
    copied: str = ""

    def encode(self, trace: Trace, accesses: Sequence[Access]) -> dict[str, object]:
        initial = [self._write(each, "") for each in trace.initial]
        return {
            "threads": trace.threads,
            "initial": initial,
            "steps": [self._step(step) for step in trace.steps],
            "accesses": [self._access(each) for each in accesses],
            "isCut": trace.is_cut,
            "fault": trace.fault,
            "lanes": [spell_lanes(each) for each in self.table],
        }

    def _step(self, step: Step) -> list[Any]:
        row = self.rows[step.position] if step.line is None else step.line - 1
        element = self._element(step.transfers[0], row) if step.transfers else ""
        if step.transfers and not step.writes and not step.transfers[0].is_store:
            self.copied = element
        transfers = _whole_elements(step.transfers) if bits_of(element) == 64 else step.transfers
        return [
            row,
            step.mask,
            [self._write(each, self.types.of_write(step, each, element)) for each in step.writes],
            [self._transfer(each, element) for each in transfers],
        ]

    def _access(self, access: Access) -> list[Any]:
        step, first, size, cost, least_cost = access
        where = first.space if first.buffer is None else first.buffer
        offsets = self._lanes(first.offsets)
        return [step + 1, int(first.is_store), where, offsets, size, cost, least_cost]

    def _element(self, transfer: Transfer, row: int) -> str:
        if transfer.buffer is not None:
            return self.buffer_types[transfer.buffer]
        return self.shared_types.get(row, self.copied) if transfer.space == "shared" else ""

    def _lanes(self, lanes: Lanes) -> int:
        return self.table.setdefault(tuple(lanes), len(self.table))

    def _write(self, write: Write, type_: str) -> list[Any]:
        return [write.register, write.bits, self._lanes(write.values), int(write.is_scalar), type_]

    def _transfer(self, transfer: Transfer, element: str) -> list[Any]:
        is_store, space, buffer, bits, offsets, values = transfer
        before = None
        if is_store and buffer is not None:
            data = self.contents[buffer]
            pieces = (None if at is None else data[at : at + bits // 8] for at in offsets)
            before = self._lanes(
                tuple(None if x is None else int.from_bytes(x.tobytes(), "little") for x in pieces)
            )
        where = space if buffer is None else buffer
        lanes = self._lanes(offsets), self._lanes(values), before
        return [int(is_store), where, bits, *lanes, element or self.types.of_copy(values, bits)]


def _whole_elements(transfers: Sequence[Transfer]) -> Iterator[Transfer]:
    """Join the two words in which a chip of 32-bit registers moves an element of 64 bits."""
    pending = list(transfers)
    while pending:
        low = pending.pop(0)
        following = tuple(None if at is None or at % 8 else at + 4 for at in low.offsets)
        if low.bits == 32 and pending and pending[0].offsets == following:
            pairs = zip(low.values, pending.pop(0).values, strict=True)
            values = tuple(None if a is None or b is None else b << 32 | a for a, b in pairs)
            low = low._replace(bits=64, values=values)
        yield low


def spell_lanes(lanes: Lanes) -> str:
    """Hexadecimal, with nothing for an idle lane. `a+b` stands for a, a + b, a + 2b and so on."""
    first, second = lanes[0], lanes[min(1, len(lanes) - 1)]
    if first is not None and second is not None and first <= second:
        step = second - first
        if all(value == first + lane * step for lane, value in enumerate(lanes)):
            return f"{first:x}+{step:x}"
    return ",".join("" if value is None else f"{value:x}" for value in lanes)
