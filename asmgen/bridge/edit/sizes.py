"""The two comments with which an edited file chooses its grid and its block.

    // asmgen grid: (n + 127) // 128, 4
    // asmgen block: 128

A size is whole-number arithmetic on the kernel's variables. Without its line, it stays as it was.
"""

import ast
import operator
import re
from dataclasses import replace
from typing import Any

from tinygrad.helpers import all_int
from tinygrad.uop.ops import ProgramInfo

from asmgen.errors import CompileError

_LINE = re.compile(r"^[ \t]*(?://|;)[ \t]*asmgen[ \t]+(grid|block)\b(.*)$", re.MULTILINE | re.I)
_FIELDS = {"grid": "global_size", "block": "local_size"}
_OPERATORS: dict[type[ast.operator], Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
_LONGEST = 200


def with_sizes(assembly: str, info: ProgramInfo) -> str:
    """The text for a dump. The lines come last, so that the others keep their numbers."""
    shapes = {kind: getattr(info, field) for kind, field in _FIELDS.items()}
    lines = (
        f"// asmgen {kind}: {', '.join(map(str, shape))}"
        for kind, shape in shapes.items()
        if info.local_size is not None and all_int(shape)
    )
    return "\n".join([assembly.rstrip(), *lines])


def without_sizes(text: str) -> str:
    return _LINE.sub("", text).rstrip()


def resized(info: ProgramInfo, text: str) -> ProgramInfo:
    """`info` with the sizes that `text` states."""
    changes: dict[str, Any] = {}
    variables = {each.expr: each for each in info.vars}
    for line in _LINE.finditer(text):
        kind, number = line[1].lower(), text.count("\n", 0, line.start()) + 1
        if _FIELDS[kind] in changes:
            raise CompileError(f"line {number}: the {kind} is given twice")
        try:
            changes[_FIELDS[kind]] = _shape(line[2].strip(": \t"), variables)
        except (SyntaxError, ValueError, ZeroDivisionError):
            names = f", which may be computed from {', '.join(variables)}" * bool(variables)
            raise CompileError(
                f"line {number}: the {kind} must be one to three whole numbers above 0{names}, "
                f"as in `// asmgen {kind}: 32, 4`"
            ) from None
    return replace(info, **changes)


def _shape(text: str, variables: dict[str, Any]) -> tuple[Any, ...]:
    def size(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int(number)):
                return number
            case ast.Name(id=name) if name in variables:
                return variables[name]
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](size(left), size(right))
        raise ValueError

    if len(text) > _LONGEST:
        raise ValueError
    tree = ast.parse(text, mode="eval").body
    sizes = [size(each) for each in (tree.elts if isinstance(tree, ast.Tuple) else [tree])]
    if not 1 <= len(sizes) <= 3 or any(isinstance(each, int) and each < 1 for each in sizes):
        raise ValueError
    return (*sizes, 1, 1)[:3]
