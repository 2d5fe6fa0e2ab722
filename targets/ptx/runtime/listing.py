"""Reading PTX text at launch time: what its parameters need, and which lines a log points at."""

import re

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_PARAMETER_LIST = re.compile(r"\.entry\s+[^\s(]+\s*\(([^)]*)\)")
_POINTER_ALIGNMENT = re.compile(r"\.ptr\b.*?\.align\s+(\d+)", re.DOTALL)
_TARGET = re.compile(r"\.target\s+(sm_\w+)")
_LINE_NUMBER = re.compile(r"\bline (\d+)")
_MOST_QUOTED_LINES = 10


def parameter_alignments(text: str) -> list[int]:
    """The N of each `.param .u64 .ptr .global .align N`, and 1 for any other parameter."""
    parameters = _PARAMETER_LIST.search(_COMMENT.sub(" ", text))
    if parameters is None:
        return []
    stated = map(_POINTER_ALIGNMENT.search, parameters[1].split(","))
    return [int(match[1]) if match else 1 for match in stated]


def target_chip(text: str) -> str | None:
    """The chip of the `.target` directive."""
    target = _TARGET.search(_COMMENT.sub(" ", text))
    return target[1] if target else None


def explain_log(log: str, text: str) -> str:
    """The log of NVIDIA's assembler, followed by the lines of `text` that it names."""
    lines = text.split("\n")
    named = sorted({int(number) for number in _LINE_NUMBER.findall(log)})
    quoted = [f"{n:>5} | {lines[n - 1].strip()}" for n in named if 1 <= n <= len(lines)]
    return "\n".join([log.strip("\0\n "), *quoted[:_MOST_QUOTED_LINES]])
