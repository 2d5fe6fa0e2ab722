"""The walk over a kernel's UOps.

Needs: the linearized UOps that tinygrad 0.14 hands a renderer.
Guarantees: a stream that passes the verifier, or a `CompileError` that names the UOp.

    SPECIAL gidx0 (of 256)        %1 = block_index [x]
    PARAM 1                       %2 = base [data1]
    INDEX(PARAM 1, gidx0)         %3 = address %2, %1, 4
    LOAD(INDEX)                   %4 = read %3 [data1 b32]

tinygrad's own bounds (`vmin`, `vmax`) ignore wrap-around, so only those of the leaves are used.
"""

import itertools
import re
from collections.abc import Callable
from dataclasses import replace

from tinygrad.dtype import AddrSpace, dtypes
from tinygrad.uop import GroupOp, Ops
from tinygrad.uop.ops import UOp, exec_alu

from asmgen.compiler.ir import (
    BOOL,
    I32,
    AssemblyInstruction,
    Axis,
    Buffer,
    Constant,
    Kernel,
    MatrixShape,
    Operand,
    Parameter,
    Register,
    Space,
    ops,
)
from asmgen.compiler.ir.construction import KernelBuilder, Region, Variable
from asmgen.compiler.machine import WIDEST_ACCESS
from asmgen.errors import CompileError
from asmgen.frontend.atomics import is_atomic_add
from asmgen.frontend.hints import Lag, Matrices
from asmgen.frontend.lowering import arithmetic
from asmgen.frontend.lowering.arithmetic import SHIFTS, Element, LoweringError, element_of
from asmgen.frontend.lowering.memory import ArrayPointer, Memory, Pointer
from asmgen.frontend.lowering.survey import alignment_of, literal_of, survey
from asmgen.frontend.shuffle import Butterfly

MAX_UOPS = 1_000_000
MAX_NESTING = 64
# These may run in a lane that does not need them.
_HARMLESS = {*GroupOp.ALU, Ops.CONST, Ops.CAST, Ops.BITCAST, Ops.INDEX, Ops.SHRINK, Ops.AFTER}
# What these give is gone when the region that computed it ends.
_COMPUTED = {*_HARMLESS, Ops.RANGE, Ops.LOAD, Ops.WMMA, Ops.CUSTOM} - {Ops.AFTER}
_ARITIES = {
    op: arity
    for arity, group in enumerate((GroupOp.Unary, GroupOp.Binary, GroupOp.Ternary), 1)
    for op in group
}

# What a UOp stands for: a scalar, the elements of a vector, a place in memory, or nothing.
Value = Operand | list[Operand] | Pointer | ArrayPointer | None


def lower(uops: list[UOp]) -> Kernel:
    """The instruction stream that computes `uops`."""
    info = uops[-1].arg if uops and uops[-1].op is Ops.SINK else None
    kernel = Kernel("test" if info is None else info.function_name)
    if len(uops) > MAX_UOPS:
        raise CompileError(f"kernel {kernel.name} has {len(uops)} UOps; the limit is {MAX_UOPS}")
    _Lowering(kernel, uops).run()
    return kernel


