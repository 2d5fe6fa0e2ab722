"""A tensor or a piece of shared memory, as a kernel sees it: loads, stores and atomics.

x[row, column]            %3 = mul %row, 64
                          %4 = add %3, %column
                          %5 = address %x, %4, 4
                          %6 = read %5
"""

import math
import numbers
from collections.abc import Callable
from typing import NoReturn

from tinygrad.dtype import DType, dtypes

from asmgen.compiler.ir import Access, Buffer, Opcode, Operand, ops
from asmgen.frontend.handwritten.draft import Draft
from asmgen.frontend.handwritten.lines import mistake
from asmgen.frontend.handwritten.values import Number, Value, assigned, condition_of, value_of
from asmgen.frontend.lowering.arithmetic import as_index, element_of
from asmgen.frontend.lowering.memory import Memory, Pointer

# One number counts through all the elements. Several are one for each axis.
Index = Value | int | tuple[Value | int, ...]


def _atomic(op: Opcode, unsigned: Opcode | None = None) -> Callable[..., Value]:
    def apply(self: "Array", index: Index, value: Number, *, where: Number | None = None) -> Value:
        chosen = unsigned if unsigned and dtypes.is_unsigned(self.dtype) else op
        return self._atomically(chosen, index, [value], where)

    apply.__doc__ = f"{op.meaning.capitalize()}."
    return apply


class Array:
    """Elements in row-major order. An access with `where` happens only where that is true."""

    def __init__(self, draft: Draft, buffer: Buffer, shape: tuple[int, ...], dtype: DType) -> None:
        self.shape, self.dtype, self.size = shape, dtype, math.prod(shape)
        self._draft, self._buffer = draft, buffer
        self._base = draft.declare(buffer)

    def load(self, index: Index, *, where: Number | None = None, otherwise: Number = 0) -> Value:
        draft, pointer, gate = self._draft, self._pointer(index), self._gate(where)
        fallbacks = [] if gate is None else [assigned(draft, otherwise, self.dtype)]
        with draft.building() as builder:
            (value,) = Memory(builder).load(pointer, element_of(self.dtype), gate, fallbacks)
        return Value(draft, value, self.dtype)

    def store(self, index: Index, value: Number, *, where: Number | None = None) -> None:
        pointer, gate = self._pointer(index), self._gate(where)
        operand = assigned(self._draft, value, self.dtype)
        with self._draft.building() as builder:
            Memory(builder).store(pointer, element_of(self.dtype), gate, [operand])

    __getitem__, __setitem__ = load, store

    atomic_add = _atomic(ops.ATOMIC_ADD)
    atomic_max = _atomic(ops.ATOMIC_MAX, ops.ATOMIC_MAX_UNSIGNED)
    atomic_min = _atomic(ops.ATOMIC_MIN, ops.ATOMIC_MIN_UNSIGNED)
    atomic_and, atomic_or = _atomic(ops.ATOMIC_AND), _atomic(ops.ATOMIC_OR)
    atomic_xor, exchange = _atomic(ops.ATOMIC_XOR), _atomic(ops.EXCHANGE)

    def compare_exchange(
        self, index: Index, expected: Number, value: Number, *, where: Number | None = None
    ) -> Value:
        """Write `value` if the element has the bits of `expected`. Give what it held."""
        return self._atomically(ops.COMPARE_EXCHANGE, index, [expected, value], where)

    def _refuse(self, *others: object) -> NoReturn:
        raise mistake("a kernel reaches the elements by their indices, as in `x[i]`")

    __iter__ = __eq__ = __ne__ = _refuse
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<{self._buffer}: {self.dtype} {self.shape}>"

    def _atomically(
        self, op: Opcode, index: Index, values: list[Number], where: Number | None
    ) -> Value:
        takes_floats = op in ops.FLOAT_ATOMICS
        if self.dtype.itemsize < 4 or (dtypes.is_float(self.dtype) and not takes_floats):
            kinds = "integers and floats" if takes_floats else "integers"
            raise mistake(f"this atomic takes {kinds} of 32 or 64 bits, not {self.dtype}")
        address, gate = self._pointer(index).address, self._gate(where)
        operands = [assigned(self._draft, each, self.dtype) for each in values]
        access = Access(self._buffer, self.dtype.itemsize * 8)
        with self._draft.building() as builder:
            old = builder.atomic(op, address, access, *operands, predicate=gate)
        return Value(self._draft, old, self.dtype)

    def _gate(self, where: Number | None) -> Operand | None:
        return None if where is None else condition_of(self._draft, where)

    def _pointer(self, index: Index) -> Pointer:
        parts = index if isinstance(index, tuple) else (index,)
        shape = (self.size,) if len(parts) == 1 else self.shape
        if len(parts) != len(shape):
            raise mistake(f"this has {len(parts)} indices for the shape {self.shape}")
        least = dtypes.int32 if self.size <= dtypes.int32.max else dtypes.int64
        flat: Value | int = 0
        for axis, (part, size) in enumerate(zip(parts, shape, strict=True)):
            if isinstance(part, numbers.Integral):
                if not 0 <= part < size:
                    raise mistake(f"the index {part} is outside 0 to {size - 1}")
            elif not isinstance(part, Value) or not dtypes.is_int(part.dtype):
                kind = part.dtype if isinstance(part, Value) else type(part).__name__
                raise mistake(f"an index must be an integer, not a {kind}")
            elif part.dtype.itemsize < least.itemsize:
                part = part.cast(least)
            flat = flat * size + part if axis else part
        place = value_of(self._draft, flat, None if isinstance(flat, Value) else least)
        with self._draft.building() as builder:
            operand = as_index(builder, place.operand, element_of(place.dtype))
            return Pointer(self._buffer, builder.address(self._base, operand, self.dtype.itemsize))
