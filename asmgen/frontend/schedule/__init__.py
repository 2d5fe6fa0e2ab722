"""The scheduler: which thread does what. `docs/schedules.md` has the rules, with examples.

    regroup_launches     joining, splitting        a list of kernels -> a list of kernels
    schedule_kernel      nest, planning, emission  a kernel -> the UOps of one of its threads
                         or, for a product, tiles/

The first gives kernels such as tinygrad makes, which a CPU could run as they are.
"""

import itertools
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from tinygrad.helpers import ALLOW_TF32, EMULATED_DTYPES, NOLOCALS, NOOPT, USE_TC
from tinygrad.renderer import Renderer
from tinygrad.uop import Ops
from tinygrad.uop.ops import AxisType, KernelInfo, UOp

from asmgen.frontend.schedule.emission import emit
from asmgen.frontend.schedule.facts import ChipFacts
from asmgen.frontend.schedule.joining import join
from asmgen.frontend.schedule.nest import is_unscheduled, read_nest
from asmgen.frontend.schedule.planning import plan
from asmgen.frontend.schedule.splitting import separate, split
from asmgen.frontend.schedule.steps import Step, parameters
from asmgen.frontend.schedule.tiles.emission import emit_tiles
from asmgen.frontend.schedule.tiles.planning import plan_tiles
from asmgen.frontend.schedule.tiles.product import products
from asmgen.frontend.schedule.tiles.windows import sum_over_taps
from asmgen.settings import read_schedule


def chip_for(renderer: Renderer) -> ChipFacts | None:
    """The facts to schedule by, or None if the target or the user leaves that to tinygrad."""
    chip: ChipFacts | None = getattr(renderer, "chip_facts", None)
    # tinygrad could not emulate a type in a shuffle.
    is_declined = NOOPT or NOLOCALS or EMULATED_DTYPES or read_schedule() == "tinygrad"
    if chip is None or is_declined:
        return None
    cores = (core for core in chip.cores if USE_TC and (core.factors != "f32" or ALLOW_TF32))
    return replace(chip, cores=tuple(cores))


def schedule_kernel(kernel: UOp, renderer: Renderer) -> UOp | None:
    """A simplified kernel with its threads, or None if it is left to tinygrad."""
    chip = chip_for(renderer)
    if chip is None or not is_unscheduled(kernel):
        return None
    if (nest := read_nest(sum_over_taps(kernel))) is None:
        return None
    if len(nest.reductions) == 1 and (found := products(nest, chip)):
        tiling = plan_tiles(found[0], chip)
        return None if tiling is None else emit_tiles(nest, tiling)
    layout = plan(nest, chip)
    return None if layout is None else emit(nest, layout)


def left_to_tinygrad(kernel: UOp) -> UOp:
    """The same kernel, with a mark that we heed and tinygrad ignores."""
    return kernel.replace(arg=KernelInfo(axis_types=(AxisType.WEAK,)))


def regroup_launches(
    linear: UOp,
    kept: Collection[UOp],
    chip_of: Callable[[str], ChipFacts | None],
    regroup: Callable[..., list[Step]],
) -> UOp:
    """Join and split the kernels of a LINEAR. Of its buffers, only those in `kept` outlive it.

    `regroup` is `regroup_steps`, behind a cache.
    """
    buffers = list(dict.fromkeys(buffer for call in linear.src for buffer in call.src[1:]))
    numbers = {buffer: number for number, buffer in enumerate(buffers)}
    steps = tuple(
        Step(call.src[0], tuple(numbers[each] for each in call.src[1:]), _chip(call, chip_of))
        for call in linear.src
    )
    if not any(step.reduces for step in steps):
        return linear
    memories = [_memory(buffer) for buffer in buffers]
    bases = {memory: number for number, memory in enumerate(memories)}
    viewed = {source for buffer in buffers for source in buffer.backward_slice}
    temporaries = frozenset(
        numbers[each]
        for each in buffers
        if each.op is Ops.BUFFER and each not in kept and each not in viewed
    )
    unchanged = dict(zip(steps, linear.src, strict=True))
    calls, named = [], dict(enumerate(buffers))
    for step in regroup(steps, temporaries, tuple(bases[memory] for memory in memories)):
        if step not in unchanged and step.buffers[0] not in named:
            new = parameters(step.kernel)[0]
            named[step.buffers[0]] = UOp.new_buffer(new.arg.device, new.max_numel(), new.dtype)
        is_new = step not in unchanged
        calls.append(
            step.kernel.call(*(named[at] for at in step.buffers)) if is_new else unchanged[step]
        )
    return linear.replace(src=tuple(calls))


def regroup_steps(
    steps: tuple[Step, ...], temporaries: frozenset[int], bases: tuple[int, ...]
) -> list[Step]:
    """The slow part. It sees no buffer, so its result serves the same kernels on any."""
    spares = itertools.count(len(bases))

    def cut(step: Step) -> Iterator[Step]:
        if halves := separate(step, next(spares)):
            yield from itertools.chain(*map(cut, halves))
        else:
            yield from split(step, next(spares)) or [step]

    return [part for step in join(steps, temporaries, bases) for part in cut(step)]


def _chip(call: UOp, chip_of: Callable[[str], ChipFacts | None]) -> ChipFacts | None:
    devices = {buffer.device for buffer in call.src[1:]}
    if not is_unscheduled(call.src[0]) or len(devices) != 1:
        return None
    return chip_of(device) if isinstance(device := devices.pop(), str) else None


def _memory(buffer: UOp) -> UOp:
    """The buffer behind a view."""
    while buffer.op not in (Ops.BUFFER, Ops.PARAM) and buffer.src:
        buffer = buffer.src[0]
    return buffer
