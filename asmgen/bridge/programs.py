"""Gives each compiled kernel a lasting name, and puts an edited copy in its place on request."""

import functools
import re
import weakref
from collections import UserDict
from dataclasses import replace
from typing import Any

from tinygrad.codegen import to_program_cache
from tinygrad.uop import Ops
from tinygrad.uop.ops import ParamArg, UOp

from asmgen import cache
from asmgen.bridge import edit as editing
from asmgen.bridge import patches, registry
from asmgen.bridge.backend import Backend
from asmgen.frontend.dataflow import is_text
from asmgen.frontend.handwritten.carrier import handwritten_in
from asmgen.frontend.program import ProgramView

_LONGEST_NAME = 100
_digests = weakref.WeakKeyDictionary[UOp, str]()


def backend_of(program: UOp) -> Backend | None:
    """The back end that compiled a PROGRAM, or None if that was one of tinygrad's."""
    target = program.arg.target
    is_ours = target.renderer == registry.RENDERER_NAME
    return registry.backend_for(target.device) if is_ours else None


def label_of(program: UOp) -> str:
    """A name such as `E_4.sm_89.3fa9c1d2`, fit for a file, which tells kernels of one name apart.

    It follows the UOps, and so is the same in every run, on every device, with any of our settings.
    """
    uops = program.src[1]
    if uops not in _digests:
        _digests[uops] = _digest(uops.src)
    digest = _digests[uops] or cache.digest(ProgramView(program).text)
    name = program.arg.function_name[:_LONGEST_NAME] or "kernel"
    chip = re.sub(r"[^\w-]", "_", program.arg.target.arch)
    return f"{name}.{chip}.{digest[:8]}"


def _digest(uops: tuple[UOp, ...]) -> str:
    """Empty if the UOps do not say what the kernel does."""
    if (handwritten := handwritten_in(uops)) is not None:
        return cache.digest(*handwritten.essence)
    if is_text(uops):
        return ""
    places = {uop: place for place, uop in enumerate(uops)}
    return cache.digest(
        *((uop.op.name, uop.dtype, _essence(uop), [*map(places.get, uop.src)]) for uop in uops)
    )


def _essence(uop: UOp) -> object:
    """A UOp's argument, without what differs between devices or terminals."""
    if isinstance(uop.arg, ParamArg):
        return replace(uop.arg, device=None)
    if uop.op is Ops.WMMA:
        return uop.arg[:2]
    return getattr(uop.arg, "function_name", None) if uop.op is Ops.SINK else uop.arg


def follow_edits() -> None:
    """Called before each compilation, to step in once ASMGEN_DUMP or ASMGEN_OVERRIDE is set."""
    if editing.is_requested():
        _stand_in_for_cache()


@functools.cache
def _stand_in_for_cache() -> None:
    patches.PROGRAM_CACHE.replace(_EditedPrograms())


class _EditedPrograms(UserDict[Any, UOp]):
    """tinygrad's cache of programs, as the code that is about to launch them sees it.

    BEAM and the compile workers use the cache itself, which holds only generated code.
    """

    def __init__(self) -> None:
        self.data = to_program_cache

    def __getitem__(self, key: Any) -> UOp:
        program = self.data[key]
        if not editing.is_requested() or (backend := backend_of(program)) is None:
            return program
        if (edit := editing.dump_and_override(backend, label_of(program), program)) is None:
            return program
        editing.say_once(f"running {edit.path} in place of {program.arg.function_name}")
        return edit.program
