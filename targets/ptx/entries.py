"""What a PTX text says of its kernels' launches, read without parsing their bodies."""

import re
from collections.abc import Sequence

from asmgen.bridge.backend import Entry, EntryParameter

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ENTRY = re.compile(r"\.entry\s+([\w$%]+)\s*(?:\(([^)]*)\))?([^{]*)")
_TYPE = re.compile(r"\.([bsuf])(8|16|32|64)\b[^\[]*(?:\[\s*([0-9]{1,9})\s*\])?")
_REQUIRED_BLOCK = re.compile(r"\.reqntid\s+([0-9]{1,9}(?:\s*,\s*[0-9]{1,9})*)")
_IS_FLOAT = {"b": None, "s": False, "u": False, "f": True}


def read_entries(text: str) -> list[Entry]:
    entries = []
    for name, declarations, directives in _ENTRY.findall(_COMMENT.sub(" ", text)):
        types = filter(None, map(_TYPE.search, declarations.split(",")))
        parameters = tuple(
            EntryParameter(int(x[2]) // 8 * int(x[3] or 1), _IS_FLOAT[x[1]]) for x in types
        )
        block = _REQUIRED_BLOCK.search(directives)
        entries.append(
            Entry(name, parameters, Entry.block_of(block[1]) if block else None, ".reqntid")
        )
    return entries


def with_parameters_in_order(text: str, kernel: str, order: Sequence[int]) -> str:
    """The code reads a parameter by its name, so only the declarations move."""
    bare = _COMMENT.sub(lambda comment: re.sub(".", " ", comment[0]), text)
    start, end = [entry for entry in _ENTRY.finditer(bare) if entry[1] == kernel][-1].span(2)
    declarations = bare[start:end].split(",")
    moved = (
        "\n" * place.count("\n") + "    " + " ".join(declarations[at].split())
        for place, at in zip(declarations, order, strict=True)
    )
    return text[:start] + ",".join(moved) + text[end:]
