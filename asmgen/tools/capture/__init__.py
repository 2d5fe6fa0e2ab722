"""Runs a user's program and hands over each distinct kernel, with its inputs, as it first launches.

`asmgen compare` and `asmgen explain` are built on this. `script` runs a script as `python` would,
in this process, and `asmgen.bridge.capture` catches its launches.
"""

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import Any

from asmgen.bridge.capture.choice import choose_device
from asmgen.bridge.capture.kernel import CapturedKernel
from asmgen.bridge.capture.launches import intercept
from asmgen.bridge.capture.strays import Stray, collect_strays
from asmgen.bridge.capture.surroundings import on_device
from asmgen.bridge.capture.timeline import Timeline
from asmgen.bridge.edit import warn_of_unused_files
from asmgen.errors import ConfigurationError
from asmgen.tools.capture.script import Program, ScriptError, output_to_stderr, run_program

__all__ = [
    "CapturedKernel",
    "Program",
    "ScriptError",
    "Stray",
    "capture",
    "output_to_stderr",
    "run_program",
]


def capture(
    program: Program,
    on_kernel: Callable[[CapturedKernel], object],
    *,
    arguments: Sequence[Any] = (),
    target: str | None = None,
    arch: str | None = None,
    strays: list[Stray] | None = None,
    timeline: Timeline | None = None,
) -> None:
    """Run `program`, and call `on_kernel` just before the first launch of each distinct kernel.

    `program` is the path of a script, or a function, whose result is realized. If a script fails,
    that is a `ScriptError`. An error from `on_kernel` ends the program and is raised here.
    The kernels that cannot be handed over are added to `strays`. A `timeline` watches the program.
    """
    if not callable(program) and not isinstance(program, str | os.PathLike):
        raise ConfigurationError(
            "a program is a script's path or a function. A tensor has its device already, "
            "so pass a function that makes it, such as `lambda: Tensor.rand(8) + 1`"
        )
    if not callable(program):
        program = os.fspath(program)
    device = choose_device(target, arch)
    log = contextlib.nullcontext() if strays is None else collect_strays(strays)
    watching = contextlib.nullcontext() if timeline is None else timeline.watching()
    try:
        with log, on_device(device), intercept(on_kernel), watching:
            run_program(program, arguments)
    finally:
        warn_of_unused_files()
