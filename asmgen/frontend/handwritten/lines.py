"""The user's running Python: its lines, which every mistake names, and its frames."""

import inspect
import linecache
from collections.abc import Iterator
from types import FrameType
from typing import NamedTuple

from asmgen.errors import CompileError
from asmgen.frontend.handwritten.bytecode import bytecode_of

_NOT_THE_USERS = ("asmgen", "contextlib", "functools")


class SourceLine(NamedTuple):
    path: str
    number: int
    text: str  # Empty if the file is not to be had.

    def __str__(self) -> str:
        return f"{self.path}, line {self.number}"

    def error(self, cause: str) -> CompileError:
        return CompileError(f"{self}: {cause}" + (self.text and f"\n    {self.text.strip()}"))


def current_line() -> SourceLine:
    """The innermost line on the stack that is not ours."""
    frame = _users_frame()
    return line_in(frame, frame.f_lineno)


def mistake(cause: str) -> CompileError:
    return current_line().error(cause)


def line_in(frame: FrameType, number: int) -> SourceLine:
    path = frame.f_code.co_filename
    return SourceLine(path, number, linecache.getline(path, number).rstrip())


def users_frames() -> Iterator[FrameType]:
    """From the innermost out to that of the kernel's function."""
    frame: FrameType | None = _users_frame()
    while frame and _package(frame) != "asmgen":
        if _package(frame) not in _NOT_THE_USERS:
            yield frame
        frame = frame.f_back


def is_in_for_statement() -> bool:
    frame = _users_frame()
    code = bytecode_of(frame.f_code)
    return code.starts_for_statement(code.position(frame.f_lasti))


def names_in_use(thing: object) -> list[str]:
    """The local names of `thing` that this line or a later one reads, or its places in one list."""
    frame = _users_frame()
    local = frame.f_locals
    names = [name for name in local if local[name] is thing]
    for name in (name for name in local if isinstance(local[name], list)):
        if len(places := [f"{name}{place}" for place in _places(thing, local[name])]) > 1:
            return places
    if len(names) > 1:
        code = bytecode_of(frame.f_code)
        here = {name for step in code.steps if step.line == frame.f_lineno for name in step.reads}
        names = [x for x in names if x in here or code.is_live(x, code.position(frame.f_lasti))]
        # `for each in (a, b): each += 1` is meant to change those.
        names = [name for name in names if not code.is_loop_target(name)]
    return names


def _places(thing: object, items: list[object]) -> Iterator[str]:
    for at, each in enumerate(items):
        if each is thing:
            yield f"[{at}]"
        elif isinstance(each, list):
            yield from (f"[{at}]{place}" for place in _places(thing, each))


def _users_frame() -> FrameType:
    frame = inspect.currentframe()
    assert frame is not None
    while frame.f_back and _package(frame) in _NOT_THE_USERS:
        frame = frame.f_back
    return frame


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]
