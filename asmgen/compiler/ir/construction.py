"""Writing a kernel from nothing, with variables that may be assigned more than once.

This is SSA construction. With structured control flow it needs no dominance frontiers: a variable
that a loop changes gets a phi at the loop's top, and one that an `if` changes gets a phi after it.

    total = Variable(zero)                        %1 = less 0, n
    loop = builder.open_loop("i", n, [total])     if %1                   (only if n can be 0)
                                                    loop
                                                      %i = phi 0, %4
                                                      %2 = phi 0.0, %3
    new = builder.compute(ops.ADD, total.value, x)    %3 = add %2, x
    total.value = new
    builder.close(loop)                               %4 = add %i, 1
                                                      %5 = less %4, n
                                                    end_loop %5
                                                  end_if
    total.value                                   %6 = phi 0.0, %3
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from asmgen.compiler.ir import ops
from asmgen.compiler.ir.builder import Builder
from asmgen.compiler.ir.instruction import AssemblyInstruction, Label, Operand, Register
from asmgen.compiler.ir.memory import Access, Buffer, Parameter, Space
from asmgen.compiler.ir.opcode import Opcode
from asmgen.compiler.ir.types import I32, Type


@dataclass(eq=False)
class Variable:
    """`value` is the operand that holds it at the point which the builder has reached."""

    value: Operand


@dataclass
class Region:
    """A loop or a conditional that is still open."""

    # The `if`, with each variable's value before it. A loop has one if it may run no trips.
    guard: Label | None = None
    skipped: dict[Variable, Operand] = field(default_factory=dict)
    # The loop, with each variable's phi. A counted one has a bound.
    loop: Label | None = None
    phis: dict[Variable, Register] = field(default_factory=dict)
    bound: Operand | None = None

    @property
    def counter(self) -> Register:
        assert self.loop is not None and self.loop.counter is not None
        return self.loop.counter


class KernelBuilder(Builder):
    """A region must be told of the variables that change inside it. `finish` ends the kernel."""

    def declare(self, buffer: Buffer) -> Register:
        """Add a buffer to the kernel, a global one as its next parameter, and give its address."""
        kernel = self.kernel
        (kernel.parameters if buffer.space is Space.GLOBAL else kernel.buffers).append(buffer)
        return self.emit(ops.BASE, buffer.address_type, detail=buffer)

    def argument(self, parameter: Parameter) -> Register:
        """Add a scalar parameter to the kernel, and give its value."""
        self.kernel.parameters.append(parameter)
        return self.emit(ops.ARGUMENT, parameter.type, detail=parameter)

    def address(self, base: Operand, index: Operand, size: int) -> Register:
        """The address of element `index`, of elements of `size` bytes."""
        return self.emit(ops.ADDRESS, base.type, base, index, self.kernel.constant(I32, size))

    def load(
        self,
        address: Operand,
        access: Access,
        type_: Type,
        count: int = 1,
        predicate: Operand | None = None,
        fallbacks: Sequence[Operand] = (),
    ) -> tuple[Register, ...]:
        """`count` elements in a row, or `fallbacks` in the lanes where `predicate` is false."""
        op = ops.READ if access.buffer.read_only and not access.buffer.volatile else ops.LOAD
        outputs = tuple(self.kernel.register(type_) for _ in range(count))
        inputs = (address, *fallbacks)
        self.append(AssemblyInstruction(op, outputs, inputs, predicate, self.source, access))
        return outputs

    def store(
        self, address: Operand, access: Access, *values: Operand, predicate: Operand | None = None
    ) -> None:
        inputs = (address, *values)
        self.append(AssemblyInstruction(ops.STORE, (), inputs, predicate, self.source, access))

    def atomic(
        self,
        op: Opcode,
        address: Operand,
        access: Access,
        *values: Operand,
        predicate: Operand | None = None,
    ) -> Register:
        """One of `ops.ATOMICS`. It gives what memory held, or 0 where `predicate` is false."""
        old = self.kernel.register(values[0].type)
        fallbacks = () if predicate is None else (self.kernel.constant(old.type, 0),)
        inputs = (address, *values, *fallbacks)
        self.append(AssemblyInstruction(op, (old,), inputs, predicate, self.source, access))
        return old

    def barrier(self) -> None:
        self.append(AssemblyInstruction(ops.BARRIER, source=self.source))

    def open_if(self, name: str, condition: Operand, changed: Iterable[Variable]) -> Region:
        guard = self.kernel.label(name)
        self.mark(ops.IF, guard, condition)
        return Region(guard, {variable: variable.value for variable in changed})

    def open_loop(self, name: str, bound: Operand | None, changed: Sequence[Variable]) -> Region:
        """With no `bound`, the loop repeats while the condition that `close` is given holds."""
        region = Region()
        if bound is not None and bound.low <= 0:
            runs = self.compare(ops.LESS, self.kernel.constant(bound.type, 0), bound)
            region = self.open_if(f"{name}_empty", runs, changed)
        loop = region.loop = self.kernel.label(name)
        self.mark(ops.LOOP, loop)
        if bound is not None:
            region.bound = bound
            loop.counter = self.phi(self.kernel.constant(bound.type, 0))
            loop.counter.low, loop.counter.high = 0, max(bound.high - 1, 0)
            loop.trips = bound.low if bound.low == bound.high > 0 else None
        for variable in changed:
            variable.value = region.phis[variable] = self.phi(variable.value)
        return region

    def close(self, region: Region, again: Operand | None = None) -> None:
        if region.loop is not None:
            if region.bound is not None:
                following = self.compute(ops.ADD, region.counter, 1)
                self.carry(region.counter, following)
                again = self.compare(ops.LESS, following, region.bound)
            assert again is not None
            for variable, phi in region.phis.items():
                self.carry(phi, variable.value)
            self.mark(ops.END_LOOP, region.loop, again)
        if region.guard is not None:
            self.mark(ops.END_IF, region.guard)
            for variable, before in region.skipped.items():
                variable.value = self.emit(ops.PHI, before.type, before, variable.value)
