"""A kernel's schedule in words: each choice, and the stride or size that decided it.

Needs: the kernel as it was before it was scheduled. It is planned once more, since a program that
comes from a cache has no record of that. A reason is given only where it holds of this kernel.

    y[i] = sum(x[i, k] for k < 768)      Lanes   Neighbouring lanes take neighbouring terms, along k
                                         why     data1 is contiguous along k

`layouts` and `tiles` have the words for the two kinds of schedule, and `words` what they share.
"""

from collections.abc import Iterator

from tinygrad.helpers import EMULATED_DTYPES, NOLOCALS, NOOPT, ansistrip
from tinygrad.renderer import Renderer
from tinygrad.uop import Ops
from tinygrad.uop.ops import KernelInfo, UOp

from asmgen.frontend.schedule import chip_for, left_to_tinygrad, schedule_kernel
from asmgen.frontend.schedule.description.layouts import LayoutWords
from asmgen.frontend.schedule.description.tiles import TileWords
from asmgen.frontend.schedule.description.words import Choice, Description, Words, counted
from asmgen.frontend.schedule.nest import is_unscheduled, loads_in, read_nest, simplified, volume
from asmgen.frontend.schedule.planning import plan
from asmgen.frontend.schedule.tiles.planning import plan_tiles
from asmgen.frontend.schedule.tiles.product import products
from asmgen.frontend.schedule.tiles.windows import sum_over_taps
from asmgen.frontend.shuffle import WARP_SIZE

__all__ = ["Description", "describe"]

_OPTIONS = {
    "TC": "uses the tensor cores",
    "UPCAST": "gives each thread {} outputs",
    "UNROLL": "writes out {} terms of a reduction",
    "LOCAL": "gives a block {} threads along an axis",
    "GROUP": "shares a reduction among {} threads",
    "GROUPTOP": "shares a reduction among {} threads",
    "PADTO": "pads an axis to a multiple of {}",
}


def describe(kernel: UOp | None, scheduled: KernelInfo, renderer: Renderer) -> Description:
    """`scheduled` is what the compiled program says of itself."""
    if kernel is None:
        return Description("unknown, as it was compiled before the program began")
    if kernel.op is not Ops.SINK or kernel.tag is not None or kernel.arg.opts_to_apply == ():
        why = "It was written by hand, with its own grid and block."
        return Description("its author's", [Choice("Whose", "No scheduler changed it.", why)])
    kernel, chip = simplified(kernel), chip_for(renderer)
    nest = read_nest(sum_over_taps(kernel))
    words = Words(nest) if nest else None
    axes, strides = (words.axes(), words.strides()) if words else ([], [])
    ours = schedule_kernel(kernel, renderer)
    if ours is not None and ours.arg.name == ansistrip(scheduled.name):
        assert nest is not None and chip is not None
        if (layout := plan(nest, chip)) is not None:
            told = LayoutWords(nest, layout, chip)
            return Description(told.summary(), list(told.choices()), axes, strides, told.teams())
        tiling = plan_tiles(products(nest, chip)[0], chip)
        assert tiling is not None
        tiles = TileWords(nest, tiling, chip)
        return Description(tiles.summary(), list(tiles.choices()), axes, strides)
    if ours is None:
        cause, why = _why_left(kernel, words, renderer)
    else:
        cause, why = "by the settings", "It was compiled with other settings than those of now."
    choices = [Choice("Whose", "asmgen left this kernel to tinygrad.", why), *_options(scheduled)]
    return Description(f"tinygrad's, {cause}", choices, axes, strides)


def _why_left(kernel: UOp, words: Words | None, renderer: Renderer) -> tuple[str, str]:
    """Why tinygrad schedules a kernel: in a few words, and in a sentence."""
    if getattr(renderer, "chip_facts", None) is None:
        return "as on all of this target", "The target gives no facts about its chip to plan by."
    if (chip := chip_for(renderer)) is None or kernel.arg.beam:
        flags = (flag.key for flag in (NOOPT, NOLOCALS, EMULATED_DTYPES) if flag)
        setting = "BEAM" if kernel.arg.beam else next(flags, "ASMGEN_SCHEDULE=tinygrad")
        return f"under {setting}", f"`{setting}` is set."
    if kernel is left_to_tinygrad(kernel):
        return "for an edit", "`ASMGEN_OVERRIDE` holds an edit that was made under that schedule."
    if not is_unscheduled(kernel):
        return "as it was built by hand", "It has a name or options of its own."
    if words is None:
        return "as it is no plain nest", "asmgen plans only for one store and its reductions."
    nest = words.nest
    if (work := max([volume(nest.outputs), *map(nest.terms, nest.reductions)])) <= WARP_SIZE:
        things = counted(work, "term" if nest.reductions else "output")
        return "as it is so small", f"It has {things}, and one warp has {WARP_SIZE} lanes."
    if not all(map(loads_in, nest.reductions)):
        return "as it reads no memory", "A reduction reads no memory, so no stride can decide."
    if (shared := words.reuse()) and not products(nest, chip):
        return "as it is no product", f"{shared}, but tiles suit only a sum of products."
    return (
        "as ours would not fit",
        "asmgen's would need too much shared memory or too many threads.",
    )


def _options(scheduled: KernelInfo) -> Iterator[Choice]:
    for option in scheduled.applied_opts:
        meaning = _OPTIONS.get(option.op.name, "is applied").format(option.arg or "all")
        yield Choice(option.op.name, f"tinygrad's option on its axis {option.axis} {meaning}.")
