"""The user's lines of Python, and the statements that cannot mean in a kernel what they seem to.

A kernel's function runs once, to build the instructions. So Python goes through the body of a
loop or a condition exactly once, whatever the threads will do. A `break`, or `n = n + 1`, would
quietly give another kernel than the one that was meant. They are found in the source, and refused.
"""

import ast
import functools
import inspect
import linecache
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from asmgen.errors import CompileError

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
    return _line(frame.f_code.co_filename, frame.f_lineno)


def mistake(cause: str) -> CompileError:
    return current_line().error(cause)


def _line(path: str, number: int) -> SourceLine:
    return SourceLine(path, number, linecache.getline(path, number).rstrip())


def _users_frame() -> FrameType:
    frame = inspect.currentframe()
    assert frame is not None
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in _NOT_THE_USERS:
        frame = frame.f_back
    return frame


class Block:
    """The `for` or `with` statement that is being entered."""

    def __init__(self) -> None:
        self.line, self._frame = current_line(), _users_frame()
        self._before = dict(self._frame.f_locals)
        source = "".join(linecache.getlines(self.line.path))
        self._statement = _statements(source).get(self.line.number)
        if self._statement and (jump := next(_jumps(self._statement), None)):
            raise _line(self.line.path, jump.lineno).error(
                f"`{type(jump).__name__.lower()}` would leave the Python that builds the kernel, "
                "and no thread would follow. Put the rest under a `when`, or use `while_`"
            )

    def rebound_names(self) -> Iterator[tuple[str, Any, SourceLine]]:
        """Each name that the block has read and then bound to something else, with its value."""
        is_read: dict[str, bool] = {}
        after = self._frame.f_locals
        for name in _names(self._statement) if self._statement else ():
            is_bound = isinstance(name.ctx, ast.Store)
            is_same = after.get(name.id) is self._before.get(name.id, after.get(name.id))
            if is_read.setdefault(name.id, not is_bound) and is_bound and not is_same:
                yield name.id, after.get(name.id), _line(self.line.path, name.lineno)


@functools.lru_cache(maxsize=8)
def _statements(source: str) -> dict[int, ast.For | ast.With]:
    """A file's `for` and `with` statements, by each line of their heads."""
    try:
        nodes = [x for x in ast.walk(ast.parse(source)) if isinstance(x, ast.For | ast.With)]
    except SyntaxError:  # The file has changed since it was run.
        return {}
    return {
        number: node
        for node in nodes
        for number in range(node.lineno, max(node.body[0].lineno, node.lineno + 1))
    }


def _jumps(block: ast.For | ast.With) -> Iterator[ast.stmt]:
    """The statements that would leave `block` early. A `continue` stays within a loop."""

    def search(node: ast.AST, kinds: tuple[type[ast.stmt], ...]) -> Iterator[ast.stmt]:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, kinds):
                yield child
            elif not isinstance(child, ast.FunctionDef):
                is_loop = isinstance(child, ast.For | ast.While)
                yield from search(child, (ast.Return,) if is_loop else kinds)

    return search(block, (ast.Return, ast.Break, *[ast.Continue] * isinstance(block, ast.With)))


def _names(block: ast.For | ast.With) -> Iterator[ast.Name]:
    """The names in the body of `block`, in the order in which Python reads and binds them."""

    def search(node: ast.AST) -> Iterator[ast.Name]:
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Name):
            yield node
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            yield ast.Name(node.target.id, ast.Load())
        elif isinstance(node, ast.Assign | ast.ListComp | ast.GeneratorExp | ast.DictComp):
            children.reverse()
        for child in children:
            yield from search(child)

    for part in [block.target, *block.body] if isinstance(block, ast.For) else block.body:
        yield from search(part)
