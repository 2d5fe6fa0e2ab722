"""Hands a list of launches to our scheduler, but for the kernels that a user has edited."""

import functools
from collections.abc import Callable, Hashable

from tinygrad.codegen import to_program
from tinygrad.device import Device
from tinygrad.helpers import BEAM, getenv
from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from asmgen.bridge.edit import override_folder
from asmgen.bridge.hazards import read_before_writing
from asmgen.bridge.programs import backend_of, label_of
from asmgen.bridge.warm import remembered
from asmgen.frontend import schedule
from asmgen.frontend.schedule.facts import ChipFacts
from asmgen.frontend.schedule.nest import is_unscheduled
from asmgen.frontend.schedule.steps import Step


def regroup_launches(linear: UOp, source: UOp, is_ours: Callable[[str], bool]) -> UOp:
    """Join and split the kernels of `linear`, which was made from the call `source`."""
    if BEAM >= 1 or getenv("JITBEAM"):  # A search would do badly on a joined kernel.
        return linear
    chips: dict[str, ChipFacts | None] = {}

    def chip_of(device: str) -> ChipFacts | None:
        if device not in chips:
            chips[device] = schedule.chip_for(Device[device].renderer) if is_ours(device) else None
        return chips[device]

    if override_folder() is not None:
        linear = linear.replace(src=tuple(_keep_if_edited(call, chip_of) for call in linear.src))
    kept = UOp.sink(*source.src[1:]).toposort()
    return schedule.regroup_launches(linear, kept, chip_of, _regroup)


@functools.lru_cache(maxsize=256)
def _regroup(*arguments: Hashable) -> list[Step]:
    return remembered("regrouped", schedule.regroup_steps, *arguments)


def _keep_if_edited(call: UOp, chip_of: Callable[[str], ChipFacts | None]) -> UOp:
    """Leave a kernel to tinygrad if the user has edited what tinygrad's schedule makes of it."""
    if not is_unscheduled(call.src[0]):
        return call
    device = call.device if isinstance(call.device, str) else call.device[0]
    if any(each.device != call.device for each in call.src[1:]) or chip_of(device) is None:
        return call
    kept = call.replace(src=(schedule.left_to_tinygrad(call.src[0]), *call.src[1:]))
    kernel = read_before_writing(UOp(Ops.LINEAR, src=(kept,))).src[-1].src[0]
    program = to_program(kernel, Device[device].renderer)
    backend, folder = backend_of(program), override_folder()
    assert backend is not None and folder is not None
    return kept if (folder / (label_of(program) + backend.assembly_suffix)).exists() else call
