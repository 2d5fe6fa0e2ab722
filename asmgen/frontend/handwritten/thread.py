"""Builds a kernel's IR by calling the user's function once, with a `Thread` and its tensors.

Needs: a function that says what one thread does.
Guarantees: a stream that passes the verifier, in which each instruction's source is the user's
line; or a `CompileError` that names a line.

    total = thread.variable(0.0)          loop
    for i in thread.range(8):               %1 = phi 0, %5
        total += x[i]                       %2 = phi 0.0, %4
                                            %3 = read x[%1]
                                            %4 = add %2, %3
                                            %5 = add %1, 1
                                          end_loop %5 < 8
"""

import contextlib
import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple, NoReturn, TypeVar

from tinygrad.dtype import DType, dtypes

from asmgen.compiler.ir import I32, Axis, Buffer, Kernel, Opcode, Space, ops
from asmgen.compiler.limits import Shape
from asmgen.compiler.machine import WIDEST_ACCESS
from asmgen.frontend.handwritten.arrays import Array
from asmgen.frontend.handwritten.blocks import Block
from asmgen.frontend.handwritten.carrier import TensorType
from asmgen.frontend.handwritten.draft import Draft, Scope
from asmgen.frontend.handwritten.lines import SourceLine, current_line, is_in_for_statement, mistake
from asmgen.frontend.handwritten.values import (
    Number,
    Value,
    Variable,
    assigned,
    checked_type,
    condition_of,
    value_of,
)
from asmgen.frontend.lowering import arithmetic
from asmgen.frontend.shuffle import WARP_SIZE

_Item = TypeVar("_Item")


