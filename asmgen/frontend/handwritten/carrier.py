"""The UOps in which a hand-written kernel travels through tinygrad.

To tinygrad it is a PROGRAM that has been linearized already, so nothing is scheduled or rewritten:

    SINK      the grid and the block, and a token load or store for each tensor that it touches
    LINEAR    the parameters, a `Handwritten`, and each line of Python that made instructions
    SOURCE    the text, for a kernel that was given as that

It is all plain data, since tinygrad hashes it, and pickles it for its compile workers. So a built
kernel goes as the printed form of its IR, which each compilation parses afresh.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tinygrad.dtype import DType
from tinygrad.uop import Ops
from tinygrad.uop.ops import KernelInfo, UOp

from asmgen.compiler.ir import Kernel
from asmgen.compiler.ir.parser import parse
from asmgen.compiler.limits import Shape
from asmgen.frontend.dataflow import is_text
from asmgen.frontend.handwritten.lines import SourceLine


class TensorType(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType


class Handwritten(NamedTuple):
    """The argument of an `Ops.CUSTOM` that stands for the whole kernel."""

    name: str
    # The IR or the assembly.
    listing: str
    grid: Shape
    block: Shape
    tensors: tuple[TensorType, ...]
    # The positions of the tensors that it may read, and may write.
    reads: tuple[int, ...]
    writes: tuple[int, ...]
    # Where `asmgen.kernel` was called.
    line: SourceLine
    # The line behind each instruction of the IR. Assembly has none.
    sources: tuple[SourceLine, ...] = ()
    # For a text: the size in bytes and the bits of each argument that is not a tensor.
    numbers: tuple[tuple[int, int], ...] = ()

    @property
    def is_built(self) -> bool:
        return bool(self.sources)

    @property
    def essence(self) -> tuple[object, ...]:
        """What stays the same when its Python moves to another place."""
        return self.listing, self.grid, self.block, self.tensors


def handwritten_in(uops: Iterable[UOp]) -> Handwritten | None:
    return next((uop.arg for uop in uops if isinstance(uop.arg, Handwritten)), None)


def handwritten_of(call: UOp) -> Handwritten | None:
    """The kernel that a CALL launches, if it was written by hand."""
    is_program = call.op is Ops.CALL and call.src[0].op is Ops.PROGRAM and len(call.src[0].src) > 1
    return handwritten_in(call.src[0].src[1].src) if is_program else None


def is_assembly(uops: Sequence[UOp]) -> bool:
    """Whether a kernel was given as assembly, and so has not been through our passes."""
    handwritten = handwritten_in(uops)
    return is_text(uops) if handwritten is None else not handwritten.is_built


def program_of(kernel: Handwritten, buffers: Sequence[UOp], scalars: Sequence[UOp]) -> UOp:
    """The PROGRAM, on these PARAMs."""
    info = KernelInfo(kernel.name)
    shapes = {"gidx": kernel.grid, "lidx": kernel.block}
    sizes = [UOp.special(size, f"{x}{axis}") for x in shapes for axis, size in enumerate(shapes[x])]
    firsts = [buffer.index(UOp.const(0)) for buffer in buffers]
    loads = [firsts[at].load() for at in kernel.reads]
    stores = [firsts[at].store(UOp.const(0).cast(buffers[at].dtype)) for at in kernel.writes]
    sink = UOp.sink(*buffers, *scalars, *sizes, *loads, *stores, arg=info)
    own = [UOp(Ops.CUSTOM, arg=each) for each in (kernel, *sorted(set(kernel.sources)))]
    linear = UOp(Ops.LINEAR, src=(*buffers, *scalars, *own, UOp(Ops.SINK, arg=info)))
    text = [] if kernel.is_built else [UOp(Ops.SOURCE, arg=kernel.listing)]
    return UOp(Ops.PROGRAM, src=(sink, linear, *text))


def instructions_of(built: Handwritten, uops: Sequence[UOp]) -> Kernel:
    """The stream of a built kernel. Each instruction's source is the UOp of its line."""
    kernel = parse(built.listing)
    kernel.name = uops[-1].arg.function_name
    for instruction, line in zip(kernel.instructions, built.sources, strict=True):
        instruction.source = UOp(Ops.CUSTOM, arg=line)
    return kernel
