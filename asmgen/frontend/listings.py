"""A kernel's UOps for a reader: as a listing, and as C that is rendered from them."""

import os
from typing import Any, NamedTuple

from tinygrad.dtype import AddrSpace, DType, dtypes
from tinygrad.helpers import Target
from tinygrad.renderer.cstyle import OpenCLRenderer
from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from asmgen.frontend.atomics import is_atomic_add
from asmgen.frontend.handwritten.carrier import Handwritten
from asmgen.frontend.handwritten.lines import SourceLine
from asmgen.frontend.hints import UNROLLED, Lag, Matrices
from asmgen.frontend.lowering.arithmetic import OPERATIONS, element_of
from asmgen.frontend.shuffle import Butterfly

_MEANINGS: dict[Ops | type, str] = {
    Butterfly: "a shuffle: the value that another lane of the warp has",
    Matrices: "the same as a, which the warp can load at once if each lane names the row b",
    Lag: "wait for all threads of the block; the latest stores to shared memory may land later",
    Ops.CONST: "a number, which a CAST gives its type",
    Ops.PARAM: "a buffer or a scalar that the launch passes",
    Ops.BUFFER: "memory of the kernel's own: shared by a block, or a thread's accumulators",
    Ops.SPECIAL: "the index of the block (gidx) or of the thread in it (lidx), below a",
    Ops.RANGE: "the top of a loop, and its counter, from 0 to below a",
    Ops.END: "the end of a loop",
    Ops.IF: "what follows runs only where a is true",
    Ops.ENDIF: "the end of a conditional region",
    Ops.INDEX: "element b of a buffer or a vector",
    Ops.SHRINK: "c elements of a buffer, from element b",
    Ops.STACK: "a vector of the inputs",
    Ops.LOAD: "read memory; with three inputs, give b where c is false",
    Ops.STORE: "write b to memory",
    Ops.AFTER: "the same as a, but only once the other inputs have run",
    Ops.GROUP: "several effects as one",
    Ops.NOOP: "nothing",
    Ops.SINK: "the end of the kernel",
    Ops.BARRIER: "wait for all threads of the block",
    Ops.WMMA: "the warp's matrices a * b + c, on a tensor core",
    Ops.CAST: "the same value in another type",
    Ops.BITCAST: "the same bits as another type",
    **{uop: op.meaning for uop, op in OPERATIONS.items()},
    Ops.FDIV: "a / b",
    Ops.SHR: "shift right",
    Ops.WHERE: "b if a is true, else c",
}
_MOST_INPUTS_SHOWN = 16


class UOpLine(NamedTuple):
    text: str
    meaning: str
    inputs: tuple[int, ...]


class CLine(NamedTuple):
    text: str
    uops: tuple[int, ...] = ()


def type_name(dtype: DType) -> str:
    """As in assembly: "f32", "e4m3" or "u8"."""
    if dtypes.is_float(dtype):
        return element_of(dtype).name
    return f"{'i' if dtype in dtypes.sints else 'u'}{8 * dtype.itemsize}"


def accessed_types(uops: list[UOp]) -> dict[int, str]:
    """For the number of each load and store, the type of its memory."""
    accesses = (
        (at, uop)
        for at, uop in enumerate(uops)
        if uop.op in (Ops.LOAD, Ops.STORE) or isinstance(uop.arg, Matrices)
    )
    return {at: type_name(uop.src[0].dtype) for at, uop in accesses}


def list_uops(uops: list[UOp]) -> list[UOpLine]:
    """A line for each UOp, as in `u9 = ADD int u7, 4`. A typed constant is shown by its value."""
    numbers = {uop: number for number, uop in enumerate(uops)}

    def spell(uop: UOp) -> str:
        if uop.op is Ops.CAST and uop.src[0].op is Ops.CONST:
            return str(uop.src[0].val)
        return f"u{numbers[uop]}" if uop in numbers else "?"

    lines, depth = [], 0
    for number, uop in enumerate(uops):
        if isinstance(uop.arg, SourceLine | Handwritten):
            lines.append(_handwritten_line(uop.arg))
            continue
        depth = max(depth - (uop.op in (Ops.END, Ops.ENDIF)), 0)
        inputs = [spell(each) for each in uop.src[:_MOST_INPUTS_SHOWN]]
        inputs += ["..."] * (len(uop.src) > _MOST_INPUTS_SHOWN)
        dtype = str(uop.dtype).removeprefix("dtypes.").replace("void", "")
        words = filter(None, (uop.op.name, dtype, _argument(uop), ", ".join(inputs)))
        text = f"{'  ' * depth}u{number} = {' '.join(words)}"
        sources = tuple(numbers[each] for each in uop.src if each in numbers)
        lines.append(UOpLine(text, _meaning(uop), sources))
        depth += uop.op in (Ops.RANGE, Ops.IF)
    return lines


