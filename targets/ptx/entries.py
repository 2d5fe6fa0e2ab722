"""What a PTX text says of its kernels' launches, read without parsing their bodies."""

import re

from asmgen.bridge.backend import Entry

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ENTRY = re.compile(r"\.entry\s+([\w$%]+)\s*(?:\(([^)]*)\))?([^{]*)")
_WIDTH = re.compile(r"\.[bsuf](8|16|32|64)\b[^\[]*(?:\[\s*([0-9]{1,9})\s*\])?")
_REQUIRED_BLOCK = re.compile(r"\.reqntid\s+([0-9]{1,9}(?:\s*,\s*[0-9]{1,9})*)")


def read_entries(text: str) -> list[Entry]:
    entries = []
    for name, parameters, directives in _ENTRY.findall(_COMMENT.sub(" ", text)):
        widths = filter(None, map(_WIDTH.search, parameters.split(",")))
        sizes = tuple(int(width[1]) // 8 * int(width[2] or 1) for width in widths)
        block = _REQUIRED_BLOCK.search(directives)
        entries.append(Entry(name, sizes, Entry.block_of(block[1]) if block else None, ".reqntid"))
    return entries