class _Lowering:
    def __init__(self, kernel: Kernel, uops: list[UOp]) -> None:
        self.kernel = kernel
        self.uops = uops
        self.builder = KernelBuilder(kernel)
        self.survey = survey(uops)
        self.memory = Memory(self.builder)
        # Each RANGE and IF that is open, the innermost last.
        self.regions: list[tuple[UOp, Region]] = []
        self.values: dict[UOp, Value] = {}
        # For a value that is gone, the RANGE or IF that it ended with, and what it was.
        self.ended: dict[UOp, tuple[UOp, Value]] = {}
        # The IF that is being lowered as the predicate of the one store inside it.
        self.gate: Operand | None = None
        self.position = 0
        # Where each unrolled loop starts. Its END goes back there until it has had all its trips.
        self.tops: dict[UOp, int] = {}
        self.thread_indices: set[str] = set()

    def run(self) -> None:
        for count in itertools.count():
            if self.position == len(self.uops):
                break
            uop = self.builder.source = self.uops[self.position]
            try:
                if count > MAX_UOPS:
                    raise LoweringError(f"its loops unroll to more than {MAX_UOPS} UOps")
                self.values[uop] = _HANDLERS.get(uop.op, _Lowering.unsupported)(self, uop)
            except LoweringError as cause:
                raise self.error(uop, str(cause)) from None
            self.position += 1
        if self.regions:
            raise self.error(self.regions[-1][0], "it is never ended")
        # The launch passes all buffers, then all scalars.
        self.kernel.parameters.sort(key=lambda parameter: isinstance(parameter, Parameter))
        self.builder.finish()

    def error(self, uop: UOp, cause: str) -> CompileError:
        where = f"UOp {self.uops.index(uop)} ({uop.op}, {uop.dtype})"
        return CompileError(f"cannot compile {where} of kernel {self.kernel.name}: {cause}")

    def value(self, uop: UOp) -> Value:
        if uop in self.values:
            return self.values[uop]
        if uop not in self.ended:
            raise LoweringError(f"it uses a {uop.op} that does not come before it")
        opener, value = self.ended[uop]
        # What a loop that always runs has computed, without its counter, is still good after it.
        if value is None or opener in uop.ranges:
            raise LoweringError(f"it uses a {uop.op} outside the {opener.op} that holds it")
        return value

    def scalar(self, uop: UOp) -> Operand:
        value = self.value(uop)
        if not isinstance(value, Operand):
            raise LoweringError(f"it needs a scalar of a definite type, not {uop.op}")
        return value

    def condition(self, uop: UOp) -> Operand:
        value = self.scalar(uop)
        if value.type is not BOOL:
            raise LoweringError(f"its condition has the type {uop.dtype}")
        return value

    def elements(self, uop: UOp, count: int = 1) -> list[Operand]:
        """The elements of a vector; a scalar is repeated `count` times."""
        value = self.value(uop)
        return value if isinstance(value, list) else [self.scalar(uop)] * count

    def assigned(self, uop: UOp, target: Element, count: int) -> list[Operand]:
        """The elements of `uop` for a buffer of `target`, converted as by an assignment in C."""
        values, source = self.elements(uop, count), element_of(uop.dtype)
        if source.is_float != target.is_float:
            raise LoweringError(f"it gives {source.name} where the buffer holds {target.name}")
        return [arithmetic.cast(self.builder, value, source, target) for value in values]

    def pointer(self, uop: UOp) -> Pointer | ArrayPointer:
        value = self.value(uop)
        if not isinstance(value, Pointer | ArrayPointer):
            raise LoweringError(f"it needs an address, not {uop.op}")
        return value

    def elementwise(self, function: Callable[..., Operand], sources: tuple[UOp, ...]) -> Value:
        counts = {len(value) for value in map(self.value, sources) if isinstance(value, list)}
        if not counts:
            return function(*map(self.scalar, sources))
        if len(counts) > 1:
            raise LoweringError("its inputs are vectors of different lengths")
        return list(map(function, *(self.elements(source, *counts) for source in sources)))

    def unsupported(self, uop: UOp) -> Value:
        raise LoweringError("this kind of UOp is not supported")

    def same(self, uop: UOp) -> Value:
        return self.value(uop.src[0]) if uop.src else None

    def const(self, uop: UOp) -> Value:
        # A literal is a CAST of a CONST with a weak type, which has no value of its own.
        if uop.dtype not in arithmetic.ELEMENTS:
            return None
        return arithmetic.literal(self.builder, uop.dtype, uop.val)

    def stack(self, uop: UOp) -> Value:
        return [element for source in uop.src for element in self.elements(source)]

    def alu(self, uop: UOp) -> Value:
        builder, op = self.builder, uop.op
        if len(uop.src) != _ARITIES[op]:
            raise LoweringError(f"it has {len(uop.src)} inputs, and takes {_ARITIES[op]}")
        if uop in self.survey.static:
            numbers = tuple(self.scalar(source).low for source in uop.src)
            return self.kernel.constant(I32, exec_alu(op, uop.dtype, numbers))
        # A WHERE's condition and a shift's count have types of their own.
        alike = uop.src[1:] if op is Ops.WHERE else uop.src[:1] if op in SHIFTS else uop.src
        element = _common_element(alike)
        return self.elementwise(
            lambda *inputs: arithmetic.arithmetic(builder, op, element, *inputs), uop.src
        )

    def cast(self, uop: UOp) -> Value:
        builder, source, target = self.builder, uop.src[0], element_of(uop.dtype)
        if source.op is Ops.CONST and uop.op is Ops.CAST:
            return arithmetic.literal(builder, uop.dtype, source.val)
        whole, element = self.value(source), element_of(source.dtype)
        if isinstance(whole, ArrayPointer):
            return whole
        if isinstance(whole, Pointer):
            count = max(whole.count * element.bits // target.bits, 1)
            return replace(whole, count=count, grain=min(whole.grain, alignment_of(source)))
        if uop.op is Ops.BITCAST and element.bits != target.bits:
            values = arithmetic.regroup(builder, self.elements(source), element, target)
            return values if len(values) > 1 else values[0]
        convert = arithmetic.cast if uop.op is Ops.CAST else arithmetic.bitcast
        return self.elementwise(lambda value: convert(builder, value, element, target), uop.src)

    def param(self, uop: UOp) -> Value:
        element, name = element_of(uop.dtype), f"data{uop.arg.slot}"
        if uop.arg.addrspace is not AddrSpace.ALU:
            size = element.bits // 8
            buffer = Buffer(name, Space.GLOBAL, uop.max_numel() * size, size, uop.arg.volatile)
            buffer.read_only = uop not in self.survey.written and not buffer.volatile
            return Pointer(buffer, self.builder.declare(buffer))
        if uop.arg.name:
            name += "_" + re.sub(r"\W", "_", uop.arg.name, flags=re.ASCII)
        passed = element._replace(type=I32) if element.type is BOOL else element
        value = self.builder.argument(Parameter(name, passed.type, passed.bits, passed.signed))
        value.low, value.high = passed.bounds
        if dtypes.is_int(uop.dtype) and value.low <= uop.vmin <= uop.vmax <= value.high:
            value.low, value.high = int(uop.vmin), int(uop.vmax)
        return arithmetic.cast(self.builder, value, passed, element)

    def buffer(self, uop: UOp) -> Value:
        count = uop.max_numel()
        is_array = uop.arg.addrspace is AddrSpace.REG
        if is_array and uop not in self.survey.in_memory:
            return ArrayPointer(uop, count)
        space = Space.PRIVATE if is_array else Space.SHARED
        name = f"{space.value}{len(self.kernel.buffers)}"
        buffer = Buffer(name, space, count * element_of(uop.dtype).bits // 8, WIDEST_ACCESS)
        return Pointer(buffer, self.builder.declare(buffer))

    def special(self, uop: UOp) -> Value:
        builder, kernel = self.builder, self.kernel
        if not re.fullmatch(r"[gl]?idx[012]", uop.arg):
            raise LoweringError(f"{uop.arg!r} is not a thread index")
        if uop.arg in self.thread_indices:
            raise LoweringError(f"the kernel has {uop.arg} already, with another size")
        self.thread_indices.add(uop.arg)
        kind, axis, bound = uop.arg[0], Axis(int(uop.arg[-1])), self.scalar(uop.src[0])
        if kind == "i":
            # tinygrad picks the block at launch, always one that divides the grid.
            kernel.block = None
            parts = (ops.BLOCK_INDEX, ops.BLOCK_SIZE, ops.THREAD_INDEX)
            index = builder.compute(ops.MAD, *(builder.emit(op, I32, detail=axis) for op in parts))
        else:
            op = ops.THREAD_INDEX if kind == "l" else ops.BLOCK_INDEX
            index = builder.emit(op, I32, detail=axis)
        if kind != "l":
            kernel.grid_axes = max(kernel.grid_axes, axis + 1)
        elif kernel.block is not None:
            x, y, z = (bound.high if at == axis else old for at, old in enumerate(kernel.block))
            kernel.block = (x, y, z)
            kernel.block_is_exact &= bound.low == bound.high
        index.low, index.high = 0, max(bound.high - 1, 0)
        return index

    def index(self, uop: UOp) -> Value:
        if len(uop.src) != (3 if uop.op is Ops.SHRINK else 2):
            raise LoweringError("only buffers of one dimension are supported")
        builder, whole = self.builder, self.value(uop.src[0])
        place = arithmetic.as_index(builder, self.scalar(uop.src[1]), element_of(uop.src[1].dtype))
        count = int(literal_of(uop.src[2]) or 0) if uop.op is Ops.SHRINK else 1
        if count < 1:
            raise LoweringError("its length is not a positive constant")
        if isinstance(whole, Pointer):
            address = builder.address(whole.address, place, element_of(uop.src[0].dtype).bits // 8)
            return Pointer(whole.buffer, address, count, whole.grain)
        if isinstance(whole, ArrayPointer):
            return replace(whole, start=whole.start + place.low, count=count)
        return self.pick(self.elements(uop.src[0]), place, count)

    def pick(self, elements: list[Operand], place: Operand, count: int) -> Value:
        """Part of a vector."""
        if isinstance(place, Constant):
            if not 0 <= place.value <= len(elements) - count:
                raise LoweringError(f"element {place} is outside a vector of {len(elements)}")
            return (
                elements[place.value : place.value + count] if count > 1 else elements[place.value]
            )
        if count > 1:
            raise LoweringError("it slices a vector at a place that is not a constant")
        picked = elements[0]
        for at, element in enumerate(elements[1:], 1):
            is_here = self.builder.compare(ops.EQUAL, place, at)
            picked = arithmetic.select(self.builder, is_here, element, picked)
        return picked

    def load(self, uop: UOp) -> Value:
        pointer, element = self.pointer(uop.src[0]), _common_element((uop.src[0], uop))
        gate, fallbacks = None, []
        if len(uop.src) == 3:
            fallbacks = self.assigned(uop.src[1], element, pointer.count)
            gate = self.condition(uop.src[2])
            if len(fallbacks) != pointer.count:
                raise LoweringError(f"it has {len(fallbacks)} fallbacks for {pointer.count} values")
        values = self.memory.load(pointer, element, gate, fallbacks)
        return values if pointer.count > 1 else values[0]

    def store(self, uop: UOp) -> None:
        pointer, element = self.pointer(uop.src[0]), element_of(uop.src[0].dtype)
        gate = self.condition(uop.src[2]) if len(uop.src) == 3 else self.gate
        self.memory.store(pointer, element, gate, self.assigned(uop.src[1], element, pointer.count))

    def barrier(self, uop: UOp) -> None:
        if isinstance(uop.arg, Lag):
            phases = self.kernel.constant(I32, uop.arg.phases)
            self.builder.append(AssemblyInstruction(ops.SETTLE, (), (phases,), None, uop))
        self.builder.barrier()

    def range(self, uop: UOp) -> Value:
        if uop in self.survey.static:
            self.tops[uop] = self.position
            return self.kernel.constant(I32, 0)
        *numbers, axis_type = uop.arg
        name = "_".join([axis_type.name.lower(), *map(str, numbers)]).replace("-", "m")
        if uop.dtype == dtypes.void:
            self.regions.append((uop, self.builder.open_loop(name, None, self.changed_in(uop))))
            return None
        element = element_of(uop.dtype)
        bound = arithmetic.as_index(self.builder, self.scalar(uop.src[0]), element)
        region = self.builder.open_loop(name, bound, self.changed_in(uop))
        self.regions.append((uop, region))
        return arithmetic.resize(self.builder, region.counter, element.type, signed=True)

    def changed_in(self, opener: UOp) -> list[Variable]:
        """The elements of register arrays that a region which is about to open stores to."""
        if len(self.regions) >= MAX_NESTING:
            raise LoweringError(f"loops and conditionals nest more than {MAX_NESTING} deep")
        cells = self.survey.stored[opener]
        return [self.memory.variable(x) for x in cells if x[0] not in self.survey.in_memory]

    def end(self, uop: UOp) -> None:
        if (counter := uop.src[1]) in self.tops:
            if (trip := self.scalar(counter).low + 1) < self.scalar(counter.src[0]).low:
                self.position = self.tops[counter]
                self.values[counter] = self.kernel.constant(I32, trip)
            return
        again = self.condition(uop.src[2]) if len(uop.src) == 3 else None
        self.close(uop.src[1], again)

    def close(self, opener: UOp, again: Operand | None = None) -> None:
        """End a region, and with it the values that were computed inside."""
        if not self.regions or self.regions[-1][0] is not opener:
            raise LoweringError("it does not close the innermost open RANGE or IF")
        _, region = self.regions.pop()
        if region.loop is not None and region.bound is None and again is None:
            raise LoweringError("it ends a loop that has neither a bound nor a condition")
        self.builder.close(region, again)
        may_be_skipped = region.guard is not None
        start = self.position
        while self.uops[start] is not opener:
            start -= 1
        for inner in self.uops[start : self.position]:
            value = self.values.get(inner)
            if inner.op in _COMPUTED and isinstance(value, Register | list | Pointer):
                self.ended[inner] = opener, None if may_be_skipped else value
                del self.values[inner]
            elif may_be_skipped and inner in self.ended:
                self.ended[inner] = opener, None

    def if_(self, uop: UOp) -> None:
        at = self.position + 1
        while at < len(self.uops) and self.uops[at].op in _HARMLESS:
            at += 1
        effects = self.uops[at : at + 2]
        if [each.op for each in effects] == [Ops.STORE, Ops.ENDIF] and len(effects[0].src) == 2:
            self.gate = self.condition(uop.src[0])
        else:
            region = self.builder.open_if("if", self.condition(uop.src[0]), self.changed_in(uop))
            self.regions.append((uop, region))

    def endif(self, uop: UOp) -> None:
        if self.gate is None:
            self.close(uop.src[0])
        self.gate = None

    def custom(self, uop: UOp) -> Value:
        if is_atomic_add(uop):
            pointer, element = self.pointer(uop.src[0]), element_of(uop.src[0].dtype)
            self.memory.add_atomically(pointer, element, self.assigned(uop.src[1], element, 1))
            return None
        if isinstance(uop.arg, Matrices):  # The plain loads are left for dead code elimination.
            row, count = self.pointer(uop.src[1]), len(self.elements(uop.src[0]))
            op = ops.LOAD_TRANSPOSED if uop.arg.is_transposed else ops.LOAD_MATRICES
            return self.memory.load_matrices(op, row, element_of(uop.dtype), count)
        if not isinstance(uop.arg, Butterfly):
            return self.unsupported(uop)
        builder, distance = self.builder, uop.arg.distance
        return self.elementwise(lambda value: arithmetic.shuffle(builder, value, distance), uop.src)

    def wmma(self, uop: UOp) -> Value:
        (n, m, k), input_dtype, _, threads = uop.arg[:4]
        (a, b, c), result = map(self.elements, uop.src), _common_element((uop, uop.src[2]))
        if (factors := _common_element(uop.src[:2])) != element_of(input_dtype):
            raise LoweringError(f"its factors have the type {factors.name}, not {input_dtype}")
        shape = MatrixShape(m, n, k, factors.name, result.name, len(a), len(b))
        if len(c) * threads != m * n:
            raise LoweringError(f"{len(c)} sums in each thread do not make a {m} by {n} tile")
        # Some chips have two threads hold each factor.
        if (len(a) * threads, len(b) * threads) not in ((m * k, k * n), (2 * m * k, 2 * k * n)):
            raise LoweringError(
                f"{len(a)} and {len(b)} factors in each thread do not make {shape.tile}"
            )
        outputs = tuple(self.kernel.register(result.type) for _ in c)
        self.builder.append(AssemblyInstruction(ops.MMA, outputs, (*a, *b, *c), None, uop, shape))
        return list(outputs)


def _common_element(uops: tuple[UOp, ...]) -> Element:
    """The type that all of `uops` must have."""
    element = element_of(uops[0].dtype)
    for uop in uops:
        if uop.dtype is not uops[0].dtype:
            other = element_of(uop.dtype)
            raise LoweringError(f"it mixes the types {element.name} and {other.name}")
    return element


_HANDLERS: dict[Ops, Callable[[_Lowering, UOp], Value]] = {
    **dict.fromkeys(GroupOp.ALU, _Lowering.alu),
    **dict.fromkeys((Ops.SINK, Ops.GROUP), lambda lowering, uop: None),
    **dict.fromkeys((Ops.AFTER, Ops.NOOP), _Lowering.same),
    **dict.fromkeys((Ops.CAST, Ops.BITCAST), _Lowering.cast),
    **dict.fromkeys((Ops.INDEX, Ops.SHRINK), _Lowering.index),
    Ops.CONST: _Lowering.const,
    Ops.STACK: _Lowering.stack,
    Ops.PARAM: _Lowering.param,
    Ops.BUFFER: _Lowering.buffer,
    Ops.SPECIAL: _Lowering.special,
    Ops.LOAD: _Lowering.load,
    Ops.STORE: _Lowering.store,
    Ops.BARRIER: _Lowering.barrier,
    Ops.RANGE: _Lowering.range,
    Ops.END: _Lowering.end,
    Ops.IF: _Lowering.if_,
    Ops.ENDIF: _Lowering.endif,
    Ops.WMMA: _Lowering.wmma,
    Ops.CUSTOM: _Lowering.custom,
}