def _meaning(uop: UOp) -> str:
    if is_atomic_add(uop):
        return "add b to memory, in one step"
    if uop.op is Ops.RANGE and uop.arg[-1] is UNROLLED:
        return "the top of a loop that is written out trip by trip, and its counter, below a"
    return _MEANINGS.get(type(uop.arg)) or _MEANINGS.get(uop.op, "")


def _handwritten_line(part: SourceLine | Handwritten) -> UOpLine:
    if isinstance(part, Handwritten):
        return UOpLine(f"{part.name}, written by hand", "it has no UOps of its own", ())
    meaning = f"line {part.number} of {os.path.basename(part.path)}, which builds instructions"
    return UOpLine(f"{part.number:>4} {part.text}", meaning, ())


def _argument(uop: UOp) -> str:
    if uop.op is Ops.CONST:
        return str(uop.val)
    if uop.op is Ops.PARAM:
        return f"[{uop.arg.name or f'data{uop.arg.slot}'}]"
    if uop.op is Ops.BUFFER:
        return "[private]" if uop.arg.addrspace is AddrSpace.REG else "[shared]"
    if uop.op is Ops.RANGE:
        return f"[{uop.arg[-1].name.lower()}]"
    return f"[{uop.arg}]" if uop.op is Ops.SPECIAL else ""


class _WatchedRenderer(OpenCLRenderer):
    """tinygrad's OpenCL C, which no vendor owns, and a record of what it makes of each UOp."""

    def __init__(self) -> None:
        super().__init__(Target())
        self.string_rewrite = self  # type: ignore[assignment]
        self.fragments: dict[UOp, str] = {}
        self.spellings: dict[UOp, str] = {}

    def rewrite(self, uop: UOp, ctx: Any) -> str | None:
        self.spellings = self.r
        # tinygrad leaves this one to each renderer that asks for it, and OpenCL does not.
        if uop.op is Ops.MAX:
            text = f"max({self[uop.src[0]]},{self[uop.src[1]]})"
        else:
            text = OpenCLRenderer.string_rewrite.rewrite(uop, ctx=ctx)
        self.fragments[uop] = text
        return text


def list_c(uops: list[UOp]) -> list[CLine]:
    """C for exactly these UOps, each line with those that it spells. Empty if there is none."""
    renderer = _WatchedRenderer()
    try:
        name, statements, buffers = renderer._render(uops)
        text = renderer.render_kernel(name, statements, buffers, uops)
    except (AssertionError, KeyError, RuntimeError):  # How tinygrad's renderers refuse a UOp.
        return []
    numbers = {uop: number for number, uop in enumerate(uops)}
    # A UOp is either a statement, which gives it a name, or an expression inside its readers.
    inlined = {uop for uop, part in renderer.fragments.items() if renderer.spellings[uop] == part}
    owners = [uop for uop in renderer.fragments if uop not in inlined]
    body = []
    for owner, statement in zip(owners, statements, strict=True):
        spelled, pending = {owner}, [] if owner.op in (Ops.END, Ops.ENDIF) else [owner]
        while pending:
            inputs = [x for x in pending.pop().src if x in inlined or x.op is Ops.CONST]
            pending += [each for each in inputs if each not in spelled]
            spelled.update(inputs)
        found = tuple(sorted(numbers[each] for each in spelled if each in numbers))
        body += [CLine(line, found) for line in statement.split("\n")]
    *prelude, heading = text.split("\n")[: -max(len(body), 1) - 1]
    parameters = tuple(numbers[uop] for uop in uops if uop.op is Ops.PARAM)
    return [*map(CLine, prelude), CLine(heading, parameters), *body, CLine("}")]
