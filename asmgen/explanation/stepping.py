"""One warp's steps on the simulator, with the launch's real inputs, in the form the page reads."""

from collections.abc import Sequence
from typing import Any

from tinygrad.dtype import DType, dtypes

from asmgen.capture import Buffers, CapturedKernel
from asmgen.errors import AsmgenError
from asmgen.lowering.arithmetic import element_of
from asmgen.plugin.launch import argument_layout
from asmgen.simulator.memory import Memory
from asmgen.simulator.trace import Lanes, Trace, Transfer, Write


def trace_warp(
    kernel: CapturedKernel, binary: bytes, rows: Sequence[int], steps: int
) -> dict[str, object] | str:
    """The first warp of the first block, or why there is no trace.

    `rows` has the row of each instruction in the assembly.
    """
    try:
        symbol = kernel.backend.symbol_name(kernel.program.to_elf().name)
        loaded = kernel.backend.load_simulated(binary, symbol)
        if not hasattr(loaded, "trace"):
            return f"The {kernel.backend.name} target's simulator makes no traces."
        inputs, memory = kernel.read_inputs(), Memory()
        extents = _place(inputs, memory)
        layout = argument_layout(len(extents), [each.dtype for each in kernel.program.arg.vars])
        arguments = layout.pack(*(address for address, _ in extents), *kernel.variables.values())
        trace = loaded.trace(memory, kernel.grid, kernel.block, arguments, extents, max_steps=steps)
    except (AsmgenError, MemoryError) as error:
        return f"The simulator cannot trace this kernel: {error}"
    buffers = [
        [f"data{each.slot}", _type_name(each.dtype), each.dtype.itemsize, *extent]
        for each, extent in zip(kernel.parameters, extents, strict=True)
    ]
    return _Encoder(inputs, rows).encode(trace) | {"buffers": buffers}


def _type_name(dtype: DType) -> str:
    if dtypes.is_float(dtype):
        return element_of(dtype).name
    return f"{'i' if dtype in dtypes.sints else 'u'}{8 * dtype.itemsize}"


def _place(inputs: Buffers, memory: Memory) -> list[tuple[int, int]]:
    starts = [memory.allocate(storage.size) for storage in inputs.storages]
    for start, storage in zip(starts, inputs.storages, strict=True):
        memory.view(start, storage.size)[:] = storage.data
    places = zip(inputs.places, inputs.sizes, strict=True)
    return [(starts[storage] + offset, size) for (storage, offset), size in places]


class _Encoder:
    """Most rows of lanes come up more than once, so steps name them by their place in a table."""

    def __init__(self, inputs: Buffers, rows: Sequence[int]) -> None:
        self.inputs, self.rows = inputs, rows
        self.table: dict[Lanes, int] = {}

    def encode(self, trace: Trace) -> dict[str, object]:
        steps = [
            [
                self.rows[step.position] if step.line is None else step.line - 1,
                step.mask,
                [self._write(each) for each in step.writes],
                [self._transfer(each) for each in step.transfers],
            ]
            for step in trace.steps
            if step.line is not None or step.position < len(self.rows)
        ]
        return {
            "threads": trace.threads,
            "initial": [self._write(each) for each in trace.initial],
            "steps": steps,
            "isCut": trace.is_cut,
            "fault": trace.fault,
            "lanes": [spell_lanes(each) for each in self.table],
        }

    def _lanes(self, lanes: Lanes) -> int:
        return self.table.setdefault(tuple(lanes), len(self.table))

    def _write(self, write: Write) -> list[Any]:
        return [write.register, write.bits, self._lanes(write.values), int(write.is_scalar)]

    def _transfer(self, transfer: Transfer) -> list[Any]:
        is_store, space, buffer, bits, offsets, values = transfer
        before = None
        if is_store and buffer is not None:
            data = self.inputs[buffer]
            pieces = (None if at is None else data[at : at + bits // 8] for at in offsets)
            before = self._lanes(
                tuple(None if x is None else int.from_bytes(x.tobytes(), "little") for x in pieces)
            )
        where = space if buffer is None else buffer
        return [int(is_store), where, bits, self._lanes(offsets), self._lanes(values), before]


def spell_lanes(lanes: Lanes) -> str:
    """Hexadecimal, with nothing for an idle lane. `a+b` stands for a, a + b, a + 2b and so on."""
    first, second = lanes[0], lanes[min(1, len(lanes) - 1)]
    if first is not None and second is not None and first <= second:
        step = second - first
        if all(value == first + lane * step for lane, value in enumerate(lanes)):
            return f"{first:x}+{step:x}"
    return ",".join("" if value is None else f"{value:x}" for value in lanes)
