"""Lowering of loads and stores.

A masked access is one predicated instruction. A register array (tinygrad's accumulators) needs no
instruction at all: each element is a `Variable`, which a store assigns and a load looks up.
"""

from dataclasses import dataclass, replace

from tinygrad.uop.ops import UOp

from asmgen.compiler.ir import (
    BOOL,
    I32,
    Access,
    AssemblyInstruction,
    Buffer,
    Opcode,
    Operand,
    Space,
    ops,
)
from asmgen.compiler.ir.construction import KernelBuilder, Variable
from asmgen.compiler.machine import WIDEST_ACCESS
from asmgen.frontend.lowering.arithmetic import (
    UNSIGNED,
    Element,
    LoweringError,
    element_of,
    regroup,
    select,
)
from asmgen.frontend.lowering.survey import Cell


@dataclass(frozen=True, slots=True)
class Pointer:
    """`count` elements in memory."""

    buffer: Buffer
    address: Operand
    count: int = 1
    # The widest access in bytes that is surely aligned, if a view was cast to a wider type.
    grain: int = WIDEST_ACCESS


@dataclass(frozen=True, slots=True)
class ArrayPointer:
    """`count` elements of a register array of `size` elements, from `start` on."""

    array: UOp
    size: int
    start: int = 0
    count: int = 1

    @property
    def cells(self) -> list[Cell]:
        if self.start < 0 or self.start + self.count > self.size:
            raise LoweringError(f"element {self.start} is outside a register array of {self.size}")
        return [(self.array, self.start + place) for place in range(self.count)]


class Memory:
    """Emits accesses, and holds the present value of every register array."""

    def __init__(self, builder: KernelBuilder) -> None:
        self.builder = builder
        self._variables: dict[Cell, Variable] = {}

    def variable(self, cell: Cell) -> Variable:
        """One that was never stored to may hold anything, so it holds 0."""
        if cell not in self._variables:
            zero = self.builder.kernel.constant(element_of(cell[0].dtype).type, 0)
            self._variables[cell] = Variable(zero)
        return self._variables[cell]

    def load(
        self,
        pointer: Pointer | ArrayPointer,
        element: Element,
        gate: Operand | None,
        fallbacks: list[Operand],
    ) -> list[Operand]:
        """The elements at `pointer`, or `fallbacks` in the lanes where `gate` is false."""
        builder = self.builder
        if isinstance(pointer, ArrayPointer):
            held = [self.variable(cell).value for cell in pointer.cells]
            if gate is None:
                return held
            return [select(builder, gate, *pair) for pair in zip(held, fallbacks, strict=True)]
        if pointer.grain * 8 < element.bits:
            pointer, part = _in_parts(pointer, element)
            parts = self.load(pointer, part, gate, regroup(builder, fallbacks, element, part))
            return regroup(builder, parts, part, element)

        is_bool = element.type is BOOL
        stored = Element(I32, 8) if is_bool else element
        fallbacks = list(map(self._storable, fallbacks))
        values: list[Operand] = []
        for places, access in self._pieces(pointer, stored):
            others = fallbacks[places.start : places.stop]
            outputs = builder.load(pointer.address, access, stored.type, len(places), gate, others)
            for output in outputs:
                output.low, output.high = stored.bounds
            values += outputs
        return [builder.compare(ops.NOT_EQUAL, byte, 0) for byte in values] if is_bool else values

    def store(
        self,
        pointer: Pointer | ArrayPointer,
        element: Element,
        gate: Operand | None,
        values: list[Operand],
    ) -> None:
        """Write `values` at `pointer`, in the lanes where `gate` is true."""
        builder = self.builder
        if len(values) != pointer.count:
            raise LoweringError(f"it stores {len(values)} values in {pointer.count} elements")
        if isinstance(pointer, ArrayPointer):
            for variable, value in zip(map(self.variable, pointer.cells), values, strict=True):
                old = variable.value
                variable.value = value if gate is None else select(builder, gate, value, old)
            return
        if pointer.grain * 8 < element.bits:
            pointer, part = _in_parts(pointer, element)
            values, element = regroup(builder, values, element, part), part
        values = list(map(self._storable, values))
        for places, access in self._pieces(pointer, element):
            part_values = values[places.start : places.stop]
            builder.store(pointer.address, access, *part_values, predicate=gate)

    def load_matrices(
        self, op: Opcode, row: Pointer | ArrayPointer, element: Element, count: int
    ) -> list[Operand]:
        assert isinstance(row, Pointer)
        builder, ((_, access),) = self.builder, self._pieces(row, element)
        outputs = tuple(builder.kernel.register(element.type) for _ in range(count))
        builder.append(
            AssemblyInstruction(op, outputs, (row.address,), None, builder.source, access)
        )
        for output in outputs:
            output.low, output.high = element.bounds
        return list(outputs)

    def add_atomically(
        self, pointer: Pointer | ArrayPointer, element: Element, values: list[Operand]
    ) -> None:
        if isinstance(pointer, ArrayPointer) or pointer.buffer.space is Space.PRIVATE:
            raise LoweringError("an atomic needs global or shared memory")
        if (pointer.count, len(values)) != (1, 1) or not 32 <= element.bits <= pointer.grain * 8:
            raise LoweringError("an atomic takes one aligned element of 32 or 64 bits")
        ((_, access),) = self._pieces(pointer, element)
        self.builder.atomic(ops.ATOMIC_ADD, pointer.address, access, *values)

    def _storable(self, value: Operand) -> Operand:
        """A bool is a byte in memory."""
        if value.type is not BOOL:
            return value
        return self.builder.select(value, self.builder.kernel.constant(I32, 1), 0)

    def _pieces(self, pointer: Pointer, element: Element) -> list[tuple[range, Access]]:
        """Split an access into instructions, and note the alignment that those need.

        tinygrad starts a vector at a multiple of its length, so a piece whose length divides the
        vector's is aligned whenever the buffer is.
        """
        size = element.bits // 8
        # A narrow integer counts as the whole register that it fills.
        most = WIDEST_ACCESS * 8 // (element.type.bits if element.type is not BOOL else I32.bits)
        width = min(pointer.count & -pointer.count, most, pointer.grain // size)
        buffer = pointer.buffer
        if buffer.space is Space.GLOBAL:
            buffer.alignment = max(buffer.alignment, width * size)
        signed = element.signed and element.bits < 32
        return [
            (range(start, start + width), Access(buffer, element.bits, signed, start * size))
            for start in range(0, pointer.count, width)
        ]


def _in_parts(pointer: Pointer, element: Element) -> tuple[Pointer, Element]:
    """The same bytes, as integers that are narrow enough to be aligned."""
    part = UNSIGNED[pointer.grain * 8]
    return replace(pointer, count=pointer.count * element.bits // part.bits), part
