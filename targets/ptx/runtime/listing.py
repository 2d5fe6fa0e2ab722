"""Reading PTX text at launch time: what its launch needs, and which lines a log points at."""

import re

from asmgen.errors import CompileError

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_PARAMETER_LIST = re.compile(r"\.entry\s+[^\s(]+\s*\(([^)]*)\)")
_POINTER_ALIGNMENT = re.compile(r"\.ptr\b.*?\.align\s+(\d+)", re.DOTALL)
_TARGET = re.compile(r"\.target\s+(sm_\w+)")
_DYNAMIC_SHARED = re.compile(r"//[ \t]*Dynamic shared memory:(.*)", re.IGNORECASE)
_BYTE_COUNT = re.compile(r"\s*([0-9]{1,9})\s+bytes\s*")
_LINE_NUMBER = re.compile(r"\bline (\d+)")
_MOST_QUOTED_LINES = 10


def without_comments(text: str) -> str:
    return _COMMENT.sub(" ", text)


def parameter_alignments(text: str) -> list[int]:
    """The N of each `.param .u64 .ptr .global .align N`, and 1 for any other parameter."""
    parameters = _PARAMETER_LIST.search(without_comments(text))
    if parameters is None:
        return []
    stated = map(_POINTER_ALIGNMENT.search, parameters[1].split(","))
    return [int(match[1]) if match else 1 for match in stated]


def dynamic_shared_line(size: int) -> str:
    """States the size of the `.extern .shared` array, for which PTX has no directive."""
    return f"// Dynamic shared memory: {size} bytes"


def dynamic_shared_bytes(text: str) -> int:
    """The bytes of shared memory that a launch must ask for, beyond the static arrays."""
    statements = _DYNAMIC_SHARED.findall(text)
    if not statements:
        return 0
    if len(statements) > 1 or not (count := _BYTE_COUNT.fullmatch(statements[0])):
        raise CompileError(
            f"the PTX gives its dynamic shared memory as "
            f"{' and '.join(repr(each.strip()) for each in statements)}; "
            f"it needs one line such as `{dynamic_shared_line(65536)}`"
        )
    return int(count[1])


def target_chip(text: str) -> str | None:
    """The chip of the `.target` directive."""
    target = _TARGET.search(without_comments(text))
    return target[1] if target else None


def explain_log(log: str, text: str) -> str:
    """The log of NVIDIA's assembler, followed by the lines of `text` that it names."""
    lines = text.split("\n")
    named = sorted({int(number) for number in _LINE_NUMBER.findall(log)})
    quoted = [f"{n:>5} | {lines[n - 1].strip()}" for n in named if 1 <= n <= len(lines)]
    return "\n".join([log.strip("\0\n "), *quoted[:_MOST_QUOTED_LINES]])
