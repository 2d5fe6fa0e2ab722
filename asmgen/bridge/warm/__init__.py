"""The warm start: what tinygrad and we make of UOps is kept on disk for the next run.

A run takes three slow steps, and each depends only on UOps and on its circumstances:

    "graphs"      a tensor program -> its kernels             tinygrad's `get_kernel_graph`
    "regrouped"   kernels -> joined and split kernels         our scheduler
    "programs"    a kernel -> its UOps, text and binary       tinygrad's rewrites, then our compiler

A stale entry would be a wrong result. So a key covers more than is known to matter, and in any
doubt the step is simply taken.

values           the key of a value that holds UOps, and its bytes
circumstances    the key of all else: source code, settings and the environment
foreign          notices a user's function among the compiler's
"""

import contextlib
import pickle
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from tinygrad.codegen import to_program_cache, to_program_key
from tinygrad.engine.realize import _get_call_to_compile
from tinygrad.helpers import CCACHE, SCACHE
from tinygrad.renderer import Renderer
from tinygrad.uop.ops import UOp

from asmgen import cache
from asmgen.bridge import registry
from asmgen.bridge.warm import circumstances, values

_Result = TypeVar("_Result")


def remembered(section: str, step: Callable[..., _Result], *arguments: object) -> _Result:
    """The result of a step of scheduling, from an earlier run if one took it."""
    around = circumstances.key() if SCACHE else None
    if around is None or (key := values.key((around, arguments))) is None:
        return step(*arguments)
    result: _Result | None = _read(key, section)
    if result is None:
        result = step(*arguments)
        if circumstances.still_hold(around):
            _write(key, result, section)
    return result


@contextlib.contextmanager
def remembered_programs(linear: UOp) -> Iterator[None]:
    """Put the programs of earlier runs where tinygrad looks, and keep those that it then makes.

    tinygrad compiles only what it does not find, and starts its workers only for that.
    """
    wanted: dict[Renderer, dict[Any, UOp]] = {}
    for kernel, renderer in filter(None, map(_get_call_to_compile, linear.src)):
        # BEAM must be free to search again. It has a cache of its own.
        if (slot := to_program_key(kernel, renderer)) not in to_program_cache and not _beam(kernel):
            wanted.setdefault(renderer, {})[slot] = kernel
    with contextlib.ExitStack() as stack:
        for renderer, kernels in wanted.items():
            stack.enter_context(_remembered_for(renderer, kernels))
        yield


@contextlib.contextmanager
def _remembered_for(renderer: Renderer, kernels: dict[Any, UOp]) -> Iterator[None]:
    """`kernels` has each under its key in tinygrad's cache."""
    package = _package_of(renderer)
    around = circumstances.key(package) if package and CCACHE else None
    if around is None or (facts := values.key((around, _facts(renderer)))) is None:
        yield
        return
    missing = {}
    for slot, kernel in kernels.items():
        if (key := values.key((facts, kernel))) is None:
            continue
        if (program := _read(key, "programs")) is None:
            missing[slot] = key
        else:
            to_program_cache[slot] = program
    yield
    if missing and circumstances.still_hold(around, package):
        for slot in missing.keys() & to_program_cache.keys():
            _write(missing[slot], to_program_cache[slot], "programs")


def _beam(kernel: UOp) -> int:
    return getattr(kernel.arg, "beam", 0)


def _package_of(renderer: Renderer) -> str | None:
    """The package that has all of the renderer's target, if its programs may be kept."""
    if renderer.target.renderer != registry.RENDERER_NAME:
        return None
    return registry.backend_for(renderer.target.device).cached_package


def _facts(renderer: Renderer) -> object:
    """The public attributes of a renderer and its compiler, such as the chip's facts."""

    def attributes(thing: object) -> list[object]:
        names = (name for name in dir(thing) if name[0] != "_" and name != "compiler")
        found = {name: getattr(thing, name) for name in names}
        # The methods of the class are in the source, but one that was set on `thing` is not.
        held = [each for each in found.items() if each[0] in vars(thing) or not callable(each[1])]
        return [type(thing), *held]

    return attributes(renderer), attributes(renderer.compiler)


def _read(key: str, section: str) -> Any:
    entry = cache.read(key, section)
    return None if entry is None else values.load(entry)


def _write(key: str, result: object, section: str) -> None:
    with contextlib.suppress(pickle.PicklingError, RecursionError):
        cache.write(key, values.dump(result), section)
