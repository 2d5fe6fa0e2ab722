"""A kernel in the making, and which of its loops and conditions are open."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from asmgen.compiler.ir import Buffer, Kernel, Operand, Space, ops
from asmgen.compiler.ir.construction import KernelBuilder, Region, Variable
from asmgen.compiler.limits import Shape
from asmgen.compiler.passes.uniformity import divergent_barriers
from asmgen.frontend.handwritten.lines import SourceLine, current_line, mistake
from asmgen.frontend.handwritten.warps import split_shuffles
from asmgen.frontend.lowering.arithmetic import LoweringError


@dataclass(eq=False)
class Scope:
    """The whole kernel, or the body of a loop or a condition. What is made in it ends with it."""

    line: SourceLine
    variables: list[Variable] = field(default_factory=list)


class Draft:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._builder = KernelBuilder(kernel)
        self._bounds: dict[object, Operand] = {}
        self.scopes = [Scope(current_line())]
        # The lines of the conditions that no `with` has entered yet.
        self.unentered: list[SourceLine] = []

    @contextlib.contextmanager
    def building(self) -> Iterator[KernelBuilder]:
        """What is built meanwhile, and whatever is wrong with it, belongs to the user's line."""
        if not self.scopes:
            raise mistake("this belongs to a kernel that is finished")
        self._builder.source = current_line()
        try:
            yield self._builder
        except LoweringError as cause:
            raise mistake(f"cannot compile this: {cause}") from None

    def declare(self, buffer: Buffer) -> Operand:
        """Add a buffer, and give its address, which is good everywhere from now on."""
        with self.building() as builder:
            base = builder.declare(buffer)
            builder.regions[0].append(builder.regions[-1].pop())
        return base

    @property
    def variables(self) -> list[Variable]:
        """Those in scope. A region that opens now may change any of them."""
        return [variable for scope in self.scopes for variable in scope.variables]

    def close(self, scope: Scope, region: Region, again: Operand | None = None) -> None:
        """End `scope`, with phis for only the variables that it has changed."""
        self._leave(scope)
        if region.bound is not None:
            self._bounds[region.loop] = region.bound
        builder = self._builder
        builder.source = scope.line
        idle: dict[Operand, Operand] = {}
        for variable, phi in list(region.phis.items()):
            if variable.value is phi:
                assert phi.definition is not None
                builder.regions[-1].remove(phi.definition)
                idle[region.phis.pop(variable)] = phi.definition.inputs[0]
        for instruction in builder.regions[-1] if idle else ():
            instruction.inputs = tuple(idle.get(each, each) for each in instruction.inputs)
            if instruction.predicate in idle:
                instruction.predicate = idle[instruction.predicate]
        for variable in self.variables:
            variable.value = idle.get(variable.value, variable.value)
        region.skipped = {x: old for x, old in region.skipped.items() if x.value is not old}
        builder.close(region, again and idle.get(again, again))

    def finish(self, grid: Shape, block: Shape) -> Kernel:
        for line in self.unentered:
            raise line.error("`when` needs `with` before it; an `if` would always be true")
        self._leave(self.scopes[0])
        self._builder.finish()
        kernel = self.kernel
        # Only now is it known which tensors are never written.
        stores = (each for each in kernel.instructions if each.op in (ops.STORE, *ops.ATOMICS))
        written = {each.access.buffer for each in stores}
        for load in (each for each in kernel.instructions if each.op is ops.LOAD):
            if (buffer := load.access.buffer).space is Space.GLOBAL and buffer not in written:
                load.op, buffer.read_only = ops.READ, True
        for _, barrier in divergent_barriers(kernel):
            assert isinstance(barrier.source, SourceLine)
            raise barrier.source.error(
                "all threads of a block must reach a barrier, but this one is in a loop or under a "
                "condition that depends on the thread"
            )
        for shuffle in split_shuffles(kernel, grid, block, self._bounds):
            assert isinstance(shuffle.source, SourceLine)
            raise shuffle.source.error(
                "all lanes of a warp must reach a shuffle, but this one is in a loop or under a "
                "condition at which they part ways. Move it out, and give idle lanes a value of 0"
            )
        # The analysis of barriers has left its marks, which are the pipeline's to make.
        for instruction in kernel.instructions:
            for output in instruction.outputs:
                output.uniform = False
        return kernel

    def _leave(self, scope: Scope) -> None:
        if (innermost := self.scopes.pop()) is not scope:
            raise innermost.line.error(
                "Python left this loop before its end, as by `break` or `return`"
            )
