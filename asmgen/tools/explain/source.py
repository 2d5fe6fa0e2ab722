"""The user's statement behind a kernel, without the data that may be written out in it.

    loss = (Tensor([0.5, 8.25]) * load("mine.npy")).sum(0)  # A note.

is shown as `loss = (Tensor([...]) * load(...)).sum(0)`, since pages get shared.
"""

import ast
import copy
import functools
import linecache
import textwrap

from asmgen.frontend.source_lines import Line
from asmgen.tools.explain.records import Source

_WIDEST = 160


def source_of(line: Line) -> Source | None:
    """None for an expression, which is the page's title, and where no line is the user's."""
    if line.path == "-e" or not line.number:
        return None
    statements = _statements("".join(linecache.getlines(line.path)))
    around = [each for each in statements if each.lineno <= line.number <= (each.end_lineno or 0)]
    text = ""
    # Of several statements on one line, nothing says which it was.
    if innermost := [each for each in around if not _holds(each, around)]:
        shown = (ast.unparse(_WithoutData().visit(copy.deepcopy(each))) for each in innermost)
        text = textwrap.shorten("; ".join(x.partition("\n")[0] for x in shown), _WIDEST)
    return Source(str(line), text, str(line.caller or ""))


@functools.lru_cache(maxsize=16)
def _statements(text: str) -> list[ast.stmt]:
    try:
        return [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.stmt)]
    except (SyntaxError, ValueError):  # The file has changed since, or is a notebook's cell.
        return []


def _holds(statement: ast.stmt, others: list[ast.stmt]) -> bool:
    return any(node is not statement and node in others for node in ast.walk(statement))


class _WithoutData(ast.NodeTransformer):
    """A lone number stays, as it does in the kernel's code, and so does a shape."""

    def visit(self, node: ast.AST) -> ast.AST:
        hidden = ast.Constant(...)
        match node:
            case ast.Constant(str() | bytes()) | ast.JoinedStr():
                return hidden
            case ast.List(items) | ast.Set(items) if any(map(_number_in, items)):
                return ast.List([hidden])
            case ast.Tuple(items) if float in map(_number_in, items) or len(items) > 6:
                return ast.Tuple([hidden, hidden])
        return self.generic_visit(node)


def _number_in(node: ast.expr) -> type | None:
    """The type of the number that `node` spells, or that the first of its items does."""
    match node:
        case ast.UnaryOp(_, inner) | ast.List([inner, *_]) | ast.Tuple([inner, *_]):
            return _number_in(inner)
        case ast.Constant(int() | float() as value):
            return type(value)
    return None
