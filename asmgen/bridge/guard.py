"""Hands a kernel a copy of a view that it cannot take as it is.

A tinygrad buffer can be a view that starts at any element of another, but a kernel is compiled
without knowing that. `x[1:].contiguous().realize() + 1` reads 16 bytes at a time from an address
that is 4 past a multiple of 16, which faults on a GPU. And a view that a kernel reads may overlap
one that it writes, so that its threads race.

The guard is the first launch hook. It reads from a kernel's assembly how each parameter must be
aligned, and copies a view that falls short, or that is read while an overlapping one is written.
A graph that holds such a launch runs as single launches, and so does one that reads a view of an
input, whose address the graph would not update, or whose symbolic grid is now empty, or that
cannot know which buffers a kernel writes.
"""

import functools
import weakref
from collections.abc import Sequence

from tinygrad.device import Buffer, MultiBuffer
from tinygrad.engine.realize import ExecContext, get_call_arg_uops, resolve_params
from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from asmgen.bridge.hazards import copy_call, new_buffer_like
from asmgen.bridge.launch_hooks import LaunchHook, Proceed, Times, add_hook
from asmgen.bridge.programs import backend_of
from asmgen.compiler.limits import Limits
from asmgen.errors import LimitError
from asmgen.frontend.program import ProgramView

# For each buffer that needs an alignment: its position among a call's buffers, and the alignment.
Needs = Sequence[tuple[int, int]]


@functools.cache
def guard_launches() -> None:
    """From now on, guard the launches of all that our targets compile."""
    add_hook(LaunchGuard(), first=True)


class LaunchGuard(LaunchHook):
    def __init__(self) -> None:
        self._program_needs = weakref.WeakKeyDictionary[UOp, Needs | None]()
        self._calls_to_watch = weakref.WeakKeyDictionary[UOp, list[tuple[UOp, Limits]] | None]()

    def launch(self, call: UOp, context: ExecContext, proceed: Proceed) -> Times:
        if not (unfit := self._unfit(call, context)):
            return proceed(call, context)
        program = call.src[0]
        views = resolve_params(call, context.input_uops)
        buffers = [new_buffer_like(x) if place in unfit else x for place, x in enumerate(views)]
        # A kernel may write only a part of its output, so outputs are copied in as well.
        for position in unfit:
            proceed(copy_call(buffers[position], views[position]), context)
        times = proceed(program.call(*buffers), context)
        for position in unfit:
            if position in program.arg.outs or position not in program.arg.ins:
                proceed(copy_call(views[position], buffers[position]), context)
        return times

    def can_replay(self, graph: UOp, context: ExecContext) -> bool:
        if graph not in self._calls_to_watch:
            self._calls_to_watch[graph] = self._inspect_graph(graph, context)
        calls = self._calls_to_watch[graph]
        return calls is not None and all(
            _has_work(call.src[0], limits, context) and not self._unfit(call, context)
            for call, limits in calls
        )

    def _unfit(self, call: UOp, context: ExecContext) -> set[int]:
        """The positions of the buffers of `call` that its kernel cannot take as they are."""
        if (program := call.src[0]) not in self._program_needs:
            self._program_needs[program] = _needs(program)
        if (needs := self._program_needs[program]) is None:
            return set()
        arguments = resolve_params(call, context.input_uops)
        buffers = {position: shards(arguments[position]) for position in program.arg.globals}
        misaligned = {
            position
            for position, alignment in needs
            if any(address(shard)[1] % alignment for shard in buffers[position])
        }
        return misaligned | {
            read
            for written in program.arg.outs
            for read in program.arg.ins
            if read not in program.arg.outs and any(map(overlap, buffers[read], buffers[written]))
        }

    def _inspect_graph(self, graph: UOp, context: ExecContext) -> list[tuple[UOp, Limits]] | None:
        """The launches that a new input or size could spoil, or None if the graph must not run."""
        watched = []
        for call in graph.src[0].src:
            if call.src[0].op is not Ops.PROGRAM or (backend := backend_of(call.src[0])) is None:
                continue
            buffers = get_call_arg_uops(call)
            if any(map(is_view_of_input, buffers)) or _hides_accesses(call.src[0]):
                return None
            if (
                not _always_has_work(call.src[0], backend.limits)
                or any(buffer.op is Ops.PARAM for buffer in buffers)
                or self._unfit(call, context)
            ):
                watched.append((call, backend.limits))
        return watched


def _needs(program: UOp) -> Needs | None:
    """None for a program that is not ours."""
    if (backend := backend_of(program)) is None:
        return None
    alignments = backend.parameter_alignments(ProgramView(program).text)
    pairs = zip(program.arg.globals, alignments, strict=False)
    return [(position, alignment) for position, alignment in pairs if alignment > 1]


def _hides_accesses(program: UOp) -> bool:
    """A graph orders its kernels by their UOps' loads and stores, which given text may lack."""
    return not {*program.arg.outs, *program.arg.ins}.issuperset(program.arg.globals)


def _has_work(program: UOp, limits: Limits, context: ExecContext) -> bool:
    """Check a launch's sizes, as a graph never calls the program that would."""
    grid, block = program.arg.launch_dims(context.var_vals)
    return all(limits.check(program.arg.function_name, grid, block or ())[0])


def _always_has_work(program: UOp, limits: Limits) -> bool:
    """Whether every value of the variables gives a launch that is allowed and not empty."""
    shapes = (program.arg.global_size, program.arg.local_size or ())
    try:
        for bound in ("vmax", "vmin"):
            sizes = ([getattr(size, bound, size) for size in shape] for shape in shapes)
            grid, _ = limits.check(program.arg.function_name, *sizes)
    except LimitError:
        return False
    return all(grid)


def is_view_of_input(buffer: UOp) -> bool:
    """tinygrad's graphs follow an input from call to call, but keep a view of it where it was."""
    return buffer.op is not Ops.PARAM and any(uop.op is Ops.PARAM for uop in buffer.toposort())


def shards(argument: UOp) -> list[Buffer]:
    buffer = argument.buffer
    return buffer.bufs if isinstance(buffer, MultiBuffer) else [buffer]


def address(buffer: Buffer) -> tuple[Buffer | None, int]:
    """An allocation, which is generously aligned, and an offset. Adopted memory has no base."""
    if (options := buffer.base.options) and options.external_ptr:
        return None, options.external_ptr + buffer.offset
    return buffer.base, buffer.offset


def overlap(first: Buffer, second: Buffer) -> bool:
    (base, start), (other_base, other_start) = address(first), address(second)
    return base is other_base and -first.nbytes < start - other_start < second.nbytes