class Axes(NamedTuple, Generic[_Item]):
    x: _Item
    y: _Item
    z: _Item

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, tuple):  # Python would say False, for every thread.
            raise mistake("this has three axes; choose one, as with `.x`")
        return tuple(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other


class Loop(Generic[_Item]):
    """For a `for` statement, to which it gives one item that stands for those of all trips."""

    def __init__(self, trip: Callable[[Block], Iterator[_Item]], condition: object = None) -> None:
        self._trip, self._condition = trip, condition

    def __iter__(self) -> Iterator[_Item]:
        if not is_in_for_statement():
            self.__bool__()
        return self._trip(Block(self._condition))

    def __bool__(self) -> NoReturn:
        raise mistake(
            "a loop of the kernel must come straight after the `in` of a `for` statement. "
            "`while`, `enumerate`, `zip` or a comprehension would see only one trip"
        )


class Thread:
    """The first argument of a kernel's function. It stands for each thread of the launch."""

    def __init__(self, draft: Draft, grid: Shape, block: Shape) -> None:
        self._draft = draft
        # The thread's place in its block, and its block's place in the grid.
        self.index = self._indices(ops.THREAD_INDEX, block)
        self.block_index = self._indices(ops.BLOCK_INDEX, grid)
        self.block_size, self.grid_size = Axes(*block), Axes(*grid)

    def variable(self, initial: Number, dtype: DType | None = None) -> Variable:
        """A register that can change. Its type is that of `initial`, unless one is given."""
        dtype = value_of(self._draft, initial).dtype if dtype is None else checked_type(dtype)
        return Variable(self._draft, assigned(self._draft, initial, dtype), dtype)

    def shared(self, shape: int | Sequence[int], dtype: DType = dtypes.float32) -> Array:
        """Memory that the threads of a block have in common. At first it holds anything."""
        sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
        if not all(isinstance(size, numbers.Integral) and size > 0 for size in sizes):
            raise mistake(f"shared memory needs sizes that are Python ints above 0, not {shape}")
        sizes, name = tuple(map(int, sizes)), f"shared{len(self._draft.kernel.buffers)}"
        size = math.prod(sizes) * checked_type(dtype).itemsize
        return Array(self._draft, Buffer(name, Space.SHARED, size, WIDEST_ACCESS), sizes, dtype)

    def range(
        self, start: Value | int, stop: Value | int | None = None, step: int = 1
    ) -> Loop[Value]:
        """A loop of the kernel, for a `for` statement. Python's own `range` unrolls."""
        draft = self._draft
        start, stop = (0, start) if stop is None else (start, stop)
        if not isinstance(step, numbers.Integral) or not step:
            raise mistake("the step of a range must be a Python int other than 0")
        if not all(dtypes.is_int(value_of(draft, end).dtype) for end in (start, stop)):
            raise mistake("the ends of a range must be integers")
        # A variable may change in the loop, and the difference of two unsigned ends may wrap.
        start, stop = (_signed(end) if isinstance(end, Value) else end for end in (start, stop))
        is_from_zero = isinstance(start, int) and start == 0
        distance = start - stop if step < 0 else stop if is_from_zero else stop - start
        trips = value_of(draft, distance if step in (1, -1) else _rounded_up(distance, abs(step)))

        def trip(block: Block) -> Iterator[Value]:
            with draft.building() as builder:
                region = builder.open_loop("loop", trips.operand, draft.variables)
            with self._inside(block) as scope:
                counter = Value(draft, region.counter, trips.dtype)
                counter = counter if step == 1 else counter * step
                yield counter if is_from_zero else counter + start
            draft.close(scope, region)

        return Loop(trip)

    def while_(self, condition: Callable[[], Number]) -> Loop[None]:
        """A loop for a `for` statement, which goes on while the function `condition` is true."""
        draft = self._draft
        if not callable(condition):
            raise mistake("the condition is tested before each trip, so write `lambda: ...`")

        def trip(block: Block) -> Iterator[None]:
            with self._guarded(condition(), block):
                with draft.building() as builder:
                    region = builder.open_loop("loop", None, draft.variables)
                with self._inside(block) as scope:
                    yield
                    again = condition_of(draft, condition())
                draft.close(scope, region, again)

        return Loop(trip, condition)

    def when(self, condition: Number) -> contextlib.AbstractContextManager[None]:
        """For a `with` statement, whose body only the threads with a true `condition` run."""
        self._draft.unentered.append(line := current_line())

        @contextlib.contextmanager
        def enter() -> Iterator[None]:
            self._draft.unentered.remove(line)
            with self._guarded(condition, Block()):
                yield

        return enter()

    def barrier(self) -> None:
        """Wait for all threads of the block. After it, each sees what the others have stored."""
        with self._draft.building() as builder:
            builder.barrier()

    def shuffle_xor(self, value: Number, mask: int) -> Value:
        """`value` in lane `own ^ mask` of this warp. All 32 lanes must reach it together."""
        if not isinstance(mask, numbers.Integral) or not 0 <= mask < WARP_SIZE:
            raise mistake(f"the mask of a shuffle must be a Python int from 0 to {WARP_SIZE - 1}")
        if math.prod(self.block_size) % WARP_SIZE:
            raise mistake(f"a shuffle needs a block of whole warps, of {WARP_SIZE} threads each")
        value = value_of(self._draft, value)
        with self._draft.building() as builder:
            operand = value.operand
            for bit in (1, 2, 4, 8, 16):
                operand = arithmetic.shuffle(builder, operand, bit) if mask & bit else operand
        return Value(self._draft, operand, value.dtype)

    @contextlib.contextmanager
    def _guarded(self, condition: Number, block: Block) -> Iterator[None]:
        draft, test = self._draft, condition_of(self._draft, condition)
        with draft.building() as builder:
            region = builder.open_if("when", test, draft.variables)
        with self._inside(block) as scope:
            yield
        draft.close(scope, region)

    @contextlib.contextmanager
    def _inside(self, block: Block) -> Iterator[Scope]:
        self._draft.scopes.append(scope := Scope(block.line))
        yield scope
        block.check_end()

    def _indices(self, op: Opcode, sizes: Shape) -> Axes[Value]:
        values = [value_of(self._draft, 0)] * len(Axis)
        for axis in (each for each in Axis if sizes[each] > 1):
            with self._draft.building() as builder:
                index = builder.emit(op, I32, detail=axis)
            index.low, index.high = 0, sizes[axis] - 1
            values[axis] = Value(self._draft, index, dtypes.int32)
        return Axes(*values)


def _signed(end: Value) -> Value:
    is_wide = end.dtype.itemsize == 8 or end.dtype == dtypes.uint32
    return end.cast(dtypes.int64 if is_wide else dtypes.int32)


def _rounded_up(distance: Value | int, step: int) -> Value | int:
    if isinstance(distance, Value) and distance.operand.low + step <= 0:
        distance = distance.maximum(0)  # That spares the division its care for signs.
    return (distance + (step - 1)) // step


def build(
    function: Callable[..., object],
    arguments: Sequence[object],
    grid: Shape,
    block: Shape,
    line: SourceLine,
) -> Kernel:
    """Each `TensorType` of `arguments` becomes a parameter. The others are passed as they are."""
    kernel = Kernel("built", block=block)
    kernel.grid_axes = max((axis + 1 for axis in Axis if grid[axis] > 1), default=1)
    draft = Draft(kernel)

    def declared(tensor: TensorType) -> Array:
        name, size = f"data{len(kernel.parameters)}", tensor.dtype.itemsize
        buffer = Buffer(name, Space.GLOBAL, math.prod(tensor.shape) * size, size)
        return Array(draft, buffer, tensor.shape, checked_type(tensor.dtype))

    passed = [declared(each) if isinstance(each, TensorType) else each for each in arguments]
    if function(Thread(draft, grid, block), *passed) is not None:
        raise line.error("a kernel's function returns nothing: it stores its results in a tensor")
    return draft.finish(grid, block)
